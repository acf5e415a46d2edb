package sshx_test

import (
	"bufio"
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/latchkey/latchkey/integration/internal/latency"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
)

// running counts the processes whose arguments start with command. The server's /proc shows only its own.
func running(tb testing.TB, c *sshx.Client, command string) int {
	list := sshx.Command{Line: `for f in /proc/[0-9]*/cmdline; do echo; tr '\0' ' ' <$f; done 2>/dev/null; :`}
	return strings.Count(run(tb, c, list.WithEnv(nil)), "\n"+command)
}

// interrupt does what Ctrl-C does to a program, once the command has printed a line.
func interrupt(t *testing.T, client *sshx.Client, cmd sshx.Command) error {
	ctx, cancel := context.WithCancel(bounded(t))
	defer client.Close()
	p, err := client.Start(ctx, cmd)
	check(t, err)
	must(bufio.NewReader(p.StdoutPipe()).ReadString('\n'))

	cancel()
	err = p.Wait()
	if !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v", err)
	}
	return err
}

// timeout puts its child in a process group of its own.
const family = "sleep 601 & timeout 600 sh -c 'echo started; exec sleep 601'; sleep 601"

func TestCancelThenCloseStopsTheChildren(t *testing.T) {
	everywhere(t, sshd.Options{HostKeys: oneKey, Sudoers: "root ALL=(ALL) ALL\n" + withPassword}, func(t *testing.T, f sshd.Flavor, s *sshd.Server, user string) {
		c := config(s, user)
		c.SudoPassword = password(s.Password)
		observer := dial(t, s.Addr, c)
		check(t, observer.Run(bounded(t), sshx.Command{Line: "sleep 600 >/dev/null 2>&1 &", Sudo: true}))

		for name, cmd := range map[string]sshx.Command{
			"Sudo":    {Line: family, Sudo: true},
			"User":    {Line: family, Sudo: true, User: sshd.Guest},
			"WithEnv": sshx.Command{Line: family}.WithEnv(nil),
		} {
			if err := interrupt(t, dial(t, s.Addr, c), cmd); strings.Contains(err.Error(), "may still") {
				t.Errorf("%s: %v", name, err)
			}
			eventually(t, name+" stops", func() bool { return running(t, observer, "sleep 601") == 0 })
		}
		eventually(t, "the daemon of the command that ended is left", func() bool { return running(t, observer, "sleep 600") == 1 })

		err := interrupt(t, dial(t, s.Addr, c), sshx.Command{Line: "sleep 601 & echo; wait"})
		if f == sshd.Dropbear || f == sshd.OpenSSH9 && user == "root" {
			mention(t, err, "may still be running")
		} else {
			eventually(t, "a plain line stops", func() bool { return running(t, observer, "sleep 601") == 0 })
		}
	})
}

func TestCancelUnderEveryShell(t *testing.T) {
	for _, shell := range sshd.Shells {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			s := start(t, sshd.Options{Shell: shell, HostKeys: oneKey})
			_ = interrupt(t, dial(t, s.Addr, config(s, sshd.User)), sshx.Command{Line: family, Sudo: true})

			observer := dial(t, s.Addr, config(s, "root"))
			eventually(t, "the line stops", func() bool { return running(t, observer, "sleep 601") == 0 })
		})
	}
}

func TestLostConnectionStopsNothing(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{HostKeys: oneKey})
	client := dial(t, s.Addr, config(s, sshd.User))
	p := must(client.Start(bounded(t), sshx.Command{Line: "echo; sleep 1; touch finished", Sudo: true}))
	must(bufio.NewReader(p.StdoutPipe()).ReadString('\n'))
	client.SSH().Close()

	observer := dial(t, s.Addr, config(s, sshd.User))
	eventually(t, "the line finishes", func() bool { return output(t, observer, "ls") == "finished" })
}

// The exchange takes about four round trips, so the delays fall on every point of it.
func TestNoAbandonedPromptCounts(t *testing.T) {
	const roundTrip = 40 * time.Millisecond
	for name, o := range map[string]sshd.Options{
		"openssh9":   {Sudoers: withPassword},
		"openssh10":  {Sudoers: withPassword, Flavor: sshd.OpenSSH10},
		"dropbear":   {Sudoers: withPassword, Flavor: sshd.Dropbear},
		"requiretty": {Sudoers: "Defaults requiretty\n" + withPassword},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o.HostKeys = oneKey
			s := start(t, o)
			c := config(s, sshd.User)
			c.SudoPassword = password(s.Password)
			far := latency.Proxy(t, s.Addr, roundTrip)
			c.Resolve = func(string) (string, string, error) { return far, s.Addr, nil }

			client := dial(t, s.Addr, c)
			run(t, client, sshx.Command{Line: "true", Sudo: true})
			for delay := time.Duration(0); delay < 7*roundTrip; delay += roundTrip / 3 {
				ctx, cancel := context.WithTimeout(bounded(t), delay)
				var overlapping sync.WaitGroup
				for range 4 {
					overlapping.Go(func() { _ = client.Run(ctx, sshx.Command{Line: "sleep 60", Sudo: true}) })
				}
				overlapping.Wait()
				cancel()
				run(t, client, sshx.Command{Line: "true", Sudo: true})
			}

			// Close comes while sudo stands at its prompt.
			asked := make(chan bool)
			c.SudoPassword = func() (string, error) {
				asked <- true
				<-asked
				return "", errors.New("too late")
			}
			closing := dial(t, s.Addr, c)
			go closing.Run(bounded(t), sshx.Command{Line: "true", Sudo: true}) //nolint:errcheck // PAM's count is what matters
			<-asked
			closing.Close()
			close(asked)

			eventually(t, "sudo exits", func() bool { return running(t, client, "sudo") == 0 })
			if n := s.SudoFailures(); n != 0 {
				t.Errorf("pam_faillock counted %d", n)
			}
		})
	}
}
