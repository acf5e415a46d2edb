package gitclone_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/client"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"github.com/go-git/go-git/v5/storage/memory"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/sshx"
)

func plainAuth(tb testing.TB, knownHosts string) transport.AuthMethod {
	callback := must(gitssh.NewKnownHostsCallback(saved(tb, knownHosts)))
	return &gitssh.PublicKeys{User: "root", Signer: key(), HostKeyCallbackHelper: gitssh.HostKeyCallbackHelper{HostKeyCallback: callback}}
}

// On B, OpenSSH 10 announces only ssh-rsa and takes SHA-2 as well. It lets a
// SHA-1 login in, so its log plays the brownout's part.
func TestBrownoutMatrixOnOpenSSH(t *testing.T) {
	rsaOnly := []string{"rsa"}
	for name, tc := range map[string]struct {
		server sshd.Options
		want   error
		plain  string // what plain go-git does
	}{
		"A": {sshd.Options{HostKeys: rsaOnly, Config: []string{"HostKeyAlgorithms +ssh-rsa", "PubkeyAcceptedAlgorithms +ssh-rsa"}}, nil, "clones"},
		"B": {sshd.Options{
			Flavor: sshd.OpenSSH10, HostKeys: rsaOnly, Config: []string{"HostKeyAlgorithms +ssh-rsa", "PubkeyAcceptedAlgorithms ssh-rsa"},
			Match: []string{"Match User root", "PubkeyAcceptedAlgorithms ssh-rsa,rsa-sha2-256,rsa-sha2-512"},
		}, nil, "signs with SHA-1"},
		"C": {sshd.Options{HostKeys: rsaOnly, Config: []string{"HostKeyAlgorithms ssh-rsa"}}, sshx.ErrSHA1Only, "clones"},
		"D": {sshd.Options{}, nil, "fails"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, tc.server)
			s.root.Create(t, "r").Write("main", "a", "a")
			other, _, err := sshx.GenerateKey(sshx.Ed25519)
			check(t, err)
			for _, otherHosts := range []string{"", must(sshx.KnownHostsLine("other.example", other.PublicKey())) + "\n"} {
				s.config.SSH.KnownHosts = must(sshx.ParseKnownHosts([]byte(otherHosts + s.KnownHost("rsa"))))
				_, err := open(t, s.url("r"), s.config).Clone(bounded(t), t.TempDir(), gitclone.CloneOptions{})
				_, authErr := git.Clone(memory.NewStorage(), nil, &git.CloneOptions{URL: s.url("r"), Auth: must(gitclone.NewAuth(s.url("r"), s.config.SSH))})
				if !errors.Is(err, tc.want) || (authErr == nil) != (tc.want == nil) {
					t.Errorf("Remote: %v; NewAuth: %v; want %v", err, authErr, tc.want)
				}
			}
			if tc.want == nil {
				s.RequireNoSHA1()
			} else if strings.Contains(s.Log(), "Accepted") {
				t.Error("a login went through")
			}
			plain := "clones"
			if _, err := git.Clone(memory.NewStorage(), nil, &git.CloneOptions{URL: s.url("r"), Auth: plainAuth(t, s.KnownHost("rsa"))}); err != nil {
				plain = "fails"
			} else if slices.Contains(s.Offers(), ssh.KeyAlgoRSA) {
				plain = "signs with SHA-1"
			}
			if plain != tc.plain {
				t.Errorf("plain go-git %s, want: %s", plain, tc.plain)
			}
		})
	}
}

func TestGitWorksInAClone(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{})
	login := sshCommand(t, s.KnownHosts)
	for depth, name := range []string{"r", `it's "a" b;#!`} {
		repo, dir := s.root.Create(t, name), t.TempDir()
		repo.Write("main", "a", "1")
		repo.Write("main", "a", "2")
		remote := open(t, "[root@"+s.Addr+"]:"+s.root.Path(name), s.config)
		clone := must(remote.Clone(bounded(t), dir, gitclone.CloneOptions{Depth: depth}))
		must(remote.Commit(bounded(t), write("b", "b")))
		gitserver.Git(t, dir, "-c", login, "pull", "-q", "--ff-only")
		gitserver.Git(t, dir, "commit", "-q", "--allow-empty", "-m", "By git")
		gitserver.Git(t, dir, "-c", login, "push", "-q")
		gitserver.Git(t, dir, "gc", "-q")
		tip := must(remote.Commit(bounded(t), write("c", "c"))).Commit
		must(remote.Fetch(bounded(t), clone, gitclone.FetchOptions{}))
		if got := gitserver.Git(t, dir, "log", "-2", "--format=%H", "origin/HEAD"); !strings.HasPrefix(got, tip.String()) || repo.Log("main")[1].Message != "By git\n" {
			t.Errorf("git sees %s, want %s on top of its own commit", got, tip)
		}
		fsck(t, dir)
		fsck(t, s.root.Path(name))
	}
}

