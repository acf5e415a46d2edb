package gitclone_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-billy/v5/memfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/client"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"github.com/go-git/go-git/v5/storage/memory"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

func goGitClone(ctx context.Context, url string, auth transport.AuthMethod) (*git.Repository, error) {
	return git.CloneContext(ctx, memory.NewStorage(), memfs.New(), &git.CloneOptions{URL: url, Auth: auth})
}

// plainAuth is go-git as people use it, with the list of host key algorithms given.
func plainAuth(key ssh.Signer, host ssh.PublicKey, algorithms ...string) transport.AuthMethod {
	return &gitssh.PublicKeys{User: "git", Signer: key, HostKeyCallbackHelper: gitssh.HostKeyCallbackHelper{HostKeyCallback: ssh.FixedHostKey(host), HostKeyAlgorithms: algorithms}}
}

func TestBrownout(t *testing.T) {
	t.Parallel()
	sha1Only := must(ssh.NewSignerWithAlgorithms(rsaKey().(ssh.AlgorithmSigner), []string{ssh.KeyAlgoRSA}))
	ecdsa, _, err := sshx.GenerateKey(sshx.ECDSA)
	check(t, err)
	for name, tc := range map[string]struct {
		hostKeys   []ssh.Signer // known_hosts has the first
		want       error
		plainFails string
	}{
		"A: SHA-1 and SHA-2":     {hostKeys: []ssh.Signer{rsaKey()}},
		"C: SHA-1 only":          {[]ssh.Signer{sha1Only}, sshx.ErrSHA1Only, "ssh-rsa, which is being retired"},
		"D: RSA known, of three": {[]ssh.Signer{rsaKey(), ecdsa, hostKey}, nil, "host key mismatch"},
		"Ed25519 known of three": {[]ssh.Signer{hostKey, ecdsa, rsaKey()}, nil, "host key mismatch"},
	} {
		for kind, otherHosts := range map[string]string{"alone": "", "among other hosts": must(sshx.KnownHostsLine("other.example", hostKey.PublicKey())) + "\n"} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				t.Parallel()
				s := start(t, gittest.Options{HostKeys: tc.hostKeys, Authorized: []ssh.PublicKey{rsaKey().PublicKey()}, Brownout: true})
				known := tc.hostKeys[0].PublicKey()
				s.config.SSH = sshx.Config{Signers: []ssh.Signer{rsaKey()}, KnownHosts: must(sshx.ParseKnownHosts([]byte(otherHosts + must(sshx.KnownHostsLine(s.Addr, known)))))}
				_, err := s.open(t).CloneInMemory(bounded(t), gitclone.CloneOptions{})
				_, authErr := goGitClone(bounded(t), s.url, must(gitclone.NewAuth(s.url, s.config.SSH)))
				if !errors.Is(err, tc.want) || (authErr == nil) != (tc.want == nil) {
					t.Errorf("Remote: %v; NewAuth: %v; want %v", err, authErr, tc.want)
				}
				for _, login := range s.Logins() {
					if tc.want != nil || login.HostAlgorithm == ssh.KeyAlgoRSA || login.UserAlgorithm != ssh.KeyAlgoRSASHA512 {
						t.Errorf("the server saw %+v", login)
					}
				}
				if tc.plainFails != "" {
					_, err := goGitClone(bounded(t), s.url, plainAuth(rsaKey(), known))
					wantError(t, err, nil)
					if tc.want == nil { // go-git races with the server's words, and may lose them
						wantError(t, err, nil, tc.plainFails)
					}
				}
			})
		}
	}
}

func TestBrownoutBlocksSHA1AfterTheHandshake(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{HostKeys: []ssh.Signer{rsaKey()}, Brownout: true})
	_, err := goGitClone(bounded(t), s.url, plainAuth(userKey, rsaKey().PublicKey(), rsaKey().PublicKey().Type()))
	if logins := s.Logins(); err == nil || len(logins) != 1 || logins[0].HostAlgorithm != ssh.KeyAlgoRSA {
		t.Errorf("error = %v, logins = %v; want a failure after a login with ssh-rsa", err, logins)
	}
}

// This test and TestTransport are not parallel, because they read go-git's globals.
func TestOtherUsersOfGoGitSeeNoChange(t *testing.T) {
	s := start(t, gittest.Options{RequireMultiACK: true})
	remote := s.open(t)
	must(remote.CloneInMemory(bounded(t), gitclone.CloneOptions{}))
	must(remote.Commit(bounded(t), write("a", "a")))
	gitclone.NewTransport(nil)

	if got := slices.Sorted(maps.Keys(client.Protocols)); !slices.Equal(got, []string{"file", "git", "http", "https", "ssh"}) {
		t.Errorf("protocols = %v", got)
	}
	if client.Protocols["ssh"] != gitssh.DefaultClient || client.Protocols["https"] != githttp.DefaultClient || client.Protocols["http"] != githttp.DefaultClient {
		t.Error("a transport was replaced")
	}
	if got := transport.UnsupportedCapabilities; !slices.Equal(got, []capability.Capability{capability.MultiACK, capability.MultiACKDetailed, capability.ThinPack}) {
		t.Errorf("UnsupportedCapabilities = %v", got)
	}
	if _, err := goGitClone(bounded(t), s.url, plainAuth(userKey, hostKey.PublicKey())); err == nil {
		t.Error("plain go-git now clones from a server that requires multi_ack")
	}
}

