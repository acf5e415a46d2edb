package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/text"
)

const (
	// signalTimeout keeps a cancellation prompt on a dead connection.
	signalTimeout = time.Second
	// killTimeout bounds a second session that runs kill, on a server that has just answered.
	killTimeout = 3 * time.Second
	// sudoAnswerTimeout outlasts PAM's delay after a wrong password.
	sudoAnswerTimeout = 30 * time.Second
	// exitTimeout is how long a stopped command, which may ignore the signal, keeps its turn.
	exitTimeout = time.Second
	// setsidDelay lets sshd's new child make its process group, before which a signal fails.
	setsidDelay = 50 * time.Millisecond
)

var (
	errHungUp = fmt.Errorf("its session was closed: %w", net.ErrClosed)

	errNoAnswer  = errors.New("the server did not confirm the signal, so it may still be running")
	errNoSignal  = errors.New("the server delivers no signal to it, so it may still be running")
	errOnlyShell = errors.New("dropbear signals only the login shell, so the programs that it started may still be running")
)

// watch sets the result, after stopping the command if the caller or a stream gives up on it.
func (p *Process) watch() {
	defer close(p.done)

	select {
	case <-p.ended:
		p.err = p.finish()
	case err := <-p.failed:
		p.err = p.abandon(err)
	case <-p.ctx.Done():
		err := fmt.Errorf("it was given up while waiting for %s: %w", p.awaited(), p.ctx.Err())
		p.err = p.abandon(err)
		if stderr := text.Printable(p.stderrTail()); stderr != "" {
			p.err = fmt.Errorf("%w; its stderr ends with: %s", p.err, stderr)
		}
	}

	p.streams.detach()
}

// finish is for a command that ended by itself.
func (p *Process) finish() error {
	err := p.result
	select {
	case err = <-p.failed:
	default:
	}

	p.streams.closePipes(err)
	close(p.stopped)
	p.slot.release()
	p.leave()
	return err
}

// leave releases the sudo prompt and the turn, which other commands wait for.
func (p *Process) leave() {
	p.prompt.leave()
	p.slot.endTurn()
	p.runner.forget(p)
}

// awaited says, for an error, how far the command had come.
func (p *Process) awaited() string {
	switch {
	case p.exit.Load() != nil:
		return "the end of its output; it has exited, so something that it left in the background holds that open, and needs >/dev/null 2>&1"
	case !p.accepted.Load():
		return "the server to start it"
	case p.plan.spec.UsesSudo() && !isClosed(p.startup.ready):
		return "sudo to start it"
	}
	return "it to exit"
}

// abandon stops the command, and adds to reason if it may still be running.
func (p *Process) abandon(reason error) error {
	p.mu.Lock()
	p.stopping = true
	lineMayRun := p.headerSent || !p.plan.supervised // a supervised line starts only once its header is sent
	awaitsSudoAnswer := p.passwordSent && !isClosed(p.sudoSettled)
	p.mu.Unlock()

	p.streams.closePipes(reason)

	// A command that was given up may hold its slot permanently, so nobody waits for it.
	p.slot.release()

	// A subsystem ends with its input, and ProFTPD hangs up on a signal.
	needsNoSignal := p.cmd.Subsystem || errors.Is(reason, errHungUp) || p.exit.Load() != nil
	switch {
	case needsNoSignal || awaitsSudoAnswer:
		// Send nothing now.
	case lineMayRun:
		if err := p.terminate(); err != nil {
			reason = fmt.Errorf("%w; %w", reason, err)
		}
	case p.plan.mayPrompt():
		p.killSudo()
	}

	close(p.stopped)

	go p.hangUp(awaitsSudoAnswer)
	return reason
}

// hangUp closes the channel of a command that was given up.
func (p *Process) hangUp(awaitsSudoAnswer bool) {
	defer p.leave()

	// The next command must know whether the password was wrong.
	if awaitsSudoAnswer {
		select {
		case <-p.sudoSettled:
		case <-time.After(sudoAnswerTimeout):
		}
		p.killSudo()
	}

	go p.slot.Close() // blocks for as long as the connection is stalled
	select {
	case <-p.ended:
	case <-time.After(exitTimeout):
	}
}

