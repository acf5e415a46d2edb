package gitclone_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/latency"
	"github.com/latchkey/latchkey/integration/internal/sidebyside"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
)

func benchPath(i int) string {
	return fmt.Sprintf("clusters/c%d/app%d/file%d.yaml", i/75, i/15%5, i%15)
}

// generate makes files of that many lines, 40 bytes each. Each later commit changes a
// line in two of them, which gives long chains of deltas.
func generate(b testing.TB, s server, name string, count, lines, commits int) {
	s.root.Create(b, name)
	gitserver.Git(b, s.root.Path(name), "config", "receive.fsckObjects", "false")
	cmd := gitserver.Command(s.root.Path(name), "fast-import", "--quiet")
	pipe := must(cmd.StdinPipe())
	check(b, cmd.Start())
	in, random := bufio.NewWriter(pipe), rand.New(rand.NewPCG(1, 2))
	line := func() string {
		return fmt.Sprintf("  setting%d: registry.example/app:%x\n", random.IntN(100), random.Uint32())
	}
	files := make([][]string, count)
	put := func(i int) {
		content := strings.Join(files[i], "")
		fmt.Fprintf(in, "M 100644 inline %s\ndata %d\n%s\n", benchPath(i), len(content), content)
	}
	for n := range commits {
		fmt.Fprintf(in, "commit refs/heads/main\ncommitter Test <test@example.com> %d +0000\ndata 7\nChange\n", 1600000000+n*600)
		for i := 0; n == 0 && i < len(files); i++ {
			files[i] = make([]string, lines)
			for j := range files[i] {
				files[i][j] = line()
			}
			put(i)
		}
		for range 2 {
			i := random.IntN(len(files))
			files[i][random.IntN(lines)] = line()
			put(i)
		}
	}
	check(b, in.Flush())
	check(b, pipe.Close())
	check(b, cmd.Wait())
	gitserver.Git(b, s.root.Path(name), "repack", "-adfq")
}

// pullRequests adds n refs under refs/pull/, spread over the commits of main.
func pullRequests(tb testing.TB, s server, name string, n int) {
	commits, lines := strings.Fields(gitserver.Git(tb, s.root.Path(name), "rev-list", "main")), []string{}
	gitserver.Git(tb, s.root.Path(name), "update-ref", "refs/heads/main", commits[0])
	for i := range n {
		lines = append(lines, fmt.Sprintf("%s refs/pull/%06d/head\n", commits[i%len(commits)], i))
	}
	check(tb, os.WriteFile(filepath.Join(s.root.Path(name), "packed-refs"), []byte("# pack-refs with: peeled fully-peeled sorted \n"+strings.Join(lines, "")), 0o644))
}

func benchServer(b *testing.B, config ...string) server {
	return start(b, sshd.Options{HostKeys: []string{"rsa"}, Config: append(config, "LogLevel INFO", "KexAlgorithms curve25519-sha256")})
}

// through returns the URL of a repository behind a proxy at addr, and the logins for us and for git.
func (s server) through(tb testing.TB, addr, name string) (url string, c gitclone.Config, login string) {
	hosts := strings.ReplaceAll(s.KnownHosts, "]:"+s.Port, "]"+addr[strings.Index(addr, ":"):])
	c = s.config
	c.SSH.KnownHosts = must(sshx.ParseKnownHosts([]byte(hosts)))
	return strings.Replace(s.url(name), s.Addr, addr, 1), c, sshCommand(tb, hosts)
}

func BenchmarkPoll(b *testing.B) {
	for version, config := range map[string][]string{"2": nil, "0": {gitserver.Version0}} {
		s := benchServer(b, config...)
		generate(b, s, "r", 10, 10, 10)
		url, c, login := s.through(b, latency.Proxy(b, s.Addr, 40*time.Millisecond), "r")
		warm := open(b, url, c)
		must(warm.Head(b.Context(), "main"))
		sidebyside.Run(b, sidebyside.Job{
			Name: "gitclone: repeated Head at 40 ms, version " + version + ", against git ls-remote", Time: 0.3, Rounds: 7,
			Ours: func() { must(warm.Head(b.Context(), "main")) },
			Peer: func() { gitserver.Git(b, string(s.root), "-c", login, "ls-remote", url, "refs/heads/main") },
		})
	}
}

