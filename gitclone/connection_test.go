package gitclone_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

func TestTheLayersShareTheirSentinels(t *testing.T) {
	for public, internal := range map[error]error{
		gitclone.ErrRepositoryNotFound: fault.ErrRepositoryNotFound,
		gitclone.ErrRefNotFound:        fault.ErrRefNotFound,
		gitclone.ErrInvalidPath:        fault.ErrInvalidPath,
		gitclone.ErrConflict:           fault.ErrConflict,
		gitclone.ErrUnconfirmed:        fault.ErrUnconfirmed,
	} {
		if !errors.Is(internal, public) {
			t.Errorf("%q is not %q", internal, public)
		}
	}
}

func TestASilentHTTPServerIsGivenUp(t *testing.T) {
	for name, reply := range map[string]string{
		"before its headers": "",
		"within its reply":   "HTTP/1.1 200 OK\r\nContent-Type: application/x-git-upload-pack-advertisement\r\n\r\n000eversion 2\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			dial := func(context.Context, string, string) (net.Conn, error) {
				ours, theirs := net.Pipe()
				go func() {
					_, _ = theirs.Read(make([]byte, 4096))
					_, _ = io.WriteString(theirs, reply)
					_, _ = io.Copy(io.Discard, theirs)
				}()
				return ours, nil
			}
			remote := open(t, "http://git.example.com/r", gitclone.Config{HTTP: gitclone.HTTPConfig{DialContext: dial}})

			started := time.Now()
			_, err := remote.Head(t.Context(), "main")
			wantError(t, err, nil, "2 minutes")
			if waited := time.Since(started); waited != 2*time.Minute {
				t.Errorf("%s: waited %v", name, waited)
			}
		})
	}
}

// watchedConn counts the connections that are open.
type watchedConn struct {
	net.Conn
	open   *atomic.Int64
	closed atomic.Bool
}

func (c *watchedConn) Close() error {
	if !c.closed.Swap(true) {
		c.open.Add(-1)
	}
	return c.Conn.Close()
}

func TestAnIdleRemoteHangsUp(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	var connections atomic.Int64
	s.config.IdleTimeout = 20 * time.Millisecond
	s.config.SSH.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		connections.Add(1)
		return &watchedConn{Conn: conn, open: &connections}, err
	}

	remote := s.open(t)
	for logins := 1; logins <= 2; logins++ {
		must(remote.Head(bounded(t), "main"))
		eventually(t, "the hang-up", func() bool { return connections.Load() == 0 })
		if len(s.Logins()) != logins {
			t.Errorf("%d logins, want %d", len(s.Logins()), logins)
		}
	}
}

func TestAnHTTPProxy(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	proxy := httptest.NewServer(s) // it answers for any host
	t.Cleanup(proxy.Close)

	c := gitclone.Config{HTTP: gitclone.HTTPConfig{Proxy: http.ProxyURL(must(url.Parse(proxy.URL)))}}
	if must(open(t, "http://git.invalid/r", c).Head(bounded(t), "main")) != s.repo.Tip("main") {
		t.Error("the tip is wrong")
	}

	// Through a proxy, loopback is not this machine's.
	c.HTTP.Password = secret("password")
	wantError(t, second(open(t, proxy.URL+"/r", c).Head(bounded(t), "main")), nil, "AllowCleartext")

	c.HTTP.Transport = http.DefaultTransport
	wantError(t, second(gitclone.Open("https://git.invalid/r", c)), nil, "would ignore Proxy")
}

func TestCommitToAnUnbornDefaultBranch(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{Version2: true})
	c := write("a", "a")
	c.Branch = ""

	for name, isEmpty := range map[string]bool{"empty": true, "in use": false} {
		repo := s.Create(name)
		repo.With(func(s storage.Storer) {
			check(t, s.SetReference(plumbing.NewSymbolicReference(plumbing.HEAD, "refs/heads/trunk")))
		})
		if !isEmpty {
			repo.Write("main", "b", "b")
		}

		result, err := open(t, s.URL(name), s.config).Commit(bounded(t), c)
		if (err == nil) != isEmpty || repo.Tip("trunk") != result.Commit || result.Commit.IsZero() == isEmpty {
			t.Errorf("%s: %+v, %v", name, result, err)
		}
	}
}
