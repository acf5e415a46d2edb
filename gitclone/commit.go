package gitclone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

const (
	// Each lost race is another writer's success, so this many writers all land.
	maxAttempts = 100
	// maxSetbacks bounds the attempts that fail while the branch stands still.
	maxSetbacks = 5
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
// that only deletes creates no branch.
//
// It never forces. When another writer gets in first it waits a moment and
// applies the change to the new tip, unless [Change.Parent] is set. A refusal by
// a hook or a branch rule is a [*RejectedError]. With [ErrUnconfirmed], the
// Result names the commit that was sent.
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
	change   Change
	editor   *editor // nil for Commit
	result   Result
	setbacks int
	// unsure holds the commits whose push got no answer, and may yet land.
	unsure hashSet
}

// errAgain means that an attempt wrote nothing, and another may succeed.
var errAgain = errors.New("again")

func (w *writer) run(ctx context.Context) error {
	w.unsure = hashSet{}
	for {
		w.result.Attempts++
		err := w.attempt(ctx)
		if errors.Is(err, errAgain) {
			if w.result.Attempts == maxAttempts {
				err = because(ErrConflict, "other writers moved %s ahead of all %d attempts", w.branch(), maxAttempts)
			} else if err = pause(ctx, w.result.Attempts); err == nil {
				continue
			}
		}
		if err != nil && len(w.unsure) > 0 && !errors.Is(err, ErrUnconfirmed) {
			if errors.Is(err, ErrConflict) {
				err = errors.New("the branch has moved since") // ErrConflict would promise that nothing was written
			}
			return w.unconfirmed(w.unsure.sorted()[0], err)
		}
		return err
	}
}

