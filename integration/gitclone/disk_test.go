package gitclone_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/gittest/cases"
	"github.com/latchkey/latchkey/sshx"
)

var quiet = sshd.Options{Config: []string{"LogLevel INFO"}}

func packs(dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, ".git/objects/pack/*.pack")))
}

func TestACloneIsGitsOwn(t *testing.T) {
	t.Parallel()
	s := start(t, quiet)
	generate(t, s, "r", 300, 40, 400)
	// Two versions of a large file make a delta that is applied through a file.
	large, remote := make([]byte, 5<<20), open(t, s.url("r"), s.config)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	must(remote.Commit(bounded(t), write("large", string(large)+"longer")))
	must(remote.Commit(bounded(t), write("large", string(large))))
	gitserver.Git(t, s.root.Path("r"), "repack", "-adq")
	ours, theirs := t.TempDir(), t.TempDir()
	must(remote.Clone(bounded(t), ours, gitclone.CloneOptions{}))
	gitserver.Git(t, theirs, "-c", sshCommand(t, s.KnownHosts), "clone", "-q", s.url("r"), ".")
	sshd.Run(t, "diff", "-r", "-x", ".git", ours, theirs)
	// diff-files trusts the index, so it also shows that the files' details are recorded as git would.
	for _, args := range [][]string{{"diff-files"}, {"ls-files", "--stage"}, {"for-each-ref"}, {"status", "--porcelain", "--branch"}} {
		if got, want := gitserver.Git(t, ours, args...), gitserver.Git(t, theirs, args...); got != want {
			t.Errorf("git %v gives:\n%.500s\nwant:\n%.500s", args, got, want)
		}
	}
	fsck(t, ours)
	index := filepath.Join(t.TempDir(), "git.idx")
	gitserver.Git(t, ours, "index-pack", "--strict", "-o", index, packs(ours)[0])
	sshd.Run(t, "cmp", index, strings.TrimSuffix(packs(ours)[0], "pack")+"idx")
}

func TestManyFetchesIntoOneClone(t *testing.T) {
	t.Parallel()
	s, ctx, dir := start(t, quiet), bounded(t), t.TempDir()
	generate(t, s, "r", 1, 600, 111)
	commits := strings.Fields(gitserver.Git(t, s.root.Path("r"), "rev-list", "--reverse", "main"))
	advance := func(commit string) {
		check(t, os.WriteFile(filepath.Join(s.root.Path("r"), "refs/heads/main"), []byte(commit+"\n"), 0o644))
	}
	advance(commits[0])
	remote := open(t, s.url("r"), s.config)
	repo := must(remote.Clone(ctx, dir, gitclone.CloneOptions{}))
	kept := packs(dir)[0]
	check(t, os.WriteFile(strings.TrimSuffix(kept, "pack")+"keep", nil, 0o644))
	unreachable := gitserver.Git(t, dir, "hash-object", "-w", saved(t, "unreachable"))
	pack := gitserver.Command(dir, "pack-objects", "-q", ".git/objects/pack/pack")
	pack.Stdin = strings.NewReader(unreachable + "\n")
	check(t, pack.Run())
	gitserver.Git(t, dir, "prune-packed")
	gitserver.Git(t, dir, "multi-pack-index", "write")
	for i, commit := range commits[1:] {
		advance(commit)
		must(remote.Fetch(ctx, repo, gitclone.FetchOptions{}))
		for _, commit := range []string{commit, commits[i], commits[1]} {
			must(must(must(repo.CommitObject(plumbing.NewHash(commit))).File(benchPath(0))).Contents())
		}
		if n := len(packs(dir)); n > 50 {
			t.Fatalf("%d packs after %d fetches", n, i+1)
		}
	}
	fsck(t, dir)
	must(os.Stat(kept))
	gitserver.Git(t, dir, "cat-file", "-e", unreachable)
	for _, pack := range packs(dir) {
		if out := gitserver.Git(t, dir, "verify-pack", "--stat-only", pack); strings.Contains(out, "chain length = 51:") {
			t.Errorf("a merge let a chain of deltas grow:\n%s", out)
		}
	}
}

