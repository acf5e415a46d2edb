package gitclone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/memory"
)

// checkOut has go-git fill a new worktree.
func (c *client) checkOut(ctx context.Context, store storage.Storer, worktree billy.Filesystem, commit plumbing.Hash) error {
	if err := checkWorktree(store, commit, c.config.maxMemory()); err != nil {
		return err
	}
	if _, onDisk := store.(*filesystem.Storage); onDisk {
		worktree = literalLinks{worktree}
	}
	repo, err := git.Open(deviceNames{store}, &cancellableFS{Filesystem: worktree, ctx: ctx})
	if err != nil {
		return err
	}
	files, err := repo.Worktree()
	if err == nil {
		// The worktree is new, so a hard reset has nothing to destroy.
		err = files.Reset(&git.ResetOptions{Commit: commit, Mode: git.HardReset})
	}
	if err != nil {
		return fmt.Errorf("checking out %s: %w", commit, err)
	}
	return nil
}

// literalLinks keeps an absolute target, which billy would move under its root.
type literalLinks struct{ billy.Filesystem }

func (l literalLinks) Symlink(target, link string) error {
	if err := l.MkdirAll(filepath.Dir(link), 0o777); err != nil {
		return err
	}
	return os.Symlink(filepath.FromSlash(target), filepath.Join(l.Root(), link))
}

// deviceNames lets go-git write aux.yaml or con/ except on Windows, as git does.
// The same setting guards NTFS's spellings of .git and .gitmodules, which
// checkWorktree refuses everywhere. The clone's stored settings do not change.
type deviceNames struct{ storage.Storer }

func (deviceNames) Config() (*config.Config, error) {
	settings := config.NewConfig()
	settings.Core.ProtectNTFS = config.NewOptBool(runtime.GOOS == "windows")
	return settings, nil
}

// checkWorktree names an unsafe path, which go-git's checkout would refuse as
// "directory not found". In memory it also adds up the files' sizes, since many
// paths may name one large file.
func checkWorktree(store storage.Storer, hash plumbing.Hash, budget int64) error {
	commit, err := object.GetCommit(store, hash)
	if err != nil {
		return err
	}
	tree, err := commit.Tree()
	if err != nil {
		return err
	}
	_, inMemory := store.(*memory.Storage)
	for walker := object.NewTreeWalker(tree, true, nil); ; {
		_, entry, err := walker.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return because(ErrInvalidPath, "%s cannot be checked out: %w", hash, err)
		}
		if entry.Mode == filemode.Symlink && gitmodulesFile.MatchString(visible(entry.Name)) {
			return because(ErrInvalidPath, "%s cannot be checked out: %q is a symbolic link in place of .gitmodules", hash, entry.Name)
		}
		if inMemory {
			size, _ := store.EncodedObjectSize(entry.Hash) // a submodule has none
			if budget -= size + objectOverhead; budget < 0 {
				return because(errLimit, "the files are larger than Config.MaxMemory")
			}
		}
	}
}
