package session

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
)

// questionTimeout is how long sudo may stand at what looks like a prompt that is not ours.
const questionTimeout = 3 * time.Second

// launch takes a supervised command through sudo, and reports whether the line runs.
// The password goes out only in answer to the prompt.
func (p *Process) launch() bool {
	// Where nothing but the supervisor can read the header, it need not wait for it.
	sendAtOnce := !p.plan.mayPrompt() && !p.hasTerminal()
	if sendAtOnce {
		// A start-up file that never reads would block a long header.
		go p.sendHeader()
	}

	if err := p.awaitSupervisor(); err != nil {
		p.fail(err)
		return false
	}

	if !isClosed(p.startup.ready) {
		return false
	}

	p.prompt.succeeded(p.startup.report().prompts > 0)

	return p.sendHeader()
}

// sendHeader lets the line run, unless the command is being stopped. A second call
// waits for the first.
func (p *Process) sendHeader() bool {
	p.header.Do(func() {
		p.mu.Lock()
		send := !p.stopping
		p.headerSent = send
		p.mu.Unlock()

		if send {
			_, _ = io.WriteString(p.input, p.plan.spec.Header()) // a failure shows in the exit status
		}
	})

	p.mu.Lock()
	defer p.mu.Unlock()

	return p.headerSent
}

// awaitSupervisor answers sudo until the supervisor runs or the channel has closed.
// After an error, sudo is still waiting for input.
func (p *Process) awaitSupervisor() error {
	defer close(p.sudoSettled)

	answered := false
	var unanswerable <-chan time.Time
	for {
		select {
		case <-p.startup.ready:
			return nil
		case <-p.ended:
			return nil
		case <-unanswerable:
			question := text.Printable(p.startup.report().message)
			return p.runner.sudo.reject(fmt.Errorf("sudo asks for more than the password, which is not supported: %s", question))
		case <-p.startup.changed:
		}

		if !p.plan.mayPrompt() || isClosed(p.startup.ready) {
			continue
		}

		report := p.startup.report()
		asksMore := report.prompts > 1 || endsInQuestion(report.message)
		switch {
		// An expired password may have grace logins left, and then sudo goes on by itself.
		case report.began && asksMore && saysExpired(report.message):
			return p.runner.sudo.reject(errPasswordExpired)
		case report.prompts > 1:
			return p.runner.sudo.reject(errPasswordRefused)
		case report.prompts == 1 && !answered:
			answered = true
			if err := p.sendPassword(); err != nil {
				return err
			}
		}

		unanswerable = nil
		if report.began && endsInQuestion(report.message) {
			unanswerable = time.After(questionTimeout)
		}
	}
}

func (p *Process) sendPassword() error {
	if p.ctx.Err() != nil {
		return nil // the caller must not be asked after giving up
	}

	password, err := p.prompt.password(p.stopped, p.cmd.Terminal)
	if err != nil {
		return err
	}

	p.mu.Lock()

	// If sudo has given up on its prompt, the password would go to something else.
	send := !p.stopping && !isClosed(p.startup.ready)
	p.passwordSent = send
	p.mu.Unlock()

	if send {
		_, _ = io.WriteString(p.input, password+"\n") // a failure ends the output too
	}

	return nil
}

// startupFailure explains a supervised command that exited before its line ran.
func (p *Process) startupFailure(exit ExitError) error {
	report := p.startup.report()
	exit.Stderr = report.message

	if report.began && p.plan.spec.UsesSudo() {
		p.mu.Lock()
		// A sudo that we killed gave no verdict on the password.
		gotVerdict := p.passwordSent && !p.sudoKilled
		p.mu.Unlock()

		exit.Cause = explainSudo(report, gotVerdict)
		if errors.Is(exit.Cause, errPasswordRefused) || errors.Is(exit.Cause, errPasswordExpired) {
			exit.Cause = p.runner.sudo.reject(exit.Cause)
		}
	}

	if !report.began {
		exit.Cause = errs.Newf(errors.ErrUnsupported, "the host runs no sh for this user")
		if printed := text.Printable(report.printed); printed != "" {
			exit.Cause = fmt.Errorf("%w, and printed: %s", exit.Cause, printed)
		}
	}

	return &exit
}
