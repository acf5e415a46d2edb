package gitclone_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitea"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

// A slowLink holds up the next pack that it carries, while a test works in the clone.
type slowLink struct {
	http.RoundTripper
	version0  bool
	meanwhile func()
}

func (l *slowLink) RoundTrip(r *http.Request) (*http.Response, error) {
	if l.version0 {
		r = r.Clone(r.Context())
		r.Header.Del("Git-Protocol")
	}

	response, err := l.RoundTripper.RoundTrip(r)
	if err != nil {
		return nil, err
	}

	body, err := io.ReadAll(response.Body)
	response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))

	if meanwhile := l.meanwhile; meanwhile != nil && bytes.Contains(body, []byte("PACK")) {
		l.meanwhile = nil
		meanwhile()
	}

	return response, err
}

// A site is the repository "r" behind git http-backend. git itself reaches it as a file.
type site struct {
	*testing.T
	path   string
	repo   *gittest.Repo
	link   *slowLink
	remote *gitclone.Remote
}

func newSite(t *testing.T, version0 bool) site {
	root := gitserver.New(t)
	url, ca := root.HTTPS(t, "me", "secret")
	link := &slowLink{RoundTripper: trusting(t, ca), version0: version0}
	c := gitclone.Config{HTTP: gitclone.HTTPConfig{User: "me", Password: func() (string, error) { return "secret", nil }, Transport: link}}

	return site{T: t, path: root.Path("r"), repo: root.Create(t, "r"), link: link, remote: open(t, url+"/r", c)}
}

// git runs git in a clone.
func (s site) git(dir string, args ...string) string {
	s.Helper()
	settings := []string{"-c", "url.file://" + s.path + ".insteadOf=" + s.remote.String(), "-c", "gc.auto=0"}

	return gitserver.Git(s.T, dir, append(settings, args...)...)
}

func (s site) clone(o gitclone.CloneOptions) (*git.Repository, string) {
	dir := s.TempDir()

	return must(s.remote.Clone(bounded(s.T), dir, o)), dir
}

func (s site) want(dir, want string, args ...string) {
	s.Helper()
	if got := s.git(dir, args...); got != want {
		s.Errorf("git %v gives:\n%s\nwant:\n%s", args, got, want)
	}
}

func TestGitFetchesDuringOurDownload(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	s.repo.Write("main", "a", "1")
	repo, dir := s.clone(gitclone.CloneOptions{})
	s.repo.Write("main", "a", "2")

	s.link.meanwhile = func() {
		s.repo.Write("main", "a", "3")
		s.git(dir, "fetch", "-q")
	}
	must(s.remote.Fetch(bounded(t), repo, gitclone.FetchOptions{}))
	s.want(dir, s.repo.Tip("main").String(), "rev-parse", "origin/main")
}

func TestGitCollectsGarbageDuringOurDownload(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	s.repo.Write("main", "a", "1")
	repo, dir := s.clone(gitclone.CloneOptions{})
	s.repo.Write("main", "loose", strings.Repeat("a line\n", 1000))
	s.git(dir, "fetch", "-q")
	s.repo.Write("main", "loose", strings.Repeat("a line\n", 999))

	s.link.meanwhile = func() { s.git(dir, "gc", "-q", "--prune=now") }
	must(s.remote.Fetch(bounded(t), repo, gitclone.FetchOptions{}))
	s.want(dir, s.repo.Tip("main").String(), "rev-parse", "origin/main")
	fsck(t, dir)
}

func TestGitMovesToReftable(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	s.repo.Write("main", "a", "1")
	repo, dir := s.clone(gitclone.CloneOptions{})
	s.repo.Write("main", "a", "2")

	s.link.meanwhile = func() {
		sshd.Run(t, filepath.Join(gitea.Programs(t), "git"), "-C", dir, "refs", "migrate", "--ref-format=reftable")
	}
	_, during := s.remote.Fetch(bounded(t), repo, gitclone.FetchOptions{})
	_, after := s.remote.Fetch(bounded(t), repo, gitclone.FetchOptions{})
	_, pushing := s.remote.Push(bounded(t), repo, gitclone.PushOptions{})
	for _, err := range []error{during, after, pushing} {
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "reftable") {
			t.Errorf("error = %v, want reftable to be refused", err)
		}
	}
}

func TestAServerThatHasBecomeShallow(t *testing.T) {
	t.Parallel()
	for _, version0 := range []bool{false, true} {
		s := newSite(t, version0)
		var commits []string
		for i := range 5 {
			commits = append(commits, s.repo.Write("main", "a", fmt.Sprint(i)).String())
		}
		repo, dir := s.clone(gitclone.CloneOptions{})
		cutAt := func(commit string) { check(t, os.WriteFile(s.path+"/shallow", []byte(commit+"\n"), 0o644)) }

		cutAt(commits[3])
		for _, o := range []gitclone.FetchOptions{{}, {Unshallow: true}, {Depth: 50}} {
			s.repo.Write("main", "b", fmt.Sprint(o))
			must(s.remote.Fetch(bounded(t), repo, o))
			s.want(dir, "5", "rev-list", "--count", "main")
			s.want(dir, "false", "rev-parse", "--is-shallow-repository")
		}

		// Now the server's history starts past a gap. git does not take that unasked either.
		before := s.git(dir, "rev-parse", "origin/main")
		s.repo.Write("main", "a", "gap")
		cutAt(s.repo.Write("main", "a", "root").String())
		if _, err := s.remote.Fetch(bounded(t), repo, gitclone.FetchOptions{}); !errors.Is(err, gitclone.ErrConflict) {
			t.Errorf("error = %v, want the gap to be refused", err)
		}
		_ = gitserver.Command(dir, "fetch", "file://"+s.path, "+main:refs/remotes/origin/main").Run()
		s.want(dir, before, "rev-parse", "origin/main")

		must(s.remote.Fetch(bounded(t), repo, gitclone.FetchOptions{Depth: 3}))
		s.want(dir, "1", "rev-list", "--count", "origin/main")
		s.want(dir, "5", "rev-list", "--count", "main")
		fsck(t, dir)

		_, fresh := s.clone(gitclone.CloneOptions{})
		fsck(t, fresh)
	}
}

