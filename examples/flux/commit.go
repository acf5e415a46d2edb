package flux

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/git"
	"github.com/fluxcd/pkg/git/repository"
	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/plumbing/object"
)

func (c *client) IsClean() (bool, error) {
	if c.repo == nil {
		return false, git.ErrNoGitRepository
	}
	status, err := c.status()
	return err == nil && status.IsClean(), err
}

func (c *client) Commit(info git.Commit, options ...repository.CommitOption) (string, error) {
	if c.repo == nil {
		return "", git.ErrNoGitRepository
	}

	var o repository.CommitOptions
	for _, option := range options {
		option(&o)
	}

	for name, content := range o.Files {
		if err := c.write(name, content); err != nil {
			return "", fmt.Errorf("flux: writing %q: %w", name, err)
		}
	}

	status, err := c.status()
	if err != nil {
		return "", err
	}

	if status.IsClean() {
		head, err := c.Head()
		return head, cmp.Or(err, git.ErrNoStagedFiles)
	}

	worktree, err := c.repo.Worktree()
	if err == nil {
		err = c.stage(worktree, status)
	}
	if err != nil {
		return "", err
	}

	author := &object.Signature{Name: info.Author.Name, Email: info.Author.Email, When: time.Now()}
	hash, err := worktree.Commit(info.Message, &gogit.CommitOptions{Author: author, Signer: o.Signer})
	if err != nil {
		return "", err
	}

	return hash.String(), nil
}

// stage spares go-git its look at the whole worktree for each file. Deletions come
// first, since a folder may have taken a file's place.
func (c *client) stage(worktree *gogit.Worktree, status gogit.Status) error {
	staged, err := c.repo.Storer.Index()
	if err != nil {
		return err
	}

	before := len(staged.Entries)
	staged.Entries = slices.DeleteFunc(staged.Entries, func(e *index.Entry) bool {
		return status[e.Name] != nil && status[e.Name].Worktree == gogit.Deleted
	})
	if len(staged.Entries) < before {
		if err := c.repo.Storer.SetIndex(staged); err != nil {
			return err
		}
	}

	for name, file := range status {
		if file.Worktree != gogit.Deleted && file.Worktree != gogit.Unmodified {
			if err := worktree.AddWithOptions(&gogit.AddOptions{Path: name, SkipStatus: true}); err != nil {
				return fmt.Errorf("flux: adding %q: %w", name, err)
			}
		}
	}

	return nil
}

func (c *client) write(name string, content io.Reader) error {
	name = strings.TrimPrefix(filepath.Clean(name), c.path+string(filepath.Separator))
	root, err := os.OpenRoot(c.path)
	if err != nil {
		return err
	}
	defer root.Close()

	if err := checkWritable(root, name); err != nil {
		return err
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}

	file, err := root.Create(name)
	if err != nil {
		return err
	}

	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// checkWritable keeps a write out of .git, where a link in the repository could lead it.
// The root keeps it within the clone.
func checkWritable(root *os.Root, name string) error {
	gitDir, err := root.Stat(gogit.GitDirName)
	if err != nil {
		return err
	}

	for ; name != filepath.Dir(name); name = filepath.Dir(name) {
		info, err := root.Lstat(name)
		switch {
		case strings.EqualFold(filepath.Base(name), gogit.GitDirName), err == nil && os.SameFile(info, gitDir):
			return errors.New("it is inside .git")
		case err == nil && info.Mode()&fs.ModeSymlink != 0:
			return fmt.Errorf("%q is a symbolic link", name)
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}

	return nil
}
