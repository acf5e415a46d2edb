package gitclone_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/gittest/cases"
	"github.com/latchkey/latchkey/internal/testing/savedforms"
)

const password = "hunter2-token"

func basic(userAndPassword string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(userAndPassword))
}

// guarded echoes a wrong header, as a careless server might.
func guarded(h http.Handler, authorization string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != authorization {
			_, plain, _ := r.BasicAuth()
			http.Error(w, "no entry for "+got+" "+plain+"\nsee the wiki\x1b[2J", http.StatusUnauthorized)
			return
		}
		h.ServeHTTP(w, r)
	})
}

func TestHTTPCredentials(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	for name, tc := range map[string]struct {
		userinfo string
		config   gitclone.HTTPConfig
		header   string
	}{
		"basic":             {"", gitclone.HTTPConfig{User: "zoë", Password: secret(password)}, basic("zoë:" + password)},
		"bearer":            {"org@", gitclone.HTTPConfig{Token: secret(password)}, "Bearer " + password},
		"in the URL":        {"me:" + password + "%2F@", gitclone.HTTPConfig{}, basic("me:" + password + "/")},
		"a token as a user": {password + "@", gitclone.HTTPConfig{}, basic(password + ":")},
		"the URL's user":    {"org@", gitclone.HTTPConfig{Password: secret(password)}, basic("org:" + password)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, c := serveTLS(t, guarded(s, tc.header))
			tc.config.CABundle = c.HTTP.CABundle
			c.HTTP = tc.config
			remote, dir := open(t, strings.Replace(url, "//", "//"+tc.userinfo, 1)+"/r/", c), t.TempDir()
			must(remote.Commit(bounded(t), write(name, "")))
			must(remote.Clone(bounded(t), dir, gitclone.CloneOptions{}))
			if stored := string(must(os.ReadFile(filepath.Join(dir, ".git", "config")))); !strings.Contains(stored, "url = "+url+"/r/\n") {
				t.Errorf("the stored config is:\n%s", stored)
			}
			url, _ = serveTLS(t, guarded(s, "another"))
			_, err := open(t, strings.Replace(url, "//", "//"+tc.userinfo, 1)+"/r", c).List(bounded(t))
			wantError(t, err, gitclone.ErrAuth, "401", "\nsee the wiki")
			said, _ := errors.AsType[*gitclone.ServerError](err)
			requireNoSecret(t, []string{password, strings.Fields(tc.header)[1], "\x1b"}, err, said, remote, c)
		})
	}
}

func clientCertificate() (certificate, key []byte) {
	public, private, _ := ed25519.GenerateKey(nil)
	der := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
}

func asking(policy tls.ClientAuthType) func(*httptest.Server) {
	return func(s *httptest.Server) { s.TLS = &tls.Config{ClientAuth: policy} }
}

func TestSavedForms(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	url, c := serveTLS(t, guarded(s, "Bearer "+password), asking(tls.RequireAnyClientCert))
	certificate, key := clientCertificate()
	sub := s.Create("sub").Write("main", "n", "n")
	for name, bundle := range savedforms.Of(string(c.HTTP.CABundle)) {
		form := func(clean string) []byte { return savedforms.Of(clean)[name] }
		files := cases.WithSubmodule("../sub", sub)
		files[".gitmodules"] = gittest.File{Content: string(form(files[".gitmodules"].Content))}
		s.repo.Commit("main", files)
		repo, err := open(t, string(form(url+"/r\n")), gitclone.Config{HTTP: gitclone.HTTPConfig{
			CABundle: bundle, Token: secret(string(form(password + "\n"))),
			ClientCertificate: func() ([]byte, []byte, error) { return form(string(certificate)), form(string(key)), nil },
		}}).CloneInMemory(bounded(t), gitclone.CloneOptions{Submodules: true})
		if err == nil {
			_, err = must(repo.Worktree()).Filesystem.Stat("lib/sub/n")
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	wantError(t, second(open(t, url+"/r", c).List(bounded(t))), nil)
	c.HTTP.ClientCertificate = func() ([]byte, []byte, error) { return key, certificate, nil }
	wantError(t, second(open(t, url+"/r", c).List(bounded(t))), nil, "ClientCertificate")
	wantError(t, second(open(t, url+"/r", gitclone.Config{}).List(bounded(t))), nil, "certificate")
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	t.Parallel()
	s, ctx := start(t, gittest.Options{}), bounded(t)
	var leaked atomic.Bool
	elsewhere, _ := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" || len(r.TLS.PeerCertificates) > 0 {
			leaked.Store(true)
		}
		if strings.HasPrefix(r.URL.Path, "/private") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		s.ServeHTTP(w, r)
	}), asking(tls.RequestClientCert))
	mux := http.NewServeMux()
	mux.Handle("/", s)
	for from, to := range map[string]string{"/moved": "/r", "/away": elsewhere + "/r", "/locked": elsewhere + "/private", "/plain": "http://" + s.Addr + "/r", "/loop": "/loop"} {
		mux.HandleFunc(from+"/", func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, to+strings.TrimPrefix(r.URL.RequestURI(), from), http.StatusFound)
		})
	}
	url, c := serveTLS(t, guarded(mux, basic("git:"+password)), asking(tls.RequireAnyClientCert))
	certificate, key := clientCertificate()
	c.HTTP.Password, c.HTTP.ClientCertificate = secret(password), func() ([]byte, []byte, error) { return certificate, key, nil }
	must(open(t, url+"/moved", c).Commit(ctx, write("a", "a")))
	must(open(t, url+"/away", c).Commit(ctx, write("b", "b")))
	wantError(t, second(open(t, url+"/locked", c).List(ctx)), gitclone.ErrAuth, "do not follow")
	wantError(t, second(open(t, url+"/plain", c).List(ctx)), nil, "plain HTTP")
	wantError(t, second(open(t, url+"/loop", c).List(ctx)), nil, "ten times")

	s.repo.Commit("main", cases.WithSubmodule(elsewhere+"/sub", s.Create("sub").Write("main", "n", "n")))
	must(open(t, url+"/r", c).CloneInMemory(ctx, gitclone.CloneOptions{Submodules: true}))
	if leaked.Load() {
		t.Error("the other host saw a credential")
	}

	other := start(t, gittest.Options{})
	s.repo.Commit("main", cases.WithSubmodule(other.url, other.repo.Tip("main")))
	o := gitclone.CloneOptions{Submodules: true}
	wantError(t, second(s.open(t).CloneInMemory(ctx, o)), gitclone.ErrAuth, "SubmoduleConfig")
	if len(other.Logins())+other.Refused() != 0 {
		t.Error("the other SSH host saw a credential")
	}
	o.SubmoduleConfig = func(string) (gitclone.Config, error) { return other.config, nil }
	must(must(must(s.open(t).CloneInMemory(ctx, o)).Worktree()).Filesystem.Stat("lib/sub/README"))
}

