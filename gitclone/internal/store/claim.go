package store

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ownerFile marks a folder as ours. It is held locked for as long as its maker lives.
const ownerFile = "latchkey-owner"

// A claim is a scratch folder that others can prove to be ours, and to be in use or dead.
type claim struct {
	dir   string
	owner *os.File // nil if the maker died before it had one
}

func randomName() string { return rand.Text()[:12] }

// isRandomName says whether randomName could have returned name.
func isRandomName(name string) bool {
	return len(name) == len(randomName()) && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

func newClaim(parent, prefix string) (_ *claim, err error) {
	// In the moment before the lock is held, a neighbour may take the folder for dead.
	for range 5 {
		c := &claim{dir: filepath.Join(parent, prefix+randomName())}
		if err := os.Mkdir(c.dir, 0o777); err != nil {
			return nil, err
		}
		if c.owner, err = os.OpenFile(c.ownerPath(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
			if !lockedByAnother(c.owner) && exists(c.ownerPath()) {
				return c, nil
			}
			err = fs.ErrNotExist
		}
		if c.release(); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return nil, err
}

func (c *claim) ownerPath() string { return filepath.Join(c.dir, ownerFile) }

// deadClaims takes over the folders in parent whose makers have died.
func deadClaims(parent, prefix string) (dead []*claim) {
	entries, _ := os.ReadDir(parent) // whoever goes on to use it meets the error
	for _, entry := range entries {
		if rest, ok := strings.CutPrefix(entry.Name(), prefix); !ok || !isRandomName(rest) || !entry.IsDir() {
			continue
		}
		c := &claim{dir: filepath.Join(parent, entry.Name())}
		if os.Remove(c.dir) == nil { // it was empty
			continue
		}
		if c.owner = openDead(c.ownerPath()); c.owner != nil {
			dead = append(dead, c)
		}
	}
	return dead
}

// link makes path, unless it exists, as another name of the owner file.
func (c *claim) link(path string) error {
	err := os.Link(c.ownerPath(), path)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// Without hard links the file still excludes others, but a crash leaves it for the user to remove.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	return file.Close()
}

// owns says whether link made path.
func (c *claim) owns(path string) bool {
	owner, ownerErr := c.owner.Stat()
	other, otherErr := os.Lstat(path)
	return ownerErr == nil && otherErr == nil && os.SameFile(owner, other)
}

// release removes the folder, and the proof last. What it fails to remove, the next call will.
func (c *claim) release() {
	entries, _ := os.ReadDir(c.dir)
	var failed error
	for _, entry := range entries {
		if entry.Name() != ownerFile {
			failed = errors.Join(failed, os.RemoveAll(filepath.Join(c.dir, entry.Name())))
		}
	}
	if c.owner != nil {
		c.owner.Close()
	}
	if failed == nil {
		_ = os.Remove(c.ownerPath())
		_ = os.Remove(c.dir)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
