package gitclonetest_test

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/gitclone/gitclonetest"
	"github.com/latchkey/latchkey/sshx"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func files(paths ...string) map[string][]byte {
	result := map[string][]byte{}
	for _, path := range paths {
		result[path] = []byte(path)
	}
	return result
}

func write(paths ...string) gitclone.Change {
	return gitclone.Change{Branch: "main", Message: "Write", Author: object.Signature{Name: "Bot", Email: "bot@example.com"}, Write: files(paths...)}
}

func open(t *testing.T, url string, c gitclone.Config) *gitclone.Remote {
	remote := must(gitclone.Open(url, c))
	t.Cleanup(func() { remote.Close() })
	return remote
}

func start(t *testing.T, o gitclonetest.Options) (*gitclonetest.Server, *gitclone.Remote) {
	s := must(gitclonetest.Start(o))
	t.Cleanup(s.Close)
	return s, open(t, s.URL, s.Config())
}

func TestEachKindStartsEmptyAndTakesACommit(t *testing.T) {
	for name, o := range map[string]gitclonetest.Options{"ssh": {}, "https": {HTTPS: true}, "ssh on Azure": {Azure: true}, "https on Azure": {HTTPS: true, Azure: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, remote := start(t, o)
			equal(t, "scheme", must(url.Parse(s.URL)).Scheme, strings.Fields(name)[0])
			equal(t, "refs", len(must(remote.List(t.Context()))), 0)
			commit := must(remote.Commit(t.Context(), write("a/b"))).Commit
			equal(t, "files", s.Files("main"), files("a/b"))
			equal(t, "pushes", s.Pushes(), []string{"refs/heads/main"})
			if log := s.Log("main"); len(log) != 1 || log[0].Hash != commit || log[0].Message != "Write\n" || log[0].Author.Name != "Bot" {
				t.Errorf("log = %v", log)
			}
			before := s.Downloads()
			equal(t, "head", must(remote.Head(t.Context(), "")), s.Head("main"))
			equal(t, "downloads for Head", s.Downloads()-before, 0)
			must(remote.CloneInMemory(t.Context(), gitclone.CloneOptions{}))
			equal(t, "downloads for a clone", s.Downloads()-before, 1)
		})
	}
}

func TestSeeding(t *testing.T) {
	s, remote := start(t, gitclonetest.Options{Files: files("a", "d/e")})
	commit := must(s.Commit("next", files("b")))
	equal(t, "Tag", s.Tag("v1", "next"), nil)
	if got := must(remote.Describe(t.Context(), "v1")); got.Tag == nil || got.Commit.Hash != commit {
		t.Errorf("v1 = %+v, want an annotated tag on %s", got, commit)
	}
	equal(t, "next", s.Files("next"), files("a", "b", "d/e"))
	equal(t, "main", s.Files("main"), files("a", "d/e"))
	equal(t, "pushes", s.Pushes(), nil)

	for _, path := range []string{"a/b", "d", "../x", ".git/config", ""} {
		if _, err := s.Commit("new", files(path)); err == nil || s.Rival("main", files(path)) == nil || !s.Head("new").IsZero() {
			t.Errorf("the path %q was taken", path)
		}
	}
	_, badBranch := s.Commit("a b", nil)
	_, badSeed := gitclonetest.Start(gitclonetest.Options{Files: files("/a")})
	for i, err := range []error{badBranch, badSeed, s.Tag("a b", "main"), s.Tag("v2", "missing")} {
		if err == nil {
			t.Errorf("bad input %d was taken", i)
		}
	}
}

func TestRivals(t *testing.T) {
	s, remote := start(t, gitclonetest.Options{Files: files("a")})
	equal(t, "Rival", errors.Join(s.Rival("other", files("never")), s.Rival("main", files("b")), s.Rival("main", files("c"))), nil)
	pinned := write("lost")
	pinned.Parent = new(s.Head("main"))
	if _, err := remote.Commit(t.Context(), pinned); !errors.Is(err, gitclone.ErrConflict) {
		t.Errorf("error = %v, want ErrConflict", err)
	}
	equal(t, "attempts", must(remote.Commit(t.Context(), write("d"))).Attempts, 2)
	equal(t, "files", s.Files("main"), files("a", "b", "c", "d"))
}

func TestRefuse(t *testing.T) {
	s, remote := start(t, gitclonetest.Options{})
	s.Refuse("main is frozen")
	_, err := remote.Commit(t.Context(), write("a"))
	if rejected, ok := errors.AsType[*gitclone.RejectedError](err); !ok || rejected.Message != "main is frozen" || !s.Head("main").IsZero() {
		t.Errorf("error = %v, and main is at %s", err, s.Head("main"))
	}
	s.Refuse("")
	must(remote.Commit(t.Context(), write("a")))
	equal(t, "pushes", len(s.Pushes()), 2)
}

func TestAzureBlocksSHA1AfterTheLogin(t *testing.T) {
	t.Parallel()
	s, _ := start(t, gitclonetest.Options{Azure: true})
	_, _, hostKey, _, _, err := ssh.ParseKnownHosts(s.KnownHosts())
	equal(t, "known_hosts", err, nil)
	u := must(url.Parse(s.URL))
	client := must(ssh.Dial("tcp", u.Host, &ssh.ClientConfig{
		User: "git", Auth: []ssh.AuthMethod{ssh.PublicKeys(must(ssh.ParsePrivateKey(s.PrivateKey())))},
		HostKeyCallback: ssh.FixedHostKey(hostKey), HostKeyAlgorithms: []string{ssh.KeyAlgoRSA},
	}))
	defer client.Close()
	session := must(client.NewSession())
	stderr := must(session.StderrPipe())
	equal(t, "Start", session.Start("git-upload-pack '"+u.Path+"'"), nil)
	if said := string(must(io.ReadAll(stderr))); !strings.Contains(said, "ssh-rsa, which is being retired") {
		t.Errorf("the server said %q", said)
	}
}

func TestOnlyItsOwnCredentialsLogIn(t *testing.T) {
	key, _, err := sshx.GenerateKey(sshx.Ed25519)
	equal(t, "GenerateKey", err, nil)
	for _, tc := range []struct {
		o    gitclonetest.Options
		want error
	}{
		{gitclonetest.Options{}, gitclone.ErrAuth},
		{gitclonetest.Options{HTTPS: true}, gitclone.ErrAuth},
		{gitclonetest.Options{Authorized: []ssh.PublicKey{key.PublicKey()}}, nil},
	} {
		s, _ := start(t, tc.o)
		c := s.Config()
		if tc.o.HTTPS && strings.Contains(fmt.Sprintf("%v %+v %#v", s, s, s), must(c.HTTP.Password())) {
			t.Error("printing the server shows its password")
		}
		c.SSH.Signers, c.HTTP.Password = []ssh.Signer{key}, func() (string, error) { return "wrong", nil }
		if _, err := open(t, s.URL, c).List(t.Context()); !errors.Is(err, tc.want) {
			t.Errorf("%s: error = %v, want %v", s.URL, err, tc.want)
		}
	}
}
