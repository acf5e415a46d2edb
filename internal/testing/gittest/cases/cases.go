// Package cases is one table of gitclone's behaviour, run against the embedded
// server by the quick tests and against real git by the integration tests.
package cases

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/google/go-cmp/cmp"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

// A Server is what the cases need of either server.
type Server struct {
	Config gitclone.Config
	// Base, followed by a repository's name, is its URL.
	Base string
	// Create makes an empty repository whose default branch is main.
	Create func(t *testing.T, name string) *gittest.Repo
	// Refuse installs a pre-receive hook that prints words and fails. The
	// result counts its runs.
	Refuse func(t *testing.T, name, words string) func() int
	// Git, if set, runs the git program in a clone, or in a repository by name.
	Git func(t *testing.T, where string, args ...string) string
	// PlainNames says that no repository can have a space or a quote in its
	// name, as on Gitea, so that the case of such a name does not apply.
	PlainNames bool
	// LFS says that the server has Git LFS.
	LFS bool
}

const oddName = "odd characters in the path"

// Run runs every case in parallel.
func Run(t *testing.T, s Server) {
	tables := []map[string]func(*env){
		readCases, cloneCases, fetchCases, commitCases, editCases, oddCases, pushCases, baseCases, narrowCases,
		attributeCases, safetyCases, historyCases, checkoutCases,
	}
	if runtime.GOOS != "windows" {
		tables = append(tables, linkCases)
	}
	if s.LFS {
		tables = append(tables, lfsCases)
	} else {
		tables = append(tables, noLFSCases)
	}

	for _, table := range tables {
		for name, run := range table {
			if s.PlainNames && name == oddName {
				continue
			}
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
				defer cancel()
				run(newEnv(ctx, t, s, rand.Text()+".git"))
			})
		}
	}
}

// An env is one repository, with a Remote for it.
type env struct {
	*testing.T
	Server
	ctx       context.Context
	name, url string
	repo      *gittest.Repo
	remote    *gitclone.Remote
}

func newEnv(ctx context.Context, t *testing.T, s Server, name string) *env {
	e := &env{T: t, Server: s, ctx: ctx, name: name, url: s.Base + url.PathEscape(name), repo: s.Create(t, name)}
	e.remote = e.open(e.url)
	return e
}

func (e *env) another(name string) *env { return newEnv(e.ctx, e.T, e.Server, rand.Text()+name) }

func (e *env) open(url string) *gitclone.Remote {
	remote := must(gitclone.Open(url, e.Config))
	e.Cleanup(func() { remote.Close() })
	return remote
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (e *env) check(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func equal[T any](e *env, what string, got, want T) {
	e.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		e.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (e *env) is(err, want error, words ...string) {
	e.Helper()
	if !errors.Is(err, want) {
		e.Fatalf("error = %v, want %v", err, want)
	}
	e.fails(err, words...)
}

func (e *env) fails(err error, words ...string) {
	e.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			e.Errorf("error = %v, want it to mention %q", err, word)
		}
	}
}

// history adds n commits to main, each of which sets the file n to its index.
func (e *env) history(n int) (commits []plumbing.Hash) {
	for first := len(e.repo.Log("main")); len(commits) < n; {
		commits = append(commits, e.repo.Write("main", "n", strconv.Itoa(first+len(commits))))
	}
	return commits
}

func change(branch string, pathsAndContents ...string) gitclone.Change {
	c := gitclone.Change{Branch: branch, Message: "Test", Author: object.Signature{Name: "Zoë", Email: "zoe@example.com"}, Write: map[string][]byte{}}
	for i := 0; i < len(pathsAndContents); i += 2 {
		c.Write[pathsAndContents[i]] = []byte(pathsAndContents[i+1])
	}
	return c
}

func (e *env) commit(c gitclone.Change) gitclone.Result {
	e.Helper()
	result, err := e.remote.Commit(e.ctx, c)
	e.check(err)
	e.fsck(e.name)
	return result
}

func (e *env) fsck(where string) {
	e.Helper()
	if e.Git != nil {
		equal(e, "git fsck", e.Git(e.T, where, "fsck", "--strict", "--no-dangling", "--no-progress"), "")
	}
}

// contents returns a branch's files on the server.
func (e *env) contents(branch string) map[string]string {
	contents := map[string]string{}
	for path, file := range e.repo.Files(branch) {
		contents[path] = file.Content
	}
	return contents
}

// A clone is one on disk.
type clone struct {
	*git.Repository
	e   *env
	dir string
}

func (e *env) clone(o gitclone.CloneOptions) clone {
	e.Helper()
	dir := filepath.Join(e.TempDir(), "new", "clone")
	repo, err := e.remote.Clone(e.ctx, dir, o)
	e.check(err)
	e.fsck(dir)
	if e.Git != nil {
		equal(e, "git status", e.Git(e.T, dir, "status", "--porcelain"), "")
	}
	return clone{repo, e, dir}
}

func (c clone) fetch(o gitclone.FetchOptions) gitclone.Report {
	c.e.Helper()
	report, err := c.e.remote.Fetch(c.e.ctx, c.Repository, o)
	c.e.check(err)
	c.e.fsck(c.dir)
	return report
}

func (c clone) file(path string) string { return string(must(os.ReadFile(filepath.Join(c.dir, path)))) }

func (c clone) refs() map[string]plumbing.Hash {
	refs := map[string]plumbing.Hash{}
	c.e.check(must(c.References()).ForEach(func(ref *plumbing.Reference) error {
		if ref.Type() == plumbing.HashReference {
			refs[ref.Name().String()] = ref.Hash()
		}
		return nil
	}))
	return refs
}

// depth counts the commits from a revision down to the shallow cut.
func (c clone) depth(revision string) (n int) {
	c.e.Helper()
	cut := map[plumbing.Hash]bool{}
	for _, hash := range must(c.Storer.Shallow()) {
		cut[hash] = true
	}
	commit := must(c.CommitObject(*must(c.ResolveRevision(plumbing.Revision(revision)))))
	for n = 1; !cut[commit.Hash] && commit.NumParents() > 0; n++ {
		commit = must(commit.Parent(0))
	}
	if c.e.Git != nil {
		equal(c.e, "git's count of commits", c.e.Git(c.e.T, c.dir, "rev-list", "--count", revision), strconv.Itoa(n))
	}
	return n
}
