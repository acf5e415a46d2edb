package sshx_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

func TestProcessPipes(t *testing.T) {
	s, c := cat(t, "hunter2")
	client := dial(t, s.Addr, c)
	for _, sudo := range []bool{false, true} {
		p := must(client.Start(t.Context(), sshx.Command{Line: "cat", Sudo: sudo}))
		stdin := p.StdinPipe()
		stdout := bufio.NewReader(p.StdoutPipe())
		for _, line := range []string{"one\n", "two\n"} {
			must(io.WriteString(stdin, line))
			if got := must(stdout.ReadString('\n')); got != line {
				t.Errorf("read %q, want %q", got, line)
			}
		}

		stdin.Close()
		if rest, err := io.ReadAll(stdout); len(rest) > 0 || err != nil || p.Wait() != nil {
			t.Errorf("at the end: %q, %v, %v", rest, err, p.Wait())
		}
	}
}

func TestWaitEndsPipesThatNobodyTook(t *testing.T) {
	client := connect(t, sshtest.Options{Exec: func(s *sshtest.Session) int {
		_, _ = s.Stdout.Write(make([]byte, 4<<20))
		_, _ = io.Copy(io.Discard, s.Stdin)
		return 3
	}})
	err := must(client.Start(t.Context(), sshx.Command{Line: "x"})).Wait()
	if exit, ok := errors.AsType[*sshx.ExitError](err); !ok || exit.ExitStatus() != 3 {
		t.Errorf("error = %v", err)
	}
}

func TestPipeGivesNoEOFWhenCutShort(t *testing.T) {
	s, c := serve(t, sshtest.Options{Exec: func(s *sshtest.Session) int { <-s.Context.Done(); return 0 }})
	for want, end := range map[error]func(*sshx.Process, context.CancelFunc){
		context.Canceled:       func(_ *sshx.Process, cancel context.CancelFunc) { cancel() },
		net.ErrClosed:          func(p *sshx.Process, _ context.CancelFunc) { p.Close() },
		sshx.ErrConnectionLost: func(*sshx.Process, context.CancelFunc) { s.Drop() },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		p := must(dial(t, s.Addr, c).Start(ctx, sshx.Command{Line: "x"}))
		stdout := p.StdoutPipe()
		end(p, cancel)

		_, err := io.ReadAll(stdout)
		wantError(t, err, want)
		wantError(t, p.Wait(), want)
		cancel()
	}
}

func TestDone(t *testing.T) {
	s, c := serve(t, sshtest.Options{})
	closed, dropped := dial(t, s.Addr, c), dial(t, s.Addr, c)
	closed.Close()
	<-closed.Done()

	select {
	case <-dropped.Done():
		t.Fatal("an open connection is done")
	default:
	}
	s.Drop()
	<-dropped.Done()
}

func TestCancellationOnADeadConnection(t *testing.T) {
	t.Parallel()
	s, c := serve(t, sshtest.Options{Exec: func(s *sshtest.Session) int { <-s.Context.Done(); return 0 }})
	c.KeepAlive = -1
	muted := mutable(&c)
	ctx, cancel := context.WithCancel(t.Context())
	p := must(dial(t, s.Addr, c).Start(ctx, sshx.Command{Line: "sleep"}))

	muted.Store(true)
	cancel()
	wantError(t, p.Wait(), context.Canceled, "may still be running")
}

func TestErrorMasksVariables(t *testing.T) {
	s := must(sshxtest.Start(sshxtest.Options{Run: func(_ context.Context, c *sshxtest.Command) int {
		fmt.Fprint(c.Stdout, c.User)
		fmt.Fprint(c.Stderr, "+ join ", c.Env["TOKEN"])
		return 1
	}}))
	defer s.Close()

	var stderr strings.Builder
	cmd := sshx.Command{Line: "join", Sudo: true, User: "agent", Stderr: &stderr}
	out, err := dial(t, s.Addr, s.Config()).Capture(t.Context(), cmd.WithEnv(map[string]string{"TOKEN": "hunter2"}))
	wantError(t, err, nil, "+ join ***")
	if string(out) != "agent" || stderr.String() != "+ join hunter2" {
		t.Errorf("the streams got %q and %q", out, &stderr)
	}
}

func TestWaitStopsWhenReadySaysSo(t *testing.T) {
	s, c := cat(t, "hunter2")
	_, err := sshx.Wait(t.Context(), s.Addr, c, sshx.WaitOptions{Ready: func(context.Context, *sshx.Client) error {
		return fmt.Errorf("cloud-init failed: %w", sshx.ErrStopWaiting)
	}})
	wantError(t, err, sshx.ErrStopWaiting, "cloud-init")

	c.SudoPassword = password("wrong")
	_, err = sshx.Wait(t.Context(), s.Addr, c, sshx.WaitOptions{Ready: func(ctx context.Context, c *sshx.Client) error {
		return c.Run(ctx, sshx.Command{Line: "true", Sudo: true})
	}})
	wantError(t, err, sshx.ErrSudoPassword)
	if s.WrongSudoPasswords() != 1 {
		t.Errorf("%d wrong tries", s.WrongSudoPasswords())
	}
}

func TestServerThatTurnsAwayIsBusy(t *testing.T) {
	_, c := serve(t, sshtest.Options{})
	for message, busy := range map[string]bool{"": true, "Exceeded MaxStartups\r\n": true, "HTTP/1.1 400 Bad Request\r\n": false} {
		c.DialContext = to(listenTCP(t, func(conn net.Conn) {
			_, _ = bufio.NewReader(conn).ReadString('\n')
			_, _ = io.WriteString(conn, message)
		}))
		if err := try(t.Context(), "node", c); errors.Is(err, sshx.ErrServerBusy) != busy {
			t.Errorf("%q: %v", message, err)
		}
	}
}
