package store

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/internal/errs"
)

// worktreeFiles reads and changes a worktree that is in use. It never follows a symbolic link.
type worktreeFiles struct {
	billy.Filesystem
	disk   *disk // nil in memory
	traits DiskTraits
}

// nearest returns what is at path or, if something other than a folder is above it, that.
// The info is nil if there is nothing.
func (w worktreeFiles) nearest(path string) (found string, info fs.FileInfo, err error) {
	steps := slices.AppendSeq([]string{path}, names.Parents(path))
	for _, found = range slices.Backward(steps) {
		info, err = w.Lstat(found)
		if isAbsent(err) {
			return "", nil, nil
		}
		if err != nil || !info.IsDir() {
			break
		}
	}

	return found, info, err
}

// lstat returns nil if there is nothing at path.
func (w worktreeFiles) lstat(path string) (fs.FileInfo, error) {
	found, info, err := w.nearest(path)
	if found != path || err != nil {
		return nil, err
	}

	return info, nil
}

func (w worktreeFiles) hasMode(info fs.FileInfo, mode filemode.FileMode) bool {
	if mode == filemode.Symlink {
		return info.Mode()&fs.ModeSymlink != 0 || !w.traits.HasSymlinks && info.Mode().IsRegular()
	}

	executable := info.Mode()&0o100 != 0
	sameBit := executable == (mode == filemode.Executable) || !w.traits.KeepsModes

	return IsRegular(mode) && info.Mode().IsRegular() && sameBit
}

// holds reports whether the worktree has file, given what lstat returned for it.
func (w worktreeFiles) holds(file Entry, info fs.FileInfo) (bool, error) {
	if info == nil || !w.hasMode(info, file.Mode) {
		return false, nil
	}

	if !info.Mode().IsRegular() {
		target, err := w.Readlink(file.Name)
		return plumbing.ComputeHash(plumbing.BlobObject, []byte(filepath.ToSlash(target))) == file.Hash, err
	}

	content, err := w.Open(file.Name)
	if err != nil {
		return false, err
	}
	defer content.Close()

	hasher := plumbing.NewHasher(plumbing.BlobObject, info.Size())
	_, err = io.Copy(hasher, content)

	return hasher.Sum() == file.Hash, err
}

// obstacleTo returns a file that is where one of file's folders has to be, or inside a
// folder that is where file has to be. Those in removals do not count.
func (w worktreeFiles) obstacleTo(file Entry, removals map[string]bool) (string, error) {
	found, info, err := w.nearest(file.Name)

	switch {
	case info == nil || err != nil:
		return "", err
	case found != file.Name && !removals[found]:
		return found, nil
	case found == file.Name && info.IsDir() && file.Mode != filemode.Submodule:
		return w.findFileUnder(found, removals)
	}

	return "", nil
}

func (w worktreeFiles) findFileUnder(folder string, except map[string]bool) (string, error) {
	entries, err := w.ReadDir(folder)
	if err != nil {
		return "", err
	}

	for _, entry := range entries {
		path := folder + "/" + entry.Name()
		if !entry.IsDir() && !except[path] {
			return path, nil
		}

		if entry.IsDir() {
			if found, err := w.findFileUnder(path, except); found != "" || err != nil {
				return found, err
			}
		}
	}

	return "", nil
}

// remove deletes a file, and the folders that this empties. A submodule's files stay.
func (w worktreeFiles) remove(path string) error {
	info, err := w.lstat(path)
	if info == nil || err != nil {
		return err
	}

	if err := w.Remove(path); err != nil && !info.IsDir() {
		return err
	}

	for folder := range names.Parents(path) {
		if w.Remove(folder) != nil {
			break
		}
	}

	return nil
}

// makeRoom makes the folders above path, and returns what is at path.
func (w worktreeFiles) makeRoom(path string) (fs.FileInfo, error) {
	found, info, err := w.nearest(path)
	if found == path || err != nil {
		return info, err
	}

	// Where the disk ignores case, a link that was just written can stand in for a folder.
	if info != nil {
		return nil, errs.Newf(fault.ErrInvalidPath, "%q is not a folder", found)
	}

	slash := strings.LastIndexByte(path, '/')
	if slash < 0 {
		return nil, nil
	}

	return nil, w.MkdirAll(path[:slash], 0o777)
}

func (w worktreeFiles) removeEmptyFolders(folder string) error {
	entries, err := w.ReadDir(folder)
	if err != nil {
		return err
	}

	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if err := w.removeEmptyFolders(folder + "/" + entry.Name()); err != nil {
			return err
		}
	}

	return w.Remove(folder)
}

func (w worktreeFiles) makeSubmoduleFolder(path string) error {
	info, err := w.makeRoom(path)
	if err != nil {
		return err
	}

	if info != nil && !info.IsDir() {
		if err := w.Remove(path); err != nil {
			return err
		}
	}

	return w.MkdirAll(path, 0o777)
}

// replace puts a file or a link in the place of whatever file is there.
func (w worktreeFiles) replace(file Entry, content pack.Object) (fileStat, error) {
	old, err := w.makeRoom(file.Name)
	if err != nil {
		return fileStat{}, err
	}

	if old != nil && old.IsDir() {
		err = w.removeEmptyFolders(file.Name)
	} else if old != nil && w.disk == nil {
		err = w.Remove(file.Name)
	}

	if err != nil {
		return fileStat{}, err
	}

	if w.disk == nil {
		return createInMemory(w.Filesystem, file, content)
	}

	return w.replaceOnDisk(file, content)
}

func (w worktreeFiles) replaceOnDisk(file Entry, content pack.Object) (fileStat, error) {
	dir, err := w.disk.tempPath()
	if err != nil {
		return fileStat{}, err
	}

	temp := filepath.Join(dir, "file-"+randomName())
	if _, err := createOnDisk(temp, file.Mode, content, w.traits); err != nil {
		return fileStat{}, err
	}

	path := diskPath(w.Root(), file.Name)
	if err := os.Rename(temp, path); err != nil {
		return fileStat{}, err
	}

	return linkStat(path)
}
