package gitclone

import (
	"context"
	"fmt"
	"path"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/gitclone/internal/store"
)

// A sparse clone keeps its CloneOptions.Paths under this name in its settings.
const sparseSection, sparseOption = "latchkey", "sparsePath"

// A sparseClone knows which files a clone's user cannot have meant to change.
//
// When go-git moves a worktree to another commit, it leaves the index as it was for
// the files that are not checked out. Its next commit then undoes what others did to
// them, and its Status shows nothing.
type sparseClone struct {
	paths    names.Selection
	worktree billy.Filesystem
	// checkedOut has each file and folder of the index, and says whether any of it is.
	checkedOut map[string]bool
}

// sparseCloneOf returns nil unless repo was cloned with Paths, and go-git can commit in it.
func sparseCloneOf(repo *git.Repository) *sparseClone {
	settings, err := repo.Config()
	if err != nil || settings.Raw == nil || !settings.Raw.HasSection(sparseSection) {
		return nil
	}
	worktree, err := repo.Worktree()
	if err != nil {
		return nil
	}
	index, err := repo.Storer.Index()
	if err != nil {
		return nil
	}
	s := &sparseClone{settings.Raw.Section(sparseSection).OptionAll(sparseOption), worktree.Filesystem, map[string]bool{}}
	for _, entry := range index.Entries {
		for name := entry.Name; name != path.Dir(name); name = path.Dir(name) {
			s.checkedOut[name] = s.checkedOut[name] || !entry.SkipWorktree
		}
	}
	return s
}

// hides says whether go-git passes over a file, and the user has not written it either.
func (s *sparseClone) hides(file string) bool {
	if s.paths.Covers(file) {
		return false
	}
	for name := file; name != path.Dir(name); name = path.Dir(name) {
		if checkedOut, listed := s.checkedOut[name]; listed && !checkedOut {
			_, err := s.worktree.Lstat(file)
			return err != nil
		}
	}
	return false
}

// check refuses a commit that changes a hidden file. Merges rightly do, and only git makes them.
func (s *sparseClone) check(ctx context.Context, objects pack.Objects, commits []plumbing.Hash) error {
	for _, hash := range commits {
		commit, err := store.ReadCommit(objects, hash)
		if err != nil {
			return err
		} else if len(commit.Parents) != 1 || !objects.Has(commit.Parents[0]) {
			continue
		}
		parent, err := store.ReadCommit(objects, commit.Parents[0])
		if err != nil {
			return err
		}
		files, err := store.Changed(ctx, objects, parent.Tree, commit.Tree)
		if err != nil {
			return err
		}
		for _, file := range files {
			if s.hides(file) {
				return fmt.Errorf("the commit %s changes %q, which this sparse clone has not checked out; "+
					"after go-git's Reset, Checkout or Pull that undoes others' work, so clone again, or push with git if it is meant", hash, file)
			}
		}
	}
	return nil
}
