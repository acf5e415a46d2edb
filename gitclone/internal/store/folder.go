package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
)

const (
	stagingPrefix = ".clone-latchkey-"
	// In a staging folder, the clone is made in workFolder, and movingFile lists its
	// entries while they are moved up.
	workFolder = "work"
	movingFile = "moving"
)

// FillFolder has fill work in a private folder inside dir, and moves the result
// up. So nothing that someone else puts in dir meanwhile is replaced or removed.
// It returns the absolute path of dir.
func FillFolder(dir string, fill func(staging string) error) (_ string, err error) {
	if dir == "" {
		return "", errors.New("the folder to clone into is not named")
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	for _, dead := range deadClaims(dir, stagingPrefix) {
		takeBack(dead, dir)
		dead.release()
	}
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 && strings.HasPrefix(entries[0].Name(), ".clone-") {
		return "", fault.Because(fs.ErrExist, "%s is not empty; it holds %s, where another clone may be under way", dir, entries[0].Name())
	} else if len(entries) > 0 {
		return "", fault.Because(fs.ErrExist, "%s is not empty; clone into a new folder, or Fetch into the clone that is there", dir)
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
	staging, err := newClaim(dir, stagingPrefix)
	if err != nil {
		return "", err
	}
	defer staging.release()
	work := filepath.Join(staging.dir, workFolder)
	if err := os.Mkdir(work, 0o777); err != nil {
		return "", err
	}
	if err := fill(work); err != nil {
		return "", err
	}
	return dir, moveAll(staging, dir)
}

// moveAll moves every entry of the work folder, or none.
func moveAll(staging *claim, to string) error {
	from := filepath.Join(staging.dir, workFolder)
	entries, err := os.ReadDir(from)
	var list []string
	for _, entry := range entries {
		list = append(list, entry.Name())
	}
	journal := filepath.Join(staging.dir, movingFile)
	if err == nil {
		// The end mark tells a whole list from a cut one.
		err = os.WriteFile(journal, []byte(strings.Join(list, "/")+"//"), 0o666)
	}
	if err != nil {
		return err
	}
	for i, name := range list {
		if target := filepath.Join(to, name); exists(target) {
			err = fault.Because(fs.ErrExist, "%s appeared during the clone", target)
		} else {
			err = os.Rename(filepath.Join(from, name), target)
		}
		if err != nil {
			for _, moved := range list[:i] {
				err = errors.Join(err, os.Rename(filepath.Join(to, moved), filepath.Join(from, moved)))
			}
			break
		}
	}
	return errors.Join(err, os.Remove(journal))
}

// takeBack undoes the move of a clone that was killed during it, unless anything
// that it had moved up has been touched since.
func takeBack(dead *claim, dir string) {
	journal, work := filepath.Join(dead.dir, movingFile), filepath.Join(dead.dir, workFolder)
	defer os.Remove(journal) // before the work folder, without which it would be misread
	content, _ := os.ReadFile(journal)
	list, whole := strings.CutSuffix(string(content), "//")
	began, err := os.Stat(journal)
	if !whole || err != nil {
		return
	}
	var moved []string
	for name := range strings.SplitSeq(list, "/") {
		if !filepath.IsLocal(name) || exists(filepath.Join(work, name)) || !exists(filepath.Join(dir, name)) {
			continue
		}
		if filepath.WalkDir(filepath.Join(dir, name), func(_ string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			if info, err := entry.Info(); err != nil || info.ModTime().After(began.ModTime()) {
				return fs.ErrExist
			}
			return nil
		}) != nil {
			return
		}
		moved = append(moved, name)
	}
	for _, name := range moved {
		_ = os.Rename(filepath.Join(dir, name), filepath.Join(work, name)) // if it stays, the folder is "not empty"
	}
}
