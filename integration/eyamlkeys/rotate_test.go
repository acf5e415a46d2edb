package eyamlkeys_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/integration/internal/sidebyside"
)

func buildTool(t testing.TB) string {
	tool := filepath.Join(t.TempDir(), "eyaml-rotate")
	cmd := newSite(t).command("go", "build", "-o", tool, "./examples/eyaml-rotate")
	cmd.Dir, cmd.Env = "../..", nil
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return tool
}

// These are the steps in the tool's help.
func TestToolMovesAFileToANewKey(t *testing.T) {
	t.Parallel()
	tool, s := buildTool(t), newSite(t)
	s.run("eyaml", "createkeys")
	const plain = "# clé\na: DEC::PKCS7[one]!\nb: >\n    DEC::PKCS7[two]!\n"
	s.write("plain.yaml", []byte(plain))
	s.write("data.yaml", []byte(s.run("eyaml", "encrypt", "-e", "plain.yaml")))

	s.run("openssl", "genrsa", "-out", "new.key", "2048")
	s.write("new.crt", []byte(s.run(tool, "cert", "new.key")))
	s.run(tool, "rotate", "-from", privatePath, "-from", "new.key", "-to", "new.crt", "data.yaml")
	if got := s.run("eyaml", "decrypt", "-e", "data.yaml", "--pkcs7-private-key", "new.key", "--pkcs7-public-key", "new.crt"); got != plain {
		t.Errorf("with the new key, eyaml reads\n%s", got)
	}

	// Go reads this setting only when a process starts.
	const fips = "GODEBUG=fips140=only"
	if s.run("env", fips, tool, "cert", "new.key") != string(s.read("new.crt")) {
		t.Errorf("%s changes the certificate", fips)
	}
	if _, err := s.try("env", fips, tool, "rotate", "-from", "new.key", "-to", "new.crt", "data.yaml"); !strings.Contains(fmt.Sprint(err), fips+" forbids") {
		t.Errorf("under %s: %v", fips, err)
	}
}

// BenchmarkRotate times whole processes, each reading and rewriting the file.
func BenchmarkRotate(b *testing.B) {
	oldKey := must(eyamlkeys.GenerateKey())
	tool, s := buildTool(b), siteFor(b, oldKey, oldKey.Certificate())
	s.write("new.crt", must(eyamlkeys.GenerateKey()).Certificate().PEM())
	documents := map[string][]byte{}
	for i := range 10_000 {
		value := must(oldKey.Certificate().Encrypt(fmt.Appendf(nil, "secret number %d", i)))
		documents["10000"] = fmt.Appendf(documents["10000"], "profile::secret%d: %s\n", i, value)
		if i == 999 {
			documents["1000"] = documents["10000"]
		}
	}
	reset := func() {
		for name, document := range documents {
			s.write(name, document)
		}
	}
	// Linux starts a child's peak at its parent's, so this is an upper bound.
	var peakKiB int64
	rotate := func(count string) func() {
		return func() {
			cmd := s.command(tool, "rotate", "-from", privatePath, "-to", "new.crt", count)
			if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), count+" rotated") {
				b.Fatalf("%v\n%s", err, out)
			}
			peakKiB = max(peakKiB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		}
	}
	sidebyside.Run(b, sidebyside.Job{
		Name: "rotate 1,000 values, against eyaml recrypt", Rounds: 5, Time: 0.33, Before: reset,
		Ours: rotate("1000"),
		Peer: func() { s.run("eyaml", "recrypt", "1000") },
	})
	sidebyside.Run(b, sidebyside.Job{
		Name: "rotate 10,000 values, against 1,000", Rounds: 3, Time: 11, Before: reset,
		Ours: rotate("10000"),
		Peer: rotate("1000"),
	})
	sidebyside.Figure("rotate 10,000 values, peak resident memory", float64(peakKiB)*1024/1e6, "MB", 100)
}
