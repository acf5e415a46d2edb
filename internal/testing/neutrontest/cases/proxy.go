package cases

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A Hook answers a request in Neutron's place, or passes it to forward. Requests
// are numbered from 1 since the hook was set.
type Hook func(n int, w http.ResponseWriter, r *http.Request, forward http.Handler)

// A Proxy stands between the client under test and Neutron.
type Proxy struct {
	*httptest.Server
	mu       sync.Mutex
	requests []string
	hook     Hook
}

// NewProxy forwards to the root of target until the test ends.
func NewProxy(tb testing.TB, target string) *Proxy {
	u, err := url.Parse(target)
	if err != nil {
		tb.Fatal(err)
	}
	transport := &http.Transport{}
	forward := &httputil.ReverseProxy{
		// Links to further pages then name a host that the client must not use.
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: u.Scheme, Host: u.Host}) },
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	p := &Proxy{}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		p.requests = append(p.requests, r.Method+" "+strings.TrimPrefix(r.URL.Path, "/v2.0/"))
		n, hook := len(p.requests), p.hook
		p.mu.Unlock()
		if hook == nil {
			forward.ServeHTTP(w, r)
		} else {
			hook(n, w, r, forward)
		}
	}))
	tb.Cleanup(func() {
		p.Close()
		transport.CloseIdleConnections()
	})
	return p
}

// Intercept forgets the requests so far, and sets the hook, which may be nil.
func (p *Proxy) Intercept(h Hook) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests, p.hook = nil, h
}

// Before runs f ahead of the first request that starts like "PUT ports/".
func (p *Proxy) Before(request string, f func()) {
	var once sync.Once
	p.Intercept(func(_ int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasPrefix(r.Method+" "+strings.TrimPrefix(r.URL.Path, "/v2.0/"), request) {
			once.Do(f)
		}
		forward.ServeHTTP(w, r)
	})
}

// Requests lists what came through, each like "GET ports".
func (p *Proxy) Requests() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// Writes lists the requests other than GETs.
func (p *Proxy) Writes() []string {
	return slices.DeleteFunc(p.Requests(), func(r string) bool { return strings.HasPrefix(r, "GET ") })
}

// HangUp closes the connection of the request that is being answered.
func HangUp() { panic(http.ErrAbortHandler) }
