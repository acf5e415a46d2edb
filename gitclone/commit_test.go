package gitclone_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/storage/memory"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestCommitBytesStayTheSame(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	c := write("clusters/a/run.sh", "#!/bin/sh\n")
	c.Modes, c.Author.When = map[string]fs.FileMode{"clusters/a/run.sh": 0o755}, time.Unix(1700000000, 0).In(time.FixedZone("", 3600))
	c.Sign = gitclone.SignSSH(must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, 32)))))
	must(s.open(t).Commit(bounded(t), c))
	var encoded plumbing.MemoryObject
	check(t, s.repo.Log("main")[0].Encode(&encoded))
	got := must(io.ReadAll(must(encoded.Reader())))
	if *update {
		check(t, os.WriteFile("testdata/commit.golden", got, 0o644))
	}
	if want := must(os.ReadFile("testdata/commit.golden")); string(got) != string(want) {
		t.Errorf("commit:\n%s\nwant:\n%s", got, want)
	}
}

func TestBadChangesAreRefusedBeforeTheNetwork(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	remote := s.open(t)
	for _, path := range []string{
		"", "/a", "a//b", "..", "a/../b", "./a", ".git", "a/.git/config", ".GIT/x", ".git. /x", "git~1/x", ".git::$INDEX_ALLOCATION/x",
		".g\u200cit/x", `a\b`, `..\a`, "a\x00b", "a\nb", ".gitmodules/x", strings.Repeat("a", 5000), strings.Repeat("a/", 600) + "a",
	} {
		deletion := write("fine", "")
		deletion.Delete = []string{path}
		wantError(t, second(remote.Commit(bounded(t), write(path, ""))), nil)
		wantError(t, second(remote.Commit(bounded(t), deletion)), gitclone.ErrInvalidPath)
		if path != "./a" { // which is read as "a"
			wantError(t, second(remote.Read(bounded(t), "main", path)), gitclone.ErrInvalidPath)
		}
	}
	for words, spoil := range map[string]func(*gitclone.Change){
		`"a..b" is not`:      func(c *gitclone.Change) { c.Branch = "a..b" },
		`"refs/tags/v" is`:   func(c *gitclone.Change) { c.Branch = "refs/tags/v" },
		"needs a Name":       func(c *gitclone.Change) { c.Author.Email = "" },
		"line break":         func(c *gitclone.Change) { c.Author.Name = "a\nparent b" },
		"Message is empty":   func(c *gitclone.Change) { c.Message = " " },
		"both Write":         func(c *gitclone.Change) { c.Delete = []string{"a"} },
		"not in Write":       func(c *gitclone.Change) { c.Modes = map[string]fs.FileMode{"b": 0o755} },
		"not that of a plai": func(c *gitclone.Change) { c.Modes = map[string]fs.FileMode{"a": fs.ModeDir} },
		"stray slash":        func(c *gitclone.Change) { c.Write["b/"] = nil },
	} {
		c := write("a", "")
		spoil(&c)
		wantError(t, second(remote.Commit(bounded(t), c)), nil, words)
	}
	if len(s.Logins()) != 0 {
		t.Error("a bad change reached the server")
	}
	for _, path := range []string{".github/x", ".gitignore", "a..b", "...", "x.git/y", "-rf"} {
		must(remote.Commit(bounded(t), write(path, "")))
	}
	failing := write("a", "")
	failing.Sign = func(io.Reader) ([]byte, error) { return nil, io.ErrNoProgress }
	wantError(t, second(remote.Commit(bounded(t), failing)), io.ErrNoProgress)
}

// answer plays a receive-pack that stores nothing and reports status.
func answer(s *sshtest.Session, tip plumbing.Hash, status string) int {
	out, in := pktline.NewEncoder(s.Stdout), pktline.NewScanner(s.Stdin)
	_ = out.EncodeString(tip.String()+" refs/heads/main\x00report-status\n", "")
	for in.Scan() && len(in.Bytes()) > 0 {
		continue
	}
	_ = packfile.UpdateObjectStorage(memory.NewStorage(), s.Stdin)
	_ = out.EncodeString("unpack ok\n", status+"\n", "")
	return 0
}

