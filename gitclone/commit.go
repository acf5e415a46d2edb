package gitclone

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/draft"
	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
)

// A Result says what [Remote.Commit] or [Remote.Edit] did.
type Result struct {
	// Commit is the new commit, or the branch's tip if none was needed. It is
	// zero if the branch still does not exist.
	Commit plumbing.Hash
	// Changed says whether the branch was moved or created.
	Changed bool
	// Attempts is 1 unless a race or a lost connection made the call start over.
	Attempts int
}

// Commit applies a change to the tip of a branch, pushes it and checks that it
// landed. If the files are as wanted already it makes no commit, and a change
// that only deletes creates no branch unless it has a [Change.Base].
//
// It drops nobody's commits, unless [Change.Replace] is set. When another writer
// gets in first it waits a moment and applies the change to the new tip, unless
// [Change.Parent] is set. A refusal by a hook or a branch rule is a
// [*RejectedError]. With [ErrUnconfirmed], the Result names the commit that was sent.
func (r *Remote) Commit(ctx context.Context, c Change) (Result, error) {
	var w writer
	err := r.call(ctx, func(ctx context.Context, client *client) (err error) {
		w.client = client
		if w.change, err = c.checked(); err != nil {
			return err
		}
		return w.run(ctx)
	})
	return w.result, err
}

// A writer is one call of Commit or Edit.
type writer struct {
	*client
	change  Change
	editor  *editor // nil for Commit
	result  Result
	retries retries
	// lease is the tip that Replace may drop: the one that the call first saw.
	lease *plumbing.Hash
	// unsure holds the commits whose push got no answer, and may yet land.
	unsure store.Set
}

func (w *writer) run(ctx context.Context) error {
	defer w.settle(ctx)
	w.unsure = store.Set{}
	for {
		w.result.Attempts++
		err := w.attempt(ctx)
		if again, ok := errors.AsType[*retry](err); ok {
			if w.result.Attempts == maxAttempts {
				err = fault.Because(ErrConflict, "other writers moved %s ahead of all %d attempts", w.branch(), maxAttempts)
			} else if err = w.wait(ctx, again, w.result.Attempts); err == nil {
				continue
			}
		}
		if err != nil && len(w.unsure) > 0 && !errors.Is(err, ErrUnconfirmed) {
			if errors.Is(err, ErrConflict) {
				err = errors.New("the branch has moved since") // ErrConflict would promise that nothing was written
			}
			return w.unconfirmed(w.unsure.Sorted()[0], err)
		}
		return err
	}
}

func (w *writer) branch() string { return shortBranch(w.change.Branch) }

func (w *writer) attempt(ctx context.Context) error {
	at, err := w.prepare(ctx)
	if w.unsure[at.tip] {
		w.result.Commit, w.result.Changed = at.tip, true
		return nil
	} else if err != nil {
		return err
	}
	if err := at.check(w.change, w.lease); err != nil {
		return err
	}
	if at.tip.IsZero() && !at.fromBase && len(w.change.Write) == 0 || w.editor != nil && !w.change.touchesFiles() {
		w.result.Commit = at.tip
		return nil
	}
	c := w.change
	d, err := draft.Apply(at.files, draft.Change{Message: c.Message, Author: c.Author, Write: c.Write, Delete: c.Delete, Modes: c.Modes, Sign: c.Sign})
	if err != nil {
		return err
	}
	replaced := c.Replace && at.old.Tree == d.Tree && slices.Equal(at.old.Parents, []plumbing.Hash{at.files.Hash})
	if d.Commit == at.tip || at.fromBase && d.Commit == at.files.Hash || replaced {
		w.result.Commit = at.tip
		return nil
	}
	return w.land(ctx, at, d)
}

// A view is what an attempt finds on the server.
type view struct {
	start
	files store.Snapshot // of the commit to build on
	old   store.Commit   // the tip, if it is to be replaced
}

// maxShowings bounds the calls of an edit that keeps asking for another Base.
const maxShowings = 5

// prepare fetches the commit to build on and, for Edit, works out the change for it.
func (w *writer) prepare(ctx context.Context) (at view, err error) {
	var first plumbing.Hash
	for showing := range maxShowings {
		asked := w.change
		if at, err = w.look(ctx); err != nil || w.unsure[at.tip] {
			return at, err
		} else if showing == 0 {
			first = at.tip
		}
		if w.editor != nil && (showing == 0 || at.files.Hash != w.editor.saw) {
			if err := w.rework(ctx, at.files); err != nil {
				return at, err
			}
		}
		if w.change.Replace && w.lease == nil {
			w.lease = &first
		}
		if sameStart(asked, w.change, !at.tip.IsZero()) {
			return at, nil
		}
	}
	return at, fmt.Errorf("the edit asked for another Base each of the %d times that it was called", maxShowings)
}

