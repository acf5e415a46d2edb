package flux

import (
	"maps"
	"path"
	"strings"

	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/storage"
)

// whole shows go-git a sparse clone's index with no file skipped. Beside a skipped
// file go-git overlooks changes, which a commit would then lose.
type whole struct {
	storage.Storer
	skipped map[string]bool
}

func (w whole) Index() (*index.Index, error) {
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

	view := whole{c.repo.Storer, map[string]bool{}}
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

// prefixes turns folders as Flux writes them into what go-git compares paths with.
func prefixes(folders []string) (result []string) {
	for _, folder := range folders {
		folder = strings.Trim(path.Clean("/"+folder), "/")
		if folder == "" {
			return nil
		}
		result = append(result, folder+"/")
	}
	return result
}