func TestWhatBecomesOfAPush(t *testing.T) {
	t.Parallel()
	type push struct {
		*sshtest.Session
		repo   *gittest.Repo
		serve  func() int
		cancel func()
	}
	overtake := func(p push) { p.repo.Write("main", "theirs", "theirs") }
	for name, tc := range map[string]struct {
		first             func(push) int // the later pushes are served as usual
		attempts, commits int
		want              error
		words             string
	}{
		"overtaken before the push": {func(p push) int { overtake(p); return p.serve() }, 2, 3, nil, ""},
		"overtaken during the push": {func(p push) int {
			p.repo.SetHook(func(string) error { overtake(p); p.repo.SetHook(nil); return nil })
			return p.serve()
		}, 2, 3, nil, ""},
		"built upon at once": {func(p push) int { defer overtake(p); return p.serve() }, 1, 3, nil, ""},
		"the ref is locked for a moment": {func(p push) int {
			return answer(p.Session, p.repo.Tip("main"), "ng refs/heads/main cannot lock ref")
		}, 2, 2, nil, ""},
		"hung up before it was stored": {func(p push) int {
			p.Stdin = io.TeeReader(p.Stdin, writerFunc(func([]byte) (int, error) { p.HangUp(); return 0, io.ErrClosedPipe }))
			return p.serve()
		}, 2, 2, nil, ""},
		"hung up after it was stored and built upon": {func(p push) int {
			p.Stdout = cutAt(p.Stdout, "unpack", func() { overtake(p); p.HangUp() })
			return p.serve()
		}, 1, 3, nil, ""},
		"cancelled after it was stored": {func(p push) int {
			p.Stdout = cutAt(p.Stdout, "unpack", func() { p.cancel(); <-p.Context.Done() })
			return p.serve()
		}, 1, 2, gitclone.ErrUnconfirmed, "context canceled"},
		"accepted and dropped": {func(p push) int {
			return answer(p.Session, p.repo.Tip("main"), "ok refs/heads/main")
		}, 1, 1, gitclone.ErrUnconfirmed, "does not hold it"},
		"a branch rule": {func(p push) int {
			defer fmt.Fprintln(p.Stderr, "use a pull request")
			return answer(p.Session, p.repo.Tip("main"), "ng refs/heads/main TF402455")
		}, 1, 1, nil, "(TF402455): use a pull request"},
		"a hook refuses while another writer lands": {func(p push) int {
			p.repo.SetHook(func(string) error { overtake(p); return errors.New("no") })
			return p.serve()
		}, 1, 2, nil, "hook declined"},
		"a read-only key": {func(p push) int {
			fmt.Fprintln(p.Stderr, "ERROR: this key is read only")
			return 1
		}, 1, 1, gitclone.ErrAuth, "read only"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithCancel(bounded(t))
			defer cancel()
			s := interceptFirstPush(t, func(s server, session *sshtest.Session, serve func() int) int {
				return tc.first(push{session, s.repo, serve, cancel})
			})
			result, err := s.open(t).Commit(ctx, write("mine", "mine"))
			if tc.words != "" {
				wantError(t, err, tc.want, tc.words)
			} else if check(t, err); s.repo.Files("main")["mine"].Content != "mine" {
				t.Error("the file is not on the branch")
			}
			named := tc.words == "" || errors.Is(err, gitclone.ErrUnconfirmed)
			if n := len(s.repo.Log("main")); result.Attempts != tc.attempts || n != tc.commits || result.Changed != (err == nil) || result.Commit.IsZero() == named {
				t.Errorf("result = %+v with %d commits; want %d attempts and %d commits", result, n, tc.attempts, tc.commits)
			}
		})
	}
}

// interceptFirstPush starts a server that leaves its first push to first, and
// serves all else as usual.
func interceptFirstPush(t *testing.T, first func(s server, push *sshtest.Session, serve func() int) int) server {
	var pending atomic.Pointer[server]
	s := start(t, gittest.Options{Intercept: func(session *sshtest.Session, serve func() int) int {
		if strings.Contains(session.Command, "receive") {
			if s := pending.Swap(nil); s != nil {
				return first(*s, session, serve)
			}
		}
		return serve()
	}})
	pending.Store(&s)
	return s
}

func TestOnlyWhatChangedIsFetchedAgain(t *testing.T) {
	t.Parallel()
	var sent atomic.Int64
	s := start(t, gittest.Options{Filter: true, Intercept: func(s *sshtest.Session, serve func() int) int {
		s.Stdout = io.MultiWriter(writerFunc(func(p []byte) (int, error) { sent.Add(int64(len(p))); return len(p), nil }), s.Stdout)
		return serve()
	}})
	s.repo.Write("main", "large", noise(100_000))
	remote := s.open(t)
	step := func(what string, large bool, err error) {
		if n := sent.Swap(0); err != nil || n > 50_000 != large {
			t.Errorf("%s: %d bytes, %v", what, n, err)
		}
	}
	step("a commit needs no contents", false, second(remote.Commit(bounded(t), write("a", "a"))))
	step("the first read", true, second(remote.Read(bounded(t), "main")))
	s.repo.Write("main", "b", "b")
	step("a later commit", false, second(remote.Commit(bounded(t), write("c", "c"))))
	s.repo.Write("main", "d", "d")
	step("a later read", false, second(remote.Read(bounded(t), "main")))
}

