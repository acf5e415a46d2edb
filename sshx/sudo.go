package sshx

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/latchkey/latchkey/sshx/internal/launch"
)

const (
	// Past this, sudo would take the rest of a password for a second try.
	maxSudoPassword = 255
	// verdictWait outlasts PAM's delay after a wrong password.
	verdictWait = 30 * time.Second
)

// A sudoGate lets a Client's commands try the password one at a time, and none
// once it was refused, because several wrong tries can lock the account.
type sudoGate struct {
	password func() (string, error)
	turn     chan struct{}
	worked   atomic.Bool // sudo has started a command
	refused  atomic.Bool
}

var errSudoRefused = because(ErrSudoPassword, "sudo refused Config.SudoPassword; this Client does not try it again, since that can lock the account")

// A sudoTalk is one command's exchange with sudo. The password goes out only in
// answer to the prompt, and the command's input only once sh runs.
type sudoTalk struct {
	gate       *sudoGate
	spec       launch.Spec
	hasTurn    bool
	unanswered atomic.Bool // sudo is at a prompt that will get no answer

	prompts               chan struct{}
	ready, ended, settled chan struct{}

	mu            sync.Mutex
	said          []byte // before sh ran
	started, sent bool
	left          chan struct{} // closed, under mu, when the caller gives up
}

// begin makes the first commands wait before they start sudo at all: PAM may
// count even a prompt that is left unanswered as a wrong try.
func (g *sudoGate) begin(ctx context.Context, spec launch.Spec) (*sudoTalk, error) {
	t := &sudoTalk{
		gate: g, spec: spec, prompts: make(chan struct{}, 2),
		ready: make(chan struct{}), ended: make(chan struct{}), settled: make(chan struct{}), left: make(chan struct{}),
	}
	if !g.worked.Load() {
		if !t.takeTurn(ctx.Done()) {
			return nil, fmt.Errorf("waiting for another command's sudo: %w", ctx.Err())
		}
		if g.worked.Load() {
			t.endTurn()
		}
	}
	if g.refused.Load() {
		t.endTurn()
		return nil, errSudoRefused
	}
	return t, nil
}

func (t *sudoTalk) takeTurn(stop <-chan struct{}) bool {
	if !t.hasTurn {
		select {
		case t.gate.turn <- struct{}{}:
			t.hasTurn = true
		case <-stop:
		}
	}
	return t.hasTurn
}

func (t *sudoTalk) endTurn() {
	if t != nil && t.hasTurn {
		t.hasTurn = false
		<-t.gate.turn
	}
}

// hear takes sudo's words out of the stream, and returns the command's own.
func (t *sudoTalk) hear(data []byte) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.started {
		return data
	}
	t.said = append(t.said, data...)
	if _, rest, ok := bytes.Cut(t.said, []byte(launch.Ready(t.spec.Nonce))); ok {
		t.started, t.said = true, nil
		close(t.ready)
		return rest
	}
	for prompt := []byte(launch.Prompt(t.spec.Nonce)); bytes.Contains(t.said, prompt); {
		t.said = bytes.Replace(t.said, prompt, nil, 1)
		select {
		case t.prompts <- struct{}{}:
		default:
		}
	}
	t.said = t.said[max(0, len(t.said)-maxStderr):]
	return nil
}

// outcome returns what sudo said, if it has not started sh.
func (t *sudoTalk) outcome() (said string, started, sent bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.said), t.started, t.sent
}

// answer reports whether the command runs and should get its input.
func (t *sudoTalk) answer(stdin io.Writer, terminal bool) (bool, error) {
	defer close(t.settled)
	defer t.endTurn()
	for asked := false; ; asked = true {
		select {
		case <-t.prompts:
			t.unanswered.Store(true)
			if asked {
				t.gate.refused.Store(true)
				return false, errSudoRefused
			}
			if sent, err := t.sendPassword(stdin, terminal); err != nil {
				return false, err
			} else if sent {
				continue
			}
		case <-t.ready:
		case <-t.ended:
		}
		said, started, sent := t.outcome()
		if started {
			t.unanswered.Store(false)
			t.gate.worked.Store(true)
		} else if sent && !sudoForbade(t.spec, said) {
			t.gate.refused.Store(true)
		}
		return started && !isClosed(t.left), nil
	}
}

func (t *sudoTalk) sendPassword(stdin io.Writer, terminal bool) (bool, error) {
	if !t.takeTurn(t.left) {
		return false, nil
	}
	if t.gate.refused.Load() {
		return false, errSudoRefused
	}
	password, err := t.gate.password()
	if err != nil {
		return false, because(ErrSudoPassword, "Config.SudoPassword: %w", err)
	}
	// sudo reads one line, and would leave the rest for the command.
	password = strings.TrimRight(password, "\r\n")
	if len(password) > maxSudoPassword || strings.ContainsAny(password, "\r\n\x00") || terminal && strings.ContainsFunc(password, unicode.IsControl) {
		return false, because(ErrSudoPassword, "Config.SudoPassword must be one line of text, of at most 255 bytes")
	}
	t.mu.Lock()
	sent := !isClosed(t.left) && !isClosed(t.ended) && !t.started
	if t.sent = sent; sent {
		t.unanswered.Store(false)
	}
	t.mu.Unlock()
	if sent {
		_, _ = io.WriteString(stdin, password+"\n") // a failure ends the stream too
	}
	return sent, nil
}

// leave stops the talk. If the password is on its way, the returned function
// waits for the verdict, which the next command must know.
func (t *sudoTalk) leave() (wait func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.left)
	if !t.sent {
		return func() {}
	}
	return func() {
		select {
		case <-t.settled:
		case <-time.After(verdictWait):
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