// pause is random so that racing writers fall out of step.
func pause(ctx context.Context, attempt int) error {
	limit := min(30*time.Millisecond<<min(attempt, 6), 2*time.Second)
	select {
	case <-time.After(limit/8 + rand.N(limit)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) branch() string { return strings.TrimPrefix(w.change.Branch, branchPrefix) }

func (w *writer) attempt(ctx context.Context) error {
	var tip plumbing.Hash
	base, err := w.load(ctx, w.editor != nil, func(s *session) (start Ref, err error) {
		tip, start, err = w.chooseBase(s.refs)
		return start, err
	})
	if errors.Is(err, ErrRefNotFound) && w.setback() {
		return errAgain // over HTTP, the tip was replaced between the list and the request
	}
	if w.unsure[tip] {
		w.result.Commit, w.result.Changed = tip, true
		return nil
	}
	if err != nil {
		return err
	}
	if w.editor != nil {
		if err := w.rework(ctx, base); err != nil {
			return err
		}
	}
	switch parent := w.change.Parent; {
	case parent != nil && parent.IsZero() && !tip.IsZero():
		return because(ErrConflict, "the branch %s exists already; read it again", w.branch())
	case parent != nil && *parent != tip:
		return because(ErrConflict, "the branch %s is not at %s any more; read it again", w.branch(), *parent)
	case tip.IsZero() && len(w.change.Write) == 0:
		return nil
	}
	d, err := apply(base, w.change)
	if err != nil {
		return err
	}
	if d.commit == tip {
		w.result.Commit = tip
		return nil
	}
	if err := w.land(ctx, tip, d); err != nil {
		return err
	}
	w.result.Commit, w.result.Changed = d.commit, true
	// If the context has just ended this leaves the cache empty, which is harmless.
	w.cache, _ = newSnapshot(ctx, d.store, d.commit, base.noBlobs)
	return nil
}

// chooseBase returns the branch's tip, and the commit to build on. Either may be zero.
func (w *writer) chooseBase(refs *packp.AdvRefs) (tip plumbing.Hash, base Ref, err error) {
	if w.change.Branch == "" {
		if w.change.Branch = defaultBranch(refs); w.change.Branch == "" {
			return tip, base, errors.New("the server names no default branch; name the branch")
		}
	}
	if ref, ok := lookup(refs, w.change.Branch); ok {
		return ref.Hash, ref, nil
	}
	if w.editor != nil || w.change.Parent == nil && len(w.change.Write) > 0 {
		base, _ = resolve(refs, "") // zero if there is no default branch
	}
	return tip, base, nil
}

func (w *writer) setback() bool {
	w.setbacks++
	return w.setbacks <= maxSetbacks
}

var (
	saysHook   = regexp.MustCompile(`(?i)\bhook\b`)
	saysLocked = regexp.MustCompile(`(?i)(cannot|failed to|unable to) (lock|update ref)|\.lock'|TF401028`)
)

// land pushes d over old. Servers word a lost race in many ways, so it is the
// branch, read again, that tells a race from a refusal.
func (w *writer) land(ctx context.Context, old plumbing.Hash, d *draft) error {
	sent, pushErr := w.push(ctx, old, d)
	rejected, refused := errors.AsType[*RejectedError](pushErr)
	// A lost race may name the branch, and that may be called web-hook.
	if !sent || refused && saysHook.MatchString(strings.ReplaceAll(rejected.Reason, w.change.Branch, "")) {
		return pushErr
	}
	tip, landed, err := w.inspect(ctx, old, d, !refused)
	// A replica may lag behind the server that accepted the push.
	for try := 1; pushErr == nil && err == nil && !landed && try <= 3; try++ {
		if err = pause(ctx, try); err != nil {
			return w.unconfirmed(d.commit, err)
		}
		tip, landed, err = w.inspect(ctx, old, d, true)
	}
	_, explained := errors.AsType[*ServerError](pushErr)
	switch {
	// Writers who make one change in the same second make the same commit, so
	// after a refusal it is someone else's, and an edit has to go on top of it.
	case landed && !refused, pushErr == nil && err != nil: // the server's word is all there is
		return nil
	case pushErr == nil:
		return w.unconfirmed(d.commit, errors.New("the server accepted it, but the branch does not hold it"))
	case refused && err == nil && (tip != old || saysLocked.MatchString(rejected.Reason) && w.setback()):
		return errAgain
	case refused, errors.Is(pushErr, ErrAuth):
		return pushErr
	case err != nil:
		return w.unconfirmed(d.commit, pushErr)
	case tip != old:
		return errAgain
	case explained && !isGatewayError(pushErr):
		return pushErr
	}
	if w.unsure[d.commit] = true; w.setback() {
		return errAgain
	}
	return w.unconfirmed(d.commit, pushErr)
}

// isGatewayError says whether a proxy gave up on a server that may still be at work.
func isGatewayError(err error) bool {
	said, ok := errors.AsType[*ServerError](err)
	return ok && said.StatusCode >= 502 && said.StatusCode <= 504
}

func (w *writer) unconfirmed(commit plumbing.Hash, err error) error {
	w.result.Commit = commit
	return because(ErrUnconfirmed, "the commit %s was sent but not seen on %s: %w", commit, w.branch(), err)
}

// push asks the server to move the branch from old, and only from there.
func (w *writer) push(ctx context.Context, old plumbing.Hash, d *draft) (sent bool, err error) {
	pack, err := d.pack()
	if err != nil {
		return false, err
	}
	var verdict error
	var said *transcript
	err = w.talk(ctx, receivePack, func(s *session) error {
		// If the branch is not listed it is gone or closed to pushes, and the server will say which.
		if tip, listed := s.refs.References[w.change.Branch]; listed && tip != old {
			verdict = errAgain
			return nil
		}
		request := packp.NewReferenceUpdateRequest()
		request.Commands = []*packp.Command{{Name: plumbing.ReferenceName(w.change.Branch), Old: old, New: d.commit}}
		request.Packfile = io.NopCloser(pack)
		s.ask(request.Capabilities, capability.ReportStatus)
		s.ask(request.Capabilities, capability.Sideband64k)
		sent = true
		report, err := s.receive(request)
		if err != nil || report == nil {
			return err
		}
		reason := report.UnpackStatus
		if reason == "ok" && len(report.CommandStatuses) > 0 {
			reason = report.CommandStatuses[0].Status
		} else if reason == "ok" {
			return fmt.Errorf("the server's report leaves out the branch: %w", io.ErrUnexpectedEOF)
		}
		if reason != "ok" {
			verdict, said = &RejectedError{Branch: w.branch(), Reason: s.said.clean(reason)}, s.said
		}
		return nil
	})
	if rejected, ok := errors.AsType[*RejectedError](verdict); ok {
		rejected.Message = said.String() // only now has all of stderr arrived
	}
	if err == nil {
		err = verdict
	}
	return sent, err
}

// inspect reads the branch's tip, and says whether that is d's commit or, with
// search, a descendant of it.
func (w *writer) inspect(ctx context.Context, old plumbing.Hash, d *draft, search bool) (tip plumbing.Hash, landed bool, err error) {
	err = w.talk(ctx, uploadPack, func(s *session) error {
		tip = s.refs.References[w.change.Branch]
		if landed = tip == d.commit; landed || !search || tip == old || tip.IsZero() {
			return nil
		}
		_, err := download{
			store: d.store, wants: []plumbing.Hash{tip}, haves: setOf(d.base.commit, d.commit), shallows: setOf(d.base.commit),
			noBlobs: true, maxMemory: w.config.maxMemory(),
		}.run(s)
		landed = err == nil && ancestors(d.store, []plumbing.Hash{tip}, nil, math.MaxInt)[d.commit]
		return err
	})
	return tip, landed, err
}
