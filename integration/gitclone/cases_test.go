package gitclone_test

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/gittest/cases"
	"github.com/latchkey/latchkey/sshx"
)

// realServer gives each repository the named settings, turned on.
func realServer(root gitserver.Root, base string, c gitclone.Config, settings ...string) cases.Server {
	return cases.Server{
		Config: c, Base: base,
		Create: func(t *testing.T, name string) *gittest.Repo {
			repo := root.Create(t, name)
			for _, setting := range settings {
				gitserver.Git(t, root.Path(name), "config", setting, "true")
			}
			return repo
		},
		Refuse: func(t *testing.T, name, words string) func() int {
			hooks, runs := filepath.Join(root.Path(name), "hooks"), saved(t, "")
			check(t, os.MkdirAll(hooks, 0o755))
			script := "#!/bin/sh\nprintf . >>" + sshx.Quote(runs) + "\necho " + sshx.Quote(words) + " >&2\nexit 1\n"
			// A child process writes it, since a descriptor inherited by a parallel test's fork would make it busy.
			sshd.Run(t, "install", saved(t, script), filepath.Join(hooks, "pre-receive"))
			return func() int { return len(must(os.ReadFile(runs))) }
		},
		Git: func(t *testing.T, where string, args ...string) string {
			return gitserver.Git(t, root.Path(where), args...)
		},
	}
}

// versions holds an sshd that passes on the request for version 2, and one that does not.
var versions = map[string]sshd.Options{"version 2": {}, "version 0": {Config: []string{gitserver.Version0}}}

// runIn first checks that the server speaks the version that it is meant to.
func runIn(t *testing.T, version string, s cases.Server) {
	var log strings.Builder
	c := s.Config
	c.Logger, c.SSH.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})), slog.New(slog.DiscardHandler)
	s.Create(t, "version")
	must(open(t, s.Base+"version", c).List(bounded(t)))
	if !strings.Contains(log.String(), strings.Replace(version, "version ", "protocol=", 1)) {
		t.Fatalf("the server does not speak %s:\n%s", version, &log)
	}
	cases.Run(t, s)
}

// oldProxy drops the header that asks for version 2.
type oldProxy struct{ http.RoundTripper }

func (p oldProxy) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Del("Git-Protocol")
	return p.RoundTripper.RoundTrip(r)
}

func trusting(tb testing.TB, ca []byte) *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	tb.Cleanup(transport.CloseIdleConnections)

	return transport
}

func TestCasesOverOpenSSH(t *testing.T) {
	for name, settings := range map[string][]string{"default": nil, "hosted": {"uploadpack.allowFilter", "uploadpack.allowReachableSHA1InWant"}} {
		for version, o := range versions {
			t.Run(name+" "+version, func(t *testing.T) {
				s := start(t, o)
				t.Cleanup(s.RequireNoSHA1)
				runIn(t, version, realServer(s.root, s.url(""), s.config, settings...))
			})
		}
	}
}

func TestCasesOverHTTPBackend(t *testing.T) {
	root := gitserver.New(t)
	url, ca := root.HTTPS(t, "me", "secret")
	c := gitclone.Config{HTTP: gitclone.HTTPConfig{User: "me", Password: func() (string, error) { return "secret", nil }, CABundle: ca}}
	t.Run("version 2", func(t *testing.T) { runIn(t, "version 2", realServer(root, url+"/", c, "uploadpack.allowFilter")) })

	c.HTTP.CABundle, c.HTTP.Transport = nil, oldProxy{trusting(t, ca)}
	t.Run("version 0", func(t *testing.T) { runIn(t, "version 0", realServer(root, url+"/", c, "uploadpack.allowFilter")) })
}
