package sshx_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
)

func TestCommands(t *testing.T) {
	words := []string{"", "a b", "it's", `"$HOME"`, "`id`", "$(id)", `\`, `\'`, "*", "a\nb", "; exit 3", "-n", "é", "~", "!"}
	everywhere(t, sshd.Options{}, func(t *testing.T, _ sshd.Flavor, s *sshd.Server, user string) {
		ctx, client := bounded(t), dial(t, s.Addr, config(s, user))
		for sudo, as := range map[bool]string{false: user, true: "root"} {
			var out bytes.Buffer
			line := "id -un; cat; " + sshx.Quote(append([]string{"printf", "%s|"}, words...)...)
			check(t, client.Run(ctx, sshx.Command{Line: line, Stdin: strings.NewReader("input\n"), Stdout: &out, Sudo: sudo}))
			if want := as + "\ninput\n" + strings.Join(words, "|") + "|"; out.String() != want {
				t.Errorf("output = %q, want %q", out.String(), want)
			}
		}

		out, err := client.Output(ctx, "echo partial; echo broken >&2; exit 7")
		if exit, ok := errors.AsType[*sshx.ExitError](err); !ok || exit.Status != 7 || exit.Stderr != "broken\n" || string(out) != "partial\n" {
			t.Errorf("Output = %q, %v", out, err)
		}
		_, err = client.Output(ctx, "kill -KILL $$")
		mention(t, err, "signal KILL")

		var all errgroup.Group
		for i := range 50 {
			all.Go(func() error {
				out, err := client.Output(ctx, fmt.Sprint("sleep 0.1; echo ", i))
				if err == nil && string(out) != fmt.Sprintln(i) {
					err = fmt.Errorf("command %d printed %q", i, out)
				}
				return err
			})
		}
		check(t, all.Wait())
	})
}

func TestSudoThatWantsAPassword(t *testing.T) {
	s := start(t, sshd.Options{})
	err := dial(t, s.Addr, config(s, sshd.Guest)).Run(bounded(t), sshx.Command{Line: "true", Sudo: true})
	mention(t, err, "sudo: a password is required")
}

func TestCancellationStopsTheCommand(t *testing.T) {
	everywhere(t, sshd.Options{}, func(t *testing.T, f sshd.Flavor, s *sshd.Server, user string) {
		client := dial(t, s.Addr, config(s, user))
		exists := func(name string) func() bool {
			return func() bool { _, err := os.Stat(filepath.Join(s.Home(user), name)); return err == nil }
		}
		ctx, cancel := context.WithCancel(bounded(t))
		defer cancel()
		ended := make(chan error, 1)
		go func() {
			ended <- client.Run(ctx, sshx.Command{
				Line:     "trap ': >stopped; exit' TERM HUP; : >started; sleep 60 & wait",
				Terminal: f == sshd.OpenSSH9 && user == "root",
			})
		}()
		eventually(t, "the command runs", exists("started"))
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("error = %v", err)
		}
		eventually(t, "the command stops", exists("stopped"))
		if got := output(t, client, "echo alive"); got != "alive" {
			t.Errorf("afterwards the client printed %q", got)
		}
	})
}

// OpenSSH 9.2 delivers no signal to root, so the cancelled command keeps its slot.
func TestSlotsHeldByCancelledCommandsAreNamed(t *testing.T) {
	s := start(t, sshd.Options{Config: []string{"MaxSessions 1"}})
	client := dial(t, s.Addr, config(s, "root"))
	ctx, cancel := context.WithCancel(bounded(t))
	started, stdout := io.Pipe()
	go func() {
		_, _ = started.Read(make([]byte, 10))
		cancel()
	}()
	mention(t, client.Run(ctx, sshx.Command{Line: "echo; sleep 60", Stdout: stdout}), "given up", "may still be running")
	_, err := client.Output(bounded(t), "true")
	mention(t, err, "cancelled commands")
}
