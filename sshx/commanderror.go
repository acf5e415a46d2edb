package sshx

import (
	"errors"
	"strings"

	"github.com/latchkey/latchkey/sshx/internal/launch"
)

// awaited says, for an error, what a command that is given up had come to.
func (p *process) awaited() string {
	switch {
	case p.exit.Load() != nil:
		return "the end of its output; it has exited, so something that it left in the background holds that open, and needs >/dev/null 2>&1"
	case !p.running.Load():
		return "the server to start it"
	case p.sudo != nil && !isClosed(p.sudo.ready):
		return "sudo to start it"
	}
	return "it to exit"
}

// lastWords returns the end of stderr, less a command line that sudo repeated.
func (p *process) lastWords() string {
	p.mu.Lock()
	stderr := string(p.stderr)
	p.mu.Unlock()
	if p.sudo != nil && !isClosed(p.sudo.ready) {
		stderr, _, _ = p.sudo.outcome()
	}
	if p.cmd.Sudo {
		stderr, _ = p.plan.Conceal(stderr)
	}
	return stderr
}

// sudoRemedy is nil unless the command failed because sudo would not start it.
func (p *process) sudoRemedy(status int) error {
	if p.sudo != nil {
		if said, started, sent := p.sudo.outcome(); !started {
			return explainSudo(p.plan.Spec, said, sent)
		}
	} else if p.cmd.Sudo && !p.plan.Root && status == 1 {
		return explainSudo(p.plan.Spec, string(p.stderr), false)
	}
	return nil
}

func sudoForbade(spec launch.Spec, said string) bool {
	_, repeated := spec.Conceal(said)
	return repeated || strings.Contains(said, "is not in the sudoers file") ||
		strings.Contains(said, "may not run sudo on") || strings.Contains(said, "not allowed to run sudo on")
}

// explainSudo returns the remedy if it is sudo that failed, and not the command.
// unanswered says that sudo got the password and never started sh.
func explainSudo(spec launch.Spec, stderr string, unanswered bool) error {
	const needsShell = "sudoers must allow sh, in which Sudo runs the line; to run only a program that sudoers names, put sudo -n in Line and leave out Sudo"
	switch {
	case sudoForbade(spec, stderr):
		return errors.New(needsShell)
	case unanswered:
		return errSudoRefused
	case spec.Nonce == "" && (strings.Contains(stderr, "sudo: a password is required") || strings.Contains(stderr, "interactive authentication is required")):
		return because(ErrSudoPassword, "set Config.SudoPassword if the user has one; %s", needsShell)
	case strings.Contains(stderr, "you must have a tty to run sudo"):
		return errors.New("turn off requiretty in sudoers, or set Command.Terminal")
	}
	return nil
}
