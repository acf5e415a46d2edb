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
			if mode&^(fromStatMode(0o107777)|fs.ModeType) != 0 || strings.Contains(path, "\x00") {
				t.Errorf("entry %q has mode %s", path, mode)
			}
			return nil
		})
		if err == nil && entries == 0 {
			t.Error("no root and no error")
		}
	})
}

func TestModesOfLsAndStatAgree(t *testing.T) {
	for text, bits := range map[string]uint32{
		"-rwsr----t": 0o105741, "drwxr-S--T": 0o043740, "lrwxrwxrwx": 0o120777, "prw-------+": 0o010600, "crw-rw-rw-.": 0o020666,
	} {
		got, err := ParseMode(text)
		if err != nil || got != fromStatMode(bits) || chmodBits(got) != bits&0o7777 {
			t.Errorf("%s came as %s, want %s; %v", text, got, fromStatMode(bits), err)
		}
	}
}
