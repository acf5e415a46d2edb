package cases

import (
	"errors"
	"maps"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

var attributeCases = map[string]func(*env){
	"a path with a filter is refused": func(e *env) {
		tip := e.repo.Commit("main", map[string]gittest.File{
			".gitattributes":   {Content: "secrets/** filter=git-crypt\n*.c ident\n"},
			"secrets/link":     {Content: "elsewhere", Mode: filemode.Symlink},
			"a/.gitattributes": {Content: "*.ps1 working-tree-encoding=UTF-16\n"},
		})

		for path, attribute := range map[string]string{"secrets/db.yaml": "git-crypt", "a/b.c": "ident", "a/b/run.ps1": "UTF-16"} {
			_, err := e.remote.Commit(e.ctx, change("main", path, "plain"))
			e.is(err, errors.ErrUnsupported, path, attribute, "Unfiltered")
		}
		_, err := e.remote.Commit(e.ctx, change("main", "new/.gitattributes", "* filter=sops", "new/key", "plain"))
		e.is(err, errors.ErrUnsupported, "sops")
		overLink := change("main", "secrets/link", "plain")
		overLink.Delete = []string{"secrets/"}
		_, err = e.remote.Commit(e.ctx, overLink)
		e.is(err, errors.ErrUnsupported, "git-crypt")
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
