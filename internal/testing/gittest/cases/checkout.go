package cases

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-git/go-billy/v5/util"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

func (c clone) checkout(ref, wantHead string, wantCommit plumbing.Hash) {
	c.e.Helper()
	c.e.check(c.e.remote.Checkout(c.e.ctx, c.Repository, ref))
	head := must(c.Head())
	equal(c.e, "HEAD", head.Name().Short()+" "+head.Hash().String(), wantHead+" "+wantCommit.String())
	c.e.fsck(c.dir)
}

func (c clone) wantStatus(want string) {
	c.e.Helper()
	if c.e.Git != nil {
		equal(c.e, "git status", c.e.Git(c.e.T, c.dir, "status", "--porcelain"), want)
	}
}

func (c clone) write(path, content string) {
	c.e.check(util.WriteFile(must(c.Worktree()).Filesystem, path, []byte(content), 0o644))
}

var checkoutCases = map[string]func(*env){
	"check out a branch, a tag and a commit": func(e *env) {
		first := e.repo.Commit("main", map[string]gittest.File{"same": {Content: "same"}, "n": {Content: "old"}, "swap/a": {}, "gone/a": {}, "run": {}})
		c := e.clone(gitclone.CloneOptions{})
		inMemory := must(e.remote.CloneInMemory(e.ctx, gitclone.CloneOptions{}))
		untouched := must(os.Stat(filepath.Join(c.dir, "same")))

		tip := e.history(1)[0]
		other := e.repo.Commit("other", map[string]gittest.File{
			"same": {Content: "same"}, "swap": {Content: "same", Mode: filemode.Symlink}, "run": {Mode: filemode.Executable},
			"module": {Content: strings.Repeat("1", 40), Mode: filemode.Submodule},
		})
		e.repo.Tag("v1", first)

		c.checkout("main", "main", first)
		c.fetch(gitclone.FetchOptions{Ref: "main"})
		c.checkout("", "main", tip)
		equal(e, "file", c.file("n"), "1")

		c.checkout("other", "other", other)
		c.wantStatus("")
		equal(e, "names", len(must(os.ReadDir(c.dir))), 5)
		c.checkout("v1", "HEAD", first)
		c.wantStatus("")
		c.checkout(tip.String(), "HEAD", tip)
		equal(e, "an equal file was left alone", os.SameFile(untouched, must(os.Stat(filepath.Join(c.dir, "same")))), true)
		e.is(e.remote.Checkout(e.ctx, c.Repository, "nope"), gitclone.ErrRefNotFound, "nope")

		for _, ref := range []string{"other", "main"} {
			e.check(e.remote.Checkout(e.ctx, inMemory, ref))
			status := must(must(inMemory.Worktree()).Status())
			delete(status, "module") // go-git knows only the submodules of .gitmodules
			equal(e, "status in memory", status.String(), "")
		}
		equal(e, "file in memory", string(must(util.ReadFile(must(inMemory.Worktree()).Filesystem, "n"))), "old")
	},
	"checkout keeps local work": func(e *env) {
		e.repo.Commit("main", map[string]gittest.File{"n": {Content: "old"}, "mine": {Content: "old"}})
		c := e.clone(gitclone.CloneOptions{})
		old := must(c.Head()).Hash()
		tip := e.repo.Commit("main", map[string]gittest.File{"a": {Content: "a"}, "dir/new": {Content: "new"}, "n": {Content: "new"}})
		c.fetch(gitclone.FetchOptions{})

		for _, path := range []string{"n", "dir/new", "dir", "dir/new/below"} {
			c.write(path, "own")
			e.is(e.remote.Checkout(e.ctx, c.Repository, "main"), gitclone.ErrConflict, path)
			equal(e, path, c.file(path), "own")
			equal(e, "HEAD", must(c.Head()).Hash(), old)
			e.is(second(os.Stat(filepath.Join(c.dir, "a"))), os.ErrNotExist)

			e.check(os.RemoveAll(filepath.Join(c.dir, "dir")))
			c.write("n", "old")
		}

		// This is also what a crash leaves: some files are new already.
		c.write("n", "new")
		c.write("mine", "own")
		c.checkout("main", "main", tip)
		equal(e, "files", c.file("mine")+c.file("dir/new"), "ownnew")
		c.wantStatus(" M mine")

		local := CommitIn(c.Repository, "mine", "committed")
		c.checkout("main", "main", local)
		e.history(1)
		c.fetch(gitclone.FetchOptions{})
		e.is(e.remote.Checkout(e.ctx, c.Repository, "main"), gitclone.ErrConflict, "has commits")

		c.checkout(old.String(), "HEAD", old)
		CommitIn(c.Repository, "mine", "detached")
		e.is(e.remote.Checkout(e.ctx, c.Repository, tip.String()), gitclone.ErrConflict, "on no branch")
	},
	"follow a folder in a shallow, sparse and partial clone": func(e *env) {
		e.repo.Commit("main", map[string]gittest.File{"apps/a": {Content: "1"}, "infra/z": {Content: "1"}, ".gitattributes": {Content: "* text\n"}})
		o := gitclone.CloneOptions{Paths: []string{"apps"}, Partial: true, Depth: 1}
		c := e.clone(o)

		for _, repo := range []*git.Repository{c.Repository, must(e.remote.CloneInMemory(e.ctx, o))} {
			for round := range 2 {
				e.history(2)
				theirs := rand.Text()
				e.repo.Commit("main", map[string]gittest.File{"apps/a": {Content: theirs}, "infra/z": {Content: "z" + theirs}, "infra/" + theirs: {}})
				must(e.remote.Fetch(e.ctx, repo, gitclone.FetchOptions{Depth: 1}))
				e.check(e.remote.Checkout(e.ctx, repo, "main"))

				files := must(repo.Worktree()).Filesystem
				equal(e, "file", string(must(util.ReadFile(files, "apps/a"))), theirs)
				e.is(second(files.Stat("infra")), os.ErrNotExist)

				outside := plumbing.ComputeHash(plumbing.BlobObject, []byte("z"+theirs))
				isPartial := must(repo.Config()).Raw.Section("remote").Subsection("origin").HasOption("promisor")
				equal(e, "the other folder was left out", repo.Storer.HasEncodedObject(outside) != nil, isPartial)

				CommitIn(repo, "apps/ours", theirs+strconv.Itoa(round))
				e.push(repo, gitclone.PushOptions{})
				equal(e, "their file", e.contents("main")["infra/z"], "z"+theirs)
			}
		}
		c.wantStatus("")
		e.fsck(c.dir)
	},
}

func second[T any](_ T, err error) error { return err }
