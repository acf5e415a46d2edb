package gitclone_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/sidebyside"
	"github.com/latchkey/latchkey/sshx"
)

type counter struct{ atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

// countingProxy counts the bytes that target sends, and those that it gets.
func countingProxy(tb testing.TB, target string) (addr string, sent, got *counter) {
	listener, sent, got := must(net.Listen("tcp", "127.0.0.1:0")), &counter{}, &counter{}
	tb.Cleanup(func() { listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server := must(net.Dial("tcp", target))
			go func() {
				defer server.Close()
				_, _ = io.Copy(io.MultiWriter(got, server), client)
			}()
			go func() {
				defer client.Close()
				_, _ = io.Copy(io.MultiWriter(sent, client), server)
			}()
		}
	}()
	return listener.Addr().String(), sent, got
}

func BenchmarkBytes(b *testing.B) {
	s := benchServer(b)
	generate(b, s, "r", 10000, 14, 200)
	addr, sent, _ := countingProxy(b, s.Addr)
	url, config, login := s.through(b, addr, "r")
	ctx, path := b.Context(), s.root.Path("r")
	git := func(dir string, args ...string) { gitserver.Git(b, dir, append([]string{"-c", login}, args...)...) }
	compare := func(job string, ours func(*gitclone.Remote), peer func()) {
		sent.Store(0)
		peer()
		theirs, remote := float64(sent.Swap(0))/1024, must(gitclone.Open(url, config))
		ours(remote)
		remote.Close()
		sidebyside.Figure(fmt.Sprintf("gitclone: received for %s, against git's %.4g KiB", job, theirs), float64(sent.Load())/1024, "KiB", float64(int(1.5*theirs+8)))
	}

	// This comes first, from a stock server. To fetch a hash git lists every ref, and the pull requests would flatter us.
	old := gitserver.Git(b, path, "commit-tree", "-m", "Unlisted", "main~100^{tree}", "-p", "main~100")
	gitserver.Git(b, path, "update-ref", "refs/heads/side", gitserver.Git(b, path, "commit-tree", "-m", "Later", "main^{tree}", "-p", old))
	compare("an older commit by hash", func(r *gitclone.Remote) {
		must(r.Clone(ctx, b.TempDir(), gitclone.CloneOptions{Ref: old, Depth: 1}))
	}, func() {
		dir := b.TempDir()
		git(dir, "init", "-q")
		git(dir, "fetch", "-q", "--depth=1", url, old)
	})

	pullRequests(b, s, "r", 50000)
	gitserver.Git(b, path, "config", "uploadpack.allowFilter", "true")
	compare("the tip of main among 50,000 refs", func(r *gitclone.Remote) { must(r.Head(ctx, "main")) },
		func() { git(b.TempDir(), "ls-remote", "--heads", url, "main") })
	compare("one folder of 10,000 files", func(r *gitclone.Remote) {
		if n := len(must(r.Read(ctx, "main", "clusters/c3/app2")).Files); n != 15 {
			b.Fatalf("%d files, want 15", n)
		}
	}, func() {
		dir := b.TempDir()
		git(dir, "clone", "-q", "--depth=1", "--filter=blob:none", "--no-checkout", url, ".")
		git(dir, "sparse-checkout", "set", "clusters/c3/app2")
		git(dir, "checkout", "-q", "main")
	})

	theirs, direct := b.TempDir(), open(b, s.url("r"), s.config)
	git(theirs, "clone", "-q", "--depth=1", url, ".")
	ours := must(direct.Clone(ctx, b.TempDir(), gitclone.CloneOptions{Depth: 1}))
	line := must(direct.Read(ctx, "main", benchPath(7))).Files[benchPath(7)].Content
	must(direct.Commit(ctx, write(benchPath(7), string(line)+"one: more\n")))
	compare("a fetch of depth 1 after a one-line change", func(r *gitclone.Remote) {
		if len(must(r.Fetch(ctx, ours, gitclone.FetchOptions{Depth: 1})).Updates) != 1 {
			b.Fatal("nothing was fetched")
		}
	}, func() { git(theirs, "fetch", "-q", "--depth=1") })
}

// BenchmarkFetch has the cases whose cost must not grow with the clone.
func BenchmarkFetch(b *testing.B) {
	s := benchServer(b)
	generate(b, s, "r", 10, 5, 40000)
	ctx, path, login := b.Context(), s.root.Path("r"), sshCommand(b, s.KnownHosts)
	remote, ours, theirs := open(b, s.url("r"), s.config), b.TempDir(), b.TempDir()
	repo := must(remote.Clone(ctx, ours, gitclone.CloneOptions{}))
	gitserver.Git(b, theirs, "-c", login, "clone", "-q", s.url("r"), ".")
	job := sidebyside.Job{
		Rounds: 3,
		Ours: func() {
			cold := must(gitclone.Open(s.url("r"), s.config))
			defer cold.Close()
			must(cold.Fetch(ctx, repo, gitclone.FetchOptions{Prune: true}))
		},
		Peer: func() { gitserver.Git(b, theirs, "-c", login, "fetch", "-q", "--prune", "--no-auto-gc") },
	}
	branches := 0
	job.Name, job.Before = "gitclone: fetch a new branch off main~400 in 40,000 commits, against git", func() {
		branches++
		gitserver.Git(b, path, "update-ref", fmt.Sprint("refs/heads/new", branches), gitserver.Git(b, path, "commit-tree", "-m", fmt.Sprint(branches), "-p", "main~400", "main~400^{tree}"))
	}
	sidebyside.Run(b, job)

	pullRequests(b, s, "r", 50000)
	for _, dir := range []string{ours, theirs} {
		gitserver.Git(b, dir, "config", "--add", "remote.origin.fetch", "+refs/pull/*:refs/remotes/pull/*")
	}
	job.Ours()
	check(b, os.WriteFile(filepath.Join(theirs, ".git/packed-refs"), must(os.ReadFile(filepath.Join(ours, ".git/packed-refs"))), 0o644))
	job.Name, job.Before = "gitclone: an idle fetch with 50,000 refs, against git", nil
	sidebyside.Run(b, job)
}

// child returns a command that does job on a repository in a process of its own.
func (s server) child(job, name, dir string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=^TestAKillAfterEveryChange$")
	cmd.Env = append(os.Environ(), "GITCLONE_JOB="+job, "GITCLONE_URL="+s.url(name), "GITCLONE_HOSTS="+s.KnownHosts, "GITCLONE_DIR="+dir)
	cmd.Stdin = bytes.NewReader(keyFile())
	return cmd
}

func childRemote(tb testing.TB, maxMemory int64) *gitclone.Remote {
	signer := must(sshx.ParseSigner(must(io.ReadAll(os.Stdin)), nil))
	login := sshx.Config{Signers: []ssh.Signer{signer}, KnownHosts: must(sshx.ParseKnownHosts([]byte(os.Getenv("GITCLONE_HOSTS"))))}
	return open(tb, os.Getenv("GITCLONE_URL"), gitclone.Config{SSH: login, MaxMemory: maxMemory})
}

func peakMegabytes() float64 {
	kilobytes := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(must(os.ReadFile("/proc/self/status")))[1]
	return must(strconv.ParseFloat(string(kilobytes), 64)) * 1024 / 1e6
}

// withLargeFile makes a repository with the file "small" beside one of that many MiB.
func withLargeFile(tb testing.TB, s server, name string, mebibytes int) {
	s.root.Create(tb, name)
	gitserver.Git(tb, s.root.Path(name), "config", "core.compression", "0")
	cmd := gitserver.Command(s.root.Path(name), "fast-import", "--quiet")
	head := fmt.Sprintf("commit refs/heads/main\ncommitter T <t@example.com> 1600000000 +0000\ndata 1\nx\nM 100644 inline small\ndata 1\ns\nM 100644 inline large\ndata %d\n", mebibytes<<20)
	cmd.Stdin = io.MultiReader(bytes.NewBufferString(head), io.LimitReader(rand.NewChaCha8([32]byte{}), int64(mebibytes)<<20))
	check(tb, cmd.Run())
}

func BenchmarkMemory(b *testing.B) {
	s := benchServer(b)
	withLargeFile(b, s, "200", 200)
	withLargeFile(b, s, "95", 95)
	gitserver.Git(b, s.root.Path("200"), "config", "uploadpack.allowFilter", "true")
	for _, job := range []struct {
		name, job, repo string
		target          float64
	}{
		{"clone a file of 200 MiB", "clone", "200", 64},
		{"read a small file beside it, with filters", "read", "200", 64},
		{"read a small file beside one of 95 MiB, without filters, in a MaxMemory of 100 MiB", "read", "95", 209},
	} {
		out := must(s.child(job.job, job.repo, filepath.Join(b.TempDir(), "clone")).Output())
		var grown float64
		must(fmt.Sscanf(string(out), "%f MB", &grown))
		sidebyside.Figure("gitclone: more resident memory to "+job.name, grown, "MB", job.target)
	}
}
