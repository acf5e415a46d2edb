package cases

import (
	"io"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone"
)

func proposal(base string, replace bool, pathsAndContents ...string) gitclone.Change {
	c := change("review", pathsAndContents...)
	c.Base, c.Replace = base, replace
	return c
}

func (e *env) refuses(c gitclone.Change, want error, words ...string) {
	e.Helper()
	_, err := e.remote.Commit(e.ctx, c)
	if e.fails(err, words...); want != nil {
		e.is(err, want)
	}
}

var baseCases = map[string]func(*env){
	"a missing branch starts from Base": func(e *env) {
		e.history(1)
		staging := e.repo.Write("staging", "s", "s")
		e.refuses(proposal("nope", false, "a", "a"), gitclone.ErrRefNotFound, "Change.Base", `"staging"`)
		nothing := proposal("staging", false, "s", "s")
		nothing.Delete = []string{"missing"}
		equal(e, "with nothing to change", e.commit(nothing), gitclone.Result{Attempts: 1})
		equal(e, "its tip", e.repo.Tip("review"), plumbing.ZeroHash)

		deletion := proposal("staging", false)
		deletion.Branch, deletion.Delete = "removal", []string{"s"}
		equal(e, "only deleting", e.commit(deletion).Changed, true)
		equal(e, "its parent", e.repo.Log("removal")[1].Hash, staging)

		first := proposal("", false, "a", "a")
		first.Parent = &staging
		e.refuses(first, gitclone.ErrConflict, "does not exist", "Change.Base")
		first.Base = "main"
		e.refuses(first, gitclone.ErrConflict, "Base main")
		first.Base = "staging"
		e.commit(first)
		e.repo.Write("staging", "later", "later")
		e.commit(proposal("staging", false, "b", "b"))
		equal(e, "built on as ever", e.contents("review"), contents{"s": "s", "a": "a", "b": "b"})
	},
	"Replace makes the branch Base plus one commit": func(e *env) {
		e.history(1)
		e.commit(proposal("main", true, "a", "1"))
		e.commit(proposal("main", false, "b", "b"))
		main, c := e.history(1)[0], proposal("main", true, "a", "2")
		tip := e.commit(c).Commit
		equal(e, "files", e.contents("review"), contents{"n": "1", "a": "2"})
		equal(e, "parents", e.repo.Log("review")[0].ParentHashes, []plumbing.Hash{main})

		c.Author.When = time.Now().Add(time.Hour)
		for _, remote := range []*gitclone.Remote{e.remote, e.open(e.url)} {
			equal(e, "a later rerun", must(remote.Commit(e.ctx, c)), gitclone.Result{Commit: tip, Attempts: 1})
		}
		e.repo.Write("main", "a", "2") // the proposal is squashed
		equal(e, "once Base has the files", e.commit(c), gitclone.Result{Commit: tip, Attempts: 1})
		equal(e, "tip", e.repo.Tip("review"), tip)
	},
	"Replace keeps to its lease, and off the default branch": func(e *env) {
		main := e.history(1)[0]
		e.repo.Write("review", "old", "old")
		e.refuses(proposal("", true, "a", "a"), nil, "needs a Base")
		for _, branch := range []string{"", "main", "refs/heads/review"} {
			c := proposal("review", true, "a", "a")
			c.Branch = branch
			e.refuses(c, nil, "neither Base nor the default")
		}
		c := proposal("main", true, "a", "a")
		c.Sign = func(io.Reader) ([]byte, error) { // runs between the fetch and the push
			e.repo.Write("review", "theirs", "theirs")
			return []byte("signature"), nil
		}
		e.refuses(c, gitclone.ErrConflict)
		equal(e, "files", e.contents("review"), contents{"old": "old", "theirs": "theirs"})
		equal(e, "main", e.repo.Tip("main"), main)
	},
	"an edit is shown the Base that it builds on": func(e *env) {
		e.repo.Write("main", "n", "10")
		e.repo.Write("staging", "n", "20")
		for _, step := range []struct {
			base    string
			replace bool
			saw     []string
			want    string
		}{
			{"staging", false, []string{"10", "20"}, "21"},
			{"staging", false, []string{"21"}, "22"},
			{"main", true, []string{"22", "10"}, "11"},
		} {
			var saw []string
			result := e.edit("review", func(now gitclone.Snapshot) (gitclone.Change, error) {
				saw = append(saw, string(now.Files["n"].Content))
				c, err := count(now)
				c.Base, c.Replace = step.base, step.replace
				return c, err
			})
			equal(e, "what the edit saw", saw, step.saw)
			equal(e, "result", result, gitclone.Result{Commit: e.repo.Tip("review"), Changed: true, Attempts: 1})
			equal(e, "files", e.contents("review"), contents{"n": step.want})
		}
		_, err := e.remote.Edit(e.ctx, "other", nil, func(now gitclone.Snapshot) (gitclone.Change, error) {
			c, err := count(now)
			c.Base = map[string]string{"10": "staging", "20": "main"}[string(now.Files["n"].Content)]
			return c, err
		})
		e.fails(err, "another Base")
	},
}
