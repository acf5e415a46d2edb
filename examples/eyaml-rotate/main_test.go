package main

import (
	"context"
	"math/big"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/latchkey/latchkey/eyamlkeys"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var oldKey, newKey = sync.OnceValues(eyamlkeys.GenerateKey), sync.OnceValues(eyamlkeys.GenerateKey)

const rotateCommand = "rotate -from old.key -from new.key -to new.crt "

func write(t *testing.T, name, content string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func aYAML() string { return string(must(os.ReadFile("a.yaml"))) }

// setUp enters a folder with both keys, and returns the content of its a.yaml.
func setUp(t *testing.T) string {
	t.Chdir(t.TempDir())
	write(t, "old.key", string(must(oldKey()).PrivateKeyPEM()))
	write(t, "new.key", string(must(newKey()).PrivateKeyPEM()))
	write(t, "new.crt", expect(t, "cert new.key", 0, "BEGIN CERTIFICATE"))
	original := must(must(oldKey()).CertificateWith(eyamlkeys.CertificateOptions{Serial: big.NewInt(7), CommonName: "lost"}))
	write(t, "a.yaml", "gpg: ENC[GPG,AA]\na: "+must(original.Encrypt([]byte("hunter2")))+"\n")
	return aYAML()
}

// expect runs a command, and returns its output on success or else its error.
func expect(t *testing.T, command string, status int, words string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	got, output := run(t.Context(), strings.Fields(command), &stdout, &stderr), stdout.String()
	if status != 0 {
		output = stderr.String()
	}
	if got != status || !strings.Contains(output, words) {
		t.Fatalf("%s: status %d, want %d and %q in\n%s%s", command, got, status, words, &stdout, &stderr)
	}
	return output
}

func TestCert(t *testing.T) {
	setUp(t)
	for flags, want := range map[string]eyamlkeys.Identity{
		"":                    {Serial: "1"},
		"-serial 0 -cn eyaml": {Issuer: "CN=eyaml", Serial: "0"},
		"-like a.yaml":        {Issuer: "CN=lost", Serial: "7"},
	} {
		got := must(eyamlkeys.ParseCertificate([]byte(expect(t, "cert "+flags+" old.key", 0, ""))))
		if got.Identity() != want || !must(oldKey()).Matches(got) {
			t.Errorf("%s: got %v", flags, got)
		}
	}
}

func TestRotateAndRerun(t *testing.T) {
	before := setUp(t)
	if expect(t, rotateCommand+"-n a.yaml", 0, "a.yaml: 1 to rotate"); aYAML() != before {
		t.Fatal("-n wrote the file")
	}
	expect(t, rotateCommand+"a.yaml ./a.yaml", 0, "a.yaml: 1 rotated, 0 up to date, 1 skipped\na.yaml:1: skipped: ")
	value := must(eyamlkeys.Tokens([]byte(aYAML())))[1].Value
	if got, err := must(newKey()).Decrypt(value); string(got) != "hunter2" {
		t.Errorf("the new key reads %q, %v", got, err)
	}
	info := must(os.Stat("a.yaml"))
	if expect(t, rotateCommand+"a.yaml", 0, "0 rotated, 1 up to date"); !os.SameFile(info, must(os.Stat("a.yaml"))) {
		t.Error("the second run replaced the file")
	}
}

func TestNothingIsWrittenOnFailure(t *testing.T) {
	before := setUp(t)
	write(t, "b.yaml", "\nb: ENC[PKCS7,CHANGEME]\n")
	if output := expect(t, rotateCommand+"a.yaml b.yaml missing.yaml", 1, `line 2 ("b")`); !strings.Contains(output, "missing.yaml") {
		t.Errorf("only the first failure shows: %s", output)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if status := run(ctx, strings.Fields(rotateCommand+"a.yaml"), t.Output(), t.Output()); status != 1 {
		t.Errorf("interrupted: status %d", status)
	}
	stale := file{path: "a.yaml", before: []byte("what it held earlier"), after: []byte("x")}
	if err := stale.replace(); err == nil {
		t.Error("someone else's edit was overwritten")
	}
	if entries := must(os.ReadDir(".")); aYAML() != before || len(entries) != 5 {
		t.Errorf("a.yaml changed, or a file was left behind: %v", entries)
	}
}

func TestHelpAndMistakes(t *testing.T) {
	setUp(t)
	expect(t, "-h", 0, "eyaml-rotate cert")
	expect(t, "rotate -h", 0, "-from KEY")
	for _, command := range []string{"", "recrypt", "cert", "cert -serial x old.key", "cert -like a.yaml -cn x old.key", "rotate a.yaml", "rotate -x"} {
		expect(t, command, 2, "-h for help")
	}
	expect(t, "cert new.crt", 1, "new.crt: eyamlkeys: ")
	expect(t, "cert -like a.yaml new.key", 1, "opens no value")
	expect(t, "rotate -from old.key -to new.key a.yaml", 1, "swapped")
	expect(t, "rotate -from missing.key -to new.crt a.yaml", 1, "missing.key")
}

func TestVerbose(t *testing.T) {
	setUp(t)
	var stdout, stderr strings.Builder
	status := run(t.Context(), strings.Fields(rotateCommand+"-v a.yaml"), &stdout, &stderr)
	if log := stderr.String(); status != 0 || !strings.Contains(log, "file=a.yaml line=2 name=a was=AES-256-CBC") || strings.Contains(log, "hunter2") {
		t.Errorf("status %d, and the log:\n%s", status, log)
	}
}

func TestProgressShowsOnlyOnLongWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for work, want := range map[time.Duration]int{900 * time.Millisecond: 0, 2500 * time.Millisecond: 2} {
			reports := 0
			stop := every(time.Second, func() { reports++ })
			time.Sleep(work)
			if stop(); reports != want {
				t.Errorf("%v of work gave %d reports", work, reports)
			}
		}
	})
}
