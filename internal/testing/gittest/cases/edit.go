package cases

import (
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone"
)

// count adds one to the file n. Its time is fixed, so writers that read the same
// number make the very same commit.
func count(now gitclone.Snapshot) (gitclone.Change, error) {
	n, _ := strconv.Atoi(string(now.Files["n"].Content)) // at first there is no file
	c := change("", "n", strconv.Itoa(n+1))
	c.Author.When = time.Unix(1700000000, 0)
	return c, nil
}

func (e *env) edit(branch string, edit func(gitclone.Snapshot) (gitclone.Change, error)) gitclone.Result {
	e.Helper()
	result, err := e.remote.Edit(e.ctx, branch, []string{"n"}, edit)
	e.check(err)
	return result
}

var editCases = map[string]func(*env){
	"ten editors race and lose no update": func(e *env) {
		var writers sync.WaitGroup
		for i := range 10 {
			remote := e.remote
			if i >= 3 {
				remote = e.open(e.url)
			}
			writers.Go(func() {
				if result, err := remote.Edit(e.ctx, "main", []string{"n"}, count); err != nil || !result.Changed {
					e.Errorf("%+v, %v", result, err)
				}
			})
		}
		writers.Wait()
		equal(e, "files", e.contents("main"), contents{"n": "10"})
		equal(e, "commits", len(e.repo.Log("main")), 10)
		e.fsck(e.name)
	},
	"an edit that is overtaken sees the new files": func(e *env) {
		e.history(1)
		e.commit(change("main", "other", "x")) // may leave the Remote with a commit that lacks contents
		var saw []string
		result := e.edit("topic", func(now gitclone.Snapshot) (gitclone.Change, error) {
			if saw = append(saw, fmt.Sprintf("%d %s", len(now.Files), now.Files["n"].Content)); len(saw) == 1 {
				e.repo.Write("topic", "n", "7")
			}
			return count(now)
		})
		equal(e, "what the edit saw", saw, []string{"1 0", "1 7"})
		equal(e, "result", result, gitclone.Result{Commit: e.repo.Tip("topic"), Changed: true, Attempts: 2})
		equal(e, "files", e.contents("topic"), contents{"n": "8"})
		e.fsck(e.name)
	},
	"edit a missing branch": func(e *env) {
		nothing := func(gitclone.Snapshot) (gitclone.Change, error) { return gitclone.Change{}, nil }
		equal(e, "in an empty repository", e.edit("main", nothing), gitclone.Result{Attempts: 1})
		e.edit("first", count)
		equal(e, "with no default branch", e.contents("first"), contents{"n": "1"})

		e.repo.Write("main", "other", "x")
		main := e.repo.Write("main", "n", "4")
		e.repo.Tag("topic", e.repo.Tip("first"))
		equal(e, "nothing to do", e.edit("topic", nothing), gitclone.Result{Attempts: 1})
		equal(e, "only deleting", e.edit("topic", func(now gitclone.Snapshot) (gitclone.Change, error) {
			equal(e, "the commit read", now.Commit, main)
			c := change("")
			c.Delete = []string{"n"}
			return c, nil
		}), gitclone.Result{Attempts: 1})
		equal(e, "its tip", e.repo.Tip("topic"), plumbing.ZeroHash)

		e.edit("topic", count)
		equal(e, "from the default branch", e.contents("topic"), contents{"n": "5", "other": "x"})
		equal(e, "the default branch", e.edit("", nothing), gitclone.Result{Commit: main, Attempts: 1})
		e.fsck(e.name)
	},
	"an edit replaces no file that it was not shown": func(e *env) {
		tip := e.repo.Write("main", "list.txt", "one")
		appendTo := func(shown, read, written string) error {
			_, err := e.remote.Edit(e.ctx, "main", []string{shown}, func(now gitclone.Snapshot) (gitclone.Change, error) {
				return change("", written, string(now.Files[read].Content)+"two"), nil
			})
			return err
		}

		err := appendTo("./list.txt", "./list.txt", "list.txt")
		e.is(err, gitclone.ErrInvalidPath, `drop the "./"`)
		err = appendTo("list.txt/", "list.txt/", "list.txt")
		e.is(err, gitclone.ErrInvalidPath, "is a file")
		err = appendTo("apps", "list.txt", "list.txt")
		e.is(err, gitclone.ErrInvalidPath, "add it to the paths")
		equal(e, "tip", e.repo.Tip("main"), tip)

		err = appendTo("apps", "new.txt", "new.txt")
		equal(e, "the error for a new file", err, nil)
		equal(e, "files", e.contents("main"), contents{"list.txt": "one", "new.txt": "two"})
	},
	"an edit asks for its base before it writes": func(e *env) {
		e.repo.SetRef("refs/heads/review", e.repo.Write("main", "old", ""))
		e.repo.Write("main", "n", "1")

		e.edit("review", func(now gitclone.Snapshot) (gitclone.Change, error) {
			var c gitclone.Change
			if file, found := now.Files["n"]; found {
				c = change("", "n", string(file.Content)+"2")
			}
			c.Base = "main"
			c.Replace = true
			return c, nil
		})
		equal(e, "files", e.contents("review"), contents{"old": "", "n": "12"})
	},
	"an edit that fails writes nothing": func(e *env) {
		tip := e.history(1)[0]
		withParent := change("", "a", "a")
		withParent.Parent = &tip
		for words, c := range map[string]gitclone.Change{
			"leave Branch": change("other", "a", "a"), "Parent unset": withParent, `".git"`: change("", ".git/a", "a"),
			"Author": {Write: map[string][]byte{"a": nil}},
		} {
			_, err := e.remote.Edit(e.ctx, "main", nil, func(gitclone.Snapshot) (gitclone.Change, error) { return c, nil })
			e.fails(err, words)
		}
		_, err := e.remote.Edit(e.ctx, "main", nil, func(gitclone.Snapshot) (gitclone.Change, error) { return change("", "a", "a"), io.ErrNoProgress })
		e.is(err, io.ErrNoProgress)
		_, err = e.remote.Edit(e.ctx, "main", []string{"../n"}, count)
		e.is(err, gitclone.ErrInvalidPath)
		_, err = e.remote.Edit(e.ctx, "a..b", nil, count)
		e.fails(err, "branch name")
		_, err = e.remote.Edit(e.ctx, "main", nil, nil)
		e.fails(err, "is nil")
		equal(e, "tip", e.repo.Tip("main"), tip)
	},
}
