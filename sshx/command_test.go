package sshx_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

func connect(t *testing.T, o sshtest.Options) *sshx.Client {
	s, c := serve(t, o)
	return dial(t, s.Addr, c)
}

func TestStreamsAndExitStatus(t *testing.T) {
	client := connect(t, sshtest.Options{Exec: func(s *sshtest.Session) int {
		fmt.Fprint(s.Stdout, s.Command, " ", s.Terminal, " ")
		_, _ = io.Copy(s.Stdout, s.Stdin)
		fmt.Fprint(s.Stderr, strings.Repeat("x", 100_000), "no \x1b[2Jspace")
		return 3
	}})
	var stdout, stderr bytes.Buffer
	err := client.Run(t.Context(), sshx.Command{Line: "use 'hunter2'", Terminal: true, Stdin: strings.NewReader("input"), Stdout: &stdout, Stderr: &stderr})
	wantError(t, err, nil, "status 3", "space")
	exit, ok := errors.AsType[*sshx.ExitError](err)
	if !ok || len(exit.Stderr) != 8<<10 || stderr.Len() < 100_000 || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("error = %.100q", err)
	}
	if want := `use 'hunter2' true input`; stdout.String() != want {
		t.Errorf("stdout = %s, want %s", &stdout, want)
	}
	for words, cmd := range map[string]sshx.Command{
		"empty": {}, "NUL": {Line: "a\x00b"}, "needs Sudo": {Line: "id", User: "a"}, "an account": {Line: "id", Sudo: true, User: "-s"},
		"under sudo": {Line: "sftp", Subsystem: true, Sudo: true}, "refuses": {Line: "sftp", Subsystem: true},
	} {
		wantError(t, client.Run(t.Context(), cmd), nil, words)
	}
}

func TestCommandsQueueBehindMaxSessions(t *testing.T) {
	for _, version := range []string{"SSH-2.0-Go", "SSH-2.0-dropbear_2022.83"} {
		client := connect(t, sshtest.Options{MaxSessions: 5, Configure: func(sc *ssh.ServerConfig) { sc.ServerVersion = version }})
		var all errgroup.Group
		for i := range 50 {
			all.Go(func() error {
				out, err := client.Output(t.Context(), fmt.Sprint(i))
				if err == nil && string(out) != fmt.Sprint(i) {
					err = fmt.Errorf("command %d printed %s", i, out)
				}
				return err
			})
		}
		if err := all.Wait(); err != nil {
			t.Error(err)
		}
	}
}

func TestAbandonedCommandsAreStopped(t *testing.T) {
	started, stopped := make(chan bool, 1), make(chan bool, 1)
	client := connect(t, sshtest.Options{Exec: func(s *sshtest.Session) int {
		fmt.Fprint(s.Stdout, "output")
		started <- true
		<-s.Context.Done()
		stopped <- true
		return 0
	}})
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-started; cancel() }()
	wantError(t, client.Run(ctx, sshx.Command{Line: "sleep"}), context.Canceled)
	<-stopped

	broken := errors.New("broken")
	reader, writer := io.Pipe()
	reader.CloseWithError(broken)
	for _, cmd := range []sshx.Command{{Line: "cat", Stdin: iotest.ErrReader(broken)}, {Line: "cat", Stdout: writer}} {
		wantError(t, client.Run(t.Context(), cmd), broken)
		<-started
		<-stopped
	}

	go func() { <-started; client.Close() }()
	wantError(t, client.Run(t.Context(), sshx.Command{Line: "sleep"}), net.ErrClosed)
}

func TestEndlessOutputIsRefused(t *testing.T) {
	client := connect(t, sshtest.Options{Exec: func(s *sshtest.Session) int {
		for chunk := make([]byte, 32<<10); s.Context.Err() == nil; {
			_, _ = s.Stdout.Write(chunk)
		}
		return 0
	}})
	// x/crypto itself allocates each packet once.
	if n := allocated(func() {
		_, err := client.Output(t.Context(), "yes")
		wantError(t, err, nil, "64 MiB")
	}); n > 200<<20 {
		t.Errorf("allocated %d MiB", n>>20)
	}
}

func TestHostThatHangsUp(t *testing.T) {
	client := connect(t, sshtest.Options{Exec: func(s *sshtest.Session) int { s.HangUp(); return 0 }})
	for range 2 {
		_, err := client.Output(t.Context(), "reboot")
		wantError(t, err, sshx.ErrConnectionLost)
	}
	_, err := client.DialContext(t.Context(), "tcp", "127.0.0.1:1")
	wantError(t, err, sshx.ErrConnectionLost)
}

// mutedConn loses what we send once it is muted, as a dead network does.
type mutedConn struct {
	net.Conn
	muted *atomic.Bool
}

func (c mutedConn) Write(p []byte) (int, error) {
	if c.muted.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func mutable(c *sshx.Config) *atomic.Bool {
	muted := new(atomic.Bool)
	c.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := to(addr)(ctx, network, addr)
		return mutedConn{conn, muted}, err
	}
	return muted
}

