package cases

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/go-git/go-billy/v5/util"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

type refs = map[string]plumbing.Hash

// WithSubmodule returns the files that put the repository at url in lib/sub.
func WithSubmodule(url string, commit plumbing.Hash) map[string]gittest.File {
	return map[string]gittest.File{
		".gitmodules": {Content: fmt.Sprintf("[submodule \"lib/sub\"]\n\tpath = lib/sub\n\turl = %s\n", url)},
		"lib/sub":     {Content: commit.String(), Mode: filemode.Submodule},
	}
}

var cloneCases = map[string]func(*env){
	"clone everything": func(e *env) {
		first := e.history(2)[0]
		main := e.repo.Commit("main", map[string]gittest.File{"bin/run": {Content: "#!", Mode: filemode.Executable}})
		other, tag := e.repo.Write("other", "x", "x"), e.repo.Tag("v1", first)
		e.repo.SetRef("refs/pull/1/head", other)
		var progress strings.Builder
		c := e.clone(gitclone.CloneOptions{Progress: &progress})
		equal(e, "refs", c.refs(), refs{"refs/heads/main": main, "refs/remotes/origin/main": main, "refs/remotes/origin/other": other, "refs/tags/v1": tag})
		equal(e, "HEAD", must(c.Head()).Name(), plumbing.Main)
		equal(e, "depth", c.depth("HEAD"), 3)
		equal(e, "file", c.file("n"), "1")
		equal(e, "origin", must(c.Remote("origin")).Config().URLs, []string{e.url})
		equal(e, "upstream", must(c.Branch("main")).Merge, plumbing.Main)
		equal(e, "clean", must(must(c.Worktree()).Status()).IsClean(), true)
		equal(e, "entries", len(must(os.ReadDir(c.dir))), 3)
		equal(e, "executable", must(os.Stat(filepath.Join(c.dir, "bin/run"))).Mode()&0o100 != 0, runtime.GOOS != "windows")
		equal(e, "progress", strings.Contains(progress.String(), "Counting objects"), true)
	},
	"clone a branch, a tag, a commit or a full ref": func(e *env) {
		commits := e.history(5)
		e.repo.SetRef("refs/heads/same", commits[3])
		e.repo.Tag("same", commits[0])
		e.repo.Tag("v1", commits[1])
		e.repo.SetRef("refs/pull/1/head", commits[2])
		for ref, n := range map[string]int{"same": 3, "refs/tags/same": 0, "v1": 1, "refs/pull/1/head": 2, commits[1].String(): 1, commits[4].String(): 4} {
			for depth := range 2 {
				c := e.clone(gitclone.CloneOptions{Ref: ref, Depth: depth})
				equal(e, "HEAD of "+ref, must(c.Head()).Hash(), commits[n])
				equal(e, "on a branch at "+ref, must(c.Head()).Name().IsBranch(), ref == "same")
				equal(e, "file at "+ref, c.file("n"), fmt.Sprint(n))
				if depth == 0 {
					equal(e, "depth at "+ref, c.depth("HEAD"), n+1)
				} else if ref != commits[1].String() {
					equal(e, "depth at "+ref, c.depth("HEAD"), 1)
				}
			}
		}
	},
	"clone in memory": func(e *env) {
		e.history(3)
		repo := must(e.remote.CloneInMemory(e.ctx, gitclone.CloneOptions{Depth: 2}))
		equal(e, "file", string(must(util.ReadFile(must(repo.Worktree()).Filesystem, "n"))), "2")
		tip := e.history(1)[0]
		equal(e, "fetched", must(e.remote.Fetch(e.ctx, repo, gitclone.FetchOptions{Ref: "main"})).Commit, tip)
		equal(e, "new file", must(must(must(repo.CommitObject(tip)).File("n")).Contents()), "3")
	},
	"a failed clone removes only what it created": func(e *env) {
		e.history(1)
		dir := e.TempDir()
		for _, into := range []string{dir, filepath.Join(dir, "a", "b")} {
			_, err := e.remote.Clone(e.ctx, into, gitclone.CloneOptions{Ref: "nope"})
			e.is(err, gitclone.ErrRefNotFound)
			equal(e, "entries", len(must(os.ReadDir(dir))), 0)
		}
		e.check(os.WriteFile(filepath.Join(dir, "n"), []byte("mine"), 0o600))
		_, err := e.remote.Clone(e.ctx, dir, gitclone.CloneOptions{})
		e.is(err, fs.ErrExist, "not empty")
		equal(e, "the user's file", string(must(os.ReadFile(filepath.Join(dir, "n")))), "mine")
	},
	"submodules, relative and nested": func(e *env) {
		middle, inner := e.another(".git"), e.another(".git")
		pinned := inner.history(2)[0]
		e.repo.Commit("main", WithSubmodule("../"+middle.name, middle.repo.Commit("main", WithSubmodule(inner.url, pinned))))
		c := e.clone(gitclone.CloneOptions{Submodules: true, Depth: 1})
		equal(e, "file", c.file("lib/sub/lib/sub/n"), "0")
		equal(e, "URL", must(c.Config()).Submodules["lib/sub"].URL, middle.url)
		equal(e, "in step", must(must(must(c.Worktree()).Submodule("lib/sub")).Status()).IsClean(), true)
		if e.Git != nil {
			status := e.Git(e.T, c.dir, "submodule", "status", "--recursive")
			equal(e, "git submodule status: "+status, strings.Contains(status, "\n "+pinned.String()+" lib/sub/lib/sub"), true)
		}
		repo := must(e.remote.CloneInMemory(e.ctx, gitclone.CloneOptions{Submodules: true}))
		equal(e, "file in memory", string(must(util.ReadFile(must(repo.Worktree()).Filesystem, "lib/sub/lib/sub/n"))), "0")
		equal(e, "entries without the option", len(must(os.ReadDir(filepath.Join(e.clone(gitclone.CloneOptions{}).dir, "lib/sub")))), 0)
	},
}
