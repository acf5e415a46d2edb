package session

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/sshx/internal/launch"
)

func TestOnlyAffectedDropbearsTakeTurns(t *testing.T) {
	for version, want := range map[string]bool{"dropbear_2022.83": true, "dropbear": true, "dropbear_2019.78": false, "dropbear_2024.86": false, "OpenSSH_9.2": false} {
		if got := losesOverlappingCommands("SSH-2.0-" + version); got != want {
			t.Errorf("%s: %v", version, got)
		}
	}
}

func TestMaskedTail(t *testing.T) {
	for _, tc := range []struct {
		value, output string
		size          int
		want          string
	}{
		{"hunter2", "+ join xhunter2x hunter2", 99, "+ join x***x ***"},
		{"hunter2", "hunter2 failed", 10, "*** failed"},
		{"it's-secret", `+ echo 'it'\''s-secret'`, 99, `+ echo 'it'\''***'`},
		{"first line\nsecond line", "bad: second line", 99, "bad: ***"},
		{"1", "line 12: 1", 99, "line 12: ***"},
		{"", "nothing to hide", 99, "nothing to hide"},
	} {
		if got := maskedTail(tc.output, map[string]string{"A": tc.value}, tc.size); got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}

// inPieces writes data in pieces of the given size.
func inPieces(w io.Writer, data string, size int) {
	for data != "" {
		n := min(size, len(data))
		_, _ = w.Write([]byte(data[:n]))
		data = data[n:]
	}
}

func TestTerminalFramesAtEverySplit(t *testing.T) {
	const stream = "a\x1eb\x1eN:e00ff;\x1eNc\x1eN:x7;\x1e"
	for size := 1; size <= len(stream); size++ {
		var stdout, stderr bytes.Buffer
		status := -1
		out := newTTYOutput("N", &stdout, &stderr, func(s int) { status = s })
		inPieces(out, stream, size)
		out.flush()

		if stdout.String() != "a\x1eb\x1eNc\x1e" || stderr.String() != "\x00\xff" || status != 7 {
			t.Errorf("in pieces of %d: %q, %q, %d", size, &stdout, &stderr, status)
		}
	}
}

func TestStartupMarkersAtEverySplit(t *testing.T) {
	stream := "welcome N:pids 12 34;lecture N%ask" + "N" + launch.MarkReady + "N" + launch.MarkOutput + "own N%ask"
	for size := 1; size <= len(stream); size++ {
		var own bytes.Buffer
		s := newStartup("N")
		terminal, _ := s.filter(&own, io.Discard, true)
		inPieces(terminal, stream, size)

		leader, sudo := s.pids()
		if own.String() != "own N%ask" || leader != 12 || sudo != 34 || s.report().prompts != 1 || !isClosed(s.ready) {
			t.Errorf("in pieces of %d: %q, pids %d and %d, %+v", size, &own, leader, sudo, s.report())
		}
	}
}

func FuzzHostOutput(f *testing.F) {
	f.Add("N:pids 1 2;N%ask\x1eN:e4e3a7265616479;N:outputhunter2\x1eN:x0;", uint8(3))
	f.Fuzz(func(t *testing.T, stream string, size uint8) {
		var own bytes.Buffer
		s := newStartup("N")
		stdout, stderr := s.filter(&own, &own, false)
		out := newTTYOutput("N", stdout, stderr, func(int) {})
		inPieces(out, stream, int(size)+1)
		out.flush()

		if own.Len() > len(stream) || len(s.report().message) > keptHead+keptTail+len("sh -c …") {
			t.Errorf("%d bytes became %d, and a message of %d", len(stream), own.Len(), len(s.report().message))
		}
		if masked := maskedTail(stream, map[string]string{"A": "hunter2"}, maxStderr); strings.Contains(masked, "hunter2") {
			t.Errorf("masked: %q", masked)
		}
	})
}

func TestExplainSudo(t *testing.T) {
	for _, tc := range []struct {
		message      string
		passwordSent bool
		want         error
	}{
		{"sudo: a password is required", false, errPasswordMissing},
		{"sudo-rs: interactive authentication is required", false, errPasswordMissing},
		{"sudo: 1 incorrect password attempt", true, errPasswordRefused},
		{"sudo: Account expired or PAM config lacks an \"account\" section", true, errPasswordExpired},
		{"sudo: sorry, you must have a tty to run sudo", false, errRequiresTTY},
		{"doas: Authentication required", false, errDoasPassword},
		{"Warning: your password will expire in 3 days", false, nil},
	} {
		if got := explainSudo(startupReport{message: tc.message}, tc.passwordSent); !errors.Is(got, tc.want) {
			t.Errorf("%q: got %v", tc.message, got)
		}
	}

	forbidden := explainSudo(startupReport{message: "core is not in the sudoers file."}, true)
	if errors.Is(forbidden, ErrSudoPassword) || !strings.Contains(forbidden.Error(), "allow sh") {
		t.Errorf("got %v", forbidden)
	}
}
