package sshx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/text"
)

const maxStderr = 8 << 10

// A process is a command on its channel. ssh.Session cannot be left early: its
// Wait needs the server to answer, and it ends stdin as if all were well when
// the reader fails.
type process struct {
	client *Client
	cmd    Command
	failed chan error // the first failure of the caller's streams, or of sudo

	plan    plan
	ch      channel
	endTurn func()
	sudo    *sudoTalk // nil unless sudo may ask for a password

	running        atomic.Bool // the server has taken the command
	exit           atomic.Pointer[ExitError]
	sent, received atomic.Int64

	mu       sync.Mutex // held around writes to the caller's streams
	returned bool
	stderr   []byte
}

// open waits until the command may start, and gets its channel.
func (p *process) open(ctx context.Context) (err error) {
	c := p.client
	p.plan, err = p.cmd.plan(target{
		root: c.user == "root", sudoPassword: c.sudo.password != nil,
		dropbear: strings.HasPrefix(c.negotiated.ServerVersion, "SSH-2.0-dropbear"),
	})
	if err == nil && p.plan.Nonce != "" {
		p.sudo, err = c.sudo.begin(ctx, p.plan.Spec)
	}
	if err != nil {
		return err
	}
	if p.endTurn, err = c.takeTurn(ctx); err == nil {
		if p.ch, err = c.openSession(ctx); err != nil {
			p.endTurn()
		}
	}
	if err != nil {
		p.sudo.endTurn()
	}
	return err
}

func (p *process) run(ctx context.Context) (err error) {
	// A command that was given up may hold its slot for good, so nobody waits for it.
	release := sync.OnceFunc(p.client.sessions.release)
	defer release()
	done := make(chan error, 1)
	go func() {
		defer p.endTurn()
		defer release()
		done <- p.converse()
	}()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.returned = true
	}()
	select {
	case err = <-done:
		select {
		case err = <-p.failed:
		default:
		}
		return err
	case err = <-p.failed:
		p.abandon()
		return err
	case <-ctx.Done():
		awaited := p.awaited()
		p.abandon()
		err = fmt.Errorf("it was given up while waiting for %s: %w", awaited, ctx.Err())
	}
	if stderr := text.Printable(p.lastWords()); stderr != "" {
		err = fmt.Errorf("%w; its stderr ends with: %s", err, stderr)
	}
	return err
}

func (p *process) abandon() {
	awaitSudo := func() {}
	if p.sudo != nil {
		awaitSudo = p.sudo.leave()
	}
	// Sending can block for as long as the connection is stalled.
	go func() {
		awaitSudo()
		signal := "TERM"
		if p.sudo != nil && p.sudo.unanswered.Load() {
			// Any gentler end lets PAM count the prompt as one more wrong password.
			signal = "KILL"
		}
		time.AfterFunc(time.Second, p.endTurn) // the command may ignore the signal
		// A subsystem ends with its input, and ProFTPD hangs up on a signal.
		if !p.cmd.Subsystem {
			_, _ = p.ch.SendRequest("signal", false, ssh.Marshal(struct{ Name string }{signal}))
		}
		p.ch.Close()
	}()
}

func (p *process) converse() error {
	defer p.ch.Close()
	var reading sync.WaitGroup
	// The exit status can overtake the last output, so only the end of the output,
	// or of the channel, on a whole connection shows that nothing is missing.
	var closed, drained bool
	wire := p.client.wire
	wire.commands.Add(1)
	reading.Go(func() {
		p.awaitExit()
		closed = !wire.cut.Load()
		wire.commands.Add(-1)
	})
	reading.Go(func() {
		p.receive(p.ch, p.cmd.Stdout, false)
		drained = !wire.cut.Load()
	})
	reading.Go(func() { p.receive(p.ch.Stderr(), p.cmd.Stderr, true) })

	err := p.start()
	if err != nil {
		p.ch.Close()
	}
	p.running.Store(err == nil)
	go p.send()
	reading.Wait()
	switch exit := p.exit.Load(); {
	case exit == nil && err != nil:
		return err
	case exit == nil:
		return p.client.broken("the command ended without an exit status")
	case exit.Status == 0 && !closed && !drained:
		return p.client.broken("the command succeeded, but its output may be cut short")
	case exit.Status == 0:
		return nil
	default:
		exit.Stderr, exit.sudo = p.lastWords(), p.sudoRemedy(exit.Status)
		return exit
	}
}