func BenchmarkClone(b *testing.B) {
	s := benchServer(b)
	generate(b, s, "750 files", 750, 100, 4000)
	generate(b, s, "10,000 files", 10000, 25, 4000)
	login, dir := sshCommand(b, s.KnownHosts), filepath.Join(b.TempDir(), "clone")
	for _, name := range []string{"750 files", "10,000 files"} {
		pullRequests(b, s, name, 2000)
		for depth, job := range []string{"full clone", "clone of depth 1"} {
			args := []string{"-c", login, "clone", "-q", s.url(name), dir, "--depth=1"}[:6+depth]
			sidebyside.Run(b, sidebyside.Job{
				Name: "gitclone: " + job + ", " + name + ", against git", Time: 1, Rounds: 5,
				Before: func() { check(b, os.RemoveAll(dir)) },
				Peer:   func() { gitserver.Git(b, string(s.root), args...) },
				Ours: func() {
					remote := must(gitclone.Open(s.url(name), s.config))
					defer remote.Close()
					must(remote.Clone(b.Context(), dir, gitclone.CloneOptions{Depth: depth}))
				},
			})
		}
	}
}

// The server is git with its default settings, so it offers no filter.
func BenchmarkCommit(b *testing.B) {
	s := benchServer(b)
	generate(b, s, "r", 750, 100, 4000)
	generate(b, s, "long", 750, 100, 40000)
	ctx, url, dir, edits := b.Context(), s.url("r"), filepath.Join(b.TempDir(), "clone"), 0
	login, plain := sshCommand(b, s.KnownHosts), plainAuth(b, s.KnownHosts)
	clean := func() { check(b, os.RemoveAll(dir)) }
	content := func() string { edits++; return fmt.Sprintln("edit:", edits) }
	cold := func(url string, f func(*gitclone.Remote)) func() {
		return func() {
			remote := must(gitclone.Open(url, s.config))
			defer remote.Close()
			f(remote)
		}
	}
	commit := func(r *gitclone.Remote) {
		if !must(r.Commit(ctx, write(benchPath(7), content()))).Changed {
			b.Fatal("no commit was made")
		}
	}
	edit := func() { check(b, os.WriteFile(filepath.Join(dir, benchPath(7)), []byte(content()), 0o644)) }

	for _, job := range []sidebyside.Job{{
		Name: "gitclone: change one file and push, cold, against go-git's clone, add, commit and push", Time: 0.2, Ours: cold(url, commit),
		Peer: func() {
			repo := must(git.PlainClone(dir, false, &git.CloneOptions{URL: url, Auth: plain, SingleBranch: true, ReferenceName: plumbing.Main}))
			edit()
			files, author := must(repo.Worktree()), write("", "").Author
			author.When = time.Now()
			must(files.Add(benchPath(7)))
			must(files.Commit("Edit", &git.CommitOptions{Author: &author}))
			check(b, repo.Push(&git.PushOptions{Auth: plain}))
		},
	}, {
		Name: "gitclone: change one file and push, cold, against git at depth 1", Time: 0.7, Ours: cold(url, commit),
		Peer: func() {
			gitserver.Git(b, string(s.root), "-c", login, "clone", "-q", "--depth=1", url, dir)
			edit()
			gitserver.Git(b, dir, "commit", "-qam", "Edit")
			gitserver.Git(b, dir, "-c", login, "push", "-q")
		},
	}, {
		Name: "gitclone: change one file and push, cold, at 40,000 commits against 4,000", Time: 1.5, Memory: 1.5,
		Ours: cold(s.url("long"), commit), Peer: cold(url, commit),
	}} {
		job.Rounds, job.Before = 7, clean
		sidebyside.Run(b, job)
	}
	fsck(b, s.root.Path("r"))
}
