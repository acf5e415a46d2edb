package gitclone_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/memory"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

func TestOneConnectionIsKeptAndRedialled(t *testing.T) {
	t.Parallel()
	s, ctx := start(t, gittest.Options{}), bounded(t)
	remote := s.open(t)
	if s.Connections() != 0 {
		t.Error("Open connected")
	}
	must(remote.Commit(ctx, write("a", "a")))
	wantError(t, second(remote.Head(ctx, "nope")), gitclone.ErrRefNotFound)
	must(remote.CloneInMemory(ctx, gitclone.CloneOptions{}))
	s.Drop()
	must(remote.Commit(ctx, write("b", "b")))
	if n := len(s.Logins()); n != 2 {
		t.Errorf("%d logins, want one before the drop and one after", n)
	}
	check(t, remote.Close())
	wantError(t, second(remote.List(ctx)), net.ErrClosed)
	eventually(t, "the connection closes", func() bool { return s.Connections() == 0 })
}

func TestBastion(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	hop := must(sshtest.Start(sshtest.Options{HostKeys: []ssh.Signer{hostKey}, Authorized: []ssh.PublicKey{userKey.PublicKey()}, Forward: true}))
	defer hop.Close()
	bastion := must(sshx.Dial(bounded(t), hop.Addr, sshx.Config{User: "jump", Signers: []ssh.Signer{userKey}, KnownHosts: must(sshx.ParseKnownHosts(hop.KnownHosts()))}))
	url, config := serveTLS(t, s)
	s.config.SSH.DialContext, config.HTTP.DialContext = bastion.DialContext, bastion.DialContext
	remotes := []*gitclone.Remote{s.open(t), open(t, url+"/r", config)}
	for _, remote := range remotes {
		must(remote.Commit(bounded(t), write("a", remote.String())))
	}
	bastion.Close()
	for _, remote := range remotes {
		wantError(t, second(remote.List(bounded(t))), nil) // so the bastion was the route
	}
}

func TestTheServersWordsAreKept(t *testing.T) {
	t.Parallel()
	for words, want := range map[string]error{
		gittest.BrownoutMessage:                                            nil,
		"ERROR: Repository not found.":                                     gitclone.ErrRepositoryNotFound,
		"remote: TF401019: no such name\nremote: or no rights":             gitclone.ErrRepositoryNotFound,
		"remote: Public key authentication failed.":                        gitclone.ErrAuth,
		"ERROR: Permission to org/r.git denied to deploy key":              gitclone.ErrAuth,
		"sh: 1: git-upload-pack: not found\n" + strings.Repeat("x", 20000): nil,
	} {
		s := start(t, gittest.Options{Intercept: func(s *sshtest.Session, _ func() int) int {
			fmt.Fprintln(s.Stderr, words)
			return 1
		}})
		_, err := s.open(t).List(bounded(t))
		wantError(t, err, want)
		if said, ok := errors.AsType[*gitclone.ServerError](err); !ok || said.Message != words || want == nil && errors.Is(err, gitclone.ErrRepositoryNotFound) {
			t.Errorf("error = %.200v, want only the words %.200q", err, words)
		}
	}
	s := start(t, gittest.Options{})
	s.config.SSH.Signers = []ssh.Signer{newKey()}
	wantError(t, second(s.open(t).List(bounded(t))), gitclone.ErrAuth)
}

// cutAt passes on what is written up to and with marker, and then calls fault.
func cutAt(w io.Writer, marker string, fault func()) io.Writer {
	cut := false
	return writerFunc(func(p []byte) (int, error) {
		i := bytes.Index(p, []byte(marker))
		if !cut && i < 0 {
			return w.Write(p)
		}
		if !cut {
			cut = true
			_, _ = w.Write(p[:min(len(p), i+len(marker)+10)])
			fault()
		}
		return 0, io.ErrClosedPipe
	})
}

func tree(dir string) (names []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && path != dir {
			names = append(names, path)
		}
		return nil
	})
	return names
}

