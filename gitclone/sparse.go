package gitclone

import (
	"slices"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-git/v5"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
)

// A sparse clone keeps its CloneOptions.Paths under this name in its settings.
const sparseSection, sparseOption = "latchkey", "sparsePath"

// sparsePaths returns the CloneOptions.Paths that a clone was made with.
func sparsePaths(repo *store.Repo) (names.Selection, error) {
	settings, err := repo.Config(sparseSection)
	if err != nil {
		return names.Selection{}, err
	}

	return names.SelectionOf(settings.Section(sparseSection).OptionAll(sparseOption)...), nil
}

// A sparseClone knows which files a clone's user cannot have meant to change.
//
// When go-git moves a worktree to another commit, it leaves the index as it was for
// the files that are not checked out. Its next commit then undoes what others did to
// them, and its Status shows nothing.
type sparseClone struct {
	paths    names.Selection
	repo     *git.Repository
	worktree billy.Filesystem
	// checkedOut has each file and folder of the index, and says whether any of it is.
	// It is read when first needed.
	checkedOut map[string]bool
}

// sparseCloneOf returns nil unless repo was cloned with Paths.
func sparseCloneOf(repo *git.Repository, local *store.Repo) (*sparseClone, error) {
	paths, err := sparsePaths(local)
	if err != nil || paths.IsAll() {
		return nil, err
	}

	worktree, err := repo.Worktree()
	if err != nil {
		return nil, nil // it was opened as a bare repository
	}

	return &sparseClone{paths: paths, repo: repo, worktree: worktree.Filesystem}, nil
}

func (s *sparseClone) readIndex() {
	s.checkedOut = map[string]bool{}

	// go-git cannot commit with an index that it cannot read.
	index, err := s.repo.Storer.Index()
	if err != nil {
		return
	}

	for _, entry := range index.Entries {
		s.checkedOut[entry.Name] = !entry.SkipWorktree
		for folder := range names.Parents(entry.Name) {
			s.checkedOut[folder] = s.checkedOut[folder] || !entry.SkipWorktree
		}
	}
}

// hides reports whether go-git skips a file, and the user has not written it either.
func (s *sparseClone) hides(file string) bool {
	if s.paths.Covers(file) {
		return false
	}
	if s.checkedOut == nil {
		s.readIndex()
	}

	for _, name := range slices.AppendSeq([]string{file}, names.Parents(file)) {
		checkedOut, listed := s.checkedOut[name]
		if listed && !checkedOut {
			_, err := s.worktree.Lstat(file)
			return err != nil
		}
	}

	return false
}
