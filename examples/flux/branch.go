package flux

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxcd/pkg/git"
	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone"
)

func (c *client) SwitchBranch(ctx context.Context, branch string) error {
	if c.repo == nil {
		return git.ErrNoGitRepository
	}
	if err := c.switchTo(ctx, plumbing.NewBranchReferenceName(branch)); err != nil {
		return fmt.Errorf("could not checkout to branch %q: %w", branch, c.translate(err))
	}
	return nil
}

func (c *client) switchTo(ctx context.Context, name plumbing.ReferenceName) error {
	if err := name.Validate(); err != nil {
		return err
	}

	head, err := c.repo.Head()
	if err != nil {
		return err
	}

	tip, err := c.tipOf(ctx, name)
	if err != nil {
		return err
	}

	if isNew := tip.IsZero(); isNew {
		err = c.repo.Storer.SetReference(plumbing.NewHashReference(name, head.Hash()))
	} else if tip != head.Hash() {
		err = c.requireClean()
	}

	if err != nil {
		return err
	}

	return c.remote.Checkout(ctx, c.repo, name.String())
}

// requireClean fails as go-git does, where gitclone would carry the changes along.
func (c *client) requireClean() error {
	clean, err := c.IsClean()
	if err == nil && !clean {
		return gogit.ErrUnstagedChanges
	}

	return err
}

// tipOf returns where a branch goes on from, or zero for a new branch.
func (c *client) tipOf(ctx context.Context, name plumbing.ReferenceName) (plumbing.Hash, error) {
	if local, err := c.repo.Reference(name, true); err == nil {
		return local.Hash(), nil
	} else if !errors.Is(err, plumbing.ErrReferenceNotFound) {
		return plumbing.ZeroHash, err
	}

	if !c.fluxWouldHave(name) {
		return plumbing.ZeroHash, nil
	}

	o := gitclone.FetchOptions{Ref: name.String()}
	if c.cloned.ShallowClone {
		o.Depth = 1
	}

	report, err := c.remote.Fetch(ctx, c.repo, o)
	if errors.Is(err, gitclone.ErrRefNotFound) {
		return plumbing.ZeroHash, nil
	}

	return report.Commit, err
}

// fluxWouldHave reports whether Flux's own clone would hold a branch of the server's. Any
// other branch starts afresh, and image automation counts on that to replace its proposal.
func (c *client) fluxWouldHave(name plumbing.ReferenceName) bool {
	if !c.singleBranch {
		return true
	}

	s := c.cloned
	ref := plumbing.ReferenceName(s.RefName)

	// Flux resolves a ref that is neither a branch nor a tag to its commit.
	byCommit := s.Commit != "" || ref != "" && !ref.IsBranch() && !ref.IsTag()
	if byCommit {
		return s.Branch == "" || name == plumbing.NewBranchReferenceName(s.Branch)
	}

	return s.SemVer != "" && ref == "" && s.Tag == ""
}
