package sshx

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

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
	// root. If sudo asks for a password, it gets Config.SudoPassword. Under
	// requiretty, sudo gets a terminal, and the streams still pass unchanged. What
	// the line leaves in the background then needs nohup or setsid.
	// A host without sudo may have doas instead, if that asks for no password.
	//
	// If sudoers allows only certain programs, write "sudo -n PROGRAM" in Line and
	// leave Sudo off. sudo's log shows the Line, unless it has variables or is over
	// 128 KiB. A sudo with log_input also records variables, Stdin and uploaded files.
	Sudo bool
	// User is, with Sudo, the account to run as in place of root.
	User string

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

	// env is a func so that fmt cannot see into it.
	env func() map[string]string
}

// Format prints nothing of the line, the variables or the streams, which may hold secrets.
func (Command) Format(f fmt.State, _ rune) { fmt.Fprint(f, "sshx.Command") }

// WithEnv returns a copy of c whose Line runs in sh with these variables, beside
// those of earlier calls. The server needs no AcceptEnv, and Sudo keeps them.
//
// A value may hold any text without a NUL. Values travel ahead of Stdin, so they
// are in no process's arguments. Where the command prints one on stderr, an error
// shows *** instead; Stdout and Stderr themselves get the output as it is.
//
// Run refuses variables together with Terminal, which could echo them, or with
// Subsystem. It also refuses names that a shell keeps for itself, such as UID.
func (c Command) WithEnv(env map[string]string) Command {
	all := map[string]string{}
	if c.env != nil {
		maps.Copy(all, c.env())
	}

	maps.Copy(all, env)

	c.env = func() map[string]string { return all }
	return c
}

// Quote joins words into a command line from which a POSIX shell, or fish, gets
// exactly those words. So do csh and tcsh, except that a word with a line break makes
// the command fail there. No part of a word ever runs as a command.
//
// Each line break becomes a command substitution that gives nothing, which is what makes
// csh refuse it. fish takes that from version 3.4. For long text, use [Command.WithEnv].
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = launch.Quote(word)
	}
	return strings.Join(quoted, " ")
}

// An ExitError is a command that the host started and that failed.
type ExitError struct {
	Addr string
	// Status is -1 if a signal ended the command. With Sudo or WithEnv, a signal
	// that ends the line gives 128 plus its number instead, as in a shell.
	Status int
	Signal string // such as KILL
	Stderr string // its last 8 KiB, with the values from WithEnv masked

	cause error // why the line never ran
}

func (e *ExitError) Error() string {
	message := fmt.Sprintf("sshx: the command on %s exited with status %d", e.Addr, e.Status)
	if e.Signal != "" {
		message = fmt.Sprintf("sshx: the command on %s was ended by signal %s", e.Addr, e.Signal)
	}

	if stderr := text.Printable(e.Stderr); stderr != "" {
		message += ": " + stderr
	}
	if e.cause != nil {
		message += "; " + e.cause.Error()
	}

	return message
}

// ExitStatus returns Status. x/crypto's ExitError has the same method.
func (e *ExitError) ExitStatus() int { return e.Status }

// Unwrap returns why the line never ran, such as [ErrSudoPassword], if that is known.
func (e *ExitError) Unwrap() error { return e.cause }

// Run runs a command to its end. It returns an [*ExitError] if the command
// failed, and [ErrConnectionLost] if the host went away before the end of its output.
// A process that the command leaves in the background must not hold that output
// open, so give it >/dev/null 2>&1.
//
// [Client.Start] describes the waiting for a free session, and what happens when ctx ends.
func (c *Client) Run(ctx context.Context, cmd Command) error {
	if cmd.Stdin == nil {
		cmd.Stdin = strings.NewReader("")
	}
	if cmd.Stdout == nil {
		cmd.Stdout = io.Discard
	}

	p, err := c.Start(ctx, cmd)
	if err != nil {
		return err
	}

	return p.Wait()
}

// Output runs a command line and returns its standard output, as [Client.Capture] does.
func (c *Client) Output(ctx context.Context, command string) ([]byte, error) {
	return c.Capture(ctx, Command{Line: command})
}

// Capture runs a command and returns its standard output, also when it fails.
// A Stdout in cmd gets the output too. See [Client.Run] for the errors, and
// use it for output past 64 MiB.
func (c *Client) Capture(ctx context.Context, cmd Command) ([]byte, error) {
	var output cappedBuffer
	if cmd.Stdout == nil {
		cmd.Stdout = &output
	} else {
		cmd.Stdout = io.MultiWriter(&output, cmd.Stdout)
	}

	err := c.Run(ctx, cmd)
	return bytes.Join(output.chunks, nil), err
}

// cappedBuffer keeps chunks, since a slice that grows would allocate several
// times the limit on its way there.
type cappedBuffer struct {
	chunks [][]byte
	size   int
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	b.size += len(p)
	if b.size > maxOutput {
		b.chunks = nil
		return 0, errors.New("it is larger than 64 MiB; stream it with Run")
	}

	b.chunks = append(b.chunks, bytes.Clone(p))
	return len(p), nil
}