// shutdown runs before the connection closes. It lets a cancelled command's signal go out
// first, and kills a sudo at its prompt, since a hang-up counts as a wrong password.
func (p *Process) shutdown() {
	atPrompt := p.plan.mayPrompt() && !isClosed(p.startup.ready)
	if atPrompt {
		p.fail(p.runner.link.ClosedError())
	}
	if atPrompt || p.ctx.Err() != nil {
		<-p.stopped
	}
	if atPrompt {
		p.killSudo()
	}
}

// terminate sends SIGTERM. An error says that the line may still be running.
func (p *Process) terminate() error {
	err := p.signal("TERM")
	switch {
	case p.plan.supervised && errors.Is(err, errNoSignal):
		// The supervisor stops the line once the session leader is gone.
		return p.kill("TERM", sessionLeader)
	case p.plan.supervised:
		return err
	case p.runner.host.dropbear && err == nil:
		return errOnlyShell
	case p.cmd.Terminal && errors.Is(err, errNoSignal):
		return nil // closing the channel hangs the terminal up
	}

	return err
}

// sendKillToSudo ends a sudo that may be at its prompt. PAM counts any gentler end,
// and the end of its input, as a wrong password.
func (p *Process) sendKillToSudo() {
	if isClosed(p.startup.ready) {
		return // the supervisor gets no header, and exits when its input ends
	}

	p.mu.Lock()
	p.sudoKilled = true
	p.mu.Unlock()

	// dropbear would signal only the session leader, and then end sudo's input.
	if p.runner.host.dropbear || errors.Is(p.signal("KILL"), errNoSignal) {
		_ = p.kill("KILL", sudoProcess) // nothing else can be done, and the line cannot run
	}
}

// signal asks the server to signal the command, and waits for its answer.
func (p *Process) signal(name string) error {
	payload := ssh.Marshal(struct{ Name string }{name})
	answer := make(chan error, 1)
	go func() {
		// A signal that comes before the command would be lost.
		<-p.requested
		delivered, err := p.slot.SendRequest("signal", true, payload)
		if err == nil && !delivered {
			time.Sleep(setsidDelay)
			delivered, err = p.slot.SendRequest("signal", true, payload)
		}

		switch {
		case delivered:
			answer <- nil
		case err != nil:
			answer <- errNoAnswer
		default:
			answer <- errNoSignal
		}
	}()

	var err error
	select {
	case err = <-answer:
	case <-p.ended:
		err = errNoAnswer
	case <-time.After(signalTimeout):
		err = errNoAnswer
	}

	if p.exit.Load() != nil {
		return nil
	}

	return err
}

type killTarget int

const (
	sessionLeader killTarget = iota
	sudoProcess
)

// kill signals a process from a second session.
func (p *Process) kill(signal string, target killTarget) error {
	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()

	select {
	case <-p.startup.began:
	case <-p.ended:
	case <-ctx.Done():
	}

	if p.exit.Load() != nil {
		return nil // its pids may be another process's by now
	}

	pid, sudoPID := p.startup.pids()
	if target == sudoProcess {
		pid = sudoPID
	}
	if pid <= 1 {
		return errNoSignal
	}

	killed := make(chan bool, 1)
	go func() { killed <- p.runner.runUnqueued(ctx, fmt.Sprintf("sh -c 'kill -%s %d'", signal, pid)) }()
	select {
	case ok := <-killed:
		if ok {
			return nil
		}
	case <-ctx.Done():
	}

	if p.exit.Load() != nil {
		return nil
	}

	return errNoSignal
}

// runUnqueued runs a command that must not wait for its turn, and reports whether it succeeded.
func (r *Runner) runUnqueued(ctx context.Context, command string) bool {
	ch, err := r.link.Open(ctx, "session", nil)
	if err != nil {
		return false
	}
	defer ch.Close()
	defer context.AfterFunc(ctx, func() { ch.Close() })()

	go io.Copy(io.Discard, ch)          //nolint:errcheck // only the status matters
	go io.Copy(io.Discard, ch.Stderr()) //nolint:errcheck // only the status matters
	_, _ = ch.SendRequest("exec", false, ssh.Marshal(struct{ Command string }{command}))

	succeeded := false
	for request := range ch.Requests {
		if exit := parseExit(request); exit != nil {
			succeeded = exit.Status == 0
		}
		_ = request.Reply(false, nil) // fails only on a closed channel
	}

	return succeeded
}
