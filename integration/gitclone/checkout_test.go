package gitclone_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

func (p picker) path() string { return p.join(3, "/", "a", "b", "c") }

// tree has few names, so that files, folders and links keep taking each other's places.
func (p picker) tree() map[string]gittest.File {
	files := map[string]gittest.File{"first": {}}
	for range 6 {
		path, collides := p.path(), false
		for other := range files {
			collides = collides || strings.HasPrefix(path, other+"/") || strings.HasPrefix(other, path+"/")
		}
		if !collides {
			mode := []filemode.FileMode{filemode.Regular, filemode.Regular, filemode.Executable, filemode.Symlink}[p.IntN(4)]
			files[path] = gittest.File{Content: p.join(1, "", "one", "two"), Mode: mode}
		}
	}

	return files
}

// worktreeOf describes every file, link and folder.
func worktreeOf(dir string) string {
	const describe = `find . -name .git -prune -o -printf '%p %y %m %l\n' -type f -exec cat {} \; -printf '\n' | sort`
	cmd := exec.Command("sh", "-c", describe)
	cmd.Dir = dir

	return string(must(cmd.Output()))
}

func TestCheckoutBesideGit(t *testing.T) {
	t.Parallel()
	s, p := newSite(t, false), picker{rand.New(rand.NewPCG(2, 0))}
	s.repo.Write("main", "first", "")
	const branches = 12
	for i := range branches {
		s.repo.Commit(fmt.Sprint("b", i), p.tree())
	}
	repo, ours := s.clone(gitclone.CloneOptions{})
	theirs := filepath.Join(t.TempDir(), "theirs")

	refusals := 0
	rounds := 15 * *modelSeeds
	for round := range rounds {
		for range p.IntN(3) {
			path := filepath.Join(ours, p.path())
			if os.MkdirAll(filepath.Dir(path), 0o755) == nil && os.RemoveAll(path) == nil && p.IntN(4) > 0 {
				check(t, os.WriteFile(path, []byte(fmt.Sprint("local ", round)), 0o644))
			}
			if p.IntN(4) == 0 {
				s.git(ours, "add", "-A")
			}
		}
		check(t, os.RemoveAll(theirs))
		sshd.Run(t, "cp", "-a", ours, theirs)
		before, status := worktreeOf(ours), s.git(theirs, "status", "--porcelain")

		branch := fmt.Sprint("b", p.IntN(branches))
		err := s.remote.Checkout(bounded(t), repo, branch)
		out, gitErr := gitserver.Command(theirs, "checkout", "-q", branch).CombinedOutput()

		switch {
		case err == nil && gitErr == nil:
			s.want(ours, s.git(theirs, "ls-files", "--stage"), "ls-files", "--stage")
			s.want(ours, s.git(theirs, "status", "--porcelain", "-uall"), "status", "--porcelain", "-uall")
		case errors.Is(err, gitclone.ErrConflict) && worktreeOf(ours) == before && s.git(ours, "status", "--porcelain") == status:
			// git overwrites a staged file that is in the way of a folder, and the reverse. We do not.
			if gitErr == nil && !strings.Contains(err.Error(), "staged") {
				t.Errorf("git has no objection to: %v", err)
			}
			refusals++
			s.git(ours, "reset", "-q", "--hard")
			s.git(ours, "clean", "-qfd")
		default:
			t.Errorf("we say %v, and git says %s", err, out)
		}

		if t.Failed() {
			t.Fatalf("in round %d, to %s:\n%s\nfrom:\n%s\n%s", round, branch, s.git(ours, "ls-tree", "-r", "origin/"+branch), before, status)
		}
	}

	if refusals < rounds/10 || refusals > rounds*9/10 {
		t.Errorf("%d of %d checkouts were refused", refusals, rounds)
	}
}

func TestPartialClonesOfOursAndGits(t *testing.T) {
	t.Parallel()
	for _, maker := range []string{"gitclone", "--filter=blob:none", "--filter=tree:0", "--filter=blob:limit=1k"} {
		s, ctx := newSite(t, false), bounded(t)
		s.git(s.path, "config", "uploadpack.allowFilter", "true")
		large := func(n int) string { return strings.Repeat("a line\n", 1000+n) }
		advance := func(n int) {
			s.repo.Commit("main", map[string]gittest.File{"apps/a": {Content: large(n)}, fmt.Sprint("apps/new/", n): {}, "infra/z": {Content: "z" + large(n)}})
		}
		advance(0)

		dir := t.TempDir()
		if maker == "gitclone" {
			_, dir = s.clone(gitclone.CloneOptions{Paths: []string{"apps"}, Partial: true})
		} else {
			s.git(dir, "clone", "-q", "--sparse", maker, s.remote.String(), ".")
			s.git(dir, "sparse-checkout", "set", "apps")
		}
		repo := must(gitclone.OpenClone(dir))

		advance(1)
		advance(2)
		must(s.remote.Fetch(ctx, repo, gitclone.FetchOptions{}))
		check(t, s.remote.Checkout(ctx, repo, "main"))
		s.want(dir, "", "status", "--porcelain")
		_, statErr := os.Stat(dir + "/infra")
		missing := strings.Count(s.git(dir, "rev-list", "--objects", "--missing=print", "-1", "main"), "?")
		if string(must(os.ReadFile(dir+"/apps/a"))) != large(2) || statErr == nil || missing != 1 {
			t.Errorf("%s: the files are wrong, or %d objects are left out", maker, missing)
		}

		check(t, os.WriteFile(dir+"/apps/a", []byte(large(3)), 0o644))
		s.git(dir, "commit", "-qam", "Ours")
		must(s.remote.Push(ctx, repo, gitclone.PushOptions{}))
		s.want(s.path, s.git(dir, "rev-parse", "HEAD"), "rev-parse", "main")

		fsck(t, dir)
		fsck(t, s.path)
		s.git(dir, "gc", "-q", "--prune=now")
		s.want(dir, strings.TrimSpace("z"+large(1)), "show", "main~2:infra/z") // git fetches it by itself
	}
}

