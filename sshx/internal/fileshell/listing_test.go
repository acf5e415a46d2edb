package fileshell

import (
	"io/fs"
	"strings"
	"testing"
)

func FuzzListing(f *testing.F) {
	f.Add("drwxr-sr-t.\x00-rwSr-----./a b\x00")
	f.Add("lrwxrwxrwx.\x00-rw")
	f.Fuzz(func(t *testing.T, listing string) {
		entries := 0
		err := ReadListing([]byte(listing), func(path string, mode fs.FileMode) error {
			entries++
			if mode&^(FileMode(0o7777)|fs.ModeDir|fs.ModeIrregular) != 0 || strings.Contains(path, "\x00") {
				t.Errorf("entry %q has mode %s", path, mode)
			}
			return nil
		})
		if err == nil && entries == 0 {
			t.Error("no root and no error")
		}
	})
}

func TestEveryModeSurvivesLs(t *testing.T) {
	for bits := range uint32(0o10000) {
		want := FileMode(bits) | fs.ModeDir*fs.FileMode(bits%2)
		if got, err := ParseMode(FormatMode(want)); got != want || err != nil {
			t.Fatalf("%04o came back as %s, %v", bits, got, err)
		}
	}
	if got := FormatMode(FileMode(0o5741)); got != "-rwsr----t" {
		t.Errorf("got %s", got)
	}
}