func TestGitReadsTheEmbeddedServer(t *testing.T) {
	t.Parallel()
	s := must(gittest.Start(gittest.Options{HostKeys: []ssh.Signer{key()}, Authorized: []ssh.PublicKey{key().PublicKey()}, Brownout: true, RequireMultiACK: true}))
	defer s.Close()
	repo, dir, login := s.Create("r"), t.TempDir(), sshCommand(t, string(s.KnownHosts()))
	for i := range 3 {
		repo.Write("main", "a/b", fmt.Sprint(i))
	}
	gitserver.Git(t, dir, "-c", login, "clone", "-q", "--depth=1", s.URL("r"), ".")
	repo.Write("main", "c", "c")
	gitserver.Git(t, dir, "-c", login, "fetch", "-q", "--unshallow")
	if got := gitserver.Git(t, dir, "rev-list", "--count", "origin/main"); got != "4" {
		t.Errorf("%s commits, want 4", got)
	}
	fsck(t, dir)
	out, err := gitserver.Command(dir, "-c", login+" -o HostKeyAlgorithms=ssh-rsa", "fetch").CombinedOutput()
	if err == nil || !strings.Contains(string(out), gittest.BrownoutMessage) {
		t.Errorf("with ssh-rsa: %v: %s", err, out)
	}
}

func TestGitVerifiesSignatures(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{})
	s.root.Create(t, "r")
	remote := open(t, s.url("r"), s.config)
	for _, kind := range []sshx.KeyType{sshx.RSA, sshx.ECDSA, sshx.Ed25519} {
		signer, _, err := sshx.GenerateKey(kind)
		check(t, err)
		c := write(string(kind), "")
		c.Sign = gitclone.SignSSH(signer)
		must(remote.Commit(bounded(t), c))
		allowed := saved(t, "test@example.com "+signer.AuthorizedKey()+"\n")
		if out := gitserver.Git(t, s.root.Path("r"), "-c", "gpg.ssh.allowedSignersFile="+allowed, "verify-commit", "main"); !strings.Contains(out, `Good "git" signature for test@example.com`) {
			t.Errorf("%s: %s", kind, out)
		}
		fsck(t, s.root.Path("r"))
	}
}

func TestThroughABastionAndAfterAReboot(t *testing.T) {
	t.Parallel()
	s, hop := start(t, sshd.Options{}), start(t, sshd.Options{Flavor: sshd.OpenSSH10})
	repo := s.root.Create(t, "r")
	hop.config.SSH.User = sshd.User
	bastion := must(sshx.Dial(bounded(t), hop.Addr, hop.config.SSH))
	defer bastion.Close()
	s.config.SSH.DialContext = bastion.DialContext
	remote := open(t, s.url("r"), s.config)
	must(remote.Commit(bounded(t), write("a", "a")))
	must(remote.CloneInMemory(bounded(t), gitclone.CloneOptions{}))
	s.Stop()
	s.Boot()
	must(remote.Commit(bounded(t), write("b", "b")))
	if n := strings.Count(s.Log(), "Accepted publickey"); n != 2 || len(repo.Log("main")) != 2 {
		t.Errorf("%d logins and %d commits, want 2 of each", n, len(repo.Log("main")))
	}
	hop.AwaitLog("direct-tcpip")
	hop.RequireNoSHA1()
	s.RequireNoSHA1()
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{Prepare: func(s *sshd.Server) []string { return []string{"ListenAddress [::1]:" + s.Port} }})
	s.root.Create(t, "r")
	s.config.SSH.KnownHosts = must(sshx.ParseKnownHosts([]byte(strings.ReplaceAll(s.KnownHosts, "127.0.0.1", "::1"))))
	must(open(t, "ssh://root@"+net.JoinHostPort("::1", s.Port)+s.root.Path("r"), s.config).Commit(bounded(t), write("a", "a")))
	s.AwaitLog("Accepted publickey for root from ::1")
}

func TestRefusedLoginsAndLockedRefs(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{})
	s.root.Create(t, "r").Write("main", "a", "a")
	url, ca := s.root.HTTPS(t, "me", "secret")
	for _, url := range []string{strings.Replace(s.url("r"), "root@", "nobody@", 1), strings.Replace(url, "//", "//me:wrong@", 1) + "/r"} {
		if _, err := open(t, url, gitclone.Config{SSH: s.config.SSH, HTTP: gitclone.HTTPConfig{CABundle: ca}}).List(bounded(t)); !errors.Is(err, gitclone.ErrAuth) {
			t.Errorf("error = %v, want ErrAuth", err)
		}
	}
	check(t, os.WriteFile(filepath.Join(s.root.Path("r"), "refs/heads/main.lock"), nil, 0o600))
	result, err := open(t, s.url("r"), s.config).Commit(bounded(t), write("b", "b"))
	if rejected, ok := errors.AsType[*gitclone.RejectedError](err); !ok || !strings.Contains(rejected.Message, "main.lock") || result.Attempts != 6 {
		t.Errorf("a stale lock: %+v, %v", result, err)
	}
}

