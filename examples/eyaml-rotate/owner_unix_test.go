//go:build unix

package main

import (
	"errors"
	"io"
	"os"
	"syscall"
	"testing"
)

func TestReplacingIsAtomicAndKeepsModeOwnerAndLinks(t *testing.T) {
	before := setUp(t)
	uid, gid := os.Getuid(), os.Getgid()
	if uid == 0 {
		uid, gid = 1234, 5678
	}
	if err := errors.Join(os.Chown("a.yaml", uid, gid), os.Chmod("a.yaml", 0o464), os.Symlink("a.yaml", "link.yaml")); err != nil {
		t.Fatal(err)
	}
	reader := must(os.Open("a.yaml"))
	defer reader.Close()

	expect(t, rotateCommand+"link.yaml", 0, "1 rotated")
	info := must(os.Stat("a.yaml"))
	if owner := info.Sys().(*syscall.Stat_t); info.Mode() != 0o464 || int(owner.Uid) != uid || int(owner.Gid) != gid {
		t.Errorf("got mode %v and owner %d:%d", info.Mode(), owner.Uid, owner.Gid)
	}
	if aYAML() == before || must(os.Readlink("link.yaml")) != "a.yaml" {
		t.Error("the link was replaced, and not its target")
	}
	if string(must(io.ReadAll(reader))) != before {
		t.Error("the file was rewritten in place, under a reader")
	}
}
