//go:build !unix || aix || solaris

package store

import (
	"cmp"
	"io/fs"
	"os"
	"runtime"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// On Windows a file that is held open is its own lock.
func lockedByAnother(*os.File) bool { return false }

// openAbandoned returns an owner file if its maker has died: Windows renames no open file.
// Elsewhere there is no proof.
func openAbandoned(path string) *os.File {
	if runtime.GOOS != "windows" || os.Rename(path, path) != nil {
		return nil
	}
	file, _ := os.Open(path) // nil if it fails
	return file
}

// createFile makes a file where there is nothing, not even a link.
func createFile(path string, mode fs.FileMode, content pack.Object) (fileStat, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fileStat{}, err
	}
	if err := cmp.Or(content.Copy(file), file.Close()); err != nil {
		return fileStat{}, err
	}

	return linkStat(path)
}

func linkStat(path string) (fileStat, error) { return portableStat(os.Lstat(path)) }
