package gitclone_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/gittest/cases"
)

// inProcess is a caller's transport that adds its token and serves from a handler.
type inProcess struct {
	token string
	http.Handler
}

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	r, reply := r.Clone(r.Context()), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+p.token)
	p.ServeHTTP(reply, r)
	return reply.Result(), nil
}

func TestTheCallersTransport(t *testing.T) {
	t.Parallel()
	s, ctx := start(t, gittest.Options{Version2: true}), bounded(t)
	mux, own := http.NewServeMux(), "https://"+s.Addr
	mux.Handle("/", s)
	for from, to := range map[string]string{"/moved": "/r", "/away": "http://" + s.Addr + "/r"} {
		mux.HandleFunc(from+"/", func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, to+strings.TrimPrefix(r.URL.RequestURI(), from), http.StatusFound)
		})
	}
	c := gitclone.Config{HTTP: gitclone.HTTPConfig{Transport: inProcess{password, guarded(mux, "Bearer "+password)}}}
	remote := open(t, own+"/moved", c)
	must(remote.Commit(ctx, write("a", "a")))
	wantError(t, second(open(t, own+"/away", c).List(ctx)), nil, "plain HTTP")
	elsewhere, trusting := serveTLS(t, s)
	mux.HandleFunc("/other/", func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere+"/r", http.StatusFound) })
	wantError(t, second(open(t, own+"/other", c).List(ctx)), nil, "redirected to "+elsewhere, "Transport")

	sub, o := s.Create("sub").Write("main", "n", "n"), gitclone.CloneOptions{Submodules: true}
	s.repo.Commit("main", cases.WithSubmodule("../sub", sub))
	must(remote.CloneInMemory(ctx, o))
	s.repo.Commit("main", cases.WithSubmodule(elsewhere+"/sub", sub))
	wantError(t, second(remote.CloneInMemory(ctx, o)), gitclone.ErrAuth, "SubmoduleConfig")
	o.SubmoduleConfig = func(string) (gitclone.Config, error) { return trusting, nil }
	must(remote.CloneInMemory(ctx, o))

	requireNoSecret(t, []string{password}, remote)
	if printed := fmt.Sprintf("%v %+v %#v %s", c, c, c, must(json.Marshal(c))); strings.Contains(printed, password) {
		t.Errorf("the Config prints as %s", printed)
	}
	c.HTTP.CABundle, c.HTTP.DialContext = trusting.HTTP.CABundle, silentPeer
	c.HTTP.ClientCertificate = func() ([]byte, []byte, error) { return nil, nil, nil }
	wantError(t, second(gitclone.Open(own, c)), nil, "CABundle", "ClientCertificate", "DialContext")
}

// Gitea takes a user without a password for a token, and refuses a wrong one even where none is needed.
func TestAUserWithoutAPassword(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	url, c := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != basic(password+":") && (got != "" || r.URL.Path == "/r/git-receive-pack") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		s.ServeHTTP(w, r)
	}))
	as := func(user string) *gitclone.Remote {
		return open(t, strings.Replace(url, "//", "//"+user+"@", 1)+"/r", c)
	}
	must(as("al").Read(bounded(t), "main"))
	must(as(password).Commit(bounded(t), write("a", "a")))
	wantError(t, second(as("al").Commit(bounded(t), write("b", "b"))), gitclone.ErrAuth)
	c.HTTP.User = password
	must(open(t, url+"/r", c).Commit(bounded(t), write("c", "c")))
}

func TestRateLimits(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusTooManyRequests, http.StatusForbidden} {
		url, c := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "90")
			w.WriteHeader(status)
		}))
		_, err := open(t, url+"/r", c).List(bounded(t))
		wantError(t, err, nil, "try again in 1m30s")
		if said, ok := errors.AsType[*gitclone.ServerError](err); !ok || said.RetryAfter != 90*time.Second || errors.Is(err, gitclone.ErrAuth) {
			t.Errorf("HTTP %d gives %#v", status, said)
		}
	}
}

func TestTheDeadlineCoversATokenFunc(t *testing.T) {
	t.Parallel()
	url, c := serveTLS(t, http.NotFoundHandler())
	c.HTTP.Token = func() (string, error) { <-t.Context().Done(); return "", nil }
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	wantError(t, second(open(t, url+"/r", c).List(ctx)), context.DeadlineExceeded)
}

func TestLogs(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(writerFunc(func(p []byte) (int, error) {
		mu.Lock()
		defer mu.Unlock()
		return log.Write(p)
	}), &slog.HandlerOptions{Level: slog.LevelDebug}))
	s := start(t, gittest.Options{Version2: true})
	var dials atomic.Int64
	s.config.Logger, s.config.SSH.DialContext = logger, func(ctx context.Context, network, addr string) (net.Conn, error) {
		if dials.Add(1) > 1 {
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
		ours, theirs := net.Pipe() // hangs up before its greeting, as sshd does past MaxStartups
		return ours, theirs.Close()
	}
	s.repo.SetHook(func(string) error { s.repo.SetHook(nil); s.repo.Write("main", "theirs", "theirs"); return nil })
	must(s.open(t).Commit(bounded(t), write("a", "top secret")))
	url, c := serveTLS(t, guarded(s, basic("me:"+password)))
	c.Logger = logger
	must(open(t, strings.Replace(url, "//", "//me:"+password+"@", 1)+"/r", c).Clone(bounded(t), t.TempDir(), gitclone.CloneOptions{}))

	mu.Lock()
	defer mu.Unlock()
	for _, want := range []string{
		`INFO msg="gitclone: the host turned the connection away`, `INFO msg="gitclone: waiting to try again"`, `cause="another writer got in first"`,
		`DEBUG msg="sshx:`, "address=" + s.Addr, "url=" + url + "/r ", "protocol=2", "protocol=0", "requests=2", "bytes_received=", "took=",
	} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %s:\n%s", want, &log)
		}
	}
	requireNoSecret(t, []string{password, basic("me:" + password)[6:], "top secret"}, log.String())
}

func TestVerifySSHNeedsAnAllowedKey(t *testing.T) {
	t.Parallel()
	signature := string(must(gitclone.SignSSH(userKey)(strings.NewReader("commit"))))
	wantError(t, second(gitclone.VerifySSH([]byte("commit"), signature)), nil, "not among those allowed")
	wantError(t, second(gitclone.VerifySSH([]byte("commit"), signature, nil, hostKey.PublicKey())), nil, "not among those allowed")
	wantError(t, second(gitclone.VerifySSH([]byte("forged"), signature, userKey.PublicKey())), nil, "does not match")
}

func TestNewAuthRefusesAnotherAddress(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	s.config.SSH.Resolve = func(string) (string, string, error) { return s.Addr, s.Addr, nil }
	wantError(t, second(gitclone.NewAuth("git@alias:r", s.config.SSH)), nil, "Resolve")
	must(gitclone.NewAuth(s.url, s.config.SSH))
}
