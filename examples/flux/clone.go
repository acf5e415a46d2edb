package flux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/git"
	"github.com/fluxcd/pkg/git/repository"
	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone"
)

// A target is what a CheckoutStrategy comes to.
type target struct {
	ref       string // for gitclone: a full name or a commit's hash
	reference string // for git.Commit.Reference
	// observed is the name in a LastObservedCommit, or empty if Flux ignores that.
	observed string
}

func (c *client) resolve(ctx context.Context, s repository.CheckoutStrategy) (target, error) {
	switch {
	case s.Commit != "":
		if !plumbing.IsHash(s.Commit) {
			return target{}, fmt.Errorf("%q is not a commit's full hash: %w", s.Commit, gitclone.ErrRefNotFound)
		}
		if s.Branch != "" {
			return target{ref: s.Commit, reference: cmp.Or(s.RefName, "refs/heads/"+s.Branch)}, nil
		}
		return target{ref: s.Commit, reference: cmp.Or(s.RefName, "HEAD")}, nil
	case s.RefName != "":
		if !strings.HasPrefix(s.RefName, "refs/") {
			return target{}, fmt.Errorf("%q is not a full name, such as refs/heads/main: %w", s.RefName, gitclone.ErrRefNotFound)
		}
		return target{strings.TrimSuffix(s.RefName, "^{}"), s.RefName, s.RefName}, nil
	case s.Tag != "":
		return target{"refs/tags/" + s.Tag, "refs/tags/" + s.Tag, s.Tag}, nil
	case s.SemVer != "":
		tag, err := c.newestTag(ctx, s.SemVer)
		return target{ref: tag, reference: tag}, err
	}
	branch := cmp.Or(s.Branch, git.DefaultBranch)
	return target{"refs/heads/" + branch, "refs/heads/" + branch, branch}, nil
}

func (c *client) Clone(ctx context.Context, url string, cfg repository.CloneConfig) (*git.Commit, error) {
	if c.repo != nil {
		return nil, fmt.Errorf("flux: %s: %w", c.path, gogit.ErrRepositoryAlreadyExists)
	}
	if err := c.open(url); err != nil {
		return nil, err
	}
	commit, err := c.clone(ctx, cfg)
	return commit, c.translate(err)
}

func (c *client) clone(ctx context.Context, cfg repository.CloneConfig) (*git.Commit, error) {
	t, err := c.resolve(ctx, cfg.CheckoutStrategy)
	if err != nil {
		return nil, err
	}
	if last := git.TransformRevision(cfg.LastObservedCommit); last != "" && t.observed != "" {
		tip, err := c.remote.Head(ctx, t.ref)
		if err != nil {
			return nil, err
		}
		if hash := git.Hash(tip.String()); last == t.observed+"@"+hash.Digest() {
			return &git.Commit{Hash: hash, Reference: t.reference}, nil
		}
	}
	o := gitclone.CloneOptions{Ref: t.ref, Paths: cfg.SparseCheckoutDirectories, Submodules: cfg.RecurseSubmodules}
	// Whether a commit is on its branch shows only in the whole history.
	pinnedToBranch := cfg.Commit != "" && cfg.Branch != ""
	if cfg.ShallowClone = cfg.ShallowClone && !pinnedToBranch; cfg.ShallowClone {
		o.Depth = 1
	}
	repo, err := c.remote.Clone(ctx, c.path, o)
	if branch, ok := strings.CutPrefix(t.ref, "refs/heads/"); ok && cfg.RefName == "" && errors.Is(err, gitclone.ErrEmptyRepository) {
		return nil, c.init(branch)
	}
	if err == nil && pinnedToBranch {
		err = c.requireOnBranch(ctx, repo, plumbing.NewHash(cfg.Commit), cfg.Branch)
	}
	if err != nil {
		return nil, err
	}
	c.repo, c.cloned = repo, cfg
	return describe(repo, t)
}

// requireOnBranch keeps a commit from a fork or a pull request from passing for the branch's.
func (c *client) requireOnBranch(ctx context.Context, repo *gogit.Repository, commit plumbing.Hash, branch string) error {
	report, err := c.remote.Fetch(ctx, repo, gitclone.FetchOptions{Ref: "refs/heads/" + branch})
	if err != nil {
		return err
	}
	tip, tipErr := repo.CommitObject(report.Commit)
	pinned, pinnedErr := repo.CommitObject(commit)
	if err := cmp.Or(tipErr, pinnedErr); err != nil {
		return err
	}
	if onBranch, err := pinned.IsAncestor(tip); onBranch || err != nil {
		return err
	}
	return fmt.Errorf("the commit %s is not on the branch %q: %w", commit, branch, gitclone.ErrRefNotFound)
}
