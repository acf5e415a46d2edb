package cases

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

type contents = map[string]string

// race has ten writers commit at once, and checks that each landed exactly once.
func race(e *env, remote func() *gitclone.Remote) {
	before := len(e.repo.Log("main"))
	want, results := e.contents("main"), make([]gitclone.Result, 10)
	var writers sync.WaitGroup
	for i := range results {
		path, r := fmt.Sprintf("clusters/%d/x", i), remote()
		want[path] = path
		writers.Go(func() {
			var err error
			if results[i], err = r.Commit(e.ctx, change("main", path, path)); err != nil {
				e.Error(err)
			}
		})
	}
	writers.Wait()
	equal(e, "files", e.contents("main"), want)
	onBranch := map[plumbing.Hash]bool{}
	for _, commit := range e.repo.Log("main") {
		onBranch[commit.Hash] = true
	}
	equal(e, "commits", len(onBranch), before+10)
	for _, result := range results {
		equal(e, "on the branch", result.Changed && onBranch[result.Commit], true)
	}
	e.fsck(e.name)
}

var commitCases = map[string]func(*env){
	"the first commit, and no second": func(e *env) {
		c := change("main", "a/b/c", "c", "a.b", "", "a-b", "-", "a0", "0", "ü ñ", "é")
		result := e.commit(c)
		equal(e, "result", result, gitclone.Result{Commit: e.repo.Tip("main"), Changed: true, Attempts: 1})
		equal(e, "files", e.contents("main"), contents{"a/b/c": "c", "a.b": "", "a-b": "-", "a0": "0", "ü ñ": "é"})
		c.Delete = []string{"missing", "no/such/folder/", "a0/below"}
		equal(e, "again", e.commit(c), gitclone.Result{Commit: result.Commit, Attempts: 1})
		log := e.repo.Log("main")
		equal(e, "log", fmt.Sprint(len(log), " ", log[0].Committer.Name, " ", log[0].Message), "1 Zoë Test\n")
	},
	"a new branch": func(e *env) {
		main := e.history(1)[0]
		e.commit(change("topic", "a", "a"))
		equal(e, "from the default branch", e.contents("topic"), contents{"n": "0", "a": "a"})
		equal(e, "with nothing to change", e.commit(change("refs/heads/same", "n", "0")), gitclone.Result{Commit: main, Changed: true, Attempts: 1})
		equal(e, "its tip", e.repo.Tip("same"), main)

		c := change("orphan", "a", "a")
		c.Parent = new(plumbing.Hash)
		e.commit(c)
		equal(e, "from nothing", e.contents("orphan"), contents{"a": "a"})

		c = change("gone")
		c.Delete = []string{"n"}
		equal(e, "only deleting", e.commit(c), gitclone.Result{Attempts: 1})
		equal(e, "its tip", e.repo.Tip("gone"), plumbing.ZeroHash)
		equal(e, "main", e.repo.Tip("main"), main)
		equal(e, "the default branch", e.commit(change("", "b", "b")).Commit, e.repo.Tip("main"))
	},
	"delete files and folders": func(e *env) {
		e.commit(change("main", "a/b/c", "c", "d/e", "e", "d/f", "f", "g", "g", "h/i", "i"))
		c := change("main", "d/new", "new", "g/now-a-folder", "g", "h", "now a file")
		c.Delete = []string{"a/b/c", "d/", "g", "h/i"}
		e.commit(c)
		equal(e, "files", e.contents("main"), contents{"d/new": "new", "g/now-a-folder": "g", "h": "now a file"})
		equal(e, "empty folders", len(must(e.repo.Log("main")[0].Tree()).Entries), 3)
		equal(e, "changed again", e.commit(c).Changed, false)
		c = change("main")
		c.Delete = []string{"d/", "g/", "h"}
		e.commit(c)
		equal(e, "files", e.contents("main"), contents{})
	},
	"modes": func(e *env) {
		module := gittest.File{Content: strings.Repeat("1", 40), Mode: filemode.Submodule}
		e.repo.Commit("main", map[string]gittest.File{
			"bin/kept": {Mode: filemode.Executable}, "plain": {Mode: filemode.Executable}, "module": module,
			"link": {Content: "x", Mode: filemode.Symlink}, "replaced": {Content: "x", Mode: filemode.Symlink},
		})
		c := change("main", "bin/kept", "1", "plain", "", "new", "2", "link", "x", "replaced", "3")
		c.Modes, c.Delete = map[string]fs.FileMode{"plain": 0o600, "new": 0o755, "replaced": 0o644}, []string{"bin/"}
		e.commit(c)
		equal(e, "files", e.repo.Files("main"), map[string]gittest.File{
			"bin/kept": {Content: "1", Mode: filemode.Executable}, "plain": {Mode: filemode.Regular}, "new": {Content: "2", Mode: filemode.Executable},
			"link": {Content: "x", Mode: filemode.Symlink}, "replaced": {Content: "3", Mode: filemode.Regular}, "module": module,
		})
	},
	"collisions": func(e *env) {
		tip := e.repo.Commit("main", map[string]gittest.File{
			"dir/file": {}, "link": {Content: "dir", Mode: filemode.Symlink}, "module": {Content: strings.Repeat("1", 40), Mode: filemode.Submodule},
		})
		deleteFolder := change("main")
		deleteFolder.Delete = []string{"dir"}
		for _, c := range []gitclone.Change{
			change("main", "dir", ""), change("main", "dir/file/x", ""), change("main", "new", "", "new/x", ""), deleteFolder,
			change("main", "link", "text"), change("main", "link/x", ""), change("main", "module", ""), change("main", "module/x", ""),
		} {
			_, err := e.remote.Commit(e.ctx, c)
			e.is(err, gitclone.ErrInvalidPath)
		}
		equal(e, "tip", e.repo.Tip("main"), tip)
	},
	"an expected parent": func(e *env) {
		commits := e.history(2)
		for _, stale := range []plumbing.Hash{commits[0], plumbing.ZeroHash} {
			c := change("main", "n", "mine")
			c.Parent = &stale
			_, err := e.remote.Commit(e.ctx, c)
			e.is(err, gitclone.ErrConflict)
		}
		c := change("deleted", "n", "mine") // since it was read, at the default branch's commit
		c.Parent = &commits[1]
		_, err := e.remote.Commit(e.ctx, c)
		e.is(err, gitclone.ErrConflict)

		c.Branch = "main"
		c.Sign = func(io.Reader) ([]byte, error) { // runs between the fetch and the push
			e.history(1)
			return []byte("signature"), nil
		}
		_, err = e.remote.Commit(e.ctx, c)
		e.is(err, gitclone.ErrConflict)
		equal(e, "files", e.contents("main"), contents{"n": "2"})
	},
	"read, modify and write loses no update": func(e *env) {
		var writers sync.WaitGroup
		for range 4 {
			remote := e.open(e.url)
			writers.Go(func() {
				for err := gitclone.ErrConflict; err != nil; {
					if !errors.Is(err, gitclone.ErrConflict) {
						e.Error(err)
						return
					}
					now, _ := remote.Read(e.ctx, "main", "count") // at first there is no branch
					n, _ := strconv.Atoi(string(now.Files["count"].Content))
					c := change("main", "count", strconv.Itoa(n+1))
					c.Parent, c.Message = &now.Commit, fmt.Sprintf("Count, by %p", remote)
					_, err = remote.Commit(e.ctx, c)
				}
			})
		}
		writers.Wait()
		equal(e, "files", e.contents("main"), contents{"count": "4"})
	},
	"ten writers race on an empty repository": func(e *env) {
		race(e, func() *gitclone.Remote { return e.open(e.url) })
	},
	"ten writers share a Remote": func(e *env) {
		e.history(2)
		race(e, func() *gitclone.Remote { return e.remote })
	},
	"a hook's refusal is not retried": func(e *env) {
		tip := e.history(1)[0]
		// The words are those of a race, to show that they do not decide.
		const words = "policy: cannot lock ref\nask the platform team"
		runs := e.Refuse(e.T, e.name, words)
		result, err := e.remote.Commit(e.ctx, change("main", "a", "a"))
		rejected, _ := errors.AsType[*gitclone.RejectedError](err)
		equal(e, fmt.Sprint(err), rejected, &gitclone.RejectedError{Branch: "main", Reason: "pre-receive hook declined", Message: words})
		equal(e, "result", result, gitclone.Result{Attempts: 1})
		equal(e, "runs of the hook", runs(), 1)
		equal(e, "tip", e.repo.Tip("main"), tip)
	},
}
