package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/backoff"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx/internal/transport"
)

// maxIdleRefusals ends the asking, after about a second, when no command of ours holds a slot.
const maxIdleRefusals = 6

var refusalBackoff = backoff.Policy{First: 20 * time.Millisecond, Max: time.Second}

// A queue keeps commands behind the server's MaxSessions, which it does not
// announce. Counting to ten would not do: sshd frees a slot a moment after the
// client sees the command end. So a refused command waits and asks again.
type queue struct {
	link *transport.Link
	log  *slog.Logger

	active atomic.Int64
	opened atomic.Int64
	freed  chan struct{}
	turn   chan struct{} // not nil if commands must run one at a time
}

// A slot is one command's place on the server. Its functions may be called more than once.
type slot struct {
	transport.Channel
	// release says that other commands should no longer wait for this one to end.
	release func()
	// endTurn lets the next command start, where they run one at a time.
	endTurn func()
}

func newQueue(link *transport.Link, log *slog.Logger) *queue {
	q := &queue{link: link, log: log, freed: make(chan struct{}, 1)}
	if losesOverlappingCommands(link.ServerVersion()) {
		q.turn = make(chan struct{}, 1)
	}
	return q
}

// Some dropbear releases close a new session when another command ends, and may
// still run its command unseen (https://github.com/mkj/dropbear/pull/326). Asking
// again could run it twice, so there commands take turns.
func losesOverlappingCommands(serverVersion string) bool {
	release, isDropbear := strings.CutPrefix(serverVersion, "SSH-2.0-dropbear")
	affected := release == "" || release >= "_2020" && release < "_2024.86"
	return isDropbear && affected
}

func (q *queue) open(ctx context.Context) (slot, error) {
	endTurn, err := q.takeTurn(ctx)
	if err != nil {
		return slot{}, err
	}

	ch, err := q.openSession(ctx)
	if err != nil {
		endTurn()
		return slot{}, err
	}

	q.active.Add(1)
	q.opened.Add(1)
	return slot{Channel: ch, release: sync.OnceFunc(q.release), endTurn: endTurn}, nil
}

func (q *queue) takeTurn(ctx context.Context) (endTurn func(), err error) {
	if q.turn == nil {
		return func() {}, nil
	}

	select {
	case q.turn <- struct{}{}:
		return sync.OnceFunc(func() { <-q.turn }), nil
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for its turn, since this dropbear runs one command at a time: %w", ctx.Err())
	}
}

func (q *queue) openSession(ctx context.Context) (transport.Channel, error) {
	queued := false
	refusals := 0     // since a slot was last freed
	idleRefusals := 0 // in a row, while none of our commands held a slot
	for {
		openedBefore := q.opened.Load()
		ch, err := q.link.Open(ctx, "session", nil)
		refusal, refused := errors.AsType[*ssh.OpenChannelError](err)
		if !refused {
			return ch, q.describeWait(ctx, err, queued)
		}

		if !queued {
			q.log.InfoContext(ctx, "sshx: waiting for a free session", "cause", "the server refused one more", "open", q.active.Load())
			queued = true
		}

		idleRefusals++
		if q.active.Load() > 0 || q.opened.Load() != openedBefore {
			idleRefusals = 0
		}
		if idleRefusals > maxIdleRefusals {
			return ch, fmt.Errorf("the server refuses to open a session (%s); it may allow only tunnels, or be at MaxSessions with cancelled commands that still run", text.Printable(refusal.Message))
		}

		refusals++
		select {
		case <-q.freed:
			refusals = 0
		case <-time.After(refusalBackoff.Delay(refusals)):
		case <-ctx.Done():
		case <-q.link.Done():
		}
	}
}

// describeWait adds, to the error of a context that ended, what was being waited for.
func (q *queue) describeWait(ctx context.Context, err error, queued bool) error {
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case queued:
		return fmt.Errorf("waiting for a free session, since the server is at MaxSessions with %d of ours: %w", q.active.Load(), err)
	}
	return fmt.Errorf("waiting for the server to open a session: %w", err)
}

func (q *queue) release() {
	q.active.Add(-1)
	select {
	case q.freed <- struct{}{}:
	default:
	}
}
