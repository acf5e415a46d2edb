package cases

import (
	"os"
	"path/filepath"
	"runtime"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

// oddCases hold what is rare in a repository, and valid.
var oddCases = map[string]func(*env){
	"symbolic links keep their targets": func(e *env) {
		if runtime.GOOS == "windows" {
			e.Skip("symbolic links need a privilege")
		}
		targets := contents{"absolute": filepath.Join(e.TempDir(), "x"), "in/folder": "/no/such//file/", "relative": "../outside"}
		links := map[string]gittest.File{}
		for name, target := range targets {
			links[name] = gittest.File{Content: target, Mode: filemode.Symlink}
		}
		module := e.another(".git")
		e.repo.Commit("main", links)
		e.repo.Commit("main", WithSubmodule(module.url, module.repo.Commit("main", links)))
		c := e.clone(gitclone.CloneOptions{Submodules: true})
		for name, target := range targets {
			equal(e, name, must(os.Readlink(filepath.Join(c.dir, name))), target)
			equal(e, name+" in a submodule", must(os.Readlink(filepath.Join(c.dir, "lib/sub", name))), target)
		}
	},
	"names that only Windows reserves": func(e *env) {
		if runtime.GOOS == "windows" {
			e.Skip("they are devices")
		}
		e.commit(change("main", "aux.yaml", "a", "con/nul", "b"))
		c := e.clone(gitclone.CloneOptions{})
		equal(e, "files", c.file("aux.yaml")+c.file("con/nul"), "ab")
		equal(e, "core.protectNTFS is stored", must(c.Config()).Core.ProtectNTFS.IsSet(), false)
		must(e.remote.CloneInMemory(e.ctx, gitclone.CloneOptions{}))
	},
	"a name that cannot be checked out can be read, and stays": func(e *env) {
		e.repo.Write("main", "Icon\r", "icon")
		_, err := e.remote.Clone(e.ctx, e.TempDir(), gitclone.CloneOptions{})
		e.is(err, gitclone.ErrInvalidPath, "control character")
		e.commit(change("main", "a", "a"))
		equal(e, "its contents", string(must(e.remote.Read(e.ctx, "main")).Files["Icon\r"].Content), "icon")
	},
}