// roundTrip clones, fetches, pushes and lists with go-git's own calls.
func roundTrip(t *testing.T, s server, url string, auth transport.AuthMethod) *git.Repository {
	t.Helper()
	ctx := bounded(t)
	repo, err := goGitClone(ctx, url, auth)
	check(t, err)
	s.repo.Write("main", "theirs", url)
	check(t, must(repo.Worktree()).PullContext(ctx, &git.PullOptions{Auth: auth}))
	wantError(t, repo.FetchContext(ctx, &git.FetchOptions{Auth: auth}), git.NoErrAlreadyUpToDate)
	mine := commitNothing(repo)
	check(t, repo.PushContext(ctx, &git.PushOptions{Auth: auth}))
	refs := must(must(repo.Remote("origin")).ListContext(ctx, &git.ListOptions{Auth: auth}))
	if s.repo.Tip("main").String() != mine || len(refs) != 2 {
		t.Errorf("tip = %v, want %v; refs = %v", s.repo.Tip("main"), mine, refs)
	}
	return repo
}

func commitNothing(repo *git.Repository) string {
	author := write("", "").Author
	return must(must(repo.Worktree()).Commit("Mine", &git.CommitOptions{AllowEmptyCommits: true, Author: &author})).String()
}

func TestNewAuth(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	auth := must(gitclone.NewAuth(s.url, s.config.SSH))
	roundTrip(t, s, s.url, auth)

	other := start(t, gittest.Options{HostKeys: []ssh.Signer{newKey()}})
	_, err := goGitClone(bounded(t), other.url, auth)
	wantError(t, err, sshx.ErrHostKeyMismatch)

	routed, probing := s.config.SSH, s.config.SSH
	routed.DialContext, probing.KeepAlive = new(net.Dialer).DialContext, time.Second
	for words, err := range map[string]error{
		"DialContext": second(gitclone.NewAuth(s.url, routed)),
		"KeepAlive":   second(gitclone.NewAuth(s.url, probing)),
		"IPv4":        second(gitclone.NewAuth("ssh://git@[::1]:22/r", s.config.SSH)),
		"port":        second(gitclone.NewAuth("git@localhost:2222:r/x", s.config.SSH)),
		"HTTPS":       second(gitclone.NewAuth("https://localhost/r", s.config.SSH)),
		"KnownHosts":  second(gitclone.NewAuth(s.url, sshx.Config{})),
		"URL must":    second(gitclone.NewAuth("/srv/r", s.config.SSH)),
		"NewAuth":     second(new(gitclone.Auth).ClientConfig()),
	} {
		wantError(t, err, nil, words)
	}
}

func second[T any](_ T, err error) error { return err }

func install(t *testing.T, configFor gitclone.ConfigFunc) {
	for _, scheme := range []string{"ssh", "https"} {
		before := client.Protocols[scheme]
		client.InstallProtocol(scheme, gitclone.NewTransport(configFor))
		t.Cleanup(func() { client.InstallProtocol(scheme, before) })
	}
}

func TestTransport(t *testing.T) {
	var commands []string
	s := start(t, gittest.Options{RequireMultiACK: true, Intercept: func(s *sshtest.Session, serve func() int) int {
		if strings.Contains(s.Command, "v3/") {
			commands = append(commands, s.Command)
		}
		return serve()
	}})
	auth, ctx := must(gitclone.NewAuth(s.url, s.config.SSH)), bounded(t)
	install(t, nil)
	repo := roundTrip(t, s, s.url, auth)
	wantError(t, second(goGitClone(ctx, s.url, nil)), gitclone.ErrAuth)
	other := start(t, gittest.Options{})
	wantError(t, second(goGitClone(ctx, other.url, auth)), gitclone.ErrAuth)
	wantError(t, second(goGitClone(ctx, s.url, plainAuth(userKey, hostKey.PublicKey()))), transport.ErrInvalidAuthMethod)
	wantError(t, second(goGitClone(ctx, s.URL("missing"), auth)), transport.ErrRepositoryNotFound, "does not appear")
	s.Create("empty")
	wantError(t, second(goGitClone(ctx, s.URL("empty"), auth)), transport.ErrEmptyRemoteRepository)
	wantError(t, repo.Fetch(&git.FetchOptions{Auth: auth, InsecureSkipTLS: true}), nil, "TLS options")

	url, config := serveTLS(t, s)
	config.SSH = s.config.SSH
	config.SSH.KnownHosts = must(sshx.PinFingerprints(ssh.FingerprintSHA256(hostKey.PublicKey())))
	config.SSH.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, s.Addr)
	}
	install(t, func(string) (gitclone.Config, error) { return config, nil })
	roundTrip(t, s, url+"/r", nil)
	repo = roundTrip(t, s, "ssh://git@[::1]:2222/r", nil)
	s.Create("v3/org/my%20project/r").Write("main", "a", "a")
	must(goGitClone(ctx, "git@git.example:v3/org/my%20project/r", nil))
	if want := "git-upload-pack 'v3/org/my%20project/r'"; !slices.Equal(commands, []string{want}) {
		t.Errorf("commands = %q, want %q", commands, want)
	}

	s.repo.SetHook(func(string) error { return errors.New("frozen\nuntil Monday") })
	commitNothing(repo)
	wantError(t, repo.Push(&git.PushOptions{}), nil, "hook declined", "frozen\nuntil Monday")

	config.SSH.DialContext = silentPeer
	short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	wantError(t, second(goGitClone(short, s.url, nil)), context.DeadlineExceeded)
	eventually(t, "the connections close", func() bool { return s.Connections() == 0 })
}

func silentPeer(context.Context, string, string) (net.Conn, error) {
	ours, _ := net.Pipe()
	return ours, nil
}
