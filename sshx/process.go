package sshx

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/latchkey/latchkey/sshx/internal/session"
)

// A Process is a command that [Client.Start] has started. Its methods may be called concurrently.
type Process struct {
	// fmt cannot see into a func, and the process holds the line and its variables.
	process func() *session.Process
	wait    func() error
}

// Start starts a command, and returns once it runs, which with Sudo is after the
// password. Call [Process.Wait] or [Process.Close] to release it. A nil Stdin or
// Stdout in cmd can be had as a pipe from the Process.
//
// Commands beyond the server's MaxSessions wait for their turn. On dropbear 2020 to
// 2024.85, which loses commands that overlap, they run one at a time.
//
// When ctx ends, the command and its children get SIGTERM. Wait returns once the
// server has confirmed that, or after a second on a connection that has gone silent,
// so a Close cannot overtake the signal. A subsystem is only closed.
//
// A line without Sudo or WithEnv depends on the server for the signal. OpenSSH 9.2
// delivers none to a root login or a forced command, and dropbear none to the login
// shell's children. The error then says that the command may still be running.
func (c *Client) Start(ctx context.Context, cmd Command) (*Process, error) {
	began := time.Now()
	p, err := c.runner.Start(ctx, cmd.toSession())
	if err != nil {
		err = c.commandError(err)
		c.logCommand(ctx, cmd, began, 0, 0, err)
		return nil, err
	}

	wait := sync.OnceValue(func() error {
		err := c.commandError(p.Wait())
		sent, received := p.Traffic()
		c.logCommand(ctx, cmd, began, sent, received, err)
		return err
	})
	return &Process{process: func() *session.Process { return p }, wait: wait}, nil
}

// StdinPipe returns the input of a command whose Stdin is nil. Close it to end the input.
// Call StdinPipe before Wait, which otherwise ends the input itself.
func (p *Process) StdinPipe() io.WriteCloser { return p.process().StdinPipe() }

// StdoutPipe returns the output of a command whose Stdout is nil. It gives [io.EOF] only
// at the true end of the output. Call StdoutPipe before Wait, which otherwise discards
// the output. Wait does not return until the pipe has been read to its end.
func (p *Process) StdoutPipe() io.Reader { return p.process().StdoutPipe() }

// Wait waits for the command and its output to end, and returns what [Client.Run] would.
func (p *Process) Wait() error { return p.wait() }

// Close ends the session at once, and sends no signal. Use it for a command that exits
// when its input ends. If the command had not ended, Wait returns [net.ErrClosed].
func (p *Process) Close() error {
	p.process().Close()
	_ = p.wait() // for the log
	return nil
}

func (c Command) toSession() session.Command {
	cmd := session.Command{
		Line: c.Line, Sudo: c.Sudo, User: c.User, Terminal: c.Terminal, Subsystem: c.Subsystem, Setenv: c.Setenv,
		Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr,
	}
	if c.env != nil {
		cmd.Env = c.env()
	}

	return cmd
}

func (c *Client) commandError(err error) error {
	if err == nil {
		return nil
	}

	exit, exited := err.(*session.ExitError) //nolint:errorlint // a stream's error may wrap another command's
	if exited {
		return &ExitError{Addr: c.link.Addr(), Status: exit.Status, Signal: exit.Signal, Stderr: exit.Stderr, cause: exported(exit.Cause)}
	}

	return fmt.Errorf("sshx: the command on %s: %w", c.link.Addr(), exported(err))
}

func (c *Client) logCommand(ctx context.Context, cmd Command, began time.Time, sent, received int64, err error) {
	attrs := []any{"sudo", cmd.Sudo, "subsystem", cmd.Subsystem, "bytes_sent", sent, "bytes_received", received, "took", time.Since(began)}
	if err != nil {
		attrs = append(attrs, "error", loggable(err))
	}
	c.log.DebugContext(ctx, "sshx: command ended", attrs...)
}
