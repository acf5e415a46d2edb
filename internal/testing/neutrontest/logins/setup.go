package logins

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/secgroups"
)

// A Setup is what a user has. In it, $URL and $TLS stand for the recorder, and
// $HOME for the folder that holds the files. Work is done in $HOME/work, and
// $HOME has the recorder's ca.pem, and a client.pem with its key.
type Setup struct {
	Files map[string]string
	Env   string // variables, with spaces between them
}

// Install makes s the whole of the process's OpenStack settings until the test ends.
func (r *Recorder) Install(t *testing.T, s Setup) {
	home := t.TempDir()
	fill := strings.NewReplacer("$URL", r.plain.URL, "$TLS", r.secure.URL, "$HOME", home).Replace
	key, err := x509.MarshalPKCS8PrivateKey(r.secure.TLS.Certificates[0].PrivateKey)
	write := func(name, content string) {
		path := filepath.Join(home, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(fill(content)), 0o600))
	}
	write("work/.keep", "")
	write("ca.pem", r.authority())
	write("client.pem", r.authority()+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	for name, content := range s.Files {
		write(name, content)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "OS_") || strings.HasPrefix(name, "XDG_CONFIG") || strings.HasSuffix(name, "_CA_BUNDLE") || name == "SNAP_REAL_HOME" {
			t.Setenv(name, "") // for its clean-up
			os.Unsetenv(name)
		}
	}
	for _, variable := range strings.Fields(fill("HOME=$HOME " + s.Env)) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	t.Chdir(filepath.Join(home, "work"))
	r.Take()
}

// URL is the address of the recorder over TLS.
func (r *Recorder) URL() string { return r.secure.URL }

// Ours logs in with package secgroups and lists a group. It returns what the recorder saw.
func (r *Recorder) Ours(t *testing.T) (string, error) {
	c, err := secgroups.LoginFromEnv(t.Context(), secgroups.LoginOptions{})
	if err == nil {
		_, err = c.Plan(t.Context(), secgroups.Group{Name: "g"})
	}
	return r.Take(), err
}

// Check holds package secgroups to the case, which has to be installed.
func (r *Recorder) Check(t *testing.T, c Case) {
	got, err := r.Ours(t)
	if got != c.Want {
		t.Errorf("sent %q (%v),\nwant %q", got, err, c.Want)
	}
	switch {
	case c.Refusal == "" && err != nil:
		t.Error(err)
	case c.Refusal != "" && (err == nil || !strings.Contains(err.Error(), c.Refusal) || strings.Contains(err.Error(), "pw-")):
		t.Errorf("got %v, want an error that names %s and holds no secret", err, c.Refusal)
	case c.Refusal != "" && c.Want == "" && !errors.Is(err, secgroups.ErrInvalid):
		t.Errorf("%v is not ErrInvalid", err)
	}
}