func (p *process) start() error {
	if name, value, ok := strings.Cut(p.cmd.Setenv, "="); ok {
		// Asking for no answer saves a round trip. A failure shows in the next request.
		_, _ = p.ch.SendRequest("env", false, ssh.Marshal(struct{ Name, Value string }{name, value}))
	}
	if p.cmd.Terminal {
		err := p.request("pty-req", "give a terminal", ssh.Marshal(struct {
			Term                         string
			Columns, Rows, Width, Height uint32
			Modes                        string
		}{Term: "dumb", Columns: 80, Rows: 24, Modes: string([]byte{ssh.ECHO, 0, 0, 0, 0, 0})}))
		if err != nil {
			return err
		}
	}
	line := ssh.Marshal(struct{ Line string }{p.plan.command})
	if p.cmd.Subsystem {
		return p.request("subsystem", "start the subsystem", line)
	}
	return p.request("exec", "run commands", line)
}

func (p *process) request(name, what string, payload []byte) error {
	ok, err := p.ch.SendRequest(name, true, payload)
	switch {
	case err != nil:
		return p.client.broken(err.Error())
	case !ok:
		return because(errors.ErrUnsupported, "the server refuses to %s", what)
	}
	return nil
}

// awaitExit returns when the channel closes.
func (p *process) awaitExit() {
	for request := range p.ch.requests {
		var status struct{ Status uint32 }
		var signal struct {
			Name string
			Rest []byte `ssh:"rest"`
		}
		switch {
		case request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &status) == nil:
			p.exit.Store(&ExitError{Addr: p.client.addr, Status: int(status.Status)})
		case request.Type == "exit-signal" && ssh.Unmarshal(request.Payload, &signal) == nil:
			p.exit.Store(&ExitError{Addr: p.client.addr, Status: -1, Signal: text.Printable(signal.Name)})
		}
		_ = request.Reply(false, nil) // fails only on a closed channel
	}
}

func (p *process) send() {
	if p.sudo != nil {
		started, err := p.sudo.answer(p.ch, p.cmd.Terminal)
		if err != nil {
			p.fail(err)
		}
		if !started {
			return
		}
	}
	if !p.running.Load() {
		return
	}
	_, _ = io.WriteString(p.ch, p.plan.input) // a failure shows in the exit status
	buf := make([]byte, 32<<10)
	for p.cmd.Stdin != nil {
		n, err := p.cmd.Stdin.Read(buf)
		if _, err := p.ch.Write(buf[:n]); err != nil {
			return // the command has ended, and its status tells how
		}
		p.sent.Add(int64(n))
		if err == io.EOF {
			break
		}
		if err != nil {
			p.fail(fmt.Errorf("reading its input: %w", err))
			return
		}
	}
	_ = p.ch.CloseWrite()
}

// receive reads to the end whatever becomes of the writer, or the server would stall.
func (p *process) receive(from io.Reader, to io.Writer, isStderr bool) {
	var sudo *sudoTalk
	// A terminal has only one stream for sudo to speak on.
	if p.sudo != nil && isStderr != p.cmd.Terminal {
		sudo = p.sudo
		defer close(sudo.ended)
	}
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		data := buf[:n]
		if sudo != nil {
			data = sudo.hear(data)
		}
		p.received.Add(int64(len(data)))
		p.mu.Lock()
		if isStderr {
			p.stderr = append(p.stderr, data...)
			p.stderr = p.stderr[max(0, len(p.stderr)-maxStderr):]
		}
		if len(data) > 0 && to != nil && !p.returned {
			if _, err := to.Write(data); err != nil {
				p.fail(fmt.Errorf("writing its output: %w", err))
				to = nil
			}
		}
		p.mu.Unlock()
		// An error beside data is about the window that could not be sent.
		if n == 0 && err != nil {
			return
		}
	}
}

func (p *process) fail(err error) {
	select {
	case p.failed <- err:
	default:
	}
}
