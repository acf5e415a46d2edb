package gitclone_test

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

var deepening = gitclone.FetchOptions{Depth: 2, Prune: true}

// runChild is the process that server.child starts.
func runChild(t *testing.T, job, dir string) {
	remote := childRemote(t, 100<<20)
	must(remote.Head(bounded(t), "main"))
	before := peakMegabytes()
	switch job {
	case "clone":
		must(remote.Clone(bounded(t), dir, gitclone.CloneOptions{}))
	case "fetch":
		must(remote.Fetch(bounded(t), must(git.PlainOpen(dir)), deepening))
	case "checkout":
		check(t, remote.Checkout(bounded(t), must(gitclone.OpenClone(dir)), "topic"))
	case "read":
		if got := must(remote.Read(bounded(t), "main", "small")).Files["small"].Content; string(got) != "s" {
			t.Fatalf("read %q", got)
		}
	default:
		t.Fatalf("no job %q", job)
	}
	fmt.Printf("%f MB\n", peakMegabytes()-before)
}

// A crashSite is a clone that is behind its server in every way that a fetch writes:
// objects, the shallow file, and refs to add, move and remove.
type crashSite struct {
	server
	repo     *gittest.Repo
	remote   *gitclone.Remote
	pristine string
}

func newCrashSite(t *testing.T, newBranches int) crashSite {
	s := crashSite{server: start(t, sshd.Options{Config: []string{"LogLevel INFO"}}), pristine: t.TempDir()}
	s.repo, s.remote = s.root.Create(t, "r"), open(t, s.url("r"), s.config)
	s.repo.Write("main", "a", "1")
	s.repo.SetRef("refs/heads/gone/x", s.repo.Write("main", "a", "2"))
	repo := must(s.remote.Clone(bounded(t), s.pristine, gitclone.CloneOptions{}))
	must(s.remote.Fetch(bounded(t), repo, gitclone.FetchOptions{Depth: 1}))
	s.repo.SetRef("refs/heads/gone/x", plumbing.ZeroHash)
	check(t, os.Remove(filepath.Join(s.root.Path("r"), "refs/heads/gone")))
	noise := make([]byte, 9000)
	for i := range 3 {
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(noise)
		s.repo.Write("main", fmt.Sprint("dir/", i), string(noise))
	}
	s.repo.Tag("v1", s.repo.Tip("main"))
	s.repo.SetRef("refs/heads/gone", s.repo.Tip("main"))
	for i := range newBranches {
		s.repo.SetRef(plumbing.NewBranchReferenceName(fmt.Sprint("new/", i)), s.repo.Tip("main"))
	}
	return s
}

func (s crashSite) reset(t *testing.T, dir string) {
	check(t, os.RemoveAll(dir))
	check(t, os.CopyFS(dir, os.DirFS(s.pristine)))
}

// leftovers lists what a finished call should not have left.
func leftovers(dir string) (found []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, _ error) error {
		if strings.Contains(path, "latchkey") || strings.HasSuffix(path, ".lock") {
			found = append(found, path)
		}
		return nil
	})
	return found
}

// again runs job once more in dir, where it has failed, and checks the result.
func (s crashSite) again(t *testing.T, job, dir string) {
	t.Helper()
	if job == "fetch" {
		fsck(t, dir) // the failure itself has broken nothing
		repo := must(git.PlainOpen(dir))
		must(repo.CommitObject(must(repo.Reference("refs/remotes/origin/main", false)).Hash()))
		_, err := s.remote.Fetch(bounded(t), repo, deepening)
		check(t, err)
	} else if _, err := s.remote.Clone(bounded(t), dir, gitclone.CloneOptions{}); err != nil && (!errors.Is(err, fs.ErrExist) || gitserver.Git(t, dir, "status", "--porcelain") != "") {
		t.Fatal(err) // only a clone that was finished may be in the way
	}
	fsck(t, dir)
	list := func(dir, prefix string) string {
		out := gitserver.Git(t, dir, "for-each-ref", "--format=%(if)%(symref)%(then)%(else)%(objectname) %(refname)%(end)", prefix, "refs/tags/")
		return strings.TrimSpace(strings.ReplaceAll(out, prefix, ""))
	}
	if got, want := list(dir, "refs/remotes/origin/"), list(s.root.Path("r"), "refs/heads/"); got != want {
		t.Errorf("the refs are:\n%s\nwant:\n%s", got, want)
	}
	if left := leftovers(dir); left != nil {
		t.Errorf("left behind: %v", left)
	}
}

