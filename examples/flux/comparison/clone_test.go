package comparison

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/git"
	"github.com/fluxcd/pkg/git/repository"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone/gitclonetest"
	"github.com/latchkey/latchkey/sshx"
)

type (
	config   = repository.CloneConfig
	strategy = repository.CheckoutStrategy
)

// history builds the repository "r", signed by git, and returns its commits and the signer's key.
func history(t *testing.T, s server) (commits map[string]string, signer string) {
	key, keyFile, err := sshx.GenerateKey(sshx.Ed25519)
	check(t, err)
	keyPath := filepath.Join(t.TempDir(), "key")
	check(t, os.WriteFile(keyPath, keyFile, 0o600))
	module := s.create(t, "module").commit("module", "file")
	s.create(t, "empty")
	r := s.create(t, "r")
	for _, setting := range [][2]string{{"gpg.format", "ssh"}, {"user.signingKey", keyPath}, {"commit.gpgSign", "true"}} {
		r.git("config", setting[0], setting[1])
	}
	commits = map[string]string{"first": r.commit("1", "README", "clusters/a/app.yaml", "clusters/b/app.yaml", "run")}
	r.git("tag", "v1.0.0")
	r.git("branch", "master")
	check(t, os.Chmod(filepath.Join(r.dir, "run"), 0o755))
	check(t, os.Symlink("README", filepath.Join(r.dir, "link")))
	r.git("add", ".")
	commits["tagged"] = r.commit("2", "clusters/a/app.yaml")
	r.git("tag", "-sm", "A release", "v1.1.0")
	r.git("tag", "v2.0.0+b")
	r.git("tag", "not-a-version")
	r.env = []string{"GIT_COMMITTER_DATE=1700009000 +0000"}
	commits["main"] = r.commit("3", "clusters/b/app.yaml")
	r.git("tag", "-am", "Another build", "v2.0.0+a")
	r.git("checkout", "-qb", "side/work")
	r.git("update-index", "--add", "--cacheinfo", "160000,"+module+",vendor/module")
	commits["side"] = r.commit("[submodule \"module\"]\n\tpath = vendor/module\n\turl = ../module\n", ".gitmodules")
	r.git("update-ref", "refs/pull/1/head", "HEAD")
	r.git("checkout", "-q", "--detach")
	commits["fork"] = r.commit("from a fork", "README")
	r.git("update-ref", "refs/pull/3/head", "HEAD")
	r.git("config", "uploadpack.allowReachableSHA1InWant", "true")
	r.git("checkout", "-q", "main")
	return commits, string(ssh.MarshalAuthorizedKey(key.PublicKey()))
}

