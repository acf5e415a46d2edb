package cases

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/sshx"
)

// paths lists the files of the worktree.
func (c clone) paths() (paths []string) {
	c.e.check(fs.WalkDir(os.DirFS(c.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if path == ".git" {
			return fs.SkipDir
		} else if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// narrowCases ask for less than a whole commit, or a whole list of refs.
var narrowCases = map[string]func(*env){
	"describe a commit and a tag": func(e *env) {
		old := e.history(1)[0]
		key, _, err := sshx.GenerateKey(sshx.Ed25519)
		e.check(err)
		c := change("main", "a", "a")
		c.Message, c.Sign = "Subject\n\nBody\n", gitclone.SignSSH(key)
		tip := e.commit(c).Commit
		tag := e.repo.Tag("v1", tip)
		for _, remote := range []*gitclone.Remote{e.remote, e.open(e.url)} {
			got := must(remote.Describe(e.ctx, ""))
			equal(e, "ref", got.Ref, gitclone.Ref{Name: plumbing.Main, Hash: tip, Commit: tip, Default: true})
			equal(e, "commit", []string{got.Commit.Hash.String(), got.Commit.Author.Name, got.Commit.Committer.Email, got.Commit.Message}, []string{tip.String(), "Zoë", "zoe@example.com", c.Message})
			equal(e, "a tag", got.Tag != nil, false)
			equal(e, "signer", ssh.FingerprintSHA256(must(gitclone.VerifySSH(got.Commit.Signed, got.Commit.Signature, key.PublicKey()))), ssh.FingerprintSHA256(key.PublicKey()))

			got = must(remote.Describe(e.ctx, "v1"))
			equal(e, "tag", []string{got.Commit.Hash.String(), got.Tag.Hash.String(), got.Tag.Author.Name, got.Tag.Message, got.Tag.Signature}, []string{tip.String(), tag.String(), "Test", "v1\n", ""})
			equal(e, "by hash", must(remote.Describe(e.ctx, old.String())).Commit.Message, "Change main\n")
		}
		for _, ref := range []string{"nope", strings.Repeat("1", 40)} {
			_, err := e.remote.Describe(e.ctx, ref)
			e.is(err, gitclone.ErrRefNotFound)
		}
	},
	"a sparse clone": func(e *env) {
		files := WithSubmodule("../never-fetched", e.history(1)[0])
		for _, path := range []string{"clusters/a/x", "clusters/a/deep/y", "clusters/ab/z", "apps/[a] b/x", "apps/a b/x"} {
			files[path] = gittest.File{Content: path}
		}
		e.repo.Commit("main", files)
		o, want := gitclone.CloneOptions{Paths: []string{"./clusters/a/", "apps/[a] b", "missing"}, Submodules: true, Depth: 1}, []string{"apps/[a] b/x", "clusters/a/deep/y", "clusters/a/x"}
		c := e.clone(o)
		equal(e, "files", c.paths(), want)
		equal(e, "go-git's status", must(must(c.Worktree()).Status()).String(), "")
		if e.Git != nil {
			e.Git(e.T, c.dir, "read-tree", "-mu", "HEAD")
			equal(e, "files once git has applied the patterns", c.paths(), want)
		}
		CommitIn(c.Repository, "clusters/a/x", "changed")
		e.push(c.Repository, gitclone.PushOptions{})
		equal(e, "files on the server", len(e.contents("main")), len(files)+1)

		inMemory := must(must(e.remote.CloneInMemory(e.ctx, o)).Worktree()).Filesystem
		equal(e, "folders in memory", len(must(inMemory.ReadDir("clusters"))), 1)
		equal(e, "everything", len(e.clone(gitclone.CloneOptions{Paths: []string{"apps", "./"}}).paths()), len(files))
		_, err := e.remote.Clone(e.ctx, e.TempDir(), gitclone.CloneOptions{Paths: []string{"../x"}})
		e.is(err, gitclone.ErrInvalidPath, "Paths")
	},
	"read paths as Flux writes them, one after another": func(e *env) {
		e.repo.Commit("main", map[string]gittest.File{"apps/a": {Content: "a"}, "infra/b": {Content: "b"}, "c": {Content: "c"}})
		for _, step := range [][2]string{{"./apps", "apps/a"}, {"./infra/", "infra/b"}, {".", "apps/a c infra/b"}, {"./", "apps/a c infra/b"}} {
			got := must(e.remote.Read(e.ctx, "main", step[0])).Files
			equal(e, step[0], strings.Join(slices.Sorted(maps.Keys(got)), " "), step[1])
			for path, file := range got {
				equal(e, path, string(file.Content), filepath.Base(path))
			}
		}
	},
	"a poll is never stale": func(e *env) {
		for i, want := range []string{"0", "1", "2"} {
			tip := e.history(1)[0]
			equal(e, "head", must(e.remote.Head(e.ctx, "main")), tip)
			equal(e, "file", string(must(e.remote.Read(e.ctx, "main", "n")).Files["n"].Content), want)
			e.repo.Tag(want, tip)
			equal(e, "refs", len(must(e.remote.List(e.ctx))), i+2)
		}
		_, err := e.remote.Head(e.ctx, "1")
		e.is(err, gitclone.ErrRefNotFound, `write "refs/tags/1"`)
	},
	"names that only go-git refuses": func(e *env) {
		main := e.history(1)[0]
		tip := e.commit(change("-review-41", "a", "a")).Commit
		equal(e, "listed", must(e.remote.List(e.ctx))[0], gitclone.Ref{Name: "refs/heads/-review-41", Hash: tip, Commit: tip})
		c := e.clone(gitclone.CloneOptions{})
		equal(e, "pruned", c.fetch(gitclone.FetchOptions{Prune: true}), gitclone.Report{})
		equal(e, "refs", c.refs(), refs{"refs/heads/main": main, tracking: main, "refs/remotes/origin/-review-41": tip})
		equal(e, "checked out", e.clone(gitclone.CloneOptions{Ref: "-review-41"}).file("a"), "a")
	},
	"a submodule with update = none is left out": func(e *env) {
		files := WithSubmodule("../private", e.history(1)[0])
		files[".gitmodules"] = gittest.File{Content: files[".gitmodules"].Content + "\tupdate = none\n"}
		e.repo.Commit("main", files)
		equal(e, "files", e.clone(gitclone.CloneOptions{Submodules: true}).paths(), []string{".gitmodules", "n"})
	},
}