func TestABranchHiddenFromPushesIsNoRace(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{})
	s.root.Create(t, "r").Write("main", "a", "a")
	gitserver.Git(t, s.root.Path("r"), "config", "receive.hideRefs", "refs/heads/main")
	result, err := open(t, s.url("r"), s.config).Commit(bounded(t), write("b", "b"))
	if rejected, ok := errors.AsType[*gitclone.RejectedError](err); !ok || !strings.Contains(rejected.Reason, "hidden ref") || result.Attempts != 1 {
		t.Errorf("%+v, %v", result, err)
	}
}

func TestAShallowServer(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{})
	repo := s.root.Create(t, "whole")
	for i := range 4 {
		repo.Write("main", "n", fmt.Sprint(i))
	}
	gitserver.Git(t, string(s.root), "clone", "-q", "--bare", "--depth=2", "file://"+s.root.Path("whole"), "r")
	remote, dir := open(t, s.url("r"), s.config), t.TempDir()
	must(remote.Commit(bounded(t), write("a", "a")))
	must(remote.Clone(bounded(t), dir, gitclone.CloneOptions{}))
	if got := gitserver.Git(t, dir, "rev-list", "--count", "HEAD"); got != "3" {
		t.Errorf("%s commits, want 3", got)
	}
	fsck(t, dir)
}

// Each writer is this test again, in a process of its own.
func TestWritersInManyProcesses(t *testing.T) {
	if url := os.Getenv("GITCLONE_TEST_URL"); url != "" {
		signer := must(sshx.ParseSigner(must(io.ReadAll(os.Stdin)), nil))
		login := sshx.Config{Signers: []ssh.Signer{signer}, KnownHosts: must(sshx.ParseKnownHosts([]byte(os.Getenv("GITCLONE_TEST_HOSTS"))))}
		must(open(t, url, gitclone.Config{SSH: login}).Commit(bounded(t), write(fmt.Sprint(os.Getpid()), "")))
		return
	}
	s := start(t, sshd.Options{})
	repo := s.root.Create(t, "r")
	repo.Write("main", "first", "")
	var writers sync.WaitGroup
	for range 10 {
		cmd := exec.Command(os.Args[0], "-test.run=^TestWritersInManyProcesses$")
		cmd.Env, cmd.Stdin = append(os.Environ(), "GITCLONE_TEST_URL="+s.url("r"), "GITCLONE_TEST_HOSTS="+s.KnownHosts), bytes.NewReader(keyFile())
		writers.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	writers.Wait()
	if files, commits := len(repo.Files("main")), len(repo.Log("main")); files != 11 || commits != 11 {
		t.Errorf("%d files in %d commits, want 11 of each", files, commits)
	}
	fsck(t, s.root.Path("r"))
}

// Not parallel, because it replaces go-git's transports.
func TestInstalledTransport(t *testing.T) {
	s := start(t, sshd.Options{})
	url, ca := s.root.HTTPS(t, "me", "secret")
	s.config.HTTP = gitclone.HTTPConfig{User: "me", Password: func() (string, error) { return "secret", nil }, CABundle: ca}
	for scheme, base := range map[string]string{"ssh": s.url(""), "https": url + "/"} {
		defer client.InstallProtocol(scheme, client.Protocols[scheme])
		client.InstallProtocol(scheme, gitclone.NewTransport(func(string) (gitclone.Config, error) { return s.config, nil }))
		repo, dir, author := s.root.Create(t, scheme), t.TempDir(), write("", "").Author
		repo.Write("main", "a", "a")
		clone := must(git.PlainCloneContext(bounded(t), dir, false, &git.CloneOptions{URL: base + scheme}))
		repo.Write("main", "b", "b")
		check(t, must(clone.Worktree()).PullContext(bounded(t), &git.PullOptions{}))
		mine := must(must(clone.Worktree()).Commit("Mine", &git.CommitOptions{AllowEmptyCommits: true, Author: &author}))
		check(t, clone.PushContext(bounded(t), &git.PushOptions{}))
		if repo.Tip("main") != mine {
			t.Errorf("%s: the push did not land", scheme)
		}
		fsck(t, dir)
		fsck(t, s.root.Path(scheme))
	}
}
