package push

import (
	"context"
	"errors"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
)

// A Request is one push.
type Request struct {
	wire.Push
	// Bases are commits of the server's that the push builds on.
	Bases []plumbing.Hash
	// Verify reads a ref again even after the server has accepted its update. Some refs,
	// such as Gerrit's refs/for/, never show what they accepted.
	Verify bool
	// Exclusive is for a commit that was worked out from the ref's old content. Two writers
	// can make the very same commit, and it must not count for both. So if the server's
	// answer is lost, the commit on the ref is no proof of success.
	Exclusive bool
	// OnMissingObjects, if set, is called when the server lacks objects that the pack left
	// out. The push is then retried.
	OnMissingObjects func()
}

// Send shows plan the server's refs, pushes what it returns, and records the Result of each
// ref that this settles. If some are left for another attempt, its error makes Run retry.
func (l *Loop) Send(ctx context.Context, plan func(*wire.Refs) (Request, error)) error {
	var request Request
	report, err := l.server.Push(ctx, func(refs *wire.Refs) (_ wire.Push, err error) {
		request, err = plan(refs)
		return request.Push, err
	})
	if !report.Sent {
		return err
	}

	if request.OnMissingObjects != nil && lacksObjects(report) {
		request.OnMissingObjects()
		return l.retryRefused(request, report)
	}

	updates := make([]refUpdate, len(request.Commands))
	for i, command := range request.Commands {
		updates[i].Command = command
		updates[i].answer, updates[i].cause = classify(command.Name, report, err)
	}

	l.confirm(ctx, request, updates)

	return l.settle(request, updates)
}

// UnlessMoved returns the plan that sends request, unless another writer has moved one of its refs.
func (l *Loop) UnlessMoved(request Request) func(*wire.Refs) (Request, error) {
	return func(refs *wire.Refs) (Request, error) {
		for _, command := range request.Commands {
			// A ref that is not listed is gone or closed to pushes, and the server will say which.
			if tip, listed := refs.Tips[command.Name]; listed && tip != command.Old {
				return Request{}, l.lostRaceError()
			}
		}

		return request, nil
	}
}

func (l *Loop) retryRefused(request Request, report wire.PushReport) error {
	for _, command := range request.Commands {
		if _, refused := report.Refused[command.Name]; !refused {
			l.Results[command.Name] = Result{Command: command}
		}
	}

	return &retryError{cause: errors.New("the server lacks objects that the push built on")}
}

// A refUpdate is a command that was sent, and what is known of it.
type refUpdate struct {
	wire.Command
	answer answer
	cause  error // to report if the update did not land
	state  refState
}

func (u refUpdate) outcome() outcome {
	return outcomes[u.answer][u.state]
}

// maxConfirmations bounds the reads of a ref that does not yet show what the server accepted.
const maxConfirmations = 4

var errDropped = errors.New("the server accepted it, but the branch does not hold it")

// confirm reads the refs whose answers leave a doubt. It reads a few times, since a replica
// may lag behind the server that took the push.
func (l *Loop) confirm(ctx context.Context, request Request, updates []refUpdate) {
	var doubtful []*refUpdate
	for i := range updates {
		believed := updates[i].answer == hookDeclined || updates[i].answer == accepted && !request.Verify
		if !believed {
			doubtful = append(doubtful, &updates[i])
		}
	}

	for try := 1; len(doubtful) > 0; try++ {
		l.readRefs(ctx, doubtful, request.Bases)

		doubtful = slices.DeleteFunc(doubtful, func(u *refUpdate) bool { return u.outcome() != dropped })
		for _, u := range doubtful {
			u.cause = errDropped
		}

		if len(doubtful) == 0 || try == maxConfirmations {
			return
		}
		if l.wait(ctx, &retryError{cause: errDropped}, try) != nil {
			return
		}
	}
}

// readRefs sets the state of each update.
func (l *Loop) readRefs(ctx context.Context, updates []*refUpdate, bases []plumbing.Hash) {
	upload := l.server.Upload(ctx)
	defer upload.Close()

	var prefixes []string
	for _, u := range updates {
		u.state = unread
		prefixes = append(prefixes, u.Name)
	}

	refs, err := upload.Poll(prefixes...)
	if err != nil {
		return
	}

	for _, u := range updates {
		tip := refs.Tips[u.Name]
		mayHaveLanded := u.answer == accepted || u.answer == unanswered

		switch {
		case tip == u.New:
			u.state = holdsNew
		case tip == u.Old:
			u.state = unmoved
		case mayHaveLanded && !tip.IsZero() && !u.New.IsZero():
			u.state = l.searchHistory(ctx, upload, tip, u.Command, bases)
		default:
			u.state = movedElsewhere
		}
	}
}

// searchHistory finds out whether another writer has built on a command's commit already.
func (l *Loop) searchHistory(ctx context.Context, upload *wire.Upload, tip plumbing.Hash, command wire.Command, bases []plumbing.Hash) refState {
	haves := store.SetOf(append([]plumbing.Hash{command.Old, command.New}, bases...)...)
	request := wire.Fetch{Wants: []plumbing.Hash{tip}, Haves: haves.Sorted(), Filter: wire.NoBlobs, Last: true}

	newer := store.Snapshot{}.Receiver(ctx, l.maxMemory)
	if _, err := upload.Fetch(request, newer); err != nil {
		return unread
	}

	if store.Descends(newer, command.New, tip) {
		return holdsNew
	}

	return movedElsewhere
}

// settle acts on the outcome of each update.
func (l *Loop) settle(request Request, updates []refUpdate) error {
	var retry error
	for _, u := range updates {
		if retry == nil {
			retry = l.retryFor(u.outcome(), u.cause)
		}
	}

	for _, u := range updates {
		command := sent{Command: u.Command, exclusive: request.Exclusive}
		outcome := u.outcome()
		if outcome == mayLand || outcome == unknown || outcome == dropped {
			l.inFlight[u.Name] = append(l.inFlight[u.Name], command)
		}

		// In an atomic push, a ref also fails when another one loses a race.
		triesAgain := retry != nil && (outcome != failed || request.Atomic)

		switch {
		case outcome == landed && u.answer == accepted:
			l.Results[u.Name] = Result{Command: u.Command}
		case outcome == landed:
			l.settleUnanswered(command)
		case !triesAgain:
			l.Fail(u.Name, u.cause)
		}
	}

	return retry
}