func TestHTTPMistakes(t *testing.T) {
	t.Parallel()
	with := func(c gitclone.HTTPConfig) gitclone.Config { return gitclone.Config{HTTP: c} }
	page, c := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }))
	for words, err := range map[string]error{
		"set one":        second(gitclone.Open(page, with(gitclone.HTTPConfig{Password: secret(""), Token: secret("")}))),
		"no PEM":         second(gitclone.Open(page, with(gitclone.HTTPConfig{CABundle: []byte("/etc/ca.pem")}))),
		"AllowCleartext": second(gitclone.Open("http://me:"+password+"@git.example/r", gitclone.Config{})),
		"MaxMemory":      second(gitclone.Open(page, gitclone.Config{MaxMemory: -1})),
		"line break":     second(open(t, page, with(gitclone.HTTPConfig{Token: secret(password + "\nX: y")})).List(bounded(t))),
		"vault is down":  second(open(t, page, with(gitclone.HTTPConfig{Token: func() (string, error) { return "", errors.New("vault is down") }})).List(bounded(t))),
		"web page":       second(open(t, page, c).List(bounded(t))),
	} {
		wantError(t, err, nil, words)
		requireNoSecret(t, []string{password}, err)
	}
	open(t, "http://me:"+password+"@git.example/r", with(gitclone.HTTPConfig{AllowCleartext: true}))
}

// loudSigner is a signer from another package, which prints its key.
type loudSigner struct {
	ssh.Signer
	Key string
}

func TestNoSecretIsPrinted(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	key := loudSigner{userKey, password}
	s.config.SSH.Signers = []ssh.Signer{key}
	remote, change := s.open(t), write("a", "a")
	change.Sign = gitclone.SignSSH(key)
	must(remote.Commit(bounded(t), change))
	requireNoSecret(t, []string{password}, remote, change, must(gitclone.NewAuth(s.url, s.config.SSH)),
		gitclone.Config{HTTP: gitclone.HTTPConfig{Password: secret(password)}},
		gitclone.NewTransport(func(string) (gitclone.Config, error) { return s.config, nil }))
	for _, url := range []string{"ssh://me:%s@host/r", "me:%s@host:r", "https://me:%s/x@host/r", "https://me:%s@ho st/r", "https://host/r?token=%s", "ftp://me:%s@host/r", "https://me:12/%s@host/r"} {
		_, err := gitclone.Open(fmt.Sprintf(url, password), s.config)
		wantError(t, err, nil)
		requireNoSecret(t, []string{password}, err)
	}
}

// requireNoSecret prints values in every way: by pointer and by value, alone and in a private field.
func requireNoSecret(t *testing.T, secrets []string, values ...any) {
	t.Helper()
	var out strings.Builder
	for _, value := range values {
		for _, v := range []any{value, reflect.Indirect(reflect.ValueOf(value)).Interface()} {
			for _, v := range []any{v, struct{ private any }{v}, &struct{ Public any }{v}} {
				for _, verb := range strings.Fields("%v %+v %#v %s %q %d %x") {
					fmt.Fprintf(&out, verb, v)
				}
				_ = json.NewEncoder(&out).Encode(v) // a failure prints nothing
				slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
				slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
			}
		}
	}
	for _, secret := range secrets {
		if strings.Contains(out.String(), secret) || len(secret) > 4 && strings.Contains(out.String(), fmt.Sprintf("%x", secret)) {
			t.Errorf("%q shows in:\n%.2000s", secret, out.String())
		}
	}
}