func (w *writer) look(ctx context.Context) (at view, err error) {
	u := w.server.Upload(ctx)
	defer u.Close()
	refs, err := u.Refs(prefixesFor("", w.change.Branch, w.change.Base)...)
	if err != nil {
		return at, err
	}
	if w.change.Branch == "" {
		if w.change.Branch = refs.Default(); w.change.Branch == "" {
			return at, errors.New("the server names no default branch; name the branch")
		}
	}
	if at.start, err = chooseStart(refs, w.change, w.editor != nil); errors.Is(err, ErrRefNotFound) {
		at.from, err = find(u, refs, w.change.Base)
		if err != nil {
			err = fmt.Errorf("Change.Base: %w", err)
		}
	}
	if err != nil || at.from.Hash.IsZero() {
		return at, err
	}
	if tip, ok := lookup(refs, w.change.Branch); ok && w.change.Replace {
		var objects store.Snapshot
		if objects, err = w.peek(ctx, u, refs, tip); err == nil {
			at.old, err = store.ReadCommit(objects, tip.Hash)
		}
	}
	if err == nil {
		var wanted need
		if w.editor != nil {
			wanted = need{contents: true, paths: w.editor.paths}
		}
		at.files, err = w.load(ctx, u, refs, at.from, wanted)
	}
	if errors.Is(err, ErrRefNotFound) && w.retries.setback() {
		return at, &retry{cause: err} // the tip was replaced between the list and the request
	}
	return at, err
}

// land pushes d over the tip, and reads the branch again to see what became of it.
func (w *writer) land(ctx context.Context, at view, d *draft.Draft) error {
	objects, err := d.Pack(ctx)
	if err != nil {
		return err
	}
	command := wire.Command{Name: w.change.Branch, Old: at.tip, New: d.Commit}
	reply, err := w.server.Push(ctx, func(refs *wire.Refs) (wire.Push, error) {
		// If the branch is not listed it is gone or closed to pushes, and the server will say which.
		if tip, listed := refs.Tips[command.Name]; listed && tip != at.tip {
			return wire.Push{}, w.retries.overtaken()
		}
		return wire.Push{Commands: []wire.Command{command}, Pack: objects.Reader()}, nil
	})
	if !reply.Sent {
		return err
	}
	said, cause := classify(command.Name, reply, err)
	seen := sighting{unread: true}
	if said != hookRefused {
		if seen, err = w.confirm(ctx, command, said, at.files.Hash); err != nil {
			return w.unconfirmed(d.Commit, err)
		}
	}
	result := verdict(said, seen)
	if result == mayLand {
		w.unsure[d.Commit] = true
	}
	switch again := w.retries.after(result, cause); {
	case again != nil:
		return again
	case result == dropped:
		return w.unconfirmed(d.Commit, errors.New("the server accepted it, but the branch does not hold it"))
	case result == mayLand, result == unknown:
		return w.unconfirmed(d.Commit, cause)
	case result != landed:
		return cause
	}
	w.result.Commit, w.result.Changed = d.Commit, true
	// If the context has just ended this leaves the cache empty, which is harmless.
	w.cache, _ = at.files.With(objects).At(ctx, d.Commit, at.files.Partial)
	return nil
}

// confirm looks a few times for a commit that was accepted, since a replica may lag
// behind the server that took it. It fails only if ctx ends between two looks.
func (w *writer) confirm(ctx context.Context, command wire.Command, said answer, base plumbing.Hash) (sighting, error) {
	for try := 1; ; try++ {
		seen := w.inspect(ctx, []wire.Command{command}, []answer{said}, []plumbing.Hash{base})[0]
		if verdict(said, seen) != dropped || try > 3 {
			return seen, nil
		}
		if err := w.wait(ctx, &retry{cause: errors.New("the server accepted the commit, but does not show it yet")}, try); err != nil {
			return seen, err
		}
	}
}

func (w *writer) unconfirmed(commit plumbing.Hash, err error) error {
	w.result.Commit = commit
	return fault.Because(ErrUnconfirmed, "the commit %s was sent but not seen on %s: %w", commit, w.branch(), err)
}
