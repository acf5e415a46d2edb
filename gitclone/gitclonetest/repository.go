package gitclonetest

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

// A Commit is one in a branch's history.
type Commit struct {
	Hash    plumbing.Hash
	Author  object.Signature
	Message string
}

// Commit writes files to a branch, as someone else would, and returns the new commit.
// A branch that does not exist starts from main. This is no push, and is never refused.
func (s *Server) Commit(branch string, files map[string][]byte) (plumbing.Hash, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commit(branch, plain(files))
}

func plain(files map[string][]byte) map[string]gittest.File {
	result := map[string]gittest.File{}
	for name, content := range files {
		result[name] = gittest.File{Content: string(content)}
	}
	return result
}

func (s *Server) commit(branch string, files map[string]gittest.File) (plumbing.Hash, error) {
	if err := s.check(branch, files); err != nil {
		return plumbing.ZeroHash, err
	}
	if from := s.start(branch); from != branch {
		s.repo.SetRef(plumbing.NewBranchReferenceName(branch), s.repo.Tip(from))
	}
	return s.repo.Commit(branch, files), nil
}

// start returns the branch that a commit to branch builds on.
func (s *Server) start(branch string) string {
	if s.repo.Tip(branch).IsZero() {
		return "main"
	}
	return branch
}

// check refuses what would damage the repository.
func (s *Server) check(branch string, files map[string]gittest.File) error {
	if !names.ValidRef(names.Branches + branch) {
		return fmt.Errorf("gitclonetest: %q is no name for a branch", branch)
	}

	all := s.repo.Files(s.start(branch))
	for name, file := range files {
		if err := names.CheckPath(name); err != nil {
			return fmt.Errorf("gitclonetest: %w", err)
		}
		all[name] = file
	}

	for name := range all {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if _, isFile := all[dir]; isFile {
				return fmt.Errorf("gitclonetest: %q would be both a file and a folder", dir)
			}
		}
	}

	return nil
}

// Tag puts an annotated tag on the tip of a branch.
func (s *Server) Tag(tag, branch string) error {
	tip := s.Head(branch)
	switch {
	case !names.ValidRef(names.Tags + tag):
		return fmt.Errorf("gitclonetest: %q is no name for a tag", tag)
	case tip.IsZero():
		return fmt.Errorf("gitclonetest: there is no branch %q", branch)
	}

	s.repo.Tag(tag, tip)
	return nil
}

// Head returns the commit at the tip of a branch, or zero if there is no such branch.
func (s *Server) Head(branch string) plumbing.Hash { return s.repo.Tip(branch) }

// Files returns the contents of a branch's files by path. A link's content is its target.
func (s *Server) Files(branch string) map[string][]byte {
	files := map[string][]byte{}
	for name, file := range s.repo.Files(branch) {
		if file.Mode != filemode.Submodule {
			files[name] = []byte(file.Content)
		}
	}
	return files
}

// Log returns a branch's commits along their first parents, the newest first.
func (s *Server) Log(branch string) (log []Commit) {
	for _, c := range s.repo.Log(branch) {
		log = append(log, Commit{Hash: c.Hash, Author: c.Author, Message: c.Message})
	}
	return log
}

// Refuse makes a hook turn down every push with this message, which gitclone
// returns in a [gitclone.RejectedError]. An empty string admits pushes again.
func (s *Server) Refuse(message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = message
}

type rival struct {
	branch string
	files  map[string]gittest.File
}

// Rival makes the next push to a branch lose a race: once that push has arrived,
// someone else commits files first. Each call costs one more push its race.
func (s *Server) Rival(branch string, files map[string][]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()

	r := rival{branch, plain(files)}
	if err := s.check(r.branch, r.files); err != nil {
		return err
	}

	s.rivals = append(s.rivals, r)
	return nil
}

// hook runs after a push has arrived, and before its ref is compared and moved.
func (s *Server) hook(ref string) error {
	s.mu.Lock()
	defer s.mu.Unlock()

	s.pushes = append(s.pushes, ref)
	if s.refusal != "" {
		return errors.New(s.refusal)
	}

	i := slices.IndexFunc(s.rivals, func(r rival) bool { return names.Branches+r.branch == ref })
	if i < 0 {
		return nil
	}

	r := s.rivals[i]
	s.rivals = slices.Delete(s.rivals, i, i+1)
	_, err := s.commit(r.branch, r.files)
	return err
}