func TestAPartialClonesPacksAreMerged(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t, false), bounded(t)
	s.git(s.path, "config", "uploadpack.allowFilter", "true")
	s.repo.Write("main", "apps/a", "first")
	repo, dir := s.clone(gitclone.CloneOptions{Paths: []string{"apps"}, Partial: true})

	for i := range 28 {
		s.repo.Commit("main", map[string]gittest.File{"apps/a": {Content: fmt.Sprint(i)}, "other": {Content: fmt.Sprint("other", i)}})
		must(s.remote.Fetch(ctx, repo, gitclone.FetchOptions{}))
		check(t, s.remote.Checkout(ctx, repo, ""))
	}

	if promisors := must(filepath.Glob(dir + "/.git/objects/pack/*.promisor")); len(packs(dir)) > 50 || len(promisors) != len(packs(dir)) {
		t.Errorf("%d packs, of which %d are marked", len(packs(dir)), len(promisors))
	}
	fsck(t, dir)
}

func TestCheckoutInALinkedWorktree(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t, false), bounded(t)
	s.repo.Write("main", "a", "1")
	_, dir := s.clone(gitclone.CloneOptions{})
	linked := filepath.Join(t.TempDir(), "linked")
	s.git(dir, "worktree", "add", "-q", "--detach", linked)
	repo := must(gitclone.OpenClone(linked))

	s.repo.Write("topic", "b", "2")
	check(t, s.remote.Checkout(ctx, repo, "topic"))
	s.want(linked, "## topic", "status", "--porcelain", "--branch")
	s.want(dir, "## main...origin/main", "status", "--porcelain", "--branch")

	if err := s.remote.Checkout(ctx, repo, "main"); !errors.Is(err, gitclone.ErrConflict) {
		t.Errorf("error = %v for a branch that another worktree has", err)
	}
}

func TestCheckoutAfterGitsNoCheckout(t *testing.T) {
	t.Parallel()
	s, dir := newSite(t, false), t.TempDir()
	s.repo.Write("main", "a", "1")
	s.git(dir, "clone", "-q", "--no-checkout", s.remote.String(), ".")
	check(t, s.remote.Checkout(bounded(t), must(gitclone.OpenClone(dir)), "main"))
	s.want(dir, "", "status", "--porcelain")
}

// The benchmarks compare these with git. Here a generous bound keeps them from coming undone.
func TestRewritesAndSmallEditsCostLittle(t *testing.T) {
	t.Parallel()
	for _, version0 := range []bool{false, true} {
		s, ctx := newSite(t, version0), bounded(t)
		generate(t, server{root: gitserver.Root(filepath.Dir(s.path))}, "r", 50, 1000, 400)
		repo, dir := s.clone(gitclone.CloneOptions{})
		s.git(s.path, "update-ref", "refs/heads/main", s.git(s.path, "commit-tree", "-m", "Squashed", "-p", "main~300", "main~300^{tree}"))
		s.git(s.path, "gc", "-q", "--prune=now")

		before := packs(dir)
		must(s.remote.Fetch(ctx, repo, gitclone.FetchOptions{}))
		for _, pack := range packs(dir) {
			if objects := strings.Count(s.git(dir, "verify-pack", "-v", pack), "\n"); pack != before[0] && objects > 100 {
				t.Errorf("about %d objects were fetched again", objects)
			}
		}

		s.git(dir, "reset", "-q", "--hard", "origin/main")
		for i := range 5 {
			path := filepath.Join(dir, benchPath(0))
			check(t, os.WriteFile(path, fmt.Appendln(must(os.ReadFile(path)), i), 0o644))
			s.git(dir, "commit", "-qam", "Edit")
		}
		s.git(s.path, "config", "receive.maxInputSize", "5000") // less than the file
		must(s.remote.Push(ctx, repo, gitclone.PushOptions{}))
		fsck(t, s.path)
	}
}
