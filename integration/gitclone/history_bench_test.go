package gitclone_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/latency"
	"github.com/latchkey/latchkey/integration/internal/sidebyside"
)

const benchFolder = "clusters/c3/app2"

// A scale weighs the bytes, both ways, of one job of ours against git's.
type scale struct {
	*testing.B
	url, login string
	config     gitclone.Config
	traffic    [2]*counter
}

func newScale(b *testing.B, s server, name string) scale {
	addr, received, sent := countingProxy(b, s.Addr)
	url, config, login := s.through(b, addr, name)

	return scale{B: b, url: url, login: login, config: config, traffic: [2]*counter{received, sent}}
}

func (s scale) git(dir string, args ...string) string {
	return gitserver.Git(s.B, dir, append([]string{"-c", s.login, "-c", "gc.auto=0"}, args...)...)
}

func (s scale) kib() float64 { return float64(s.traffic[0].Swap(0)+s.traffic[1].Swap(0)) / 1024 }

func (s scale) compare(job string, factor float64, ours func(*gitclone.Remote), peer func()) {
	s.kib()
	peer()
	theirs, remote := s.kib(), must(gitclone.Open(s.url, s.config))
	ours(remote)
	remote.Close()
	sidebyside.Figure(fmt.Sprintf("gitclone: bytes both ways for %s, against git's %.4g KiB", job, theirs), s.kib(), "KiB", float64(int(factor*theirs+8)))
}

func BenchmarkHistoryBytes(b *testing.B) {
	server := benchServer(b)
	generate(b, server, "r", 10000, 14, 400)
	s, ctx, path := newScale(b, server, "r"), b.Context(), server.root.Path("r")
	s.git(path, "config", "uploadpack.allowFilter", "true")
	tip, old := s.git(path, "rev-parse", "main"), s.git(path, "rev-parse", "main~200")

	s.compare("Diff across 200 commits", 1.2, func(r *gitclone.Remote) {
		if n := len(must(r.Diff(ctx, old, "main"))); n < 300 {
			b.Fatalf("%d differences", n)
		}
	}, func() {
		dir := b.TempDir()
		s.git(dir, "init", "-q")
		s.git(dir, "remote", "add", "origin", s.url)
		s.git(dir, "fetch", "-q", "--depth=1", "--filter=blob:none", "origin", old, "main")
	})

	// Each side clones at the old commit, and then moves on.
	s.compare("a partial clone of one folder, moved on 200 commits", 1.2, func(r *gitclone.Remote) {
		s.git(path, "update-ref", "refs/heads/main", old)
		repo := must(r.Clone(ctx, b.TempDir(), gitclone.CloneOptions{Depth: 1, Paths: []string{"clusters/c3"}, Partial: true}))
		s.git(path, "update-ref", "refs/heads/main", tip)
		must(r.Fetch(ctx, repo, gitclone.FetchOptions{Depth: 1}))
		check(b, r.Checkout(ctx, repo, "main"))
	}, func() {
		dir := b.TempDir()
		s.git(path, "update-ref", "refs/heads/main", old)
		s.git(dir, "clone", "-q", "--depth=1", "--filter=blob:none", "--sparse", s.url, ".")
		s.git(dir, "sparse-checkout", "set", "clusters/c3")
		s.git(path, "update-ref", "refs/heads/main", tip)
		s.git(dir, "fetch", "-q", "--depth=1")
		s.git(dir, "checkout", "-q", "-B", "main", "origin/main")
	})

	pullRequests(b, server, "r", 2000)
	for i := range 50 {
		s.git(path, "tag", fmt.Sprint("v1.", i), "main")
	}
	s.compare("50 tags among 2,000 refs", 1.2, func(r *gitclone.Remote) { must(r.List(ctx, "refs/tags/")) },
		func() { s.git(path, "ls-remote", "--tags", s.url) })
}

func BenchmarkRewriteBytes(b *testing.B) {
	for version, config := range map[string][]string{"2": nil, "0": {gitserver.Version0}} {
		server := benchServer(b, config...)
		generate(b, server, "r", 750, 30, 1000)
		s, ctx, path := newScale(b, server, "r"), b.Context(), server.root.Path("r")
		s.git(path, "tag", "v0", "main~900")
		ours, theirs := b.TempDir(), b.TempDir()
		repo := must(open(b, s.url, s.config).Clone(ctx, ours, gitclone.CloneOptions{}))
		s.git(theirs, "clone", "-q", s.url, ".")

		s.git(path, "update-ref", "refs/heads/main", s.git(path, "commit-tree", "-m", "Squashed", "-p", "main~300", "main~300^{tree}"))
		s.git(path, "gc", "-q", "--prune=now")
		s.compare("a fetch after 300 commits were replaced, version "+version, 1.5,
			func(r *gitclone.Remote) { must(r.Fetch(ctx, repo, gitclone.FetchOptions{})) },
			func() { s.git(theirs, "fetch", "-q") })

		if version == "2" {
			pushSmallEdits(s, repo, ours, theirs)
		}
	}
}

