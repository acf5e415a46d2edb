package sshx

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx/internal/launch"
)

const maxOutput = 64 << 20

// A Command is something to run on a host. No error repeats its Line.
type Command struct {
	// Line goes to the user's login shell as it is, or to sh with Sudo or
	// [Command.WithEnv]. Build it with [Quote] wherever a part of it is data.
	Line string `json:"-"`
	// Stdin is empty if nil. A Read that blocks does not hold up Run, but goes
	// on in the background until it returns.
	Stdin io.Reader `json:"-"`
	// Stdout and Stderr are discarded if nil, and may be the same writer. Run
	// waits for a Write under way, and makes none after it returns.
	Stdout, Stderr io.Writer `json:"-"`
	// Sudo runs Line in sh as root, so sudoers must allow sh, unless the user is
	// root. If sudo asks for a password, it gets Config.SudoPassword.
	Sudo bool
	// Terminal gives the command a pseudo-terminal, which merges its stderr into
	// stdout, ends lines with CRLF and never ends its stdin. OpenSSH hangs the
	// terminal up on cancellation, which stops a command that signals cannot reach.
	Terminal bool
	// Subsystem makes Line the name of a subsystem, such as sftp.
	Subsystem bool
	// Setenv is one NAME=value that the server is asked to set, as Git asks for
	// GIT_PROTOCOL. A server may ignore it, and OpenSSH does unless AcceptEnv names
	// it. For variables that must arrive, use [Command.WithEnv].
	Setenv string `json:"-"`

	env *environment
}

// Format prints nothing of the line, the variables or the streams, which may hold secrets.
func (Command) Format(f fmt.State, _ rune) { fmt.Fprint(f, "sshx.Command") }

// An ExitError is a command that ran and failed.
type ExitError struct {
	Addr   string
	Status int    // -1 if a signal ended it
	Signal string // such as KILL
	Stderr string // its last 8 KiB

	sudo error // the remedy, if it is sudo that failed
}

func (e *ExitError) Error() string {
	s := fmt.Sprintf("sshx: the command on %s exited with status %d", e.Addr, e.Status)
	if e.Signal != "" {
		s = fmt.Sprintf("sshx: the command on %s was ended by signal %s", e.Addr, e.Signal)
	}
	if stderr := text.Printable(e.Stderr); stderr != "" {
		s += ": " + stderr
	}
	if e.sudo != nil {
		s += "; " + e.sudo.Error()
	}
	return s
}

// Unwrap leads to [ErrSudoPassword] if that is why the command never ran.
func (e *ExitError) Unwrap() error { return e.sudo }

// Quote joins words into a command line from which a POSIX shell gets exactly
// those words. So does fish. To csh a line break or ! means something even
// between quotes, so where that may be the login shell, use [Command.WithEnv].
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = launch.Quote(word)
	}
	return strings.Join(quoted, " ")
}

// Output runs a command line and returns its standard output, also when it
// fails. See [Client.Run] for the errors, and for output past 64 MiB.
func (c *Client) Output(ctx context.Context, command string) ([]byte, error) {
	var out cappedBuffer
	err := c.Run(ctx, Command{Line: command, Stdout: &out})
	return bytes.Join(out.chunks, nil), err
}

// cappedBuffer keeps chunks, since a slice that grows would allocate several
// times the limit on its way there.
type cappedBuffer struct {
	chunks [][]byte
	size   int
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if b.size += len(p); b.size > maxOutput {
		b.chunks = nil
		return 0, errors.New("it is larger than 64 MiB; stream it with Run")
	}
	b.chunks = append(b.chunks, bytes.Clone(p))
	return len(p), nil
}

// Run runs a command to its end. It returns an [*ExitError] if the command
// failed, and [ErrConnectionLost] if the host went away first. Commands beyond
// the server's MaxSessions wait for their turn. On dropbear 2020 to 2024.85, which
// loses commands that overlap, they run one at a time.
//
// When ctx ends, Run sends SIGTERM, closes the session and returns. Whether the
// command stops is up to the server: OpenSSH 9.2 delivers no signal to a root
// login, for which see Command.Terminal. A subsystem is only closed.
func (c *Client) Run(ctx context.Context, cmd Command) error {
	began, p := time.Now(), &process{client: c, cmd: cmd, failed: make(chan error, 1)}
	err := p.open(ctx)
	if err == nil {
		err = p.run(ctx)
	}
	p.log(ctx, time.Since(began), err)
	if err == nil || err == error(p.exit.Load()) { //nolint:errorlint // a stream's error may wrap another command's
		return err
	}
	return fmt.Errorf("sshx: the command on %s: %w", c.addr, err)
}