func TestAServerThatAllowsOnlySomeFilters(t *testing.T) {
	t.Parallel()
	for _, version0 := range []bool{false, true} {
		for _, refused := range []string{"uploadpackfilter.allow", "uploadpackfilter.blob:none.allow"} {
			s, ctx := newSite(t, version0), bounded(t)
			old := s.repo.Write("main", "a", "1")
			s.repo.Write("main", "a", "2")
			s.git(s.path, "config", "uploadpack.allowFilter", "true")
			s.git(s.path, "config", "uploadpack.allowReachableSHA1InWant", "true")
			s.git(s.path, "config", refused, "false")

			must(s.remote.Describe(ctx, old.String()))
			if got := must(s.remote.Read(ctx, "main", "a")).Files["a"].Content; string(got) != "2" {
				t.Errorf("read %q", got)
			}
			must(s.remote.Commit(ctx, write("a", "3")))
		}
	}
}

func TestCommitToGitsUnbornBranch(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	s.git(s.path, "symbolic-ref", "HEAD", "refs/heads/trunk")
	c := write("a", "a")
	c.Branch = ""
	s.want(s.path, must(s.remote.Commit(bounded(t), c)).Commit.String(), "rev-parse", "trunk")
}

// mountExFAT returns a folder on a disk that ignores case, and has neither modes nor links.
func mountExFAT(t *testing.T) string {
	image, mount := saved(t, ""), t.TempDir()
	check(t, os.Truncate(image, 32<<20))
	sshd.Run(t, "mkfs.exfat", image)

	device := strings.TrimSpace(string(must(exec.Command("losetup", "--find", "--show", image).Output())))
	t.Cleanup(func() { sshd.Run(t, "losetup", "--detach", device) })
	sshd.Run(t, "mount.exfat-fuse", device, mount)
	t.Cleanup(func() { sshd.Run(t, "umount", "--lazy", mount) })

	return mount
}

func TestADiskThatIgnoresCase(t *testing.T) {
	t.Parallel()
	s, mount := newSite(t, false), mountExFAT(t)
	s.repo.Commit("main", map[string]gittest.File{
		"plain": {Content: "a"}, "run": {Content: "b", Mode: filemode.Executable}, "link": {Content: "run", Mode: filemode.Symlink},
	})
	s.repo.Write("Fix", "a", "upper")
	s.repo.Write("fix", "a", "lower")

	ours, theirs := mount+"/ours", mount+"/theirs"
	repo := must(s.remote.Clone(bounded(t), ours, gitclone.CloneOptions{}))
	s.git(mount, "clone", "-q", s.remote.String(), theirs)
	for _, args := range [][]string{{"for-each-ref"}, {"status", "--porcelain"}, {"config", "core.ignorecase"}, {"config", "core.filemode"}, {"config", "core.symlinks"}} {
		s.want(ours, s.git(theirs, args...), args...)
	}

	upper, lower := s.repo.Write("Fix", "b", "upper"), s.repo.Write("fix", "b", "lower")
	must(s.remote.Fetch(bounded(t), repo, gitclone.FetchOptions{}))
	s.want(ours, upper.String()+"\n"+lower.String(), "rev-parse", "origin/Fix", "origin/fix")

	s.repo.Commit("renamed", map[string]gittest.File{"PLAIN": {Content: "changed"}, "link": {Content: "PLAIN", Mode: filemode.Symlink}})
	check(t, s.remote.Checkout(bounded(t), repo, "renamed"))
	s.want(ours, "", "status", "--porcelain")
	fsck(t, ours)
}

func TestFIDOSignaturesBesideSSHKeygen(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	for _, kind := range gittest.FIDOKinds {
		signer := gittest.NewFIDOSigner(kind, false)
		c := write("a", kind)
		c.Sign = gitclone.SignSSH(signer)
		must(s.remote.Commit(bounded(t), c))

		allowed := saved(t, "test@example.com "+string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
		s.git(s.path, "-c", "gpg.ssh.allowedSignersFile="+allowed, "verify-commit", "main")
		commit := must(s.remote.Describe(bounded(t), "main")).Commit
		must(gitclone.VerifySSH(commit.Signed, commit.Signature, signer.PublicKey()))
	}
}

func TestAFetchWithDepthAfterGitWroteACommitGraph(t *testing.T) {
	t.Parallel()
	for _, split := range []bool{false, true} {
		s := newSite(t, false)
		s.repo.Write("main", "a", "1")
		s.repo.Write("main", "a", "2")
		repo, dir := s.clone(gitclone.CloneOptions{})

		write := []string{"commit-graph", "write", "--reachable"}
		if split {
			write = append(write, "--split")
		}
		s.git(dir, write...)

		must(s.remote.Fetch(bounded(t), repo, gitclone.FetchOptions{Depth: 1}))
		s.git(dir, "reflog", "expire", "--expire=now", "--all")
		s.git(dir, "gc", "-q", "--prune=now")
		fsck(t, dir)
	}
}