func TestAClonesOwnSettings(t *testing.T) {
	t.Parallel()
	s := start(t, quiet)
	server, remote, login := s.root.Create(t, "r"), open(t, s.url("r"), s.config), sshCommand(t, s.KnownHosts)
	server.Write("main", "a", "a")
	for _, name := range []string{"feature/a", "feature/wip-b", "team-x-dev"} {
		server.Write(name, name, name)
	}
	server.SetRef("refs/pull/1/head", server.Write("feature/a", "b", "b"))
	server.Tag("v1", server.Tip("team-x-dev"))
	for _, specs := range [][]string{
		{"refs/heads/feature/a"},
		{"feature/a:", "team-x-dev:remotes/origin/dev"},
		{"+refs/heads/*:refs/remotes/origin/*", "^refs/heads/feature/wip-*"},
		{"refs/heads/team-*-dev:refs/remotes/teams/*", "+refs/pull/*/head:refs/remotes/origin/pr/*"},
		{"HEAD:refs/remotes/origin/tip", "v1:tags/one"},
	} {
		ours, theirs := t.TempDir(), t.TempDir()
		repo := must(remote.Clone(bounded(t), ours, gitclone.CloneOptions{Ref: "main"}))
		gitserver.Git(t, ours, "config", "branch.main.rebase", "merges")
		gitserver.Git(t, ours, "config", "--unset-all", "remote.origin.fetch")
		for _, spec := range specs {
			gitserver.Git(t, ours, "config", "--add", "remote.origin.fetch", spec)
		}
		check(t, os.CopyFS(theirs, os.DirFS(ours)))
		_, err := remote.Fetch(bounded(t), repo, gitclone.FetchOptions{Prune: true})
		check(t, err)
		gitserver.Git(t, theirs, "-c", login, "fetch", "-q", "--prune")
		// Where git stores nothing it also follows no tags, and we do.
		for _, args := range [][]string{{"for-each-ref", "refs/remotes", "refs/heads", "refs/tags/one"}, {"cat-file", "--batch-all-objects", "--batch-check"}} {
			if got, want := gitserver.Git(t, ours, args...), gitserver.Git(t, theirs, args...); got != want {
				t.Errorf("with %q, git %s gives:\n%s\nwant:\n%s", specs, args[0], got, want)
			}
		}
		fsck(t, ours)
	}
}

func TestClonesThatGitHasArranged(t *testing.T) {
	t.Parallel()
	s, root := start(t, quiet), t.TempDir()
	server, remote := s.root.Create(t, "r"), open(t, s.url("r"), s.config)
	server.Tag("v1", server.Write("main", "a", "a"))
	gitserver.Git(t, root, "-c", sshCommand(t, s.KnownHosts), "clone", "-q", s.url("r"), "first")
	gitserver.Git(t, root, "clone", "-q", "--shared", "first", "borrower")
	gitserver.Git(t, root+"/first", "gc", "-q", "--cruft")
	gitserver.Git(t, root+"/first", "worktree", "add", "-q", "../linked")
	must(git.PlainClone(root+"/go-git", false, &git.CloneOptions{URL: s.url("r"), Auth: plainAuth(t, s.KnownHosts)})) // as the first release wrote its clones
	for i, name := range []string{"borrower", "linked", "first", "go-git"} {
		tip, dir := server.Write("main", "a", name), filepath.Join(root, name)
		repo := must(git.PlainOpenWithOptions(dir, &git.PlainOpenOptions{EnableDotGitCommonDir: true}))
		must(remote.Fetch(bounded(t), repo, gitclone.FetchOptions{}))
		gitserver.Git(t, dir, "checkout", "-q", "-b", fmt.Sprint("mine", i), "origin/main")
		gitserver.Git(t, dir, "commit", "-q", "--allow-empty", "-m", "By git")
		must(remote.Push(bounded(t), repo, gitclone.PushOptions{}))
		if got := server.Log(fmt.Sprint("mine", i))[1].Hash; got != tip {
			t.Errorf("%s: pushed a commit on %s, want it on %s", name, got, tip)
		}
		fsck(t, dir)
	}
}

