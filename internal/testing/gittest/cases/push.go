package cases

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-git/go-billy/v5/util"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone"
)

// CommitIn commits one file in a clone with go-git, as a caller of Push would.
func CommitIn(repo *git.Repository, path, content string) plumbing.Hash {
	files, author := must(repo.Worktree()), change("").Author
	author.When = time.Now()
	if err := util.WriteFile(files.Filesystem, path, []byte(content), 0o644); err != nil {
		panic(err)
	}
	must(files.Add(path))
	return must(files.Commit("Write "+path, &git.CommitOptions{Author: &author}))
}

func (e *env) push(repo *git.Repository, o gitclone.PushOptions) gitclone.Report {
	e.Helper()
	report, err := e.remote.Push(e.ctx, repo, o)
	e.check(err)
	e.fsck(e.name)
	return report
}

func specs(list ...string) gitclone.PushOptions { return gitclone.PushOptions{RefSpecs: list} }

type (
	updates  = []gitclone.Update
	refNames = []plumbing.ReferenceName
)

func failedRefs(r gitclone.Report) refNames { return slices.Sorted(maps.Keys(r.Failed)) }

var pushCases = map[string]func(*env){
	"push the current branch of any clone": func(e *env) {
		e.history(3)
		for i, repo := range []func() *git.Repository{
			func() *git.Repository { return e.clone(gitclone.CloneOptions{}).Repository },
			func() *git.Repository { return e.clone(gitclone.CloneOptions{Depth: 1}).Repository },
			func() *git.Repository { return must(e.remote.CloneInMemory(e.ctx, gitclone.CloneOptions{Depth: 1})) },
		} {
			repo, old := repo(), e.repo.Tip("main")
			CommitIn(repo, "dir/a", fmt.Sprint(i))
			tip := CommitIn(repo, "b", fmt.Sprint(i))
			equal(e, "report", e.push(repo, gitclone.PushOptions{}), gitclone.Report{Updates: updates{{Name: plumbing.Main, Old: old, New: tip}}})
			equal(e, "files", e.contents("main"), contents{"n": "2", "dir/a": fmt.Sprint(i), "b": fmt.Sprint(i)})
			equal(e, "the tracking branch", must(repo.Reference(tracking, false)).Hash(), tip)
			equal(e, "again", e.push(repo, gitclone.PushOptions{}), gitclone.Report{UpToDate: refNames{plumbing.Main}})
		}
	},
	"push branches, tags and deletions by refspec": func(e *env) {
		old := e.history(1)[0]
		e.repo.SetRef("refs/heads/old", old)
		c := e.clone(gitclone.CloneOptions{})
		tip, author := CommitIn(c.Repository, "a", "a"), change("").Author
		author.When = time.Now()
		tag := must(c.CreateTag("v1", tip, &git.CreateTagOptions{Tagger: &author, Message: "One"})).Hash()
		report := e.push(c.Repository, specs("HEAD:review", "main:refs/heads/a/b", "refs/tags/*", ":old", ":never", old.String()+":refs/heads/pinned"))
		equal(e, "report", report, gitclone.Report{UpToDate: refNames{"refs/heads/never"}, Updates: updates{
			{Name: "refs/heads/a/b", New: tip}, {Name: "refs/heads/old", Old: old}, {Name: "refs/heads/pinned", New: old},
			{Name: "refs/heads/review", New: tip}, {Name: "refs/tags/v1", New: tag},
		}})
		for _, u := range report.Updates {
			equal(e, "the server's "+u.Name.String(), e.repo.Ref(u.Name), u.New)
		}
		equal(e, "main", e.repo.Tip("main"), old)
		equal(e, "a fetch afterwards", c.fetch(gitclone.FetchOptions{Prune: true}), gitclone.Report{})
		equal(e, "only deleting", e.push(c.Repository, specs(":refs/tags/v1")).Updates, updates{{Name: "refs/tags/v1", Old: tag}})
	},
	"push into an empty repository": func(e *env) {
		repo := must(git.PlainInitWithOptions(e.TempDir(), &git.PlainInitOptions{InitOptions: git.InitOptions{DefaultBranch: plumbing.Main}}))
		_, err := e.remote.Push(e.ctx, repo, gitclone.PushOptions{})
		e.is(err, gitclone.ErrRefNotFound, "no commit yet")
		CommitIn(repo, "a", "a")
		e.push(repo, gitclone.PushOptions{})
		equal(e, "files", e.contents("main"), contents{"a": "a"})
	},
	"a push over another writer's work needs force or a lease": func(e *env) {
		old := e.history(2)[1]
		c := e.clone(gitclone.CloneOptions{Depth: 1})
		mine, theirs := CommitIn(c.Repository, "a", "a"), e.history(1)[0]
		for _, o := range []gitclone.PushOptions{{}, {Force: true, Leases: refs{"main": old}}, {Leases: refs{"refs/heads/main": {}}}} {
			report, err := e.remote.Push(e.ctx, c.Repository, o)
			e.is(err, gitclone.ErrConflict, "main")
			e.is(report.Failed[plumbing.Main], gitclone.ErrConflict)
		}
		c.fetch(gitclone.FetchOptions{})
		_, err := e.remote.Push(e.ctx, c.Repository, gitclone.PushOptions{})
		e.is(err, gitclone.ErrConflict, "would drop")
		equal(e, "tip", e.repo.Tip("main"), theirs)
		equal(e, "under a lease", e.push(c.Repository, gitclone.PushOptions{Leases: refs{"main": theirs}}).Updates, updates{{Name: plumbing.Main, Old: theirs, New: mine}})
		for _, o := range []gitclone.PushOptions{{Force: true}, specs("+main")} {
			e.history(1)
			e.push(c.Repository, o)
			equal(e, "forced", e.repo.Tip("main"), mine)
		}
	},
	"some refs of a push fail, or with Atomic all": func(e *env) {
		old := e.history(1)[0]
		c := e.clone(gitclone.CloneOptions{})
		tip := CommitIn(c.Repository, "a", "a")
		must(c.CreateTag("v1", tip, nil))
		e.repo.SetRef("refs/tags/v1", old)
		o := specs("main", "v1")
		o.Atomic = true
		report, err := e.remote.Push(e.ctx, c.Repository, o)
		e.is(err, gitclone.ErrConflict, "tag refs/tags/v1 exists", "atomic")
		equal(e, "failed", failedRefs(report), refNames{plumbing.Main, "refs/tags/v1"})
		equal(e, "main", e.repo.Tip("main"), old)

		report, err = e.remote.Push(e.ctx, c.Repository, specs("main", "v1"))
		e.is(err, gitclone.ErrConflict)
		equal(e, "failed", failedRefs(report), refNames{"refs/tags/v1"})
		equal(e, "moved", report.Updates, updates{{Name: plumbing.Main, Old: old, New: tip}})

		o.RefSpecs = []string{"main:two", "+v1"}
		equal(e, "atomic", len(e.push(c.Repository, o).Updates), 2)
	},
	"a hook refuses a push": func(e *env) {
		old := e.history(1)[0]
		c := e.clone(gitclone.CloneOptions{})
		CommitIn(c.Repository, "a", "a")
		runs := e.Refuse(e.T, e.name, "frozen")
		report, err := e.remote.Push(e.ctx, c.Repository, gitclone.PushOptions{})
		if rejected, ok := errors.AsType[*gitclone.RejectedError](err); !ok || rejected.Branch != "main" {
			e.Errorf("error = %v, want a RejectedError for main", err)
		}
		e.fails(report.Failed[plumbing.Main], "frozen")
		equal(e, "runs of the hook", runs(), 1)
		equal(e, "the tracking branch", c.refs()[tracking], old)
	},
	"of racing pushes exactly one lands": func(e *env) {
		e.history(1)
		var writers sync.WaitGroup
		start, results := make(chan bool), make([]error, 4)
		for i := range results {
			remote := e.open(e.url)
			repo := must(remote.CloneInMemory(e.ctx, gitclone.CloneOptions{}))
			CommitIn(repo, "writer", fmt.Sprint(i))
			writers.Go(func() {
				<-start
				_, results[i] = remote.Push(e.ctx, repo, gitclone.PushOptions{})
			})
		}
		close(start)
		writers.Wait()
		for i, err := range results {
			if e.contents("main")["writer"] == fmt.Sprint(i) {
				e.check(err)
			} else {
				e.is(err, gitclone.ErrConflict)
			}
		}
	},
}
