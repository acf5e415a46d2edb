package cases

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

func (c clone) setFetchSpecs(specs ...config.RefSpec) {
	settings := must(c.Config())
	settings.Remotes["origin"].Fetch = specs
	c.e.check(c.SetConfig(settings))
}

var safetyCases = map[string]func(*env){
	"shallow fetches of different branches at once": func(e *env) {
		e.history(2)
		branches := []string{"a", "b", "c"}
		for _, branch := range branches {
			e.repo.Write(branch, branch, "1")
			e.repo.Write(branch, branch, "2")
		}
		c := e.clone(gitclone.CloneOptions{Depth: 1})
		inMemory := must(e.remote.CloneInMemory(e.ctx, gitclone.CloneOptions{Depth: 1}))

		var fetches sync.WaitGroup
		for _, branch := range branches {
			for _, repo := range []*git.Repository{must(gitclone.OpenClone(c.dir)), inMemory} {
				remote := e.open(e.url)
				fetches.Go(func() {
					if _, err := remote.Fetch(e.ctx, repo, gitclone.FetchOptions{Ref: branch, Depth: 1}); err != nil {
						e.Error(err)
					}
				})
			}
		}
		fetches.Wait()

		equal(e, "shallow commits", len(must(c.Storer.Shallow())), 4)
		equal(e, "shallow commits in memory", len(must(inMemory.Storer.Shallow())), 4)
		e.fsck(c.dir)
	},
	"a refspec without + only fast-forwards": func(e *env) {
		commits := e.history(3)
		e.repo.SetRef("refs/notes/commits", commits[0])
		c := e.clone(gitclone.CloneOptions{})
		c.setFetchSpecs("refs/heads/*:refs/remotes/origin/*", "refs/notes/*:refs/notes/*")
		c.fetch(gitclone.FetchOptions{})

		e.repo.SetRef("refs/notes/commits", commits[1])
		e.repo.SetRef(plumbing.Main, commits[0])
		report, err := e.remote.Fetch(e.ctx, c.Repository, gitclone.FetchOptions{})
		e.is(err, gitclone.ErrConflict, tracking, "fast-forward")
		equal(e, "updates", report.Updates, updates{{Name: "refs/notes/commits", Old: commits[0], New: commits[1]}})
		equal(e, "failed", failedRefs(report), refNames{tracking})
		equal(e, "the rewound branch", c.refs()[tracking], commits[2])
	},
	"a ref that is fetched by name keeps local commits": func(e *env) {
		commits := e.history(2)
		c := e.clone(gitclone.CloneOptions{})
		local := CommitIn(c.Repository, "note", "mine")
		e.check(c.Storer.SetReference(plumbing.NewHashReference(plumbing.Main, commits[1])))

		for _, name := range []plumbing.ReferenceName{"refs/notes/commits", "refs/tags/v1"} {
			e.repo.SetRef(name, commits[0])
			e.check(c.Storer.SetReference(plumbing.NewHashReference(name, local)))
			_, err := e.remote.Fetch(e.ctx, c.Repository, gitclone.FetchOptions{Ref: name.String()})
			e.is(err, gitclone.ErrConflict, name.String())
			equal(e, "the local commit", c.refs()[name.String()], local)
			e.check(c.Storer.RemoveReference(name))
		}

		for _, branch := range []string{"first", "rewritten"} {
			tip := e.repo.Write(branch, "a", branch)
			e.repo.SetRef("refs/pull/1/head", tip)
			equal(e, "a pull request", c.fetch(gitclone.FetchOptions{Ref: "refs/pull/1/head"}).Commit, tip)
		}
	},
	"a pinned commit must be on a branch": func(e *env) {
		commits := e.history(2)
		fork := e.repo.Write("fork", "evil", "evil")
		e.repo.SetRef("refs/pull/1/head", fork)
		e.repo.SetRef("refs/heads/fork", plumbing.ZeroHash)
		side := e.repo.Write("side", "a", "a")

		for commit, branch := range map[plumbing.Hash]string{commits[0]: "*", commits[1]: "main", side: "si*"} {
			c := e.clone(gitclone.CloneOptions{Ref: commit.String(), OnBranch: branch, Depth: 1})
			equal(e, "HEAD", must(c.Head()).Hash(), commit)
		}
		for commit, branch := range map[plumbing.Hash]string{fork: "*", side: "main"} {
			dir := e.TempDir()
			_, err := e.remote.Clone(e.ctx, dir, gitclone.CloneOptions{Ref: commit.String(), OnBranch: branch})
			e.is(err, gitclone.ErrRefNotFound, "not on the branch")
			equal(e, "files left", len(must(os.ReadDir(dir))), 0)
		}
	},
	"a committer beside the author": func(e *env) {
		c := change("main", "a", "a")
		c.Committer.Name = "Bot"
		_, err := e.remote.Commit(e.ctx, c)
		e.fails(err, "Change.Committer")

		c.Committer.Email = "bot@example.com"
		e.commit(c)
		commit := e.repo.Log("main")[0]
		equal(e, "people", commit.Author.Name+" "+commit.Committer.Name, "Zoë Bot")
	},
}

// linkCases need symbolic links as Unix has them.
var linkCases = map[string]func(*env){
	"links keep their targets": func(e *env) {
		links := map[string]gittest.File{
			"tool.conf": {Content: "/opt/tool.conf", Mode: filemode.Symlink},
			"unclean":   {Content: "/opt//a/../b/", Mode: filemode.Symlink},
			"near":      {Content: "target", Mode: filemode.Symlink},
			"target":    {Content: "target", Mode: filemode.Regular},
		}
		e.repo.Commit("main", links)

		for name, open := range map[string]func() *git.Repository{
			"cloned":    func() *git.Repository { return e.clone(gitclone.CloneOptions{}).Repository },
			"reopened":  func() *git.Repository { return must(gitclone.OpenClone(e.clone(gitclone.CloneOptions{}).dir)) },
			"in memory": func() *git.Repository { return must(e.remote.CloneInMemory(e.ctx, gitclone.CloneOptions{})) },
		} {
			repo := open()
			worktree := must(repo.Worktree())
			for _, link := range []string{"tool.conf", "unclean", "near"} {
				equal(e, name+": target", must(worktree.Filesystem.Readlink(link)), links[link].Content)
				e.check(worktree.Filesystem.Remove(link))
			}
			must(worktree.Filesystem.Stat("target"))

			e.check(worktree.Reset(&git.ResetOptions{Mode: git.HardReset}))
			equal(e, name+": status", must(worktree.Status()).String(), "")
			e.check(worktree.AddWithOptions(&git.AddOptions{All: true}))
			CommitIn(repo, name, name)
			e.push(repo, gitclone.PushOptions{})
			for path, want := range links {
				equal(e, name+": pushed", e.repo.Files("main")[path], want)
			}
		}
	},
	"clone behind a linked folder": func(e *env) {
		e.history(1)
		root := e.TempDir()
		for _, name := range []string{"parent", "itself"} {
			e.check(os.Mkdir(filepath.Join(root, name), 0o755))
			e.check(os.Symlink(filepath.Join(root, name), filepath.Join(root, "to-"+name)))
		}

		for _, name := range []string{"to-parent/new/clone", "to-itself"} {
			dir := filepath.Join(root, name)
			c := clone{must(e.remote.Clone(e.ctx, dir, gitclone.CloneOptions{})), e, dir}
			equal(e, "status", must(must(c.Worktree()).Status()).String(), "")
			tip := e.history(1)[0]
			equal(e, "fetched", c.fetch(gitclone.FetchOptions{Ref: "main"}).Commit, tip)
		}
	},
}