func TestHostThatFallsSilent(t *testing.T) {
	t.Parallel()
	s, c := serve(t, sshtest.Options{})
	c.KeepAlive = 200 * time.Millisecond
	muted := mutable(&c)
	client := dial(t, s.Addr, c)
	time.Sleep(6 * c.KeepAlive)
	must(client.Output(t.Context(), "an idle host that answers is kept"))

	muted.Store(true)
	_, err := client.Output(soon(t), "true")
	wantError(t, err, context.DeadlineExceeded)
	_, err = client.Output(t.Context(), "true")
	wantError(t, err, sshx.ErrConnectionLost, "keepalives")
}

func TestOutputCutAfterTheExitStatusIsNoSuccess(t *testing.T) {
	t.Parallel()
	for _, whole := range []bool{true, false} {
		client := connect(t, sshtest.Options{Exec: func(s *sshtest.Session) int {
			ch := s.Stdout.(ssh.Channel)
			_, _ = io.Copy(io.Discard, ch) // unread input would turn the hang-up into a reset
			fmt.Fprint(ch, "half")
			_, _ = ch.SendRequest("exit-status", true, make([]byte, 4))
			if whole {
				ch.Close()
			}
			s.HangUp()
			return 0
		}})
		if out, err := client.Output(t.Context(), "cat"); string(out) != "half" || errors.Is(err, sshx.ErrConnectionLost) == whole {
			t.Errorf("whole = %v: %q, %v", whole, out, err)
		}
	}
}

func TestTimeoutSaysWhatItWaitedFor(t *testing.T) {
	arrived := make(chan bool)
	s, c := serve(t, sshtest.Options{MaxSessions: 1, Exec: func(s *sshtest.Session) int {
		fmt.Fprint(s.Stdout, "stdout")
		if s.Command == "background" {
			// The answer shows that the client has taken the status in.
			_, _ = s.Stdout.(ssh.Channel).SendRequest("exit-status", true, make([]byte, 4))
		}
		fmt.Fprint(s.Stderr, "last words")
		<-s.Context.Done()
		return 0
	}})
	for line, words := range map[string]string{"background": "in the background", "sleep": "waiting for"} {
		client := dial(t, s.Addr, c)
		ctx, cancel := context.WithCancel(t.Context())
		stderr, written := io.Pipe()
		go func() {
			must(stderr.Read(make([]byte, 100)))
			arrived <- true
		}()
		ended := make(chan error)
		go func() { ended <- client.Run(ctx, sshx.Command{Line: line, Stderr: written}) }()
		<-arrived
		patient, stop := context.WithTimeout(t.Context(), 500*time.Millisecond)
		_, err := client.Output(patient, "second")
		stop()
		wantError(t, err, context.DeadlineExceeded, s.Addr, "MaxSessions")
		cancel()
		err = <-ended
		if wantError(t, err, context.Canceled, s.Addr, words, "last words"); strings.Contains(err.Error(), "stdout") {
			t.Errorf("error = %v", err)
		}
	}
}

func TestSetenvIsAsked(t *testing.T) {
	client := connect(t, sshtest.Options{Exec: func(s *sshtest.Session) int { fmt.Fprint(s.Stdout, s.Env); return 0 }})
	var out strings.Builder
	if err := client.Run(t.Context(), sshx.Command{Line: "git", Setenv: "GIT_PROTOCOL=version=2", Stdout: &out}); err != nil || out.String() != "map[GIT_PROTOCOL:version=2]" {
		t.Errorf("the server saw %s; %v", &out, err)
	}
}

func TestCommandsThatCannotBeSentAreRefused(t *testing.T) {
	s, c := serve(t, sshtest.Options{Exec: func(*sshtest.Session) int { t.Error("a command was sent"); return 0 }})
	client, secret := dial(t, s.Addr, c), map[string]string{"A": "hunter2"}
	with := func(name, value string) sshx.Command {
		return sshx.Command{Line: "x"}.WithEnv(map[string]string{name: value}).WithEnv(secret)
	}
	long := strings.Repeat("hunter2", 50_000)
	for words, cmd := range map[string]sshx.Command{
		"letters": with("A=hunter2", ""), "digit": with("1A", ""), "name must": with("", ""), "shell's own": with("OPTIND", "hunter2"),
		"B holds a NUL": with("B", "hunter2\x00"), "128 KiB": with("B", long), "NAME=value": {Line: "x", Setenv: "hunter2"},
		"terminal": sshx.Command{Line: "x", Terminal: true}.WithEnv(secret), "subsystem": sshx.Command{Line: "x", Subsystem: true}.WithEnv(secret),
		"longer than": {Line: long}, "as a script": {Line: long, Sudo: true, Terminal: true}, "1 MiB": {Line: long + long + long, Sudo: true},
	} {
		err := client.Run(t.Context(), cmd)
		if wantError(t, err, nil, words, s.Addr); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("error = %v", err)
		}
	}
}
