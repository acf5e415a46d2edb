package gitclone

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// fillFolder has fill work in a private folder inside dir, and moves the result
// up. So nothing that someone else puts in dir meanwhile is replaced or removed.
// It returns the absolute path of dir.
func fillFolder(dir string, fill func(staging string) error) (_ string, err error) {
	if dir == "" {
		return "", errors.New("the folder to clone into is not named")
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 {
		return "", because(fs.ErrExist, "%s is not empty; clone into a new folder, or Fetch into the clone that is there", dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	var created []string
	for p := dir; !exists(p) && p != filepath.Dir(p); p = filepath.Dir(p) {
		created = append(created, p)
	}
	defer func() {
		for _, p := range created {
			if err != nil {
				_ = os.Remove(p) // fails, rightly, if someone has put a file there
			}
		}
	}()
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	staging, err := os.MkdirTemp(dir, ".clone-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(staging)
	if err := fill(staging); err != nil {
		return "", err
	}
	return dir, moveAll(staging, dir)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// moveAll moves every entry of from, or none.
func moveAll(from, to string) error {
	entries, err := os.ReadDir(from)
	for i, entry := range entries {
		if target := filepath.Join(to, entry.Name()); exists(target) {
			err = because(fs.ErrExist, "%s appeared during the clone", target)
		} else if err == nil {
			err = os.Rename(filepath.Join(from, entry.Name()), target)
		}
		if err != nil {
			for _, moved := range entries[:i] {
				err = errors.Join(err, os.Rename(filepath.Join(to, moved.Name()), filepath.Join(from, moved.Name())))
			}
			break
		}
	}
	return err
}
