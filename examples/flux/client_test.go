package flux_test

// These tests do not import Flux's gogit, which changes go-git for the whole process.
// Those beside it are in the folder comparison.

import (
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/git"
	"github.com/fluxcd/pkg/git/repository"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	protocols "github.com/go-git/go-git/v5/plumbing/transport/client"

	"github.com/latchkey/latchkey/examples/flux"
	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/gitclone/gitclonetest"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var tipOfMain = repository.CloneConfig{CheckoutStrategy: repository.CheckoutStrategy{Branch: "main"}, ShallowClone: true}

func start(t *testing.T, o gitclonetest.Options) *gitclonetest.Server {
	o.Files = map[string][]byte{"app.yaml": []byte("image: 1")}
	s := must(gitclonetest.Start(o))
	t.Cleanup(s.Close)
	return s
}

// connect logs in with what a Kubernetes Secret would hold.
func connect(t *testing.T, s *gitclonetest.Server, options ...flux.Option) repository.Client {
	auth := must(git.NewAuthOptions(*must(url.Parse(s.URL)), map[string][]byte{"identity": s.PrivateKey(), "known_hosts": s.KnownHosts()}))
	c := must(flux.NewClient(t.TempDir(), auth, options...))
	t.Cleanup(c.Close)
	return c
}

func commit(c repository.Client, path, content string) (string, error) {
	return c.Commit(git.Commit{Author: git.Signature{Name: "Bot", Email: "bot@example.com"}, Message: "Update"},
		repository.WithFiles(map[string]io.Reader{path: strings.NewReader(content)}))
}

func update(t *testing.T, s *gitclonetest.Server, c repository.Client) {
	t.Helper()
	must(c.Clone(t.Context(), s.URL, tipOfMain))
	hash := must(commit(c, "app.yaml", "image: 2"))
	check(t, c.Push(t.Context(), repository.PushConfig{}))
	if got := s.Head("main").String(); got != hash || string(s.Files("main")["app.yaml"]) != "image: 2" {
		t.Errorf("main is at %s with %q, want %s", got, s.Files("main"), hash)
	}
}

func TestAzureWithNoGlobalChanged(t *testing.T) {
	s := start(t, gitclonetest.Options{Azure: true})
	proposal := must(s.Commit("proposal", map[string][]byte{"other.yaml": nil}))
	c := connect(t, s, flux.WithSingleBranch(false))
	update(t, s, c)
	// A second fetch is what Flux's client cannot do there.
	check(t, c.SwitchBranch(t.Context(), "proposal"))
	if got := must(c.Head()); got != proposal.String() {
		t.Errorf("HEAD is %s, want %s", got, proposal)
	}
	if got := transport.UnsupportedCapabilities; !slices.Contains(got, capability.MultiACK) || git.HostKeyAlgos != nil {
		t.Errorf("a global was changed: %v, %v", got, git.HostKeyAlgos)
	}
}

func TestThroughABastionAndNeverThroughGoGit(t *testing.T) {
	installed := protocols.Protocols
	protocols.Protocols = nil
	t.Cleanup(func() { protocols.Protocols = installed })

	s, bastion := start(t, gitclonetest.Options{}), must(sshxtest.Start(sshxtest.Options{}))
	t.Cleanup(bastion.Close)
	update(t, s, connect(t, s, flux.WithConfig(func(c *gitclone.Config) { c.SSH.DialContext = sshx.Jump(bastion.Addr, bastion.Config()) })))
	if got := bastion.Logins(); got != 1 {
		t.Errorf("%d logins to the bastion, want 1", got)
	}
}

func TestLastObservedCommitFetchesNothing(t *testing.T) {
	s, cfg := start(t, gitclonetest.Options{}), tipOfMain
	cfg.LastObservedCommit = "main@sha1:" + s.Head("main").String()
	c := connect(t, s)
	got := must(c.Clone(t.Context(), s.URL, cfg))
	if files := must(os.ReadDir(c.Path())); got.String() != cfg.LastObservedCommit || git.IsConcreteCommit(*got) || s.Downloads() != 0 || len(files) != 0 {
		t.Errorf("%+v after %d downloads, with %d files", got, s.Downloads(), len(files))
	}
}

func TestGitclonesErrorsComeThrough(t *testing.T) {
	s := start(t, gitclonetest.Options{})
	c := connect(t, s)
	must(c.Clone(t.Context(), s.URL, tipOfMain))
	must(commit(c, "app.yaml", "image: 2"))
	s.Refuse("frozen")
	if rejected, ok := errors.AsType[*gitclone.RejectedError](c.Push(t.Context(), repository.PushConfig{})); !ok || rejected.Message != "frozen" {
		t.Errorf("a hook's refusal is %v", rejected)
	}
	s.Refuse("")
	check(t, s.Rival("main", map[string][]byte{"other.yaml": nil}))
	if err := c.Push(t.Context(), repository.PushConfig{}); !errors.Is(err, gitclone.ErrConflict) {
		t.Errorf("a lost race is %v", err)
	}
	c.Close()
	if err := c.Push(t.Context(), repository.PushConfig{}); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestCommitWritesOnlyToTheWorktree(t *testing.T) {
	s, outside := start(t, gitclonetest.Options{}), t.TempDir()
	c := connect(t, s)
	must(c.Clone(t.Context(), s.URL, tipOfMain))
	for link, target := range map[string]string{"inside": ".git", "outside": outside, "dangling": ".git/new"} {
		check(t, os.Symlink(target, filepath.Join(c.Path(), link)))
	}
	for _, path := range []string{".git/new", "a/../.GIT/new", "inside/new", "dangling", "outside/new", "../new", outside + "/new"} {
		if _, err := commit(c, path, "x"); err == nil {
			t.Errorf("%s was written", path)
		}
	}
	for _, dir := range []string{filepath.Join(c.Path(), ".git"), outside, filepath.Dir(c.Path())} {
		if _, err := os.Stat(filepath.Join(dir, "new")); err == nil {
			t.Errorf("a file was written in %s", dir)
		}
	}
}

func TestBadAuthOptions(t *testing.T) {
	for want, auth := range map[string]git.AuthOptions{
		"transport":        {},
		"at the same time": {Transport: git.HTTPS, Password: "a", BearerToken: "b"},
		"key":              {Transport: git.SSH, Identity: []byte("nonsense")},
	} {
		if _, err := flux.NewClient(t.TempDir(), &auth); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want it to mention %q", err, want)
		}
	}
}

func TestAClientThatIsNeverClosedHangsUp(t *testing.T) {
	// gitclone's own tests show that a Remote keeps to this.
	connect(t, start(t, gitclonetest.Options{}), flux.WithConfig(func(c *gitclone.Config) {
		if c.IdleTimeout <= 0 || c.IdleTimeout > 30*time.Second {
			t.Errorf("IdleTimeout = %v", c.IdleTimeout)
		}
	}))
}
