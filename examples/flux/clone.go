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
	if err := c.open(ctx, url); err != nil {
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

	unchanged, err := c.observedAlready(ctx, t, cfg.LastObservedCommit)
	if unchanged != nil || err != nil {
		return unchanged, err
	}

	o := gitclone.CloneOptions{
		Ref:             t.ref,
		Paths:           cfg.SparseCheckoutDirectories,
		Submodules:      cfg.RecurseSubmodules,
		SubmoduleConfig: func(url string) (gitclone.Config, error) { return c.submoduleConfig(ctx, url) },
	}
	if cfg.ShallowClone {
		o.Depth = 1
	}
	if cfg.Commit != "" {
		o.OnBranch = cmp.Or(cfg.Branch, "*") // so that a fork's commit does not pass
	}

	repo, err := c.remote.Clone(ctx, c.path, o)

	branch, isBranch := strings.CutPrefix(t.ref, "refs/heads/")
	if isBranch && cfg.RefName == "" && errors.Is(err, gitclone.ErrEmptyRepository) {
		return nil, c.init(branch)
	}
	if err != nil {
		return nil, err
	}

	c.repo = repo
	c.cloned = cfg

	return describe(repo, t)
}

// observedAlready returns a partial commit if the target is still at the last observed revision.
func (c *client) observedAlready(ctx context.Context, t target, lastObserved string) (*git.Commit, error) {
	last := git.TransformRevision(lastObserved)
	if last == "" || t.observed == "" {
		return nil, nil
	}

	tip, err := c.remote.Head(ctx, t.ref)
	if err != nil {
		return nil, err
	}

	hash := git.Hash(tip.String())
	if last != t.observed+"@"+hash.Digest() {
		return nil, nil
	}

	return &git.Commit{Hash: hash, Reference: t.reference}, nil
}
