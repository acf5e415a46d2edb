package session

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"

	"github.com/latchkey/latchkey/internal/errs"
)

// maxPassword is the length past which sudo would take the rest for a second try.
const maxPassword = 255

// ErrSudoPassword means that sudo wants a password, and got none that works.
var ErrSudoPassword = errors.New("missing or wrong sudo password")

const needsShell = "sudoers must allow sh, in which Sudo runs the line; to run only a program that sudoers names, put sudo -n in Line and leave out Sudo"

var (
	errPasswordRefused = errs.Newf(ErrSudoPassword, "sudo refused Config.SudoPassword; this Client does not try it again, since that can lock the account")
	errPasswordExpired = errs.Newf(ErrSudoPassword, "the user's password or account has expired, so sudo refuses it; renew it on the host")
	errPasswordMissing = errs.Newf(ErrSudoPassword, "set Config.SudoPassword if the user has one; %s", needsShell)
	errDoasPassword    = errors.New("the host has doas and no sudo, and doas wants a password, which it takes only from a terminal; permit the user with nopass in doas.conf, or install sudo")
	errRequiresTTY     = errors.New("sudoers has requiretty, and sudo found no terminal")
)

// A sudoGate lets one sudo at a time stand at a prompt, and none once the password
// was refused. PAM counts a prompt whose input ends as a failure, so a lost connection
// with several prompts open would lock the account, as several wrong tries do.
type sudoGate struct {
	callback func() (string, error)
	turn     chan struct{}

	passwordless   atomic.Bool // the last sudo asked for nothing
	callbackFailed atomic.Bool
	rejected       atomic.Pointer[error]
}

func newSudoGate(callback func() (string, error)) *sudoGate {
	return &sudoGate{callback: callback, turn: make(chan struct{}, 1)}
}

// reject ends all further tries, and returns reason.
func (g *sudoGate) reject(reason error) error {
	g.rejected.CompareAndSwap(nil, &reason)
	return reason
}

func (g *sudoGate) rejection() error {
	if reason := g.rejected.Load(); reason != nil {
		return *reason
	}
	return nil
}

// enter waits until another sudo may be started.
func (g *sudoGate) enter(ctx context.Context) (*sudoPrompt, error) {
	prompt := &sudoPrompt{gate: g}
	if !g.passwordless.Load() && !prompt.takeTurn(ctx.Done()) {
		return nil, fmt.Errorf("waiting for another command's sudo: %w", ctx.Err())
	}

	if err := g.rejection(); err != nil {
		prompt.leave()
		return nil, err
	}

	return prompt, nil
}

// A sudoPrompt is one command's place at the gate. A nil one does nothing.
type sudoPrompt struct {
	gate *sudoGate

	mu      sync.Mutex
	hasTurn bool
	left    bool
}

// takeTurn reports whether the prompt has the turn, which it waits for until giveUp is closed.
func (s *sudoPrompt) takeTurn(giveUp <-chan struct{}) bool {
	s.mu.Lock()
	hasTurn := s.hasTurn
	s.mu.Unlock()
	if hasTurn {
		return true
	}

	select {
	case s.gate.turn <- struct{}{}:
	case <-giveUp:
		return false
	}

	s.mu.Lock()
	defer s.mu.Unlock()

	if s.left {
		<-s.gate.turn
		return false
	}

	s.hasTurn = true
	return true
}

// leave lets the next sudo start.
func (s *sudoPrompt) leave() {
	if s == nil {
		return
	}

	s.mu.Lock()
	defer s.mu.Unlock()

	if s.hasTurn {
		<-s.gate.turn
	}

	s.hasTurn = false
	s.left = true
}

// succeeded records that sudo has started the supervisor.
func (s *sudoPrompt) succeeded(prompted bool) {
	if s != nil {
		s.gate.passwordless.Store(!prompted)
		s.leave()
	}
}

// password returns the answer to the prompt.
func (s *sudoPrompt) password(giveUp <-chan struct{}, terminal bool) (string, error) {
	s.gate.passwordless.Store(false)
	if !s.takeTurn(giveUp) {
		return "", errors.New("it was given up at sudo's prompt")
	}
	if err := s.gate.rejection(); err != nil {
		return "", err
	}

	password, err := s.gate.callback()
	if err == nil {
		password = strings.TrimRight(password, "\r\n")
		err = validatePassword(password, terminal)
	}

	s.gate.callbackFailed.Store(err != nil)
	if err != nil {
		return "", errs.Newf(ErrSudoPassword, "Config.SudoPassword: %w", err)
	}

	return password, nil
}

// validatePassword refuses what sudo would read only a part of, leaving the rest for the command.
func validatePassword(password string, terminal bool) error {
	oneLine := !strings.ContainsAny(password, "\r\n\x00")
	editsTerminalLine := terminal && strings.ContainsFunc(password, unicode.IsControl)
	if !oneLine || editsTerminalLine || len(password) > maxPassword {
		return errors.New("it must be one line of text, of at most 255 bytes")
	}
	return nil
}

func containsAny(message string, phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(message, phrase) {
			return true
		}
	}
	return false
}

// saysExpired knows the messages of sudo, sudo-rs and PAM, which launch keeps in English.
func saysExpired(message string) bool {
	return containsAny(strings.ToLower(message),
		"password is expired", "password expired", "password has expired", "account expired", "account has expired",
		"required to change your password")
}

func endsInQuestion(message string) bool {
	message = strings.TrimRight(message, " ")
	return strings.HasSuffix(message, ":") || strings.HasSuffix(message, "?")
}

// explainSudo returns the remedy for a sudo or doas that exited without starting the
// supervisor, or nil if its own message has to do.
func explainSudo(r startupReport, passwordSent bool) error {
	forbidden := r.cut || containsAny(r.message, "is not in the sudoers file", "may not run sudo on", "not allowed to run sudo on", "I'm afraid I can't do that")
	switch {
	case forbidden:
		return errors.New(needsShell)
	case strings.Contains(r.message, "you must have a tty to run sudo"):
		return errRequiresTTY
	case saysExpired(r.message):
		return errPasswordExpired
	case passwordSent:
		return errPasswordRefused
	case containsAny(r.message, "a password is required", "interactive authentication is required"):
		return errPasswordMissing
	case containsAny(r.message, "doas: Authentication required", "doas: Authorization required"):
		return errDoasPassword
	}

	return nil
}
