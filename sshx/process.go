package sshx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

const maxStderr = 8 << 10

// A process is a command on its channel. ssh.Session cannot be left early: its
// Wait needs the server to answer, and it ends stdin as if all were well when
// the reader fails.
type process struct {
	client *Client
	ch     channel
	cmd    Command
	failed chan error // the first failure of the caller's streams

	mu       sync.Mutex // held around writes to the caller's streams
	returned bool
	stderr   []byte
}

func newProcess(c *Client, ch channel, cmd Command) *process {
	return &process{client: c, ch: ch, cmd: cmd, failed: make(chan error, 1)}
}

func (p *process) run(ctx context.Context, endTurn func()) (err error) {
	// A command that was given up may hold its slot for good, so nobody waits for it.
	release := sync.OnceFunc(p.client.sessions.release)
	defer release()
	done := make(chan error, 1)
	go func() {
		defer endTurn()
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
	case <-ctx.Done():
		err = fmt.Errorf("the command on %s was given up: %w", p.client.addr, ctx.Err())
	}
	time.AfterFunc(time.Second, endTurn) // the command may ignore the signal
	// Sending can block for as long as the connection is stalled.
	go func() {
		_, _ = p.ch.SendRequest("signal", false, ssh.Marshal(struct{ Name string }{"TERM"}))
		p.ch.Close()
	}()
	return err
}

func (p *process) converse() error {
	defer p.ch.Close()
	var exit *ExitError
	var reading sync.WaitGroup
	// The exit status can overtake the last output, so only the end of the output,
	// or of the channel, on a whole connection shows that nothing is missing.
	var closed, drained bool
	wire := p.client.wire
	wire.commands.Add(1)
	reading.Go(func() {
		exit = p.awaitExit()
		closed = !wire.cut.Load()
		wire.commands.Add(-1)
	})
	reading.Go(func() {
		p.receive(p.ch, p.cmd.Stdout, false)
		drained = !wire.cut.Load()
	})
	reading.Go(func() { p.receive(p.ch.Stderr(), p.cmd.Stderr, true) })

	err := p.start()
	if err == nil {
		go p.send()
	} else {
		p.ch.Close()
	}
	reading.Wait()
	switch {
	case exit == nil && err != nil:
		return err
	case exit == nil:
		return p.client.broken("the command ended without an exit status")
	case exit.Status == 0 && !closed && !drained:
		return p.client.broken("the command succeeded, but its output may be cut short")
	case exit.Status == 0:
		return nil
	}
	exit.Stderr = string(p.stderr)
	return exit
}

func (p *process) start() error {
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
	line := ssh.Marshal(struct{ Line string }{p.cmd.Line})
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
		return because(errors.ErrUnsupported, "%s refuses to %s", p.client.addr, what)
	}
	return nil
}

// awaitExit returns when the channel closes, with nil if no status came.
func (p *process) awaitExit() (exit *ExitError) {
	for request := range p.ch.requests {
		var status struct{ Status uint32 }
		var signal struct {
			Name string
			Rest []byte `ssh:"rest"`
		}
		switch {
		case request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &status) == nil:
			exit = &ExitError{Addr: p.client.addr, Status: int(status.Status)}
		case request.Type == "exit-signal" && ssh.Unmarshal(request.Payload, &signal) == nil:
			exit = &ExitError{Addr: p.client.addr, Status: -1, Signal: printable(signal.Name)}
		}
		_ = request.Reply(false, nil) // fails only on a closed channel
	}
	return exit
}

func (p *process) send() {
	buf := make([]byte, 32<<10)
	for p.cmd.Stdin != nil {
		n, err := p.cmd.Stdin.Read(buf)
		if _, err := p.ch.Write(buf[:n]); err != nil {
			return // the command has ended, and its status tells how
		}
		if err == io.EOF {
			break
		}
		if err != nil {
			p.fail(fmt.Errorf("reading the command's input: %w", err))
			return
		}
	}
	_ = p.ch.CloseWrite()
}

// receive reads to the end whatever becomes of the writer, or the server would stall.
func (p *process) receive(from io.Reader, to io.Writer, isStderr bool) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		p.mu.Lock()
		if isStderr {
			p.stderr = append(p.stderr, buf[:n]...)
			p.stderr = p.stderr[max(0, len(p.stderr)-maxStderr):]
		}
		if n > 0 && to != nil && !p.returned {
			if _, err := to.Write(buf[:n]); err != nil {
				p.fail(fmt.Errorf("writing the command's output: %w", err))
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
