//go:build unix

package main

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner matters when root rotates a file that Puppet reads through its group.
func keepOwner(f *os.File, old fs.FileInfo) error {
	owner := old.Sys().(*syscall.Stat_t)
	return f.Chown(int(owner.Uid), int(owner.Gid))
}