func noise(n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

// behindAGateway answers a push with status, and lets it land after the first look at the branch.
func behindAGateway(t *testing.T, s server, status int, builtUpon bool) *gitclone.Remote {
	var held atomic.Pointer[http.Request]
	var lists atomic.Int64
	url, config := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/r/git-receive-pack" {
			held.Store(httptest.NewRequest(r.Method, r.URL.Path, bytes.NewReader(must(io.ReadAll(r.Body)))))
			http.Error(w, "A timeout occurred", status)
			return
		}
		if push := held.Load(); push != nil && lists.Add(1) == 2 {
			if s.ServeHTTP(httptest.NewRecorder(), push); builtUpon {
				s.repo.Write("main", "theirs", "theirs")
			}
		}
		s.ServeHTTP(w, r)
	}))
	return open(t, url+"/r", config)
}

// A caller that took this for ErrConflict would make its edit twice.
func TestAPushThatLandsLateIsNoConflict(t *testing.T) {
	t.Parallel()
	for _, builtUpon := range []bool{false, true} {
		s := start(t, gittest.Options{})
		remote := behindAGateway(t, s, http.StatusGatewayTimeout, builtUpon)
		c := write("mine", "mine")
		c.Parent = new(s.repo.Tip("main"))
		result, err := remote.Commit(bounded(t), c)
		log := s.repo.Log("main")
		if errors.Is(err, gitclone.ErrConflict) || !errors.Is(err, gitclone.ErrUnconfirmed) || result.Changed || result.Commit != log[len(log)-2].Hash {
			t.Errorf("built upon: %t; result = %+v, %v", builtUpon, result, err)
		}
	}
}

// The push lands after the first look at the branch, and is built upon.
func TestAnEditThatLandsLateIsNotMadeTwice(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	remote := behindAGateway(t, s, http.StatusGatewayTimeout, true)
	calls := 0
	result, err := remote.Edit(bounded(t), "main", nil, func(now gitclone.Snapshot) (gitclone.Change, error) {
		calls++
		c := write("README", string(now.Files["README"].Content)+"more\n")
		c.Branch = ""
		return c, nil
	})
	wantError(t, err, gitclone.ErrUnconfirmed)
	if calls != 1 || errors.Is(err, gitclone.ErrConflict) || result.Commit != s.repo.Log("main")[1].Hash {
		t.Errorf("%d calls; result = %+v, %v", calls, result, err)
	}
}

// The push is lost, and meanwhile a rival makes the same edit. With the same message
// that is the very same commit, and it must not count for both.
func TestALostPushBesideARivalsEdit(t *testing.T) {
	t.Parallel()
	appendAs := func(message string) func(gitclone.Snapshot) (gitclone.Change, error) {
		return func(now gitclone.Snapshot) (gitclone.Change, error) {
			c := write("log", string(now.Files["log"].Content)+"x")
			c.Branch, c.Message, c.Author.When = "", message, time.Unix(1700000000, 0)
			return c, nil
		}
	}
	for message, want := range map[string]string{"By b": "xx", "By a": "x"} {
		s := interceptFirstPush(t, func(s server, push *sshtest.Session, serve func() int) int {
			push.Stdin = io.TeeReader(push.Stdin, writerFunc(func([]byte) (int, error) {
				defer push.HangUp()
				rival := must(gitclone.Open(s.url, s.config))
				defer rival.Close()
				must(rival.Edit(bounded(t), "main", nil, appendAs(message)))
				return 0, io.ErrClosedPipe
			}))
			return serve()
		})
		result, err := s.open(t).Edit(bounded(t), "main", nil, appendAs("By a"))
		if got := s.repo.Files("main")["log"].Content; errors.Is(err, gitclone.ErrUnconfirmed) != (want == "x") || result.Changed != (want == "xx") || got != want || result.Commit != s.repo.Tip("main") {
			t.Errorf("the rival's message is %q: log = %q, want %q; %+v, %v", message, got, want, result, err)
		}
	}
}

// GitHub names the branch in its reason for a lost race.
func TestARaceOnABranchCalledHook(t *testing.T) {
	t.Parallel()
	s := interceptFirstPush(t, func(s server, push *sshtest.Session, _ func() int) int {
		s.repo.Write("web-hook", "theirs", "theirs")
		return answer(push, s.repo.Tip("main"), "ng refs/heads/web-hook cannot lock ref 'refs/heads/web-hook': reference already exists")
	})
	c := write("mine", "mine")
	c.Branch = "web-hook"
	result, err := s.open(t).Commit(bounded(t), c)
	if files := s.repo.Files("web-hook"); err != nil || result.Attempts != 2 || len(files) != 2 {
		t.Errorf("result = %+v, %v; the branch holds %v", result, err, files)
	}
}
