package gitclone_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
)

func TestACallCostsWhatWasAskedFor(t *testing.T) {
	t.Parallel()
	var sent atomic.Int64
	s, ctx := start(t, gittest.Options{Version2: true, Filter: true, Intercept: func(s *sshtest.Session, serve func() int) int {
		s.Stdout = io.MultiWriter(writerFunc(func(p []byte) (int, error) { sent.Add(int64(len(p))); return len(p), nil }), s.Stdout)
		return serve()
	}}), bounded(t)
	old := s.repo.Tip("main")
	s.repo.Commit("main", map[string]gittest.File{"large": {Content: noise(20_000)}, "apps/a": {Content: "a"}})
	for i := range 300 {
		s.repo.SetRef(plumbing.ReferenceName(fmt.Sprintf("refs/pull/%d/head", i)), s.repo.Tip("main"))
	}
	shallow := must(s.open(t).Clone(ctx, t.TempDir(), gitclone.CloneOptions{Depth: 1}))
	s.repo.Write("main", "apps/a", "b")
	for job, call := range map[string]func(*gitclone.Remote) error{
		"a poll":          func(r *gitclone.Remote) error { return second(r.Head(ctx, "main")) },
		"a folder":        func(r *gitclone.Remote) error { return second(r.Read(ctx, "main", "apps")) },
		"a description":   func(r *gitclone.Remote) error { return second(r.Describe(ctx, "main")) },
		"a shallow fetch": func(r *gitclone.Remote) error { return second(r.Fetch(ctx, shallow, gitclone.FetchOptions{Depth: 1})) },
		"an older commit": func(r *gitclone.Remote) error { return second(r.Read(ctx, old.String())) },
		"an edit": func(r *gitclone.Remote) error {
			return second(r.Edit(ctx, "main", []string{"apps"}, func(gitclone.Snapshot) (gitclone.Change, error) { return gitclone.Change{}, nil }))
		},
	} {
		sent.Store(0)
		if err := call(s.open(t)); err != nil || sent.Load() > 2000 {
			t.Errorf("%s: %d bytes, %v", job, sent.Load(), err)
		}
	}
}

func TestAPollOverHTTPIsOneRequest(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	var downgraded atomic.Bool
	s := start(t, gittest.Options{Version2: true})
	url, c := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); downgraded.Load() {
			r.Header.Del("Git-Protocol")
		}
		s.ServeHTTP(w, r)
	}))
	remote := open(t, url+"/r", c)
	for i, want := range []int64{2, 1, 1, 2, 1} {
		downgraded.Store(i >= 3)
		if tip := s.repo.Write("main", "n", fmt.Sprint(i)); must(remote.Head(bounded(t), "main")) != tip || requests.Swap(0) != want {
			t.Errorf("poll %d is stale, or did not take %d requests", i, want)
		}
	}
}

func TestOnlyTheCompressedPackHasToFit(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	s.config.MaxMemory = 300_000
	s.repo.Write("main", "zeros", strings.Repeat("0", 3<<20))
	remote := s.open(t)
	// Each version fits, and the kept one has to make way for the next.
	for i := range 3 {
		s.repo.Write("main", "noise", noise(200_000+i))
		if got := must(remote.Read(bounded(t), "main", "README")).Files["README"].Content; string(got) != "hello\n" {
			t.Errorf("read %q", got)
		}
	}
	s.repo.Write("main", "noise", noise(400_000))
	wantError(t, second(remote.Read(bounded(t), "main", "README")), nil, "MaxMemory")
}
