package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/latchkey/latchkey/internal/errs"
)

const (
	stagingPrefix = ".clone-latchkey-"
	// workFolder is where, in a staging folder, the clone is made.
	workFolder = "work"
	// journalFile lists the entries of workFolder while they are moved up.
	journalFile = "moving"
	// journalEnd tells a complete journal from a truncated one.
	journalEnd = "//"
)

// FillFolder has fill work in a private folder inside dir, and moves the result
// up. So nothing that someone else puts in dir meanwhile is replaced or removed.
// fill gets an absolute path without symbolic links.
func FillFolder(dir string, fill func(work string) error) error {
	if dir == "" {
		return errors.New("the folder to clone into is not named")
	}

	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}

	for _, abandoned := range abandonedTempDirs(dir, stagingPrefix) {
		undoMove(abandoned, dir)
		abandoned.remove()
	}

	if err := checkEmpty(dir); err != nil {
		return err
	}

	var created []string
	for path := dir; !exists(path) && path != filepath.Dir(path); path = filepath.Dir(path) {
		created = append(created, path)
	}

	err = stageAndMove(dir, fill)
	if err != nil {
		for _, path := range created {
			_ = os.Remove(path) // fails, rightly, if someone has put a file there
		}
	}

	return err
}

func checkEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case len(entries) == 0:
		return err
	case strings.HasPrefix(entries[0].Name(), ".clone-"):
		return errs.Newf(fs.ErrExist, "%s is not empty; it holds %s, where another clone may be under way", dir, entries[0].Name())
	}

	return errs.Newf(fs.ErrExist, "%s is not empty; clone into a new folder, or Fetch into the clone that is there", dir)
}

func stageAndMove(dir string, fill func(work string) error) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}

	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}

	staging, err := newTempDir(dir, stagingPrefix)
	if err != nil {
		return err
	}
	defer staging.remove()

	work := filepath.Join(staging.path, workFolder)
	if err := os.Mkdir(work, 0o777); err != nil {
		return err
	}
	if err := fill(work); err != nil {
		return err
	}

	return moveAll(staging, dir)
}

// moveAll moves every entry of the work folder, or none.
func moveAll(staging *tempDir, to string) error {
	from := filepath.Join(staging.path, workFolder)
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}

	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}

	journal := filepath.Join(staging.path, journalFile)
	if err := os.WriteFile(journal, []byte(strings.Join(names, "/")+journalEnd), 0o666); err != nil {
		return err
	}

	for i, name := range names {
		err = renameNoReplace(filepath.Join(from, name), filepath.Join(to, name))
		if err == nil {
			continue
		}

		for _, moved := range names[:i] {
			err = errors.Join(err, os.Rename(filepath.Join(to, moved), filepath.Join(from, moved)))
		}

		break
	}

	return errors.Join(err, os.Remove(journal))
}

func renameNoReplace(from, to string) error {
	if exists(to) {
		return errs.Newf(fs.ErrExist, "%s appeared during the clone", to)
	}

	return os.Rename(from, to)
}

// undoMove takes back what a clone had moved up when it was killed, unless any of
// that has been touched since.
func undoMove(staging *tempDir, dir string) {
	work := filepath.Join(staging.path, workFolder)
	journal := filepath.Join(staging.path, journalFile)
	defer os.Remove(journal) // before the work folder, without which it would be misread

	content, _ := os.ReadFile(journal)
	list, complete := strings.CutSuffix(string(content), journalEnd)
	info, err := os.Stat(journal)
	if !complete || err != nil {
		return
	}

	var moved []string
	for name := range strings.SplitSeq(list, "/") {
		wasMoved := filepath.IsLocal(name) && !exists(filepath.Join(work, name)) && exists(filepath.Join(dir, name))
		if !wasMoved {
			continue
		}
		if modifiedSince(filepath.Join(dir, name), info.ModTime()) {
			return
		}

		moved = append(moved, name)
	}

	for _, name := range moved {
		_ = os.Rename(filepath.Join(dir, name), filepath.Join(work, name)) // if it stays, the folder is "not empty"
	}
}

// modifiedSince reports whether anything at or under root is newer than t, or cannot be read.
func modifiedSince(root string, t time.Time) bool {
	err := filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}

		info, err := entry.Info()
		if err == nil && info.ModTime().After(t) {
			return fs.ErrExist
		}

		return err
	})

	return err != nil
}
