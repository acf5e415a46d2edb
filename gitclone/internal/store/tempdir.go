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

// A tempDir is a temporary folder that others can prove to be ours, and to be in use or abandoned.
type tempDir struct {
	path  string
	owner *os.File // nil if it could not be made
}

func randomName() string {
	return rand.Text()[:12]
}

// isRandomName reports whether randomName could have returned name.
func isRandomName(name string) bool {
	return len(name) == len(randomName()) && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

func newTempDir(parent, prefix string) (*tempDir, error) {
	var err error

	// In the moment before the lock is held, another call may take the folder for abandoned.
	for range 5 {
		t := &tempDir{path: filepath.Join(parent, prefix+randomName())}
		if err := os.Mkdir(t.path, 0o777); err != nil {
			return nil, err
		}

		err = t.lock()
		if err == nil {
			return t, nil
		}

		t.remove()
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}

	return nil, err
}

// lock makes the owner file. It returns [fs.ErrNotExist] if another call has taken the folder.
func (t *tempDir) lock() error {
	owner, err := os.OpenFile(t.ownerPath(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}

	t.owner = owner

	if lockedByAnother(owner) || !exists(t.ownerPath()) {
		return fs.ErrNotExist
	}

	return nil
}

func (t *tempDir) ownerPath() string {
	return filepath.Join(t.path, ownerFile)
}

// abandonedTempDirs takes over the folders in parent whose makers have died.
func abandonedTempDirs(parent, prefix string) []*tempDir {
	var abandoned []*tempDir

	entries, _ := os.ReadDir(parent) // whoever goes on to use it meets the error
	for _, entry := range entries {
		suffix, hasPrefix := strings.CutPrefix(entry.Name(), prefix)
		if !hasPrefix || !isRandomName(suffix) || !entry.IsDir() {
			continue
		}

		t := &tempDir{path: filepath.Join(parent, entry.Name())}
		if wasEmpty := os.Remove(t.path) == nil; wasEmpty {
			continue
		}

		t.owner = openAbandoned(t.ownerPath())
		if t.owner != nil {
			abandoned = append(abandoned, t)
		}
	}

	return abandoned
}

// link makes path, unless it exists, as another name of the owner file.
func (t *tempDir) link(path string) error {
	err := os.Link(t.ownerPath(), path)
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

// owns reports whether link made path.
func (t *tempDir) owns(path string) bool {
	owner, ownerErr := t.owner.Stat()
	other, otherErr := os.Lstat(path)

	return ownerErr == nil && otherErr == nil && os.SameFile(owner, other)
}

// remove deletes the folder, and the owner file last. What it fails to remove, the next call will.
func (t *tempDir) remove() {
	var failed error

	entries, _ := os.ReadDir(t.path)
	for _, entry := range entries {
		if entry.Name() != ownerFile {
			failed = errors.Join(failed, os.RemoveAll(filepath.Join(t.path, entry.Name())))
		}
	}

	if t.owner != nil {
		t.owner.Close()
	}

	if failed == nil {
		_ = os.Remove(t.ownerPath())
		_ = os.Remove(t.path)
	}
}
