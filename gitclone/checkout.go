package gitclone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/internal/errs"
)

// Checkout moves a clone's HEAD, index and files to a branch, a tag, a commit's full hash or
// a full ref. An empty ref means the current branch. Sparse and partial clones stay so.
//
// A branch is fast-forwarded to what [Remote.Fetch] last brought, and is created from that if
// need be. Anything else leaves HEAD detached. Checkout goes to the server only for what the
// clone lacks: a ref that was never fetched, or contents in a partial clone.
//
// It writes only the files that differ, as they are stored, and keeps other local changes.
// If it would overwrite a change or an untracked file, or drop a commit that the server
// lacks, the error is [ErrConflict] and nothing is written. After a crash, call it again.
// The files of submodules are left as they are.
func (r *Remote) Checkout(ctx context.Context, repo *git.Repository, ref string) error {
	return r.call(ctx, func(ctx context.Context, c *client) error {
		if repo == nil || repo.Storer == nil {
			return errors.New("the repository to check out in is nil")
		}

		err := c.checkout(ctx, repo, ref)

		notFetched, ok := errors.AsType[*notFetchedError](err)
		if !ok {
			return err
		}
		if _, err := c.fetch(ctx, repo, notFetched.options); err != nil {
			return err
		}

		return c.checkout(ctx, repo, ref)
	})
}

// A notFetchedError says how to fetch a ref that the clone lacks.
type notFetchedError struct {
	options FetchOptions
}

func (e *notFetchedError) Error() string {
	return fmt.Sprintf("the clone has no branch, tag or commit %.200q", e.options.Ref)
}

func (e *notFetchedError) Unwrap() error {
	return ErrRefNotFound
}

// A switcher is one attempt to move a clone's HEAD.
type switcher struct {
	*client
	repo  *store.Repo
	local localState
	move  store.HeadMove
}

func (c *client) checkout(ctx context.Context, repo *git.Repository, ref string) error {
	worktree, err := repo.Worktree()
	if err != nil {
		return err
	}

	local, err := store.Open(ctx, repo.Storer, c.config.maxMemory())
	if err != nil {
		return err
	}
	defer local.Close()

	s := &switcher{client: c, repo: local}
	if err := s.plan(ctx, ref); err != nil {
		return err
	}

	paths, err := sparsePaths(local)
	if err != nil {
		return err
	}

	checkout, err := local.NewSwitch(worktree.Filesystem, s.move, paths)
	if err != nil {
		return err
	}

	if err := c.completePartial(ctx, local, checkout); err != nil {
		return err
	}

	err = checkout.Apply()
	if errors.Is(err, fault.ErrStale) {
		return errs.Mark(ErrConflict, err)
	}
	if missing, ok := errors.AsType[*store.MissingError](err); ok {
		return fmt.Errorf("the clone lacks the object %s", missing.Hash)
	}

	return err
}

// plan works out where HEAD, and perhaps a branch, should go.
func (s *switcher) plan(ctx context.Context, ref string) error {
	head, err := s.repo.Head()
	if err != nil {
		return err
	}

	s.local, err = readLocalState(ctx, s.repo)
	if err != nil {
		return err
	}

	s.move.OldHead = head
	s.move.From = cmp.Or(head.Hash(), s.local.refs[head.Target().String()])

	isDetached := head.Type() == plumbing.HashReference
	if isDefault(ref) && isDetached {
		ref = head.Hash().String()
	} else if isDefault(ref) {
		ref = head.Target().String()
	}

	if branch, isBranch := s.findBranch(ref); isBranch {
		err = s.planBranch(ctx, branch)
	} else {
		err = s.planDetached(ref)
	}

	if err != nil || !isDetached {
		return err
	}

	return s.checkHeadIsKept(ctx)
}

// findBranch returns the full name of the local or fetched branch that ref means.
func (s *switcher) findBranch(ref string) (string, bool) {
	name := names.Branches + shortBranch(ref)
	exists := !s.local.refs[name].IsZero() || !s.local.refs[localName(name)].IsZero()
	namesOther := plumbing.IsHash(ref) || strings.HasPrefix(shortBranch(ref), "refs/")

	return name, exists && !namesOther
}

func (s *switcher) planBranch(ctx context.Context, name string) error {
	local := s.local.refs[name]
	fetched := s.local.refs[localName(name)]

	s.move.Branch = plumbing.ReferenceName(name)
	s.move.OldTip = local
	s.move.To = cmp.Or(fetched, local)
	if local.IsZero() || fetched.IsZero() || local == fetched {
		return nil
	}

	// A search by date is short. Only where that fails is all history walked.
	fetchedHistory := store.NewHistory(ctx, s.repo, store.SetOf(fetched), nil)
	if fetchedHistory.ContainsByDate(local) {
		return nil
	}

	if isAhead := store.Descends(s.repo, fetched, local); isAhead {
		s.move.To = local
		return nil
	}

	if fetchedHistory.Contains(local) {
		return nil
	}

	// A shallow clone may lack the commits between the two.
	if len(s.local.shallow) > 0 {
		published, err := s.isPublished(ctx, local)
		if published || err != nil {
			return err
		}
	}

	return errs.Newf(ErrConflict, "the branch %s has commits that %s lacks; push them, or reset the branch", shortBranch(name), localName(name))
}

func (s *switcher) planDetached(ref string) error {
	var hash plumbing.Hash
	if plumbing.IsHash(ref) && s.repo.Has(plumbing.NewHash(ref)) {
		hash = plumbing.NewHash(ref)
	}

	for _, name := range []string{ref, names.Tags + ref, names.Remotes + ref} {
		hash = cmp.Or(hash, s.local.refs[name])
	}

	if hash.IsZero() {
		options := FetchOptions{Ref: ref}
		if len(s.local.shallow) > 0 {
			options.Depth = 1
		}

		return &notFetchedError{options: options}
	}

	commit, kind, _, err := store.Peel(s.repo, hash)
	if err == nil && kind != plumbing.CommitObject {
		err = store.NotACommit(hash)
	}

	s.move.To = commit

	return err
}

// checkHeadIsKept refuses to leave a detached HEAD if nothing else would hold its commit.
func (s *switcher) checkHeadIsKept(ctx context.Context) error {
	tips := store.ValuesOf(s.local.refs)
	maps.Copy(tips, store.SetOf(s.move.To))
	if store.NewHistory(ctx, s.repo, tips, nil).Contains(s.move.From) {
		return nil
	}

	published, err := s.isPublished(ctx, s.move.From)
	if published || err != nil {
		return err
	}

	return errs.Newf(ErrConflict, "HEAD is at the commit %s, which is on no branch; push it, or make a branch of it", s.move.From)
}

// isPublished reports whether a commit came from a server, or is on this one now.
func (s *switcher) isPublished(ctx context.Context, commit plumbing.Hash) (bool, error) {
	if s.local.shallow[commit] {
		return true, nil
	}

	return s.serverHas(ctx, commit, nil)
}
