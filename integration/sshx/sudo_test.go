package sshx_test

import (
	"bufio"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/transfercases"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/transfer"
)

func TestRequireTTY(t *testing.T) {
	for name, o := range map[string]sshd.Options{
		"openssh9":   {Sudoers: "Defaults requiretty\n" + withPassword},
		"use_pty":    {Sudoers: "Defaults requiretty, use_pty\n" + withPassword, Flavor: sshd.OpenSSH10, Shell: "bash"},
		"dropbear":   {Sudoers: "Defaults requiretty\n" + sshd.User + " ALL=(ALL) NOPASSWD: ALL", Flavor: sshd.Dropbear},
		"busybox":    {Sudoers: "Defaults requiretty\n" + withPassword, Shell: "busybox"},
		"tcsh login": {Sudoers: "Defaults requiretty\n" + withPassword, Shell: "tcsh"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o.HostKeys = oneKey
			s := start(t, o)
			client := sudoer(t, s, s.Password)

			var stderr strings.Builder
			input := strings.Repeat("\x00"+everyByte(), 1000)
			cmd := sshx.Command{Line: `cat; printf %s "$A" >&2; exit 7`, Sudo: true, Stdin: strings.NewReader(input), Stderr: &stderr}
			out, err := client.Capture(bounded(t), cmd.WithEnv(map[string]string{"A": everyByte()}))
			exit, exited := errors.AsType[*sshx.ExitError](err)
			if !exited || exit.Status != 7 || string(out) != input || stderr.String() != everyByte() {
				t.Errorf("%d bytes of output, stderr %q, %v", len(out), &stderr, err)
			}

			unread := sshx.Command{Line: "id -un", Sudo: true, Stdin: strings.NewReader(strings.Repeat(input, 20))}
			if got := run(t, client, unread); got != "root\n" {
				t.Errorf("with input that is never read: %q", got)
			}
			transfercases.RoundTrip(t, client, "tree", transfer.Options{Sudo: true})

			_ = interrupt(t, sudoer(t, s, s.Password), sshx.Command{Line: family, Sudo: true})
			eventually(t, "the line stops", func() bool { return running(t, client, "sleep 601") == 0 })
		})
	}
}

func TestSudoInAnotherLanguage(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{HostKeys: oneKey, Sudoers: withPassword, Config: []string{"SetEnv LANGUAGE=de LC_ALL=C.utf8"}})
	client := dial(t, s.Addr, config(s, sshd.User))
	if got := output(t, client, "sudo -n true 2>&1 || :"); !strings.Contains(got, "Passwort") {
		t.Fatalf("sudo is not translated here: %s", got)
	}

	for _, terminal := range []bool{false, true} {
		err := client.Run(bounded(t), sshx.Command{Line: "true", Sudo: true, Terminal: terminal})
		if !errors.Is(err, sshx.ErrSudoPassword) {
			t.Errorf("Terminal %t: %v", terminal, err)
		}
	}
	if got := run(t, sudoer(t, s, s.Password), sshx.Command{Line: "echo $LC_ALL", Sudo: true}); got != "C.utf8\n" {
		t.Errorf("the line ran with LC_ALL=%s", got)
	}
}

func TestExpiredPassword(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{HostKeys: oneKey, Sudoers: withPassword, Config: []string{"SetEnv LANGUAGE=de LC_ALL=C.utf8"}})
	client := sudoer(t, s, s.Password)
	shadow := s.Dir + "/etc/shadow"
	check(t, os.WriteFile(shadow, []byte(strings.ReplaceAll(read(shadow), ":19000:", ":0:")), 0o600))

	for range 2 {
		mention(t, client.Run(bounded(t), sshx.Command{Line: "true", Sudo: true}), "expired")
	}
	eventually(t, "sudo exits", func() bool { return running(t, client, "sudo") == 0 })
}

func TestSudoThatAsksASecondQuestion(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{HostKeys: oneKey, Shell: "dash"})
	check(t, os.WriteFile(s.Dir+"/bin/sudo", []byte("#!/bin/sh\nprintf 'Verification code: ' >&2; read code\n"), 0o755))
	mention(t, sudoer(t, s, s.Password).Run(bounded(t), sshx.Command{Line: "true", Sudo: true}), "Verification code")
}

func TestRunAsAnotherUser(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{HostKeys: oneKey, Sudoers: "root ALL=(ALL) ALL\n" + withPassword})
	for _, client := range []*sshx.Client{sudoer(t, s, s.Password), dial(t, s.Addr, config(s, "root"))} {
		// The pause shows that the supervisor does not take another user's process for a dead one.
		cmd := sshx.Command{Line: "sleep 0.3; echo $(id -un) $A", Sudo: true, User: sshd.Guest}
		if got := run(t, client, cmd.WithEnv(map[string]string{"A": "a"})); got != "guest a\n" {
			t.Errorf("printed %q", got)
		}
		mention(t, client.Run(bounded(t), sshx.Command{Line: "true", Sudo: true, User: "nobody-here"}), "unknown user")
	}
}

func TestDoas(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{HostKeys: oneKey, Doas: "permit nopass " + sshd.User + "\npermit " + sshd.Guest})
	client := sudoer(t, s, "unused")
	for user, want := range map[string]string{"": "root\n", sshd.Guest: "guest\n"} {
		if got := run(t, client, sshx.Command{Line: "id -un", Sudo: true, User: user}); got != want {
			t.Errorf("as %q: %q", user, got)
		}
	}
	transfercases.RoundTrip(t, client, "tree", transfer.Options{Sudo: true})

	_ = interrupt(t, sudoer(t, s, "unused"), sshx.Command{Line: family, Sudo: true})
	eventually(t, "the line stops", func() bool { return running(t, client, "sleep 601") == 0 })

	err := dial(t, s.Addr, config(s, sshd.Guest)).Run(bounded(t), sshx.Command{Line: "true", Sudo: true})
	mention(t, err, "doas wants a password")
}

func TestCtrlCOnATerminalIsTheLinesToHandle(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{HostKeys: oneKey})
	line := `trap 'sleep 0.3; echo handled; exit' INT; echo started; while :; do sleep 0.1; done`
	p := must(dial(t, s.Addr, config(s, sshd.User)).Start(bounded(t), sshx.Command{Line: line, Sudo: true, Terminal: true}))
	stdout := bufio.NewReader(p.StdoutPipe())
	must(stdout.ReadString('\n'))

	must(io.WriteString(p.StdinPipe(), "\x03"))
	if rest := must(io.ReadAll(stdout)); !strings.Contains(string(rest), "handled") {
		t.Errorf("printed %q; error = %v", rest, p.Wait())
	}
}
