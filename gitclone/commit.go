package gitclone

import (
	"context"
	"errors"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/draft"
	"github.com/latchkey/latchkey/gitclone/internal/push"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
)

// A Result says what [Remote.Commit], [Remote.Edit] or [Remote.SetRef] did.
type Result struct {
	// Commit is the new commit, or the branch's tip if none was needed. It is
	// zero if the branch still does not exist.
	Commit plumbing.Hash
	// Changed reports whether the ref was created, moved or deleted.
	Changed bool
	// Attempts is 1 unless a race or a lost connection made the call start over.
	Attempts int
}

// Commit applies a change to the tip of a branch, pushes it and checks that it
// landed. If the files are as wanted already it makes no commit, and a change
// that only deletes creates no branch unless it has a [Change.Base].
//
// It drops nobody's commits, unless [Change.Replace] is set. When another writer
// gets in first, it waits up to about 2 seconds and applies the change to the new tip,
// at most 100 times, unless [Change.Parent] is set. A branch that is locked on the server
// is tried for about 15 seconds. A refusal by a hook or a branch rule is a [*RejectedError].
//
// If the push gets no answer, or only a gateway's, the branch's history decides. Where that
// settles nothing the error is [ErrUnconfirmed], and the Result names the commit that was sent.
func (r *Remote) Commit(ctx context.Context, change Change) (Result, error) {
	var result Result
	err := r.call(ctx, func(ctx context.Context, c *client) (err error) {
		if err := change.normalize(); err != nil {
			return err
		}

		w := &writer{client: c, change: change}
		result, err = w.run(ctx)

		return err
	})

	return result, err
}

// A writer is one call of Commit or Edit.
type writer struct {
	*client
	change  Change
	editor  *editor // nil for Commit
	loop    *push.Loop
	lfsSent lfsUploads
	// lease is the tip that Replace may drop: the one that the call first saw.
	lease *plumbing.Hash
	// tip is where the last attempt found the branch.
	tip plumbing.Hash
}

func (w *writer) run(ctx context.Context) (Result, error) {
	defer w.compactCache(ctx)

	w.loop = w.newPushLoop()
	w.lfsSent = lfsUploads{}
	if err := w.loop.Run(ctx, w.attempt); err != nil {
		w.loop.Fail(w.change.Branch, err)
	}

	pushed, wasPushed := w.loop.Results[w.change.Branch]
	if !wasPushed {
		return Result{Commit: w.tip, Attempts: w.loop.Attempts}, nil
	}

	return Result{Commit: pushed.Command.New, Changed: pushed.Err == nil, Attempts: w.loop.Attempts}, pushed.Err
}

// A branchState is what an attempt finds on the server.
type branchState struct {
	startPoint
	source   source         // of the commit to build on
	base     store.Snapshot // that commit
	replaced store.Commit   // the tip, if Change.Replace is to drop it
}

// errArrived ends an attempt that finds the commit of an earlier one on the branch.
var errArrived = errors.New("an earlier push has arrived")

func (w *writer) attempt(ctx context.Context) error {
	upload := w.server.Upload(ctx)
	defer upload.Close()

	state, err := w.prepare(ctx, upload)
	if errors.Is(err, errArrived) {
		return nil
	}
	if err != nil {
		return err
	}

	if err := state.check(w.change, w.lease); err != nil {
		return err
	}

	deletesFromMissingBranch := state.tip.IsZero() && !state.fromBase && len(w.change.Write) == 0
	emptyEdit := w.editor != nil && !w.change.touchesFiles()
	if deletesFromMissingBranch || emptyEdit {
		return nil
	}

	if w.editor != nil {
		if err := w.editor.checkWrites(state.base, w.change); err != nil {
			return err
		}
	}

	files, err := w.cleanContents(ctx, state.source, state.base, w.change)
	if err != nil {
		return w.retryIfGone(err)
	}

	upload.Close() // a connection runs one command at a time

	commit, err := w.makeCommit(state, files.contents)
	if err != nil || commit == nil {
		return err
	}

	if err := w.lfsSent.send(ctx, w.client, w.change.Branch, files.lfsObjects); err != nil {
		return err
	}

	return w.push(ctx, state, commit)
}

