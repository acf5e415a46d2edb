package main_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/tofutest"
)

const gitResource = "latchkey_git_files.g"

func gitFiles(label, url, branch, more, files string) string {
	return fmt.Sprintf("resource \"latchkey_git_files\" %q {\nurl = %q\nbranch = %q\n%s\nfiles = %s\n}", label, url, branch, more, files)
}

type fleet struct {
	*tofutest.Workspace
	t    *testing.T
	repo *gittest.Repo
	url  string
}

func newFleet(t *testing.T) *fleet {
	w, key := workspace(t), newKey()
	server, repo := startGit(t, key)
	w.Write("key", key.file)
	w.Write("provider.tf", fmt.Sprintf("provider \"latchkey\" {\ngit_private_key = file(\"key\")\ngit_known_hosts = %q\n}", server.KnownHosts()))
	return &fleet{w, t, repo, server.URL("fleet")}
}

func (f *fleet) manage(branch, more, files string) {
	f.Configure(gitFiles("g", f.url, branch, more, files))
}

// holds checks every file of a branch, given like "a:1 b:2".
func (f *fleet) holds(branch, want string) {
	f.t.Helper()
	equal(f.t, "branch "+branch, fmt.Sprint(contents(f.repo, branch)), "map["+want+"]")
}

func TestGitFiles(t *testing.T) {
	f := newFleet(t)
	f.manage("main", "message = \"Add east\"\nauthor_name = \"Ops\"", `{ a = "1", "dir/b" = "2" }`)
	f.Apply("create " + gitResource)
	f.holds("main", "a:1 dir/b:2")
	log := f.repo.Log("main")
	equal(t, "the commits", fmt.Sprint(len(log), " ", log[0].Author.Name, " ", log[0].Message), "1 Ops Add east\n")

	f.repo.Write("main", "dir/theirs", "x")
	f.manage("main", "", `{ a = "1", "dir/b" = "2" }`)
	f.Apply("update " + gitResource)
	equal(t, "commits after a change of message alone", len(f.repo.Log("main")), 2)

	f.manage("main", "", `{ a = "3", c = "2" }`)
	f.Apply("update " + gitResource)
	f.holds("main", "a:3 c:2 dir/theirs:x")
	equal(t, "commits", len(f.repo.Log("main")), 3)

	for _, drift := range []gittest.File{{Content: "pasted-by-hand"}, {Content: "3", Mode: filemode.Symlink}} {
		f.repo.Commit("main", map[string]gittest.File{"a": drift})
		f.Apply("update " + gitResource)
		f.holds("main", "a:3 c:2 dir/theirs:x")
	}
	f.Destroy()
	f.holds("main", "dir/theirs:x")
	f.Hides("pasted-by-hand")
}

func TestGitFilesOfOthersSurvive(t *testing.T) {
	f := newFleet(t)
	f.repo.Write("main", "b", "theirs")
	for _, branch := range []string{"main", "new"} {
		f.manage(branch, "", "{\na = \"1\"\nb = \"2\"\n}")
		f.Refuses(map[string]string{`b = "«`: "overwrite = true"})
	}
	f.Destroy()
	equal(t, "pushes", f.repo.Pushes(), 0)

	f.manage("new", "overwrite = true", `{ a = "1", b = "2" }`)
	f.Apply("create " + gitResource)
	f.holds("new", "a:1 b:2")
	equal(t, "the new branch's start", f.repo.Log("new")[1].Hash, f.repo.Tip("main"))

	f.repo.SetRef("refs/heads/new", plumbing.ZeroHash)
	f.Apply("update " + gitResource)
	f.holds("new", "a:1 b:2")

	f.repo.Write("new", "a", "theirs")
	f.manage("main", "", `{ a = "1", c = "3" }`)
	wantLeft(t, f.Apply("replace "+gitResource), "a")
	f.holds("new", "a:theirs")
	f.holds("main", "a:1 b:theirs c:3")

	f.repo.Write("main", "c", "theirs")
	wantLeft(t, f.Destroy("-refresh=false"), "c")
	f.holds("main", "b:theirs c:theirs")
}

func TestDestroyingGitFilesRevivesNoBranch(t *testing.T) {
	f := newFleet(t)
	f.manage("new", "", `{ a = "1", b = "2" }`)
	f.Apply("create " + gitResource)
	f.repo.SetRef("refs/heads/new", plumbing.ZeroHash)
	f.repo.Write("main", "a", "1")
	f.repo.Write("main", "b", "theirs")
	equal(t, "warnings", len(f.Destroy("-refresh=false").Warnings), 0)
	equal(t, "the branch", f.repo.Tip("new"), plumbing.ZeroHash)
	f.holds("main", "a:1 b:theirs")
}

