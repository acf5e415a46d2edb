package authkeys_test

import (
	"crypto/ed25519"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/authkeys"
)

func key(fill string) (line, fingerprint string) {
	public, _ := ssh.NewPublicKey(ed25519.PublicKey(strings.Repeat(fill, 32)))
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))), ssh.FingerprintSHA256(public)
}

func TestLines(t *testing.T) {
	a, fingerprint := key("a")
	for text, problem := range map[string]string{
		"# remark\n\n " + a + " me\r\n": "",
		`command="a b",no-pty ` + a:     "",
		"no-ptty " + a:                  "does not know",
		strings.Replace(a, "-", " ", 1): "then one space",
		a + a:                           "run together",
	} {
		lines := authkeys.Lines(text)
		if len(lines) != 1 || !strings.Contains(lines[0].Problem, problem) || (lines[0].Problem == "") != (problem == "") {
			t.Errorf("%q: got %+v", text, lines)
		} else if problem != "run together" && lines[0].Identity() != fingerprint {
			t.Errorf("%q: the key is not made out", text)
		}
	}
}

func TestStrip(t *testing.T) {
	a, fingerprint := key("a")
	b, _ := key("b")
	for text, want := range map[string]string{
		"# x\r\nno-pty " + a + " me\r\n" + b: "# x\r\n" + b,
		b + " me" + a + "\n":                 b + " me\n",
		b:                                    b,
	} {
		if got, found := (authkeys.Revocation{fingerprint: true}).Strip(text); got != want || found != (text != want) {
			t.Errorf("%q: got %q, %v", text, got, found)
		}
	}
}

func TestRestrictions(t *testing.T) {
	now := time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

	for options, want := range map[string]string{
		`no-pty`:                                        "",
		`expiry-time="20260602"`:                        "",
		`expiry-time="202606011201Z"`:                   "",
		`environment="A=b,command=c"`:                   "",
		`expiry-time="20260601"`:                        "expired",
		`Expiry-Time="20260601115959UTC"`:               "expired",
		`expiry-time="29990101",expiry-time="20200101"`: "expired",
		`restrict,command=""`:                           "forced",
	} {
		line := options + ` ssh-ed25519 AAAA command="in the comment"`
		if authkeys.Expired(line, now) != (want == "expired") || authkeys.ForcesCommand(line) != (want == "forced") {
			t.Errorf("%s: want %q", options, want)
		}
	}
}