// Each round has one more page, or one more inode, until the call fits.
func TestAFullDiskAtEveryCutPoint(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		job, limit string
		branches   int
	}{{"fetch", "size", 2}, {"fetch", "nr_inodes", 2}, {"fetch", "size", 100}, {"clone", "size", 0}} {
		t.Run(fmt.Sprint(tc), func(t *testing.T) {
			t.Parallel()
			s, mount := newCrashSite(t, tc.branches), t.TempDir()
			const roomy = "size=16m,nr_inodes=4096"
			check(t, syscall.Mount("tmpfs", mount, "tmpfs", 0, roomy))
			t.Cleanup(func() { check(t, syscall.Unmount(mount, syscall.MNT_DETACH)) })
			dir := filepath.Join(mount, "clone")
			for free := uint64(0); ; free++ {
				if check(t, os.RemoveAll(dir)); tc.job == "fetch" {
					s.reset(t, dir)
				}
				var use syscall.Statfs_t
				check(t, syscall.Statfs(mount, &use))
				limit := max(use.Blocks-use.Bfree+free, 1) * uint64(use.Bsize)
				if tc.limit == "nr_inodes" {
					limit = use.Files - use.Ffree + free
				}
				check(t, syscall.Mount("", mount, "", syscall.MS_REMOUNT, fmt.Sprintf("%s=%d", tc.limit, limit)))
				var err error
				if tc.job == "fetch" {
					_, err = s.remote.Fetch(bounded(t), must(git.PlainOpen(dir)), deepening)
				} else {
					_, err = s.remote.Clone(bounded(t), dir, gitclone.CloneOptions{})
				}
				check(t, syscall.Mount("", mount, "", syscall.MS_REMOUNT, roomy))
				if err == nil && free < 4 || err != nil && !errors.Is(err, syscall.ENOSPC) {
					t.Fatalf("with room for %d: error = %v, want no space", free, err)
				}
				if s.again(t, tc.job, dir); err == nil || t.Failed() {
					return
				}
			}
		})
	}
}

// killAfter kills the job once it has made that many changes to the folders, and says whether it was still running.
func (s crashSite) killAfter(t *testing.T, changes int, job, dir string, folders ...string) bool {
	fd := must(syscall.InotifyInit1(syscall.IN_CLOEXEC | syscall.IN_NONBLOCK))
	events := os.NewFile(uintptr(fd), "inotify")
	for _, folder := range folders {
		must(syscall.InotifyAddWatch(fd, filepath.Join(dir, folder), syscall.IN_CREATE|syscall.IN_MOVED_TO|syscall.IN_DELETE))
	}
	cmd := s.child(job, "r", dir)
	check(t, cmd.Start())
	done := make(chan bool)
	go func() {
		defer close(done)
		in := bufio.NewReader(events)
		for range changes {
			var event syscall.InotifyEvent
			if binary.Read(in, binary.NativeEndian, &event) != nil {
				return
			}
			_, _ = in.Discard(int(event.Len))
		}
		_ = cmd.Process.Kill()
	}()
	err := cmd.Wait()
	events.Close()
	<-done
	if err != nil && cmd.ProcessState.Exited() {
		t.Fatalf("the %s failed by itself: %v", job, err)
	}
	return err != nil
}

func TestAKillAfterEveryChange(t *testing.T) {
	if job := os.Getenv("GITCLONE_JOB"); job != "" {
		runChild(t, job, os.Getenv("GITCLONE_DIR"))
		return
	}
	t.Parallel()
	for job, folders := range map[string][]string{
		"fetch": {".git", ".git/objects/pack", ".git/refs/remotes/origin", ".git/refs/tags"},
		"clone": {"."},
	} {
		t.Run(job, func(t *testing.T) {
			t.Parallel()
			s, dir := newCrashSite(t, 1), filepath.Join(t.TempDir(), "clone")
			for changes, killed := 1, true; killed && !t.Failed(); changes++ {
				if job == "fetch" {
					s.reset(t, dir)
				} else {
					check(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)))
				}
				if killed = s.killAfter(t, changes, job, dir, folders...); !killed && changes == 1 {
					t.Error("the process was never killed")
				}
				s.again(t, job, dir)
			}
		})
	}
}

func TestACheckoutThatIsKilled(t *testing.T) {
	t.Parallel()
	s, dir := newCrashSite(t, 0), filepath.Join(t.TempDir(), "clone")
	s.repo.Commit("topic", map[string]gittest.File{"a/below": {Content: "was a file"}, "b": {Content: "b"}, "c": {Content: "c"}})
	must(s.remote.Fetch(bounded(t), must(gitclone.OpenClone(s.pristine)), gitclone.FetchOptions{Ref: "topic"}))

	for changes, killed := 1, true; killed && !t.Failed(); changes++ {
		s.reset(t, dir)
		if killed = s.killAfter(t, changes, "checkout", dir, ".", ".git", ".git/refs/heads"); !killed && changes == 1 {
			t.Error("the process was never killed")
		}

		check(t, s.remote.Checkout(bounded(t), must(gitclone.OpenClone(dir)), "topic"))
		if status := gitserver.Git(t, dir, "status", "--porcelain", "--branch"); status != "## topic" || leftovers(dir) != nil {
			t.Errorf("after %d changes: %s, and left behind: %v", changes, status, leftovers(dir))
		}
	}
}
