package lfs

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestIsPointer(t *testing.T) {
	pointer := "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("a", 64) + "\nsize 3\n"
	for content, want := range map[string]bool{
		pointer: true,
		strings.ReplaceAll(pointer, "\n", "\r\n"):     true,
		pointer + strings.Repeat("x", MaxPointerSize): false,
		"version 1\n": false,
	} {
		if got := IsPointer([]byte(content)); got != want {
			t.Errorf("%q: %t", content, got)
		}
	}
}

func FuzzPointer(f *testing.F) {
	f.Add(NewPointer([]byte("content")).Encode())
	f.Fuzz(func(t *testing.T, content []byte) {
		pointer, err := ParsePointer(content)
		if err != nil {
			return
		}
		if again, err := ParsePointer(pointer.Encode()); err != nil || again != pointer || !filepath.IsLocal(pointer.StorePath()) {
			t.Errorf("%+v comes back as %+v (%v)", pointer, again, err)
		}
	})
}
