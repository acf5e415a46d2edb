package gitclone_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

func writeChart(content string) gitclone.Change {
	c := write("a.tgz", content)
	c.Write[".gitattributes"] = []byte("*.tgz filter=lfs\n")

	return c
}

func TestWhereLFSSendsCredentials(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	var seen sync.Map
	recording := func(name string, next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			seen.Store(name+": "+r.Header.Get("Authorization")+r.Header.Get("Referer"), true)
			next.ServeHTTP(w, r)
		})
	}

	// Transfers go to a store, which sends downloads on to a third host.
	cache, _ := serveTLS(t, recording("cache", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "chart") })))
	store, _ := serveTLS(t, recording("store", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.Redirect(w, r, cache, http.StatusFound)
		} else {
			s.ServeHTTP(w, r)
		}
	})))
	url, c := serveTLS(t, recording("git", s))
	s.EnableLFS(store)
	c.HTTP.Token = secret("ours")
	s.config.HTTP = c.HTTP

	must(open(t, url+"/r", c).Commit(bounded(t), writeChart("chart")))
	for _, remote := range []*gitclone.Remote{open(t, url+"/r", c), s.open(t)} {
		if got := must(remote.Read(bounded(t), "main")).Files["a.tgz"].Content; string(got) != "chart" {
			t.Errorf("read %q", got)
		}
	}

	for _, allowed := range []string{"git: Bearer ours", "store: Bearer lfs-token", "cache: "} {
		if _, ok := seen.LoadAndDelete(allowed); !ok {
			t.Errorf("never saw %q", allowed)
		}
	}
	for request := range seen.Range {
		t.Errorf("saw %q", request)
	}
}

func TestAFaultyLFSServer(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	var replacement atomic.Pointer[[2]string]
	var downloads atomic.Int64
	url, c := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		change := replacement.Load()
		if !strings.Contains(r.URL.Path, "/lfs/") || change == nil {
			s.ServeHTTP(w, r)
			return
		}
		downloads.Add(1)
		reply := httptest.NewRecorder()
		s.ServeHTTP(reply, r)
		_, _ = w.Write(bytes.ReplaceAll(reply.Body.Bytes(), []byte(change[0]), []byte(change[1])))
	}))
	s.EnableLFS(url)
	must(open(t, url+"/r", c).Commit(bounded(t), writeChart("chart")))

	for words, change := range map[string][2]string{
		"does not match": {"chart", "CHART"}, "its pointer": {"chart", "chart and more"}, "leaves it out": {`"oid":"`, `"oid":"0`},
		"batch API": {"{", "<"}, "not an HTTP URL": {"https:", "file:"}, "AllowCleartext": {"https://127.0.0.1", "http://lfs.invalid"},
	} {
		replacement.Store(&change)
		wantError(t, second(open(t, url+"/r", c).Read(bounded(t), "main")), nil, "a.tgz", words)
	}

	replacement.Store(&[2]string{"nothing", ""})
	remote := open(t, url+"/r", c)
	must(remote.Read(bounded(t), "main"))
	downloads.Store(0)
	must(remote.Read(bounded(t), "main"))
	if downloads.Load() != 0 {
		t.Error("a poll downloads the file again")
	}
}