// TestMain fails if a goroutine is left behind.
func TestServersThatStallOrHangUp(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"ssh", "https"} {
		for _, fault := range []string{"stall", "hang up", "end quietly"} {
			t.Run(scheme+"/"+fault, func(t *testing.T) {
				t.Parallel()
				type trap struct {
					marker string
					cancel func()
				}
				var armed atomic.Pointer[trap]
				spring := func(ctx context.Context, w io.Writer, hangUp func()) io.Writer {
					trap := armed.Load()
					if trap == nil {
						return w
					}
					return cutAt(w, trap.marker, func() {
						switch fault {
						case "stall":
							time.AfterFunc(5*time.Millisecond, trap.cancel)
							<-ctx.Done()
						case "hang up":
							hangUp()
						}
					})
				}
				s := start(t, gittest.Options{Intercept: func(s *sshtest.Session, serve func() int) int {
					s.Stdout, s.Stderr = spring(s.Context, s.Stdout, s.HangUp), io.Discard
					serve()
					return 0
				}})
				if inner := s; scheme == "https" {
					s.url, s.config = serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						reply := httptest.NewRecorder()
						inner.ServeHTTP(reply, r)
						w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
						_, _ = reply.Body.WriteTo(spring(r.Context(), writerFunc(func(p []byte) (int, error) {
							defer w.(http.Flusher).Flush()
							return w.Write(p)
						}), func() { panic(http.ErrAbortHandler) }))
					}))
					s.url += "/r"
				}
				remote, empty, clone := s.open(t), t.TempDir(), t.TempDir()
				repo := must(remote.Clone(bounded(t), clone, gitclone.CloneOptions{}))
				old, files := s.repo.Tip("main"), len(tree(clone))
				tip := s.repo.Write("main", "new", "new")
				for marker, calls := range map[string][]func(context.Context) error{
					"HEAD": {
						func(ctx context.Context) error { return second(remote.List(ctx)) },
						func(ctx context.Context) error { return second(remote.Head(ctx, "main")) },
					},
					"PACK": {
						func(ctx context.Context) error { return second(remote.Read(ctx, "main")) },
						func(ctx context.Context) error { return second(remote.Commit(ctx, write("a", "a"))) },
						func(ctx context.Context) error { return second(remote.Fetch(ctx, repo, gitclone.FetchOptions{})) },
						func(ctx context.Context) error { return second(remote.CloneInMemory(ctx, gitclone.CloneOptions{})) },
						func(ctx context.Context) error {
							return second(remote.Clone(ctx, filepath.Join(empty, "a", "b"), gitclone.CloneOptions{}))
						},
					},
				} {
					for i, call := range calls {
						ctx, cancel := context.WithCancel(bounded(t))
						armed.Store(&trap{marker, cancel})
						if err := call(ctx); err == nil || errors.Is(err, context.Canceled) != (fault == "stall") || errors.Is(err, context.DeadlineExceeded) {
							t.Errorf("call %d cut at %s: error = %v", i, marker, err)
						}
						cancel()
					}
				}
				armed.Store(nil)
				if got := must(repo.Reference("refs/remotes/origin/main", false)).Hash(); got != old || len(tree(clone)) != files || len(tree(empty)) != 0 || s.repo.Tip("main") != tip {
					t.Errorf("the failures left a ref at %v, or files: %v %v", got, tree(clone), tree(empty))
				}
				if got := must(remote.Fetch(bounded(t), repo, gitclone.FetchOptions{Ref: "main"})).Commit; got != tip {
					t.Errorf("afterwards Fetch got %v, want %v", got, tip)
				}
				remote.Close()
				eventually(t, "the connections close", func() bool { return s.Connections() == 0 })
			})
		}
	}
}

func TestDeadlineCoversTheHandshakeAndTheQueue(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	dialled := make(chan bool, 9)
	s.config.SSH.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		dialled <- true
		return silentPeer(ctx, "", "")
	}
	s.config.HTTP.DialContext = s.config.SSH.DialContext
	for _, url := range []string{s.url, "https://" + s.Addr + "/r"} {
		remote, done := open(t, url, s.config), make(chan error)
		short := func() {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			defer cancel()
			wantError(t, second(remote.List(ctx)), context.DeadlineExceeded)
		}
		go func() { done <- second(remote.List(bounded(t))) }()
		<-dialled
		short() // waits for its turn
		remote.Close()
		wantError(t, <-done, net.ErrClosed)
		remote = open(t, url, s.config)
		short()
		for len(dialled) > 0 {
			<-dialled
		}
	}
}

func TestFilesThatAppearDuringACloneStay(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	for name, want := range map[string]error{"README": fs.ErrExist, "notes": context.Canceled} {
		dir := filepath.Join(t.TempDir(), "new")
		ctx, cancel := context.WithCancel(bounded(t))
		_, err := s.open(t).Clone(ctx, dir, gitclone.CloneOptions{Progress: writerFunc(func(p []byte) (int, error) {
			if name == "notes" {
				cancel()
			}
			return len(p), os.WriteFile(filepath.Join(dir, name), []byte("mine"), 0o600)
		})})
		cancel()
		wantError(t, err, want)
		if got := tree(dir); len(got) != 1 || string(must(os.ReadFile(got[0]))) != "mine" {
			t.Errorf("the folder holds %v, want only the user's %s", got, name)
		}
	}
}

