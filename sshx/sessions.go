package sshx

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/text"
)

// sessions queues commands behind the server's MaxSessions, which it does not
// announce. Counting to ten would not do: sshd frees a slot a moment after the
// client sees the command end. So a refused command waits and asks again.
type sessions struct {
	active, opened atomic.Int64
	freed          chan struct{}
	turn           chan struct{} // not nil if commands must run one at a time
}

// Some dropbear releases close a new session when another command ends, and may
// still run its command unseen (https://github.com/mkj/dropbear/pull/326). Asking
// again could run it twice, so there commands take turns.
func newSessions(serverVersion string) *sessions {
	s := &sessions{freed: make(chan struct{}, 1)}
	release, dropbear := strings.CutPrefix(serverVersion, "SSH-2.0-dropbear")
	if dropbear && (release == "" || release >= "_2020" && release < "_2024.86") {
		s.turn = make(chan struct{}, 1)
	}
	return s
}

// takeTurn returns the function that gives the turn back.
func (c *Client) takeTurn(ctx context.Context) (func(), error) {
	if c.sessions.turn == nil {
		return func() {}, nil
	}
	select {
	case c.sessions.turn <- struct{}{}:
		return sync.OnceFunc(func() { <-c.sessions.turn }), nil
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for its turn, since this dropbear runs one command at a time: %w", ctx.Err())
	}
}

// maxIdleRefusals ends the asking, after about a second, when no command of
// ours holds a slot.
const maxIdleRefusals = 6

func (c *Client) openSession(ctx context.Context) (channel, error) {
	s := c.sessions
	pause, idle := 20*time.Millisecond, 0
	for queued := false; ; queued = true {
		before := s.opened.Load()
		ch, err := c.open(ctx, "session", nil)
		if err == nil {
			s.active.Add(1)
			s.opened.Add(1)
			return ch, nil
		}
		refused := refusal(err)
		switch {
		case refused == nil && ctx.Err() == nil:
			return ch, err
		case refused == nil && queued:
			return ch, fmt.Errorf("waiting for a free session, since the server is at MaxSessions with %d of ours: %w", s.active.Load(), err)
		case refused == nil:
			return ch, fmt.Errorf("waiting for the server to open a session: %w", err)
		case !queued:
			c.log.InfoContext(ctx, "sshx: waiting for a free session", "cause", "the server refused one more", "open", s.active.Load())
		}
		if s.active.Load() > 0 || s.opened.Load() != before {
			idle = 0
		} else if idle++; idle > maxIdleRefusals {
			return ch, fmt.Errorf("the server refuses to open a session (%s); it may allow only tunnels, or be at MaxSessions with cancelled commands that still run", text.Printable(refused.Message))
		}
		select {
		case <-s.freed:
			pause = 10 * time.Millisecond
		case <-time.After(pause):
		case <-ctx.Done():
		case <-c.alive.Done():
		}
		pause = min(2*pause, time.Second)
	}
}

func (s *sessions) release() {
	s.active.Add(-1)
	select {
	case s.freed <- struct{}{}:
	default:
	}
}

func refusal(err error) *ssh.OpenChannelError {
	refused, _ := errors.AsType[*ssh.OpenChannelError](err)
	return refused
}
