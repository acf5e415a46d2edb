package cases

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

var lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("a", 64) + "\nsize 3\n"

var attributeCases = map[string]func(*env){
	"a path with a filter is refused": func(e *env) {
		tip := e.repo.Commit("main", map[string]gittest.File{
			".gitattributes":   {Content: "secrets/** filter=git-crypt\n*.c ident\n*.tgz filter=lfs\n"},
			"a/.gitattributes": {Content: "*.ps1 working-tree-encoding=UTF-16\n"},
		})

		for path, attribute := range map[string]string{"secrets/db.yaml": "git-crypt", "a/b.c": "ident", "a/b/run.ps1": "UTF-16", "a.tgz": "lfs"} {
			_, err := e.remote.Commit(e.ctx, change("main", path, "plain"))
			e.is(err, errors.ErrUnsupported, path, attribute, "Unfiltered")
		}
		_, err := e.remote.Commit(e.ctx, change("main", "new/.gitattributes", "* filter=sops", "new/key", "plain"))
		e.is(err, errors.ErrUnsupported, "sops")
		equal(e, "tip", e.repo.Tip("main"), tip)

		c := change("main", "secrets/db.yaml", "sealed\r\n")
		c.Unfiltered = true
		e.commit(c)
		equal(e, "stored", e.contents("main")["secrets/db.yaml"], "sealed\r\n")
	},
	"line endings are stored as git add stores them": func(e *env) {
		e.repo.Commit("main", map[string]gittest.File{
			".gitattributes":      {Content: "* text=auto\n*.yaml text eol=lf\n"},
			"raw/.gitattributes":  {Content: "*.yaml binary\n"},
			"gone/.gitattributes": {Content: "* -text\n"},
			"old.txt":             {Content: "old\r\n"},
		})
		c := change("main", "a.yaml", "a\r\n", "raw/b.yaml", "b\r\n", "gone/c.yaml", "c\r\n", "old.txt", "new\r\n", "new.txt", "new\r\n",
			"image", "\x00\r\n", "mine/.gitattributes", "d.yaml -text\n", "mine/d.yaml", "d\r\n")
		c.Delete = []string{"gone/"}
		e.commit(c)

		got := e.contents("main")
		maps.DeleteFunc(got, func(path, _ string) bool { return strings.HasSuffix(path, ".gitattributes") })
		equal(e, "files", got, contents{
			"a.yaml": "a\n", "raw/b.yaml": "b\r\n", "gone/c.yaml": "c\n", "old.txt": "new\r\n", "new.txt": "new\n", "image": "\x00\r\n", "mine/d.yaml": "d\r\n",
		})
		equal(e, "a second run changes", e.commit(c).Changed, false)
		e.clone(gitclone.CloneOptions{})
	},
	"an LFS pointer is not taken for the file": func(e *env) {
		e.repo.Commit("main", map[string]gittest.File{
			".gitattributes": {Content: "*.tgz filter=lfs\n"}, "charts/a.tgz": {Content: lfsPointer}, "charts/sample": {Content: lfsPointer},
		})
		got, err := e.remote.Read(e.ctx, "main", "charts")
		e.is(err, errors.ErrUnsupported, "charts/a.tgz", "LFS")
		equal(e, "the other files", slices.Collect(maps.Keys(got.Files)), []string{"charts/sample"})

		c := e.clone(gitclone.CloneOptions{})
		CommitIn(c.Repository, "other", "other")
		e.push(c.Repository, gitclone.PushOptions{})
		CommitIn(c.Repository, "b.tgz", strings.Replace(lfsPointer, "3", "4", 1))
		_, err = e.remote.Push(e.ctx, c.Repository, gitclone.PushOptions{})
		e.is(err, errors.ErrUnsupported, "b.tgz", "LFS")
	},
	"push refuses plaintext under git-crypt": func(e *env) {
		e.repo.Write("main", ".gitattributes", "secrets/** filter=git-crypt\n")
		c := e.clone(gitclone.CloneOptions{Depth: 1})
		sealed := CommitIn(c.Repository, "secrets/a", "\x00GITCRYPT\x00sealed")
		e.push(c.Repository, gitclone.PushOptions{})

		CommitIn(c.Repository, "secrets/a", "plain")
		CommitIn(c.Repository, "later", "later")
		_, err := e.remote.Push(e.ctx, c.Repository, gitclone.PushOptions{})
		e.is(err, errors.ErrUnsupported, "secrets/a", "unencrypted")
		equal(e, "tip", e.repo.Tip("main"), sealed)
	},
}