func TestMissingObjectsMoveNoRef(t *testing.T) {
	t.Parallel()
	for name, pick := range map[string]func(*object.Commit) plumbing.Hash{
		"parent": func(c *object.Commit) plumbing.Hash { return c.ParentHashes[0] },
		"tree":   func(c *object.Commit) plumbing.Hash { return c.TreeHash },
		"file":   func(c *object.Commit) plumbing.Hash { return must(c.File("b")).Hash },
	} {
		s := start(t, gittest.Options{})
		remote := s.open(t)
		repo := must(remote.Clone(bounded(t), t.TempDir(), gitclone.CloneOptions{}))
		old := s.repo.Tip("main")
		s.repo.Write("main", "a", "a")
		s.repo.Write("main", "b", "b")
		lost := pick(s.repo.Log("main")[0])
		s.repo.With(func(store storage.Storer) { delete(store.(*memory.Storage).Objects, lost) })
		for range 2 { // what arrived the first time must not pass for whole
			wantError(t, second(remote.Fetch(bounded(t), repo, gitclone.FetchOptions{})), nil, "lacks the object "+lost.String())
		}
		if got := must(repo.Reference("refs/remotes/origin/main", false)).Hash(); got != old {
			t.Errorf("without a %s the ref moved to %v", name, got)
		}
		dir := t.TempDir()
		wantError(t, second(remote.Clone(bounded(t), dir, gitclone.CloneOptions{})), nil, "lacks the object "+lost.String())
		wantError(t, second(remote.CloneInMemory(bounded(t), gitclone.CloneOptions{})), nil, "lacks the object "+lost.String())
		if left := tree(dir); len(left) != 0 {
			t.Errorf("without a %s the clone left %v", name, left)
		}
	}
}

func TestADamagedPackIsRefused(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{Intercept: func(s *sshtest.Session, serve func() int) int {
		out := s.Stdout
		s.Stdout = writerFunc(func(p []byte) (int, error) {
			if p = bytes.Clone(p); bytes.Contains(p, []byte("PACK")) {
				p[len(p)-1] ^= 1 // in the checksum
			}
			return out.Write(p)
		})
		return serve()
	}})
	wantError(t, second(s.open(t).Read(bounded(t), "main")), nil, "pack")
	wantError(t, second(s.open(t).Clone(bounded(t), t.TempDir(), gitclone.CloneOptions{})), nil, "pack")
}

func TestFetchOptionsAndSettings(t *testing.T) {
	t.Parallel()
	s, ctx := start(t, gittest.Options{}), bounded(t)
	remote := s.open(t)
	repo := must(git.PlainInit(t.TempDir(), true))
	s.repo.Write("a/b", "x", "x")
	if got := must(remote.Fetch(ctx, repo, gitclone.FetchOptions{})).Updates; len(got) != 2 {
		t.Errorf("without an origin: %v, want both branches", got)
	}
	s.repo.SetRef("refs/heads/a/b", plumbing.ZeroHash)
	s.repo.Write("a", "x", "x")
	wantError(t, second(remote.Fetch(ctx, repo, gitclone.FetchOptions{})), nil, "Prune")
	if got := must(remote.Fetch(ctx, repo, gitclone.FetchOptions{Prune: true})).Updates; len(got) != 2 {
		t.Errorf("a taking the place of a/b: %v", got)
	}
	must(repo.CreateRemote(&config.RemoteConfig{Name: "origin", URLs: []string{s.url}, Fetch: []config.RefSpec{"+refs/*:refs/*"}}))
	for words, err := range map[string]error{
		"local branches":      second(remote.Fetch(ctx, repo, gitclone.FetchOptions{})),
		"is nil":              second(remote.Fetch(ctx, nil, gitclone.FetchOptions{})),
		"beside Unshallow":    second(remote.Fetch(ctx, repo, gitclone.FetchOptions{Depth: 1, Unshallow: true})),
		"Depth is negative":   second(remote.CloneInMemory(ctx, gitclone.CloneOptions{Depth: -1})),
		"not named":           second(remote.Clone(ctx, "", gitclone.CloneOptions{})),
		"must come from Open": second(new(gitclone.Remote).List(ctx)),
	} {
		wantError(t, err, nil, words)
	}
}

func TestScan(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	if got := must(gitclone.Scan(bounded(t), "[git@"+s.Addr+"]:r", sshx.Config{})).KnownHosts; !bytes.Equal(got, s.KnownHosts()) {
		t.Errorf("known_hosts = %q, want %q", got, s.KnownHosts())
	}
	wantError(t, second(gitclone.Scan(bounded(t), "https://"+s.Addr+"/r", sshx.Config{})), nil, "only an SSH URL")
}
