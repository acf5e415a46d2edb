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

// generate makes 750 files of about 4 KB. Each later commit changes a line in two of them.
func generate(b *testing.B, s server, name string, commits int) {
	s.root.Create(b, name)
	gitserver.Git(b, s.root.Path(name), "config", "receive.fsckObjects", "false")
	cmd := gitserver.Command(s.root.Path(name), "fast-import", "--quiet")
	pipe := must(cmd.StdinPipe())
	check(b, cmd.Start())
	in, random := bufio.NewWriter(pipe), rand.New(rand.NewPCG(1, 2))
	line := func() string {
		return fmt.Sprintf("  setting%d: registry.example/app:%x\n", random.IntN(100), random.Uint32())
	}
	files := make([][100]string, 750)
	put := func(i int) {
		content := strings.Join(files[i][:], "")
		fmt.Fprintf(in, "M 100644 inline %s\ndata %d\n%s\n", benchPath(i), len(content), content)
	}
	for n := range commits {
		fmt.Fprintf(in, "commit refs/heads/main\ncommitter Test <test@example.com> %d +0000\ndata 7\nChange\n", 1600000000+n*600)
		for i := 0; n == 0 && i < len(files); i++ {
			for j := range files[i] {
				files[i][j] = line()
			}
			put(i)
		}
		for range 2 {
			i := random.IntN(len(files))
			files[i][random.IntN(100)] = line()
			put(i)
		}
	}
	check(b, in.Flush())
	check(b, pipe.Close())
	check(b, cmd.Wait())
	gitserver.Git(b, s.root.Path(name), "repack", "-adfq")
}

// The server is git with its default settings, so it offers no filter.
func BenchmarkBesidePeers(b *testing.B) {
	s := start(b, sshd.Options{HostKeys: []string{"rsa"}, Config: []string{"LogLevel INFO", "KexAlgorithms curve25519-sha256"}})
	generate(b, s, "r", 4000)
	generate(b, s, "long", 40000)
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
	clone := cold(url, func(r *gitclone.Remote) { must(r.Clone(ctx, dir, gitclone.CloneOptions{})) })
	edit := func() { check(b, os.WriteFile(filepath.Join(dir, benchPath(7)), []byte(content()), 0o644)) }

	far := latency.Proxy(b, s.Addr, 40*time.Millisecond)
	farURL, farHosts := strings.Replace(url, s.Addr, far, 1), strings.ReplaceAll(s.KnownHosts, "]:"+s.Port, "]"+far[strings.Index(far, ":"):])
	farConfig, farLogin := s.config, sshCommand(b, farHosts)
	farConfig.SSH.KnownHosts = must(sshx.ParseKnownHosts([]byte(farHosts)))
	warm := open(b, farURL, farConfig)
	must(warm.Head(ctx, "main"))

	for _, job := range []sidebyside.Job{{
		Name: "gitclone: repeated Head at 40 ms, warm, against git ls-remote", Time: 0.3,
		Ours: func() { must(warm.Head(ctx, "main")) },
		Peer: func() { gitserver.Git(b, string(s.root), "-c", farLogin, "ls-remote", farURL, "refs/heads/main") },
	}, {
		Name: "gitclone: full clone, cold, against go-git", Time: 1, Ours: clone,
		Peer: func() { must(git.PlainClone(dir, false, &git.CloneOptions{URL: url, Auth: plain})) },
	}, {
		Name: "gitclone: full clone, cold, against git", Ours: clone,
		Peer: func() { gitserver.Git(b, string(s.root), "-c", login, "clone", "-q", url, dir) },
	}, {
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
