package gitclone

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/backoff"
	"github.com/latchkey/latchkey/internal/errs"
)

// FetchOptions adjust [Remote.Fetch].
type FetchOptions struct {
	// Ref narrows the fetch to a branch, tag, commit or full ref. Empty means what the
	// repository's remote "origin" is set to fetch, or else every branch.
	//
	// A branch goes to refs/remotes/origin/, and any other ref keeps its name. If that ref
	// holds local commits that exist nowhere else, as notes may, the error is [ErrConflict].
	Ref string
	// Depth cuts or deepens history to that many commits from each tip. Zero
	// fetches all that is new, and a shallow clone stays shallow.
	Depth int
	// Unshallow fetches all the history that a shallow clone lacks.
	Unshallow bool
	// Prune removes the remote-tracking branches that the server no longer has.
	// It does nothing if Ref is set.
	Prune bool
	// Progress, if set, gets the server's progress meter.
	Progress io.Writer `json:"-"`
}

// Fetch brings a clone's refs/remotes/origin/ up to date, with the tags that
// point into what it has. Local branches and the worktree are left alone, and so is
// a tag that exists already, unless it was asked for by name. A partial clone gets no contents
// until [Remote.Checkout] needs them.
//
// It reads remote.origin.fetch from the clone's own config file, and follows no include.
// It takes all of git's forms of refspec, but refuses one that writes to local branches.
// A refspec without + only fast-forwards, and moves no tag: such a ref ends in
// [Report.Failed] with [ErrConflict], and the other refs are updated.
//
// Before a ref moves, Fetch checks the pack's checksum, every file of the new tip and every
// commit behind it. It takes git's own locks, so git and other Remotes may work in the clone
// meanwhile. If one of them moves a ref first, Fetch starts over. A clone in a format that
// gitclone does not implement, such as reftable, gives [errors.ErrUnsupported].
//
// After a crash or a full disk, calling it again works. It clears the locks that a killed
// call left; on a file system without hard links, the error names the lock to remove.
//
// Past 50 packs it merges the small ones, and drops no object. repo goes on working. Open
// any other handle on that folder again, as you would after git gc.
func (r *Remote) Fetch(ctx context.Context, repo *git.Repository, o FetchOptions) (Report, error) {
	var report Report
	err := r.call(ctx, func(ctx context.Context, c *client) (err error) {
		switch {
		case repo == nil || repo.Storer == nil:
			return errors.New("the repository to fetch into is nil")
		case o.Depth < 0, o.Depth > 0 && o.Unshallow:
			return errors.New("FetchOptions.Depth is negative, or set beside Unshallow")
		case o.Unshallow:
			o.Depth = wire.InfiniteDepth
		}

		report, err = c.fetch(ctx, repo, o)

		return err
	})

	return report, err
}

const maxFetchAttempts = 10

var fetchBackoff = backoff.Policy{First: 10 * time.Millisecond, Max: 500 * time.Millisecond}

// fetch starts over whenever another writer has changed the clone under it. The other's
// refs may be newer than those that the server listed to us.
func (c *client) fetch(ctx context.Context, repo *git.Repository, o FetchOptions) (Report, error) {
	var updates []Update
	for attempt := 1; ; attempt++ {
		report, err := c.fetchOnce(ctx, repo, o)
		updates = mergeUpdates(updates, report.Updates)
		report.Updates = updates

		if !errors.Is(err, fault.ErrStale) {
			return report, err
		}
		if attempt == maxFetchAttempts {
			return report, errs.Newf(ErrConflict, "gave up after %d attempts: %w", attempt, err)
		}

		c.log().InfoContext(ctx, "gitclone: fetching again", "attempt", attempt, "cause", err.Error())
		if err := backoff.Sleep(ctx, fetchBackoff.Delay(attempt)); err != nil {
			return report, err
		}
	}
}

// mergeUpdates lists each ref once, from its first old value to its last new one.
func mergeUpdates(earlier, later []Update) []Update {
	if len(earlier) == 0 {
		return later
	}

	byName := map[plumbing.ReferenceName]Update{}
	for _, update := range slices.Concat(earlier, later) {
		if first, ok := byName[update.Name]; ok {
			update.Old = first.Old
		}
		byName[update.Name] = update
	}

	return slices.SortedFunc(maps.Values(byName), func(a, b Update) int { return cmp.Compare(a.Name, b.Name) })
}

func (c *client) fetchOnce(ctx context.Context, repo *git.Repository, o FetchOptions) (Report, error) {
	local, err := store.Open(ctx, repo.Storer, c.config.maxMemory())
	if err != nil {
		return Report{}, err
	}
	defer local.Close()

	f := &fetcher{repo: local, options: o}
	if o.Ref == "" {
		f.specs, err = fetchSpecs(local)
		if err != nil {
			return Report{}, err
		}
	}

	f.filter, err = usePartialFilter(local)
	if err != nil {
		return Report{}, err
	}

	if err := f.receive(ctx, c.server); err != nil {
		return Report{}, err
	}

	report, err := f.apply()
	if err != nil {
		return report, err
	}

	c.mergePacks(ctx, local)

	return report, report.err()
}

// mergePacks only logs a failure. As with git's own upkeep, the next fetch tries again.
func (c *client) mergePacks(ctx context.Context, repo *store.Repo) {
	started := time.Now()

	merged, err := repo.MergePacks()
	if err != nil {
		c.log().InfoContext(ctx, "gitclone: packs not merged; the next fetch will try again", "cause", err.Error())
	} else if merged > 0 {
		c.log().DebugContext(ctx, "gitclone: packs merged", "packs", merged, "took", time.Since(started))
	}
}