func TestGitFilesShareABranch(t *testing.T) {
	f := newFleet(t)
	f.Configure(gitFiles("g", f.url, "main", "count = 6", `{ (count.index) = "x" }`))
	var planned []string
	for i := range 6 {
		planned = append(planned, fmt.Sprintf("create %s[%d]", gitResource, i))
	}
	f.Apply(planned...)
	f.holds("main", "0:x 1:x 2:x 3:x 4:x 5:x")
	f.Destroy()
	f.holds("main", "")
}

// Another writer takes the path between the provider's look and its push.
func TestGitFilesLoseARaceOverHTTP(t *testing.T) {
	w := workspace(t)
	server, repo := startGit(t, newKey())
	repo.Write("main", "readme", "x")
	front := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "ops:the-token" {
			http.Error(rw, "who are you?", http.StatusUnauthorized)
			return
		}
		if strings.HasSuffix(r.URL.Path, "/git-receive-pack") && len(repo.Log("main")) == 1 {
			repo.Write("main", "a", "theirs")
		}
		server.ServeHTTP(rw, r)
	}))
	defer front.Close()
	w.Configure(`provider "latchkey" { git_password = "the-token" }`,
		gitFiles("g", strings.Replace(front.URL, "//", "//ops@", 1)+"/fleet", "main", "", `{ a = "ours" }`))
	w.Refuses(map[string]string{`a = "«`: "overwrite = true"})
	equal(t, "the file", contents(repo, "main")["a"], "theirs")
}

func TestGitFilesErrors(t *testing.T) {
	f := newFleet(t)
	f.manage("refs/heads/main", `author_name = "<me>"`, `{ a = null }`)
	f.Refuses(map[string]string{"branch = «": "short name", "author_name = «": "without <", "files = «": "null"})

	f.repo.SetHook(func(string) error { return errors.New("main is protected") })
	f.Configure(
		gitFiles("a", f.url, "main", "", `{ a = "1" }`),
		gitFiles("b", f.url, "main", "", `{ ".git/config" = "1" }`),
		gitFiles("c", f.url+"-absent", "main", "", `{ a = "1" }`))
	f.Refuses(map[string]string{"branch = «": "main is protected", "files = «": `".git"`, "url = «": "fleet-absent"})
	f.Destroy()
}

func TestGitFilesAsAProposal(t *testing.T) {
	f := newFleet(t)
	f.repo.Write("main", "a", "the default branch's")
	f.repo.Write("release", "other", "x")
	manage := func(files string) {
		f.Configure(gitFiles("g", f.url, "proposal", `base_branch = "release"`, files), `output "commit" { value = `+gitResource+`.commit }`)
	}
	manage(`{ a = "1" }`)
	f.Apply("create " + gitResource)
	f.holds("proposal", "a:1 other:x")
	equal(t, "the commit", f.Output("commit"), f.repo.Tip("proposal").String())

	// The proposal is merged, and its branch deleted.
	f.repo.Write("release", "a", "1")
	f.repo.SetRef("refs/heads/proposal", plumbing.ZeroHash)
	f.Plan()
	manage(`{ a = "2" }`)
	f.Apply("update " + gitResource)
	f.holds("proposal", "a:2 other:x")
	equal(t, "its start", f.repo.Log("proposal")[1].Hash, f.repo.Tip("release"))

	f.repo.Write("release", "a", "2")
	f.repo.SetRef("refs/heads/proposal", plumbing.ZeroHash)
	f.Destroy()
	equal(t, "the branch after a destroy", f.repo.Tip("proposal"), plumbing.ZeroHash)
	f.holds("release", "a:2 other:x")

	f.manage("main", "via_bastion = true", `{ b = "1" }`)
	f.Refuses(map[string]string{"via_bastion = «": "needs bastion_address"})
}

func TestAGitReplacementKeepsTheFiles(t *testing.T) {
	f := newFleet(t)
	f.manage("main", createFirst+"overwrite = true", `{ a = "1" }`)
	f.Apply("create " + gitResource)
	f.Run("apply", "-auto-approve", "-replace="+gitResource)
	f.holds("main", "a:1")
}
