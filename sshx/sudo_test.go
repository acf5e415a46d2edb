package sshx_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/launch"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

func password(text string) func() (string, error) {
	return func() (string, error) { return text, nil }
}

// cat is a host whose sudo wants a password, unless that is empty.
func cat(t *testing.T, wanted string) (*sshxtest.Server, sshx.Config) {
	s := must(sshxtest.Start(sshxtest.Options{SudoPassword: wanted, Run: func(_ context.Context, c *sshxtest.Command) int {
		_, _ = io.Copy(c.Stdout, c.Stdin)
		fmt.Fprint(c.Stderr, "!")
		return len(c.Env)
	}}))
	t.Cleanup(s.Close)
	return s, s.Config()
}

func TestSudoPasswordGoesToSudoAlone(t *testing.T) {
	for _, tc := range []struct {
		wanted, given string
		want          error
		wrong         int
	}{
		{"hunter2", "hunter2", nil, 0},
		{"hunter2", "hunter2\r\n", nil, 0},
		{"", "hunter2", nil, 0},
		{"other", "hunter2", sshx.ErrSudoPassword, 1},
		{"hunter2", "hunter2\nhunter2", sshx.ErrSudoPassword, 0},
		{"other", strings.Repeat("hunter2", 40), sshx.ErrSudoPassword, 0},
	} {
		s, c := cat(t, tc.wanted)
		c.SudoPassword = password(tc.given)
		client := dial(t, s.Addr, c)
		var all sync.WaitGroup
		for i := range 16 {
			all.Go(func() {
				var stdout, stderr strings.Builder
				err := client.Run(t.Context(), sshx.Command{Line: "cat", Sudo: true, Terminal: i%2 == 0, Stdin: strings.NewReader("in"), Stdout: &stdout, Stderr: &stderr})
				if got := stdout.String() + stderr.String(); !errors.Is(err, tc.want) || err == nil && got != "in!" || strings.Contains(fmt.Sprint(err), "hunter2") {
					t.Errorf("%+v: printed %q, error %v", tc, got, err)
				}
			})
		}
		all.Wait()
		if n := s.WrongSudoPasswords(); n != tc.wrong {
			t.Errorf("%+v: %d wrong tries", tc, n)
		}
	}
}

func TestSudoWithoutItsPassword(t *testing.T) {
	s, c := cat(t, "hunter2")
	c.SudoPassword = nil
	wantError(t, dial(t, s.Addr, c).Run(t.Context(), sshx.Command{Line: "id", Sudo: true}), sshx.ErrSudoPassword, "Config.SudoPassword", "allow sh")
	declined := errors.New("declined")
	c.SudoPassword = func() (string, error) { return "", declined }
	wantError(t, dial(t, s.Addr, c).Run(t.Context(), sshx.Command{Line: "id", Sudo: true}), declined)
}

// beginSudo plays a login shell that traces, and the shell that becomes sudo.
func beginSudo(s *sshtest.Session) (nonce string) {
	nonce = regexp.MustCompile(` sh (?:ask|sudo) (\w+) `).FindStringSubmatch(s.Command)[1]
	fmt.Fprint(s.Stderr, "+ ", s.Command, "\n", nonce, launch.MarkPIDs, "0 0;")
	return nonce
}

// asking is a sudo that reads one password and leaves the rest to then.
func asking(t *testing.T, tries *atomic.Int32, then func(s *sshtest.Session, nonce string) int) *sshx.Client {
	s, c := serve(t, sshtest.Options{Exec: func(s *sshtest.Session) int {
		nonce := beginSudo(s)
		fmt.Fprint(s.Stderr, nonce, launch.MarkPrompt)
		if _, err := bufio.NewReader(s.Stdin).ReadString('\n'); err == nil {
			tries.Add(1)
		}
		return then(s, nonce)
	}})
	c.SudoPassword = password("wrong")
	return dial(t, s.Addr, c)
}

