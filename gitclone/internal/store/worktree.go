package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/helper/chroot"
	"github.com/go-git/go-billy/v5/memfs"
	"github.com/go-git/go-billy/v5/osfs"
)

// DiskWorktree returns the worktree in dir, whose path must hold no symbolic link.
func DiskWorktree(dir string) billy.Filesystem {
	return keepLinkTargets(osfs.New(dir))
}

// MemoryWorktree returns an empty worktree in memory.
func MemoryWorktree() billy.Filesystem {
	return keepLinkTargets(memfs.New())
}

// A worktreeFS reads and writes the targets of symbolic links as they are.
//
// go-git's usual file system rewrites absolute targets, so that an untouched link looks
// changed and is committed wrongly. Its other one, BoundOS, keeps them, but removes a
// link's target in place of the link.
type worktreeFS struct {
	*chroot.ChrootHelper
}

func keepLinkTargets(files billy.Filesystem) billy.Filesystem {
	return worktreeFS{files.(*chroot.ChrootHelper)}
}

func (w worktreeFS) Readlink(link string) (string, error) {
	if _, err := w.Lstat(link); err != nil { // also refuses a path outside the worktree
		return "", err
	}

	return w.Underlying().(billy.Symlink).Readlink(w.Join(w.Root(), link))
}

func (w worktreeFS) Symlink(target, link string) error {
	_, err := w.Lstat(link)
	if err == nil {
		return &os.LinkError{Op: "symlink", Old: target, New: link, Err: fs.ErrExist}
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	return w.Underlying().(billy.Symlink).Symlink(filepath.FromSlash(target), w.Join(w.Root(), link))
}

func (w worktreeFS) Chroot(path string) (billy.Filesystem, error) {
	files, err := w.ChrootHelper.Chroot(path)
	if err != nil {
		return nil, err
	}

	return keepLinkTargets(files), nil
}

// DiskTraits are what git records in core.ignorecase, core.filemode and core.symlinks.
type DiskTraits struct {
	IgnoresCase bool
	KeepsModes  bool
	HasSymlinks bool
}

// ProbeDisk finds out what the repository's disk can do, as git init does.
func (r *Repo) ProbeDisk() (DiskTraits, error) {
	d, onDisk := r.backend.(*disk)
	if !onDisk {
		return DiskTraits{KeepsModes: true, HasSymlinks: true}, nil
	}

	probe, err := d.writeTemp(0o666, false, func(io.Writer) error { return nil })
	if err != nil {
		return DiskTraits{}, err
	}

	traits := DiskTraits{IgnoresCase: d.ignoresCase()}
	traits.KeepsModes = !isExecutable(probe) && os.Chmod(probe, 0o777) == nil && isExecutable(probe)

	// A full disk says nothing about links.
	err = os.Symlink("probe", probe+"-link")
	if errors.Is(err, syscall.ENOSPC) {
		return DiskTraits{}, err
	}

	traits.HasSymlinks = err == nil

	return traits, nil
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)

	return err == nil && info.Mode()&0o100 != 0
}
