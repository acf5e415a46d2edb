package cases

import (
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone"
)

const tracking = "refs/remotes/origin/main"

var fetchCases = map[string]func(*env){
	"fetch reports what moved": func(e *env) {
		old := e.history(1)[0]
		e.repo.SetRef("refs/heads/gone/x", old)
		e.repo.SetRef("refs/tags/kept", old)
		c := e.clone(gitclone.CloneOptions{})
		equal(e, "an idle fetch", c.fetch(gitclone.FetchOptions{}), gitclone.Report{})

		tip := e.history(3)[2]
		onOld, onNew := e.repo.Tag("old", old), e.repo.Tag("new", tip)
		e.repo.SetRef("refs/tags/kept", tip)
		e.repo.SetRef("refs/heads/gone/x", plumbing.ZeroHash)
		equal(e, "updates", c.fetch(gitclone.FetchOptions{}).Updates, []gitclone.Update{
			{Name: tracking, Old: old, New: tip}, {Name: "refs/tags/new", New: onNew}, {Name: "refs/tags/old", New: onOld},
		})
		equal(e, "pruned", c.fetch(gitclone.FetchOptions{Prune: true}).Updates, []gitclone.Update{{Name: "refs/remotes/origin/gone/x", Old: old}})
		equal(e, "a tag by name", c.fetch(gitclone.FetchOptions{Ref: "kept"}), gitclone.Report{Commit: tip, Updates: []gitclone.Update{{Name: "refs/tags/kept", Old: old, New: tip}}})
		equal(e, "the local branch", must(c.Head()).Hash(), old)
	},
	"fetch past local commits, leaving the user's files": func(e *env) {
		e.history(2)
		c := e.clone(gitclone.CloneOptions{})
		author := change("").Author
		must(must(c.Worktree()).Commit("Local", &git.CommitOptions{AllowEmptyCommits: true, Author: &author}))
		for _, name := range []string{"n", "untracked"} {
			e.check(os.WriteFile(filepath.Join(c.dir, name), []byte("mine"), 0o600))
		}
		tip := e.history(2)[1]
		equal(e, "commit", must(e.remote.Fetch(e.ctx, c.Repository, gitclone.FetchOptions{Ref: "main"})).Commit, tip)
		equal(e, "depth", c.depth(tracking), 4)
		equal(e, "files", c.file("n")+c.file("untracked"), "minemine")
	},
	"fetch a branch rewound under a shallow clone": func(e *env) {
		commits := e.history(5)
		for depth, want := range []int{2, 1} {
			e.repo.SetRef(plumbing.Main, commits[4])
			c := e.clone(gitclone.CloneOptions{Depth: 1})
			e.repo.SetRef(plumbing.Main, commits[1])
			c.fetch(gitclone.FetchOptions{Depth: depth})
			equal(e, "tip", c.refs()[tracking], commits[1])
			equal(e, "depth", c.depth(tracking), want)
		}
	},
	"fetch three new commits into a shallow clone": func(e *env) {
		e.history(2)
		for depth, want := range []int{4, 1} {
			c := e.clone(gitclone.CloneOptions{Depth: 1})
			tip := e.history(3)[2]
			c.fetch(gitclone.FetchOptions{Depth: depth})
			equal(e, "depth", c.depth(tracking), want)
			e.check(must(c.Worktree()).Reset(&git.ResetOptions{Commit: tip, Mode: git.MergeReset}))
			equal(e, "file", c.file("n"), e.contents("main")["n"])
			equal(e, "an idle fetch", c.fetch(gitclone.FetchOptions{Depth: depth}), gitclone.Report{})
		}
	},
	"deepen and unshallow": func(e *env) {
		e.history(5)
		c := e.clone(gitclone.CloneOptions{Depth: 1})
		c.fetch(gitclone.FetchOptions{Depth: 3})
		equal(e, "deepened", c.depth("HEAD"), 3)
		c.fetch(gitclone.FetchOptions{Unshallow: true})
		equal(e, "whole", c.depth("HEAD"), 5)
		_, err := os.Stat(filepath.Join(c.dir, ".git", "shallow"))
		e.is(err, os.ErrNotExist)
	},
	"fetch a commit from behind the cut": func(e *env) {
		commits := e.history(4)
		c := e.clone(gitclone.CloneOptions{Depth: 1})
		equal(e, "commit", c.fetch(gitclone.FetchOptions{Ref: commits[1].String()}).Commit, commits[1])
		equal(e, "depth", c.depth(commits[1].String()), 2)
	},
	"fetch a branch that is gone": func(e *env) {
		tip := e.history(1)[0]
		e.repo.Write("topic", "a", "a")
		c := e.clone(gitclone.CloneOptions{Ref: "topic"})
		e.repo.SetRef("refs/heads/topic", plumbing.ZeroHash)
		_, err := e.remote.Fetch(e.ctx, c.Repository, gitclone.FetchOptions{})
		e.is(err, gitclone.ErrRefNotFound, "topic")
		equal(e, "another branch", c.fetch(gitclone.FetchOptions{Ref: "main"}).Updates, []gitclone.Update{{Name: tracking, New: tip}})
	},
}
