//go:build unix && !aix && !solaris

package store

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// The system drops this lock when its process dies.
func tryLock(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// lockedByAnother takes the lock if it can. Where there are no locks, nobody can prove the file dead.
func lockedByAnother(file *os.File) bool { return errors.Is(tryLock(file), unix.EWOULDBLOCK) }

// openAbandoned returns an owner file, locked, if its maker has died.
func openAbandoned(path string) *os.File {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}

	if tryLock(file) != nil {
		file.Close()
		return nil
	}

	return file
}

// A descriptor is written without package os, which spends more system calls on
// setting up a small file than on writing it.
type descriptor int

func (fd descriptor) Write(p []byte) (written int, err error) {
	for written < len(p) {
		n, err := unix.Write(int(fd), p[written:])
		if err != nil && !errors.Is(err, unix.EINTR) {
			return written, err
		}
		written += max(n, 0)
	}
	return written, nil
}

// createFile makes a file where there is nothing, not even a link.
func createFile(path string, mode fs.FileMode, content pack.Object) (fileStat, error) {
	fd := -1
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		fd, err = unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(mode))
	}

	if err != nil {
		return fileStat{}, &fs.PathError{Op: "open", Path: path, Err: err}
	}

	var stat unix.Stat_t
	if err := cmp.Or(content.Copy(descriptor(fd)), unix.Fstat(fd, &stat), unix.Close(fd)); err != nil {
		return fileStat{}, &fs.PathError{Op: "write", Path: path, Err: err}
	}

	return statOf(&stat), nil
}

func linkStat(path string) (fileStat, error) {
	var stat unix.Stat_t
	err := unix.Lstat(path, &stat)
	return statOf(&stat), err
}

func statOf(s *unix.Stat_t) fileStat {
	return fileStat{
		changed: [2]uint32{uint32(s.Ctim.Sec), uint32(s.Ctim.Nsec)}, modified: [2]uint32{uint32(s.Mtim.Sec), uint32(s.Mtim.Nsec)},
		device: uint32(s.Dev), inode: uint32(s.Ino), user: s.Uid, group: s.Gid, size: uint32(s.Size),
	}
}