func TestClone(t *testing.T) {
	t.Parallel()
	overSSH := serveSSH(t, t.TempDir())
	commits, signer := history(t, overSSH)
	servers := map[string]server{"shallow over SSH": overSSH, "whole over HTTPS": serveHTTPS(t, overSSH.root)}
	at := func(name, commit string) string { return name + "@sha1:" + commits[commit] }
	for name, tc := range map[string]struct {
		repository string // r if empty
		config
		want string // a key of commits, "unchanged", "nothing", or empty for an error
	}{
		"the default":             {want: "first"},
		"a branch":                {"", config{CheckoutStrategy: strategy{Branch: "main"}}, "main"},
		"a lightweight tag":       {"", config{CheckoutStrategy: strategy{Tag: "v1.0.0", Branch: "main"}}, "first"},
		"a signed tag":            {"", config{CheckoutStrategy: strategy{Tag: "v1.1.0"}}, "tagged"},
		"a version range":         {"", config{CheckoutStrategy: strategy{SemVer: "1.x"}}, "tagged"},
		"equal versions":          {"", config{CheckoutStrategy: strategy{SemVer: ">=1"}}, "main"},
		"a branch by ref name":    {"", config{CheckoutStrategy: strategy{RefName: "refs/heads/side/work", Tag: "v1.0.0"}}, "side"},
		"a tag by ref name":       {"", config{CheckoutStrategy: strategy{RefName: "refs/tags/v1.1.0"}}, "tagged"},
		"a peeled tag":            {"", config{CheckoutStrategy: strategy{RefName: "refs/tags/v1.1.0^{}"}}, "tagged"},
		"a pull request":          {"", config{CheckoutStrategy: strategy{RefName: "refs/pull/1/head"}}, "side"},
		"a commit":                {"", config{CheckoutStrategy: strategy{Commit: commits["tagged"]}}, "tagged"},
		"a commit on its branch":  {"", config{CheckoutStrategy: strategy{Commit: commits["first"], Branch: "main"}}, "first"},
		"a commit beside a tag":   {"", config{CheckoutStrategy: strategy{Commit: commits["first"], RefName: "refs/tags/v1.0.0"}}, "first"},
		"sparse":                  {"", config{CheckoutStrategy: strategy{Branch: "main"}, SparseCheckoutDirectories: []string{"clusters/a"}}, "main"},
		"a sparse tag":            {"", config{CheckoutStrategy: strategy{Tag: "v1.1.0"}, SparseCheckoutDirectories: []string{"clusters/b"}}, "tagged"},
		"submodules":              {"", config{CheckoutStrategy: strategy{Branch: "side/work"}, RecurseSubmodules: true}, "side"},
		"an observed branch":      {"", config{CheckoutStrategy: strategy{Branch: "main"}, LastObservedCommit: at("main", "main")}, "unchanged"},
		"an old form of revision": {"", config{CheckoutStrategy: strategy{Branch: "main"}, LastObservedCommit: "main/" + commits["main"]}, "unchanged"},
		"an observed tag":         {"", config{CheckoutStrategy: strategy{Tag: "v1.1.0"}, LastObservedCommit: at("v1.1.0", "tagged")}, "unchanged"},
		"an observed ref name":    {"", config{CheckoutStrategy: strategy{RefName: "refs/tags/v1.1.0"}, LastObservedCommit: at("refs/tags/v1.1.0", "tagged")}, "unchanged"},
		"a branch that moved":     {"", config{CheckoutStrategy: strategy{Branch: "main"}, LastObservedCommit: at("main", "first")}, "main"},
		"another branch observed": {"", config{CheckoutStrategy: strategy{Branch: "main"}, LastObservedCommit: at("old", "main")}, "main"},
		"an empty repository":     {"empty", config{CheckoutStrategy: strategy{Branch: "main"}}, "nothing"},

		"no repository":           {"missing", config{}, ""},
		"no branch":               {"", config{CheckoutStrategy: strategy{Branch: "v1.0.0"}}, ""},
		"no tag":                  {"", config{CheckoutStrategy: strategy{Tag: "main"}}, ""},
		"no ref name":             {"", config{CheckoutStrategy: strategy{RefName: "refs/pull/2/head"}}, ""},
		"a short ref name":        {"", config{CheckoutStrategy: strategy{RefName: "main"}}, ""},
		"no commit":               {"", config{CheckoutStrategy: strategy{Commit: strings.Repeat("1", 40)}}, ""},
		"a name for a commit":     {"", config{CheckoutStrategy: strategy{Commit: "main"}}, ""},
		"a commit off its branch": {"", config{CheckoutStrategy: strategy{Commit: commits["side"], Branch: "main"}}, ""},
		"a fork's commit":         {"", config{CheckoutStrategy: strategy{Commit: commits["fork"]}}, ""},
		"no version":              {"", config{CheckoutStrategy: strategy{SemVer: "3.x"}}, ""},
		"a bad range":             {"", config{CheckoutStrategy: strategy{SemVer: "what"}}, ""},
		"a tag of nothing":        {"empty", config{CheckoutStrategy: strategy{Tag: "v1.0.0"}}, ""},
		"a version of nothing":    {"empty", config{CheckoutStrategy: strategy{SemVer: "*"}}, ""},
		"emptied since observed":  {"empty", config{LastObservedCommit: at("master", "first")}, ""},
	} {
		if tc.repository == "" {
			tc.repository = "r"
		}
		for kind, s := range servers {
			t.Run(name+", "+kind, func(t *testing.T) {
				t.Parallel()
				cfg, a, b := tc.config, ours(t, s.auth, true), theirs(t, s.auth, true)
				cfg.ShallowClone = s.auth.Transport == git.SSH
				got, err := a.Clone(t.Context(), s.base+tc.repository, cfg)
				url := s.base + tc.repository
				if cfg.RecurseSubmodules { // Flux's client does not take CAFile along to them
					b, url = theirs(t, overSSH.auth, true), overSSH.base+tc.repository
				}
				want, wantErr := b.Clone(t.Context(), url, cfg)
				sameKinds(t, err, wantErr)
				same(t, "commit", got, want)
				switch tc.want {
				case "", "nothing":
					same(t, "no commit, and an error", [2]bool{got == nil, err != nil}, [2]bool{true, tc.want == ""})
					return
				case "unchanged":
					same(t, "concrete", git.IsConcreteCommit(*got), false)
				default:
					same(t, "hashes", []string{got.Hash.String(), must(a.Head())}, slices.Repeat([]string{commits[tc.want]}, 2))
					same(t, "clean", must(a.IsClean()), true)
					must(got.VerifySSH(signer))
					if tag := got.ReferencingTag; tag != nil && tag.Name == "v1.1.0" {
						must(tag.VerifySSH(signer))
					}
					if cfg.ShallowClone && cfg.Commit == "" {
						same(t, "depth", folder{tb: t, dir: a.Path()}.git("rev-list", "--count", "HEAD"), "1")
					}
				}
				same(t, "files", files(a.Path()), files(b.Path()))
			})
		}
	}
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	s := serveHTTPS(t, t.TempDir())
	s.create(t, "r").commit("1", "a")
	overSSH, other := serveSSH(t, s.root), serveSSH(t, s.root)
	for name, tc := range map[string]struct {
		server
		adjust func(*git.AuthOptions)
		works  bool
	}{
		"a bearer token":    {s, func(a *git.AuthOptions) { a.Username, a.Password, a.BearerToken = "", "", "token" }, true},
		"a token as a user": {s, func(a *git.AuthOptions) { a.Username, a.Password = "token", "" }, true},
		"a wrong password":  {s, func(a *git.AuthOptions) { a.Password = "wrong" }, false},
		"no access":         {s, func(a *git.AuthOptions) { a.Username = "stranger" }, false},
		"no CA":             {s, func(a *git.AuthOptions) { a.CAFile = nil }, false},
		"a wrong key":       {overSSH, func(a *git.AuthOptions) { a.Identity = other.auth.Identity }, false},
		"an unknown host":   {overSSH, func(a *git.AuthOptions) { a.KnownHosts = other.auth.KnownHosts }, false},
	} {
		t.Run(name, func(t *testing.T) {
			tc.adjust(&tc.auth)
			_, err := ours(t, tc.auth, true).Clone(t.Context(), tc.base+"r", onMain)
			_, wantErr := theirs(t, tc.auth, true).Clone(t.Context(), tc.base+"r", onMain)
			sameKinds(t, err, wantErr)
			same(t, "success", err == nil, tc.works)
		})
	}
}

// Not parallel, because it puts back the global that importing gogit has changed.
func TestOnlyOursReachesAzureWithGoGitAsShipped(t *testing.T) {
	changed := transport.UnsupportedCapabilities
	transport.UnsupportedCapabilities = []capability.Capability{capability.MultiACK, capability.MultiACKDetailed, capability.ThinPack}
	t.Cleanup(func() { transport.UnsupportedCapabilities = changed })

	s := must(gitclonetest.Start(gitclonetest.Options{Azure: true, Files: map[string][]byte{"a": nil}}))
	t.Cleanup(s.Close)
	auth := git.AuthOptions{Transport: git.SSH, Username: "git", Identity: s.PrivateKey(), KnownHosts: s.KnownHosts()}
	must(ours(t, auth, true).Clone(t.Context(), s.URL, onMain))
	if _, err := theirs(t, auth, true).Clone(t.Context(), s.URL, onMain); err == nil {
		t.Error("Flux's client now clones without its global")
	}
}