func TestCancelledTryStillCounts(t *testing.T) {
	var tries atomic.Int32
	ctx, cancel := context.WithCancel(t.Context())
	returned := make(chan bool)
	client := asking(t, &tries, func(s *sshtest.Session, nonce string) int {
		cancel()
		<-returned
		fmt.Fprint(s.Stderr, nonce, launch.MarkPrompt)
		<-s.Context.Done()
		return 1
	})
	wantError(t, client.Run(ctx, sshx.Command{Line: "id", Sudo: true}), context.Canceled)
	wantError(t, client.Run(soon(t), sshx.Command{Line: "id", Sudo: true}), context.DeadlineExceeded, "another command's sudo")
	close(returned)
	wantError(t, client.Run(t.Context(), sshx.Command{Line: "id", Sudo: true}), sshx.ErrSudoPassword)
	if tries.Load() != 1 {
		t.Errorf("%d tries", tries.Load())
	}
}

func TestSudoThatExitsAfterThePassword(t *testing.T) {
	for said, wrong := range map[string]bool{"sudo: 1 incorrect password attempt": true, "core is not in the sudoers file.": false} {
		var tries atomic.Int32
		client := asking(t, &tries, func(s *sshtest.Session, _ string) int { fmt.Fprint(s.Stderr, said); return 1 })
		for range 2 {
			if err := client.Run(t.Context(), sshx.Command{Line: "id", Sudo: true}); err == nil || errors.Is(err, sshx.ErrSudoPassword) != wrong {
				t.Errorf("%s: %v", said, err)
			}
		}
		if (tries.Load() == 1) != wrong {
			t.Errorf("%s: %d tries", said, tries.Load())
		}
	}
}

func TestExpiredPasswordWithGraceLogins(t *testing.T) {
	var tries atomic.Int32
	client := asking(t, &tries, func(s *sshtest.Session, nonce string) int {
		fmt.Fprintln(s.Stderr, "Your password has expired. You have 3 grace login(s) remaining.")
		time.Sleep(50 * time.Millisecond)
		fmt.Fprint(s.Stderr, nonce, launch.MarkReady)
		return 0
	})
	if err := client.Run(t.Context(), sshx.Command{Line: "id", Sudo: true}); err != nil {
		t.Error(err)
	}
}

func TestSudosRefusalDoesNotRepeatTheLine(t *testing.T) {
	client := connect(t, sshtest.Options{Exec: func(s *sshtest.Session) int {
		beginSudo(s)
		fmt.Fprintf(s.Stderr, "Sorry, user core is not allowed to execute '/usr/bin/sh -c %s' as root on node.\n", s.Command)
		return 1
	}})
	for _, line := range []string{"use hunter2", strings.Repeat("use hunter2;", 1000)} {
		err := client.Run(t.Context(), sshx.Command{Line: line, Sudo: true})
		if wantError(t, err, nil, "allow sh"); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("error = %.200v", err)
		}
	}
}

// lockedBuffer can be read while a client still logs.
type lockedBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *lockedBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *lockedBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}

func TestLogsTellWhatHappensAndNoSecret(t *testing.T) {
	bastion, b := cat(t, "")
	node, c := cat(t, "hunter2")
	var log lockedBuffer
	c.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	c.DialContext = sshx.Jump(bastion.Addr, b)
	env := map[string]string{"TOKEN": "hunter2"}
	client := must(sshx.Wait(t.Context(), node.Addr, c, sshx.WaitOptions{Ready: func(ctx context.Context, c *sshx.Client) error {
		defer clear(env)
		if err := c.Run(ctx, sshx.Command{Line: "use hunter2", Sudo: true, Stdin: strings.NewReader("hunter2")}.WithEnv(env)); err != nil {
			return fmt.Errorf("hunter2: %w", err)
		}
		return nil
	}}))
	client.Close()
	got := log.String()
	for _, want := range []string{
		"addr=" + node.Addr, "via=" + bastion.Addr, "server_offers.kex=", "we_offer.ciphers=", "kex=mlkem768x25519-sha256", `credential="ssh-ed25519 SHA256:`,
		"bytes_sent=7 bytes_received=8 took=", `level=INFO msg="sshx: waiting for the host"`, "exited with status 1",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the log lacks %s", want)
		}
	}
	if strings.Contains(got, "hunter2") || t.Failed() {
		t.Errorf("the log:\n%s", got)
	}
}
