package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/latchkey/latchkey/internal/backoff"
)

// lockTimeout is how long a lock of git's, or of another call, is waited for.
const lockTimeout = 3 * time.Second

var lockBackoff = backoff.Policy{First: 2 * time.Millisecond, Max: 30 * time.Millisecond}

// withLock runs f with git's lock on a file. The lock is a hard link to the temporary
// folder's owner file, which proves whose it was if this process dies.
func (d *disk) withLock(name string, f func() error) error {
	if _, err := d.tempPath(); err != nil {
		return err
	}

	lock := d.path(name) + ".lock"
	if err := d.acquire(lock); err != nil {
		return err
	}
	defer os.Remove(lock)

	return f()
}

func (d *disk) acquire(lock string) error {
	var waited time.Duration
	for failures := 1; ; failures++ {
		err := os.MkdirAll(filepath.Dir(lock), 0o777)
		if err == nil {
			err = d.temp.link(lock)
		}

		held := errors.Is(err, fs.ErrExist)
		folderRemoved := errors.Is(err, fs.ErrNotExist) // another writer found it empty
		switch {
		case !held && !folderRemoved:
			return err
		case held && waited >= lockTimeout:
			return fmt.Errorf("%s exists; if no git command is running there, remove it", lock)
		case waited >= lockTimeout:
			return err
		}

		delay := lockBackoff.Delay(failures)
		if err := backoff.Sleep(d.ctx, delay); err != nil {
			return err
		}

		waited += delay
	}
}

// breakLocks removes the locks that a dead process held. If one stays, withLock names it.
func (d *disk) breakLocks(abandoned *tempDir) {
	paths := []string{d.path("packed-refs.lock"), d.path("shallow.lock"), d.path(d.worktreeFile("index.lock")), d.path(d.worktreeFile("HEAD.lock"))}
	for _, name := range d.globPacks("*.keep") {
		paths = append(paths, d.path("objects/pack/"+name))
	}

	_ = filepath.WalkDir(d.path("refs"), func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".lock") {
			paths = append(paths, path)
		}
		return nil
	})

	for _, path := range paths {
		if abandoned.owns(path) {
			_ = os.Remove(path)
		}
	}
}
