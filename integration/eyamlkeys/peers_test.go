// Package eyamlkeys_test checks eyamlkeys against the real eyaml, openssl and puppet.
package eyamlkeys_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A site is a folder in which the real programs run. eyaml finds its keys there
// by their default names.
type site struct {
	testing.TB
	dir string
}

const privatePath, publicPath = "keys/private_key.pkcs7.pem", "keys/public_key.pkcs7.pem"

func newSite(t testing.TB) site { return site{t, t.TempDir()} }

// siteFor holds nothing but k and c.
func siteFor(t testing.TB, k *eyamlkeys.Key, c *eyamlkeys.Certificate) site {
	s := newSite(t)
	s.write(privatePath, k.PrivateKeyPEM())
	s.write(publicPath, c.PEM())
	return s
}

func (s site) write(name string, content []byte) {
	s.Helper()
	path := filepath.Join(s.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		s.Fatal(err)
	}
	if err := os.WriteFile(path, content, 0o600); err != nil {
		s.Fatal(err)
	}
}

func (s site) read(name string) []byte { return must(os.ReadFile(filepath.Join(s.dir, name))) }

func (s site) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), program, args...)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(), "HOME="+s.dir, "LC_ALL=C.UTF-8")
	return cmd
}

func (s site) try(program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := s.command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %.200s: %w\n%s", program, strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}

func (s site) run(program string, args ...string) string {
	s.Helper()
	out, err := s.try(program, args...)
	if err != nil {
		s.Fatal(err)
	}
	return out
}

// eyamlDecrypt drops the newline that eyaml prints after the secret.
func (s site) eyamlDecrypt(value string) (string, error) {
	out, err := s.try("eyaml", "decrypt", "-s", value)
	return strings.TrimSuffix(out, "\n"), err
}

// puppet runs a subcommand with document as its only hieradata, read by backend.
func (s site) puppet(backend string, document []byte, args ...string) string {
	s.Helper()
	s.write("data/common.yaml", document)
	s.write("hiera.yaml", fmt.Appendf(nil, `version: 5
hierarchy:
  - name: common
    path: common.yaml
    %s
`, backend))
	// Facts from a file save the seconds that collecting them takes.
	s.write("cache/yaml/facts/test.yaml", []byte("--- !ruby/object:Puppet::Node::Facts\nname: test\nvalues: {kernel: Linux}\n"))
	s.write("code/environments/production/environment.conf", nil)
	return s.run("puppet", append(args, "--certname", "test", "--facts_terminus", "yaml", "--color", "false",
		"--hiera_config", s.dir+"/hiera.yaml", "--confdir", s.dir+"/conf", "--codedir", s.dir+"/code", "--ssldir", s.dir+"/ssl",
		"--vardir", s.dir+"/cache", "--yamldir", s.dir+"/cache/yaml", "--clientyamldir", s.dir+"/cache/yaml",
		"--logdir", s.dir+"/log", "--rundir", s.dir+"/run", "--publicdir", s.dir+"/public")...)
}

const (
	eyamlBackend = "lookup_key: eyaml_lookup_key\n    options: {pkcs7_private_key: " + privatePath + ", pkcs7_public_key: " + publicPath + "}"
	plainBackend = "data_hash: yaml_data"
)

// lookUp returns the exact bytes that a manifest gets for each name, from one
// start of Puppet.
func (s site) lookUp(backend string, document []byte, names []string) map[string]string {
	s.Helper()
	s.write("site.pp", fmt.Appendf(nil, `%s.each |$i, $name| { notice("GOT ${i} ${Binary(lookup($name), '%%r')}.") }`, must(json.Marshal(names))))
	got := map[string]string{}
	for line := range strings.Lines(s.puppet(backend, document, "apply", "--noop", "--no-report", "site.pp")) {
		var i int
		var encoded string
		if _, rest, ok := strings.Cut(line, "GOT "); ok {
			must(fmt.Sscan(rest, &i, &encoded))
			got[names[i]] = string(must(base64.StdEncoding.DecodeString(strings.TrimSuffix(encoded, "."))))
		}
	}
	return got
}