func pushSmallEdits(s scale, repo *git.Repository, ours, theirs string) {
	// edit gives each clone a file of its own, so that neither gains from the other's push.
	edit := func(dir string, seed uint64, first int) {
		for i := first; i < first+30; i++ {
			random := rand.New(rand.NewPCG(seed, 0))
			var lines strings.Builder
			for range 20_000 {
				fmt.Fprintf(&lines, "image: app:%x\n", random.Uint64())
			}
			content := strings.Replace(lines.String(), "image", "changed", i)
			check(s.B, os.WriteFile(filepath.Join(dir, "large"), []byte(content), 0o644))
			s.git(dir, "add", "large")
			s.git(dir, "commit", "-qm", "Edit")
		}
	}

	for i, job := range []string{"a new file of 20,000 lines in 30 commits", "30 more one-line commits to it"} {
		for seed, dir := range []string{ours, theirs} {
			if i == 0 {
				s.git(dir, "reset", "-q", "--hard", "origin/main")
			}
			edit(dir, uint64(seed), 30*i)
		}
		s.compare("a push of "+job, 1.5,
			func(r *gitclone.Remote) {
				must(r.Push(s.Context(), repo, gitclone.PushOptions{RefSpecs: []string{"main:ours"}}))
			},
			func() { s.git(theirs, "push", "-q", "origin", "main:theirs") })
	}
}

func BenchmarkCheckout(b *testing.B) {
	s := benchServer(b)
	generate(b, s, "r", 10000, 14, 10)
	gitserver.Git(b, s.root.Path("r"), "config", "uploadpack.allowFilter", "true")
	url, config, login := s.through(b, latency.Proxy(b, s.Addr, 40*time.Millisecond), "r")
	ctx, theirs, warm, direct := b.Context(), b.TempDir(), open(b, url, config), open(b, s.url("r"), s.config)
	git := func(args ...string) { gitserver.Git(b, theirs, append([]string{"-c", login}, args...)...) }

	repo := must(warm.Clone(ctx, b.TempDir(), gitclone.CloneOptions{Depth: 1, Paths: []string{benchFolder}, Partial: true}))
	git("clone", "-q", "--depth=1", "--filter=blob:none", "--sparse", url, ".")
	git("sparse-checkout", "set", benchFolder)

	edits := 0
	sidebyside.Run(b, sidebyside.Job{
		Name: "gitclone: move one folder of 10,000 files on by a commit at 40 ms, against git fetch and checkout", Time: 0.4, Rounds: 5,
		Before: func() {
			edits++
			must(direct.Commit(ctx, write(benchFolder+"/image", fmt.Sprint(edits))))
		},
		Ours: func() {
			must(warm.Fetch(ctx, repo, gitclone.FetchOptions{Depth: 1}))
			check(b, warm.Checkout(ctx, repo, "main"))
		},
		Peer: func() {
			git("fetch", "-q", "--depth=1")
			git("checkout", "-q", "-B", "main", "origin/main")
		},
	})
}

func BenchmarkTenTimesTheFiles(b *testing.B) {
	s, ctx := benchServer(b), b.Context()
	var reads, pushes [2]func()
	for side, files := range []int{100_000, 10_000} {
		name := fmt.Sprint(files)
		generate(b, s, name, files, 1, 1)
		remote, dir := open(b, s.url(name), s.config), b.TempDir()

		var paths []string
		for i := 0; i < files; i += 20 {
			paths = append(paths, benchPath(i))
		}
		reads[side] = func() { must(remote.Read(ctx, "main", paths...)) }
		reads[side]() // so that only our own work is timed

		repo := must(remote.Clone(ctx, dir, gitclone.CloneOptions{Paths: []string{benchFolder}}))
		const rounds = 3
		for i := range 20 * rounds {
			check(b, os.WriteFile(filepath.Join(dir, benchFolder, "image"), []byte(fmt.Sprint(i)), 0o644))
			gitserver.Git(b, dir, "add", benchFolder+"/image")
			gitserver.Git(b, dir, "commit", "-qm", "Edit")
		}
		commits := strings.Fields(gitserver.Git(b, dir, "rev-list", "--reverse", "origin/main..main"))
		pushes[side] = func() {
			must(remote.Push(ctx, repo, gitclone.PushOptions{RefSpecs: []string{commits[19] + ":refs/heads/main"}}))
			commits = commits[20:]
		}
	}

	sidebyside.Run(b, sidebyside.Job{Name: "gitclone: Read of 5,000 named paths among 100,000 files, against a tenth of both", Time: 12, Rounds: 7, Ours: reads[0], Peer: reads[1]})
	sidebyside.Run(b, sidebyside.Job{Name: "gitclone: a sparse Push of 20 commits among 100,000 files, against 10,000", Time: 12, Memory: 12, Rounds: 3, Ours: pushes[0], Peer: pushes[1]})
}
