package transfer

import (
	"bufio"
	"io/fs"
	"strings"
	"testing"
)

func FuzzListing(f *testing.F) {
	f.Add("drwxr-sr-t.\x00-rwSr-----./a b\x00")
	f.Fuzz(func(t *testing.T, listing string) {
		entries, err := readListing(bufio.NewReader(strings.NewReader(listing)))
		if err == nil && len(entries) == 0 {
			t.Error("no root and no error")
		}
		for _, e := range entries {
			if e.mode&^(modeBits|fs.ModeDir|fs.ModeIrregular) != 0 || strings.Contains(e.path, "\x00") {
				t.Errorf("entry %q has mode %s", e.path, e.mode)
			}
		}
	})
}
