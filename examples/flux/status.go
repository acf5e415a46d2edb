package flux

import (
	"maps"

	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/storage"
)

// A fullIndex shows go-git a sparse clone's index with no file skipped. Beside a skipped
// file go-git overlooks changes, which a commit would then lose.
type fullIndex struct {
	storage.Storer
	skipped map[string]bool
}

func (w fullIndex) Index() (*index.Index, error) {
	all, err := w.Storer.Index()
	if err != nil {
		return nil, err
	}

	for _, entry := range all.Entries {
		if entry.SkipWorktree {
			w.skipped[entry.Name] = true
			entry.SkipWorktree = false
		}
	}

	return all, nil
}

// status is go-git's, less the files that a sparse clone leaves out.
func (c *client) status() (gogit.Status, error) {
	worktree, err := c.repo.Worktree()
	if err != nil {
		return nil, err
	}

	view := fullIndex{Storer: c.repo.Storer, skipped: map[string]bool{}}
	repo, err := gogit.Open(view, worktree.Filesystem)
	if err != nil {
		return nil, err
	}

	worktree, err = repo.Worktree()
	if err != nil {
		return nil, err
	}

	status, err := worktree.Status()
	maps.DeleteFunc(status, func(name string, file *gogit.FileStatus) bool {
		return view.skipped[name] && file.Worktree == gogit.Deleted
	})
	return status, err
}