func TestPushOptionsAndAMovedOnServer(t *testing.T) {
	t.Parallel()
	s, ctx := start(t, quiet), bounded(t)
	generate(t, s, "r", 200, 10, 3)
	remote, path, seen := open(t, s.url("r"), s.config), s.root.Path("r"), saved(t, "")
	repo := must(remote.Clone(ctx, t.TempDir(), gitclone.CloneOptions{Depth: 1}))
	must(remote.Commit(ctx, write("theirs", "theirs")))
	cases.CommitIn(repo, "mine", "mine")
	o := gitclone.PushOptions{RefSpecs: []string{"main:review"}, Options: []string{"ci.skip", "title=a b"}, Progress: new(strings.Builder)}
	if _, err := remote.Push(ctx, repo, o); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("error = %v, want push options to be unsupported", err)
	}
	gitserver.Git(t, path, "config", "receive.advertisePushOptions", "true")
	gitserver.Git(t, path, "config", "receive.maxInputSize", "1000") // far less than the files
	check(t, os.Mkdir(filepath.Join(path, "hooks"), 0o755))
	sshd.Run(t, "install", saved(t, "#!/bin/sh\necho \"$GIT_PUSH_OPTION_0,$GIT_PUSH_OPTION_1\" | tee "+seen+"\n"), filepath.Join(path, "hooks/pre-receive"))
	must(remote.Push(ctx, repo, o))
	if got := string(must(os.ReadFile(seen))); got != "ci.skip,title=a b\n" || fmt.Sprint(o.Progress) != got {
		t.Errorf("the hook saw %q, and the progress was %q", got, o.Progress)
	}

	// Under another URL nothing shows what the two share, so the cut commit goes too.
	gitserver.Git(t, path, "config", "--unset", "receive.maxInputSize")
	gitserver.Git(t, path, "update-ref", "-d", "refs/heads/review")
	must(open(t, s.url("r/"), s.config).Push(ctx, repo, gitclone.PushOptions{RefSpecs: []string{"main:again"}}))
	if got := gitserver.Git(t, path, "rev-list", "--count", "again"); got != "4" {
		t.Errorf("the branch has %s commits, want 4", got)
	}
	fsck(t, path)
}

func TestALockThatIsHeldForSeconds(t *testing.T) {
	t.Parallel()
	s := start(t, quiet)
	repo, lock := s.root.Create(t, "r"), filepath.Join(s.root.Path("r"), "refs/heads/main.lock")
	repo.Write("main", "a", "a")
	check(t, os.WriteFile(lock, nil, 0o600))
	defer time.AfterFunc(4*time.Second, func() { os.Remove(lock) }).Stop()
	var writers sync.WaitGroup
	for i := range 3 {
		remote := open(t, s.url("r"), s.config)
		writers.Go(func() {
			if _, err := remote.Commit(bounded(t), write(fmt.Sprint(i), "")); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if n := len(repo.Files("main")); n != 4 {
		t.Errorf("%d files, want 4", n)
	}
}

func TestManyLoginsAtOnce(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{Config: []string{"LogLevel INFO", "MaxStartups 10:30:100"}}) // as a stock sshd
	s.root.Create(t, "r").Write("main", "a", "a")
	var logins sync.WaitGroup
	for range 30 {
		remote := open(t, s.url("r"), s.config)
		logins.Go(func() {
			if _, err := remote.Head(bounded(t), "main"); err != nil {
				t.Error(err)
			}
		})
	}
	logins.Wait()
}

func TestVerifySSHBesideGit(t *testing.T) {
	t.Parallel()
	s := start(t, quiet)
	s.root.Create(t, "r").Write("main", "a", "a")
	remote, path := open(t, s.url("r"), s.config), s.root.Path("r")
	for _, kind := range []sshx.KeyType{sshx.RSA, sshx.ECDSA, sshx.Ed25519} {
		signer, file, err := sshx.GenerateKey(kind)
		check(t, err)
		sign := []string{"-c", "gpg.format=ssh", "-c", "user.signingKey=" + saved(t, string(file)), "-c", "i18n.commitEncoding=ISO-8859-1"}
		good := gitserver.Git(t, path, append(sign, "commit-tree", "-S", "-m", "Signed\n\ngpgsig in the message", "-p", "main", "main^{tree}")...)
		forged := gitserver.Git(t, path, "hash-object", "-w", "-t", "commit", saved(t, strings.Replace(gitserver.Git(t, path, "cat-file", "commit", good)+"\n", "Signed", "Forged", 1)))
		gitserver.Git(t, path, append(sign, "tag", "-f", "-s", "-m", "Release", "v1", good)...)
		for _, allowed := range []ssh.PublicKey{signer.PublicKey(), key().PublicKey()} {
			setting := "gpg.ssh.allowedSignersFile=" + saved(t, "test@example.com "+string(ssh.MarshalAuthorizedKey(allowed)))
			for _, name := range []string{good, forged, "main", "v1"} {
				revision := must(remote.Describe(bounded(t), name))
				details, command := revision.Commit, "verify-commit"
				if revision.Tag != nil {
					details, command = *revision.Tag, "verify-tag"
				}
				_, err := gitclone.VerifySSH(details.Signed, details.Signature, allowed)
				want := string(allowed.Marshal()) == string(signer.PublicKey().Marshal()) && (name == good || name == "v1")
				if theirs := gitserver.Command(path, "-c", setting, command, name).Run(); (err == nil) != want || (theirs == nil) != want {
					t.Errorf("%s, %s: we say %v and git says %v; want it trusted: %t", kind, name, err, theirs, want)
				}
			}
		}
	}
}
