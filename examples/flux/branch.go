package flux

import (
	"cmp"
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

	tip = cmp.Or(tip, head.Hash())
	if tip != head.Hash() {
		if err := c.checkOut(tip); err != nil {
			return err
		}
	}

	if err := c.repo.Storer.SetReference(plumbing.NewHashReference(name, tip)); err != nil {
		return err
	}

	return c.repo.Storer.SetReference(plumbing.NewSymbolicReference(plumbing.HEAD, name))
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

func (c *client) checkOut(commit plumbing.Hash) error {
	if clean, err := c.IsClean(); !clean {
		return cmp.Or(err, gogit.ErrUnstagedChanges)
	}

	worktree, err := c.repo.Worktree()
	if err != nil {
		return err
	}

	// go-git would keep the old content of skipped files, and the next commit would bring it back.
	all, err := whole{c.repo.Storer, map[string]bool{}}.Index()
	if err != nil {
		return err
	}
	if err := c.repo.Storer.SetIndex(all); err != nil {
		return err
	}

	return worktree.Checkout(&gogit.CheckoutOptions{Hash: commit, Force: true, SparseCheckoutDirectories: prefixes(c.cloned.SparseCheckoutDirectories)})
}
