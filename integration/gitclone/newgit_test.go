package gitclone_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitea"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/gittest/cases"
)

// Not parallel, because it changes which git the tests find.
func TestGit256(t *testing.T) {
	bin := t.TempDir()
	check(t, os.Symlink(filepath.Join(gitea.Programs(t), "git"), filepath.Join(bin, "git")))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))

	s := start(t, sshd.Options{Config: []string{"ForceCommand exec " + gitea.Programs(t) + `/git-shell -c "$SSH_ORIGINAL_COMMAND"`}})
	url, ca := s.root.HTTPS(t, "me", "secret")
	s.config.HTTP = gitclone.HTTPConfig{User: "me", Password: func() (string, error) { return "secret", nil }, CABundle: ca}
	for name, base := range map[string]string{"SSH": s.url(""), "HTTP": url + "/"} {
		t.Run(name, func(t *testing.T) {
			t.Run("the server is 2.56", func(t *testing.T) {
				s.root.Create(t, "version"+name)
				cmd := gitserver.Command(bin, "-c", sshCommand(t, s.KnownHosts), "-c", "http.sslCAInfo="+saved(t, string(ca)),
					"ls-remote", strings.Replace(base, "https://", "https://me:secret@", 1)+"version"+name)
				cmd.Env = append(cmd.Env, "GIT_TRACE_PACKET=1", "GIT_SSL_CAINFO="+saved(t, string(ca)))
				if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "< agent=git/2.56") {
					t.Errorf("%v: %s", err, out)
				}
			})
			t.Run("racing writers", func(t *testing.T) {
				t.Parallel()
				race(t, s.root.Create(t, "race"+name), s.root.Path("race"+name), base+"race"+name, s.config, 6)
			})
			cases.Run(t, realServer(s.root, base, s.config, "uploadpack.allowFilter"))
		})
	}
}

// race lets writers commit to main while its lock is held, for three seconds after the first
// was turned away. Since 2.51, git's reason for that is "reference already exists".
func race(t *testing.T, repo *gittest.Repo, dir, url string, c gitclone.Config, writers int) {
	repo.Write("main", "first", "")
	lock := filepath.Join(dir, "refs/heads/main.lock")
	check(t, os.WriteFile(lock, nil, 0o644))
	release := sync.OnceFunc(func() { time.AfterFunc(3*time.Second, func() { _ = os.Remove(lock) }) })
	c.Logger = onRetry(release)
	var group sync.WaitGroup
	for i := range writers {
		group.Go(func() {
			if result, err := open(t, url, c).Commit(bounded(t), write(fmt.Sprint(i), "")); err != nil {
				t.Errorf("writer %d: %+v, %v", i, result, err)
			}
		})
	}
	group.Wait()
	if files, commits := len(repo.Files("main")), len(repo.Log("main")); files != writers+1 || commits != writers+1 {
		t.Errorf("%d files in %d commits, want %d of each", files, commits, writers+1)
	}
}

// onRetry returns a logger that calls f for each record at Info, the level of retries.
func onRetry(f func()) *slog.Logger { return slog.New(slog.NewTextHandler(calling(f), nil)) }

type calling func()

func (f calling) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}
