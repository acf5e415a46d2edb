package lfs

import (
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