// prepare fetches the commit to build on and, for Edit, works out the change for it.
func (w *writer) prepare(ctx context.Context, upload *wire.Upload) (branchState, error) {
	state, err := w.readBranch(ctx, upload)
	if err != nil {
		return state, err
	}

	firstTip := state.tip

	if w.editor != nil {
		state, err = w.edit(ctx, state)
	}

	if w.change.Replace && w.lease == nil {
		w.lease = &firstTip
	}

	return state, err
}

func (w *writer) readBranch(ctx context.Context, upload *wire.Upload) (branchState, error) {
	refs, err := upload.Refs(prefixesFor(w.change.Branch, w.change.Base)...)
	if err != nil {
		return branchState{}, err
	}

	if w.change.Branch == "" {
		w.change.Branch, err = defaultBranch(upload, refs)
		if err != nil {
			return branchState{}, err
		}
	}

	w.tip = refs.Tips[w.change.Branch]
	if w.loop.SettleIfArrived(w.change.Branch, w.tip) {
		return branchState{}, errArrived
	}

	start, err := chooseStart(upload, refs, w.change, w.editor != nil)
	if err != nil {
		return branchState{}, err
	}

	state := branchState{startPoint: start, source: source{upload: upload, refs: refs, ref: start.parent}}
	if !start.parent.Hash.IsZero() {
		err = w.retryIfGone(w.loadBase(ctx, &state))
	}

	return state, err
}

// retryIfGone starts over if a tip was replaced between the list of refs and a request.
func (w *writer) retryIfGone(err error) error {
	if errors.Is(err, ErrRefNotFound) {
		return w.loop.RetryOrFail(err)
	}

	return err
}

func (w *writer) loadBase(ctx context.Context, state *branchState) error {
	if w.change.Replace && !state.tip.IsZero() {
		branch := state.source
		branch.ref, _ = lookup(branch.refs, w.change.Branch)

		objects, err := w.fetchCommitOnly(ctx, branch)
		if err != nil {
			return err
		}

		state.replaced, err = store.ReadCommit(objects, state.tip)
		if err != nil {
			return err
		}
	}

	var wanted need
	if w.editor != nil {
		wanted = need{contents: true, paths: w.editor.paths}
	}

	err := w.load(ctx, state.source, wanted)
	state.base = w.cache

	return err
}

// makeCommit returns nil if the change needs no commit.
func (w *writer) makeCommit(state branchState, contents map[string][]byte) (*draft.Draft, error) {
	change := w.change

	commit, err := draft.Apply(state.base, draft.Change{
		Message:   change.Message,
		Author:    change.Author,
		Committer: change.Committer,
		Write:     contents,
		Delete:    change.Delete,
		Modes:     change.Modes,
		Sign:      change.Sign,
	})
	if err != nil {
		return nil, err
	}

	sameAsBase := state.fromBase && commit.Commit == state.base.Hash
	replacedAlready := change.Replace && state.replaced.Tree == commit.Tree &&
		slices.Equal(state.replaced.Parents, []plumbing.Hash{state.base.Hash})
	if commit.Commit == state.tip || sameAsBase || replacedAlready {
		return nil, nil
	}

	return commit, nil
}

func (w *writer) push(ctx context.Context, state branchState, commit *draft.Draft) error {
	objects, err := commit.Pack(ctx)
	if err != nil {
		return err
	}

	branch := w.change.Branch
	request := push.Request{
		Push: wire.Push{
			Commands: []wire.Command{{Name: branch, Old: state.tip, New: commit.Commit}},
			Pack:     objects.Reader(),
		},
		Bases:     []plumbing.Hash{state.base.Hash},
		Verify:    true,
		Exclusive: w.editor != nil || w.change.Parent != nil,
	}

	err = w.loop.Send(ctx, w.loop.UnlessMoved(request))

	if result, settled := w.loop.Results[branch]; settled && result.Err == nil {
		base := state.base
		if w.cache.Hash == base.Hash {
			base = w.cache // it may have gained attributes files
		}

		// If the context has just ended this leaves the cache empty, which is harmless.
		w.cache, _ = base.With(objects).At(ctx, commit.Commit, base.Partial)
	}

	return err
}
