package gitclone_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitea"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/gittest/cases"
	"github.com/latchkey/latchkey/sshx"
)

func TestGitea(t *testing.T) {
	s := gitea.Start(t)
	s.AddKey(t, key().PublicKey())
	c := gitclone.Config{
		SSH:  sshx.Config{Signers: []ssh.Signer{key()}, KnownHosts: must(sshx.ParseKnownHosts([]byte(s.KnownHosts)))},
		HTTP: gitclone.HTTPConfig{User: gitea.User, Password: func() (string, error) { return gitea.Password, nil }},
	}
	for name, host := range map[string]string{"SSH": "ssh://git@" + s.SSHAddr, "HTTP": s.URL} {
		base := host + "/" + gitea.User + "/"
		t.Run(name, func(t *testing.T) {
			t.Run("racing writers", func(t *testing.T) {
				t.Parallel()
				r := s.Create(t, "race"+name)
				race(t, r.Repo, r.Dir, base+"race"+name, c, 3)
			})
			t.Run("a protected branch", func(t *testing.T) {
				t.Parallel()
				protectedBranch(t, s.Create(t, "protected"+name), open(t, base+"protected"+name, c))
			})
			t.Run("beside git-lfs", func(t *testing.T) {
				t.Parallel()
				besideGitLFS(t, s.Create(t, "lfs"+name), open(t, base+"lfs"+name, c))
			})
			cases.Run(t, giteaServer(s, base, c))
		})
	}
	t.Run("a user without a password", func(t *testing.T) { userWithoutAPassword(t, s) })
}

func giteaServer(s *gitea.Server, base string, c gitclone.Config) cases.Server {
	var repositories sync.Map
	find := func(name string) *gitea.Repository {
		found, _ := repositories.Load(name)
		r, _ := found.(*gitea.Repository)
		return r
	}
	return cases.Server{
		Config: c, Base: base, PlainNames: true, LFS: true,
		Create: func(t *testing.T, name string) *gittest.Repo {
			r := s.Create(t, name)
			r.DropHooks(t) // with them the cases take many minutes; the tests beside the cases keep them
			repositories.Store(name, r)
			return r.Repo
		},
		Refuse: func(t *testing.T, name, words string) func() int {
			dir := find(name).Dir
			runs := filepath.Join(dir, "runs")
			script := "#!/bin/sh\nprintf . >>" + sshx.Quote(runs) + "\necho " + sshx.Quote(words) + " >&2\nexit 1\n"
			sshd.Run(t, "install", "-D", saved(t, script), filepath.Join(dir, "hooks/pre-receive"))
			return func() int {
				dots, _ := os.ReadFile(runs) // absent until the first run
				return len(dots)
			}
		},
		Git: func(t *testing.T, where string, args ...string) string {
			if r := find(where); r != nil {
				return r.Git(t, args...)
			}
			return gitserver.Git(t, where, args...)
		},
	}
}

func protectedBranch(t *testing.T, r *gitea.Repository, remote *gitclone.Remote) {
	first := must(remote.Commit(bounded(t), write("a", "a"))).Commit
	r.Protect(t, "main")
	refused := func(what string, err error) {
		if rejected, ok := errors.AsType[*gitclone.RejectedError](err); !ok || !strings.Contains(rejected.Message, "protected branch main") || r.Tip("main") != first {
			t.Errorf("%s: error = %v, and main is at %s, was at %s", what, err, r.Tip("main"), first)
		}
	}
	change := write("b", "b")
	result, err := remote.Commit(bounded(t), change)
	if refused("Commit", err); result.Attempts != 1 {
		t.Errorf("%d attempts, want 1", result.Attempts)
	}

	change.Branch, change.Base = "proposal", "main"
	if proposed := must(remote.Commit(bounded(t), change)).Commit; r.Tip("proposal") != proposed {
		t.Errorf("the proposal is at %s, want %s", r.Tip("proposal"), proposed)
	}
	clone := must(remote.CloneInMemory(bounded(t), gitclone.CloneOptions{Ref: "proposal"}))
	_, err = remote.Push(bounded(t), clone, gitclone.PushOptions{RefSpecs: []string{"proposal:main"}})
	refused("Push", err)
}

func userWithoutAPassword(t *testing.T, s *gitea.Server) {
	public, private, token := s.Create(t, "public"), s.Create(t, "private"), s.Token(t)
	public.Publish(t)
	for _, r := range []*gitea.Repository{public, private} {
		r.Write("main", "a", "a")
		for user, admitted := range map[string]bool{gitea.User: r == public, token: true} {
			for _, remote := range []*gitclone.Remote{
				open(t, strings.Replace(r.HTTP, "//", "//"+user+"@", 1), gitclone.Config{}),
				open(t, r.HTTP, gitclone.Config{HTTP: gitclone.HTTPConfig{User: user}}),
			} {
				snapshot, err := remote.Read(bounded(t), "main")
				if admitted && (err != nil || len(snapshot.Files) != 1) || !admitted && !errors.Is(err, gitclone.ErrAuth) {
					t.Errorf("%s as %.2s: %d files, error = %v", r.HTTP, user, len(snapshot.Files), err)
				}
			}
		}
	}
	must(open(t, strings.Replace(public.HTTP, "//", "//"+token+"@", 1), gitclone.Config{}).Commit(bounded(t), write("b", "b")))
}

// besideGitLFS has git-lfs read what we wrote, and the reverse. It always goes over HTTP.
func besideGitLFS(t *testing.T, r *gitea.Repository, remote *gitclone.Remote) {
	r.DropHooks(t)
	ctx, dir := bounded(t), t.TempDir()
	url := strings.Replace(r.HTTP, "//", "//"+gitea.User+":"+gitea.Password+"@", 1)
	git := func(args ...string) { gitserver.Git(t, dir, args...) }
	content := func(name string) string { return strings.Repeat(name+remote.String()+"\x00\r\n", 20_000) }

	c := write(".gitattributes", "*.tgz filter=lfs diff=lfs merge=lfs -text\n")
	c.Write["ours.tgz"] = []byte(content("ours"))
	must(remote.Commit(ctx, c))
	git("clone", "-q", url, ".")
	git("lfs", "install", "--local")
	git("lfs", "pull")
	if string(must(os.ReadFile(dir+"/ours.tgz"))) != content("ours") || gitserver.Git(t, dir, "status", "--porcelain") != "" {
		t.Error("git-lfs does not find the file as we wrote it")
	}

	for name, push := range map[string]func(){
		"by-git.tgz": func() { git("push", "-q") },
		"by-us.tgz":  func() { must(remote.Push(ctx, must(gitclone.OpenClone(dir)), gitclone.PushOptions{})) },
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content(name)), 0o644))
		git("add", name)
		git("commit", "-qm", name)
		push()
		if string(must(remote.Read(ctx, "main", name)).Files[name].Content) != content(name) {
			t.Errorf("%s has changed", name)
		}
	}
}
