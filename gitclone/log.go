package gitclone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/errs"
)

// LogOptions adjust [Remote.Log]. The zero value lists all history.
type LogOptions struct {
	// Paths, if set, leaves out the commits that change nothing at or under them.
	// They are as in [CloneOptions].
	Paths []string
	// Max, if not zero, is how many commits to return.
	Max int
	// StopAt, if not zero, ends the list just before this commit. If history ends
	// without it, as after a force push, the commits come with [ErrRefNotFound].
	StopAt plumbing.Hash
}

// Log returns the commits of ref along their first parents, the newest first, as
// git log --first-parent does. The ref is as in [CloneOptions].
//
// It fetches history step by step until it has enough. Where the server allows filters it
// fetches no file's content and, without Paths, nothing but commits.
func (r *Remote) Log(ctx context.Context, ref string, o LogOptions) ([]Details, error) {
	var commits []Details
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		if o.Max < 0 {
			return errors.New("LogOptions.Max is negative")
		}

		selection, err := names.Select(o.Paths)
		if err != nil {
			return fmt.Errorf("LogOptions.Paths: %w", err)
		}

		upload := c.server.Upload(ctx)
		defer upload.Close()

		s, err := locate(upload, ref)
		if err != nil {
			return err
		}

		w := &logWalker{
			source:    s,
			options:   o,
			selection: selection,
			byPaths:   len(o.Paths) > 0,
			objects:   store.Snapshot{}.Receiver(ctx, c.config.maxMemory()),
			shallow:   store.Set{},
		}
		commits, err = w.walk(ctx)

		return err
	})

	return commits, err
}

// A logWalker follows first parents through a shallow history, which it deepens as it goes.
type logWalker struct {
	source
	options   LogOptions
	selection names.Selection
	byPaths   bool

	objects *store.Receiver
	shallow store.Set
	depth   int
}

func (w *logWalker) walk(ctx context.Context) ([]Details, error) {
	if w.ref.Commit == w.options.StopAt {
		return nil, nil
	}

	next, err := w.tip()
	if err != nil {
		return nil, err
	}

	var commits []Details
	for !next.IsZero() && next != w.options.StopAt {
		commit, err := store.ReadCommit(w.objects, next)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}

		listed, err := w.isListed(ctx, commit)
		if err != nil {
			return nil, err
		}

		if listed {
			details, err := readDetails(w.objects, commit.Hash, plumbing.CommitObject)
			if err != nil {
				return nil, err
			}

			commits = append(commits, details)
			if len(commits) == w.options.Max {
				return commits, nil
			}
		}

		if len(commit.Parents) > 0 && commit.Parents[0] == w.options.StopAt {
			return commits, nil
		}

		next, err = w.fetchParent(commit)
		if err != nil {
			return nil, err
		}
	}

	if next != w.options.StopAt {
		return commits, errs.Newf(ErrRefNotFound, "the commit %s of LogOptions.StopAt is not among the first parents", w.options.StopAt)
	}

	return commits, nil
}

func (w *logWalker) tip() (plumbing.Hash, error) {
	if err := w.deepen(); err != nil {
		return plumbing.ZeroHash, err
	}

	tip, kind, _, err := store.Peel(w.objects, w.ref.Hash)
	if err == nil && kind != plumbing.CommitObject {
		err = store.NotACommit(w.ref.Hash)
	}

	return tip, err
}

// isListed reports whether a commit changes one of the paths, if there are any.
func (w *logWalker) isListed(ctx context.Context, commit store.Commit) (bool, error) {
	if !w.byPaths {
		return true, nil
	}

	hash, err := w.fetchParent(commit)
	if err != nil {
		return false, err
	}

	var parent store.Commit
	if !hash.IsZero() {
		parent, err = store.ReadCommit(w.objects, hash)
		if err != nil {
			return false, err
		}
	}

	changes, err := store.Diff(ctx, w.objects, parent.Tree, commit.Tree, w.selection)

	return len(changes) > 0, err
}

// fetchParent returns the first parent, or zero where the server's history ends.
func (w *logWalker) fetchParent(commit store.Commit) (plumbing.Hash, error) {
	if len(commit.Parents) == 0 {
		return plumbing.ZeroHash, nil
	}

	parent := commit.Parents[0]

	if !w.objects.Has(parent) {
		if err := w.deepen(); err != nil {
			return plumbing.ZeroHash, err
		}
	}

	if w.objects.Has(parent) {
		return parent, nil
	}
	if serverIsShallow := w.shallow[commit.Hash]; serverIsShallow {
		return plumbing.ZeroHash, nil
	}

	return plumbing.ZeroHash, &store.MissingError{Hash: parent}
}

// nextDepth grows fast, since each step costs a round trip and a commit costs little.
func (w *logWalker) nextDepth() int {
	const firstDepth, growth = 16, 4

	o := w.options
	unbounded := o.Max == 0 && o.StopAt.IsZero()
	if unbounded || w.depth > wire.InfiniteDepth/growth {
		return wire.InfiniteDepth
	}

	depth := max(firstDepth, growth*w.depth)
	if o.Max == 0 || w.byPaths {
		return depth
	}
	if o.StopAt.IsZero() {
		return min(o.Max, wire.InfiniteDepth)
	}

	return min(o.Max, depth)
}

func (w *logWalker) deepen() error {
	request := wire.Fetch{
		Wants:    []plumbing.Hash{w.ref.Hash},
		Shallows: w.shallow.Sorted(),
		Depth:    w.nextDepth(),
		Filter:   wire.NoTrees,
		Thin:     true,
	}
	if w.depth > 0 {
		request.Haves = []plumbing.Hash{w.ref.Commit}
	}
	if w.byPaths {
		request.Filter = wire.NoBlobs
	}

	update, err := w.fetch(request, w.objects)
	if err != nil {
		return err
	}

	w.depth = request.Depth

	for _, hash := range update.Unshallows {
		delete(w.shallow, hash)
	}

	for _, hash := range slices.Concat(update.Shallows, w.refs.Shallows) {
		if w.objects.Has(hash) {
			w.shallow[hash] = true
		}
	}

	return nil
}
