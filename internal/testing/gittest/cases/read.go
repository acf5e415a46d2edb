package cases

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

var readCases = map[string]func(*env){
	"list and head": func(e *env) {
		main, other := e.history(1)[0], e.repo.Write("a/b", "x", "x")
		tag := e.repo.Tag("v1", main)
		equal(e, "refs", must(e.remote.List(e.ctx)), []gitclone.Ref{
			{Name: "refs/heads/a/b", Hash: other, Commit: other},
			{Name: "refs/heads/main", Hash: main, Commit: main, Default: true},
			{Name: "refs/tags/v1", Hash: tag, Commit: main},
		})
		for name, want := range map[string]plumbing.Hash{"": main, "HEAD": main, "a/b": other, "refs/heads/a/b": other, "refs/tags/v1": main} {
			equal(e, "head of "+name, must(e.remote.Head(e.ctx, name)), want)
		}
		_, err := e.remote.Head(e.ctx, "v1")
		e.is(err, gitclone.ErrRefNotFound, `no branch "v1"`, `"main"`)
	},
	"an empty repository": func(e *env) {
		equal(e, "refs", len(must(e.remote.List(e.ctx))), 0)
		_, headErr := e.remote.Head(e.ctx, "main")
		_, readErr := e.remote.Read(e.ctx, "main")
		_, cloneErr := e.remote.CloneInMemory(e.ctx, gitclone.CloneOptions{})
		for _, err := range []error{headErr, readErr, cloneErr} {
			e.is(err, gitclone.ErrEmptyRepository)
			e.is(err, gitclone.ErrRefNotFound)
		}
	},
	"a missing repository": func(e *env) {
		remote := e.open(e.Base + "missing.git")
		_, headErr := remote.Head(e.ctx, "main")
		_, commitErr := remote.Commit(e.ctx, change("main", "a", "a"))
		for _, err := range []error{headErr, commitErr} {
			e.is(err, gitclone.ErrRepositoryNotFound, "missing.git")
			if _, ok := errors.AsType[*gitclone.ServerError](err); !ok {
				e.Errorf("%v is no ServerError", err)
			}
		}
	},
	"HEAD names a missing branch": func(e *env) {
		e.repo.Write("trunk", "a", "a")
		_, err := e.remote.CloneInMemory(e.ctx, gitclone.CloneOptions{})
		e.is(err, gitclone.ErrRefNotFound, "default branch", "trunk")
		if errors.Is(err, gitclone.ErrEmptyRepository) {
			e.Errorf("%v claims that the repository is empty", err)
		}
		equal(e, "file", e.clone(gitclone.CloneOptions{Ref: "trunk"}).file("a"), "a")
	},
	oddName: func(e *env) {
		odd := e.another(` it's "é" $(x) a!b;#\c.git`)
		odd.commit(change("main", "a", "a"))
		c := odd.clone(gitclone.CloneOptions{})
		equal(e, "origin", must(c.Remote("origin")).Config().URLs, []string{odd.url})
	},
	"read files, folders and modes": func(e *env) {
		tip := e.repo.Commit("main", map[string]gittest.File{
			"clusters/a/x": {Content: "x\r\n\x00"}, "clusters/a/deep/y": {}, "clusters/ab/z": {Content: "z"},
			"run": {Content: "#!", Mode: filemode.Executable}, "link": {Content: "run", Mode: filemode.Symlink},
			"module": {Content: strings.Repeat("1", 40), Mode: filemode.Submodule},
		})
		equal(e, "snapshot", must(e.remote.Read(e.ctx, "main", "clusters/a", "run", "link")), gitclone.Snapshot{Commit: tip, Files: map[string]gitclone.File{
			"clusters/a/x": {Content: []byte("x\r\n\x00"), Mode: 0o644}, "clusters/a/deep/y": {Content: []byte{}, Mode: 0o644},
			"run": {Content: []byte("#!"), Mode: 0o755}, "link": {Content: []byte("run"), Mode: fs.ModeSymlink | 0o777},
		}})
		all := must(e.remote.Read(e.ctx, ""))
		equal(e, "all paths", slices.Sorted(maps.Keys(all.Files)), []string{"clusters/a/deep/y", "clusters/a/x", "clusters/ab/z", "link", "run"})
		all.Files["run"].Content[0] = '?'
		equal(e, "a second read", string(must(e.remote.Read(e.ctx, "", "run")).Files["run"].Content), "#!")
	},
	"read names each path that it cannot read": func(e *env) {
		tip := e.repo.Commit("main", map[string]gittest.File{
			"clusters/staging/a": {Content: "a"},
			"current":            {Content: "clusters/staging", Mode: filemode.Symlink},
			"vendor/module":      {Content: strings.Repeat("1", 40), Mode: filemode.Submodule},
		})
		others := gitclone.Snapshot{Commit: tip, Files: map[string]gitclone.File{"clusters/staging/a": {Content: []byte("a"), Mode: 0o644}}}

		for path, reason := range map[string]string{
			"clusters/stagin": "not exist", "clusters/staging/a/below": "not exist",
			"current/a": "symbolic link", "vendor/module/a": "submodule", "vendor/module": "submodule", "vendor": "submodule",
		} {
			got, err := e.remote.Read(e.ctx, "main", path, "clusters/staging")
			e.fails(err, path, reason)
			equal(e, "the other files", got, others)

			absent := reason == "not exist"
			equal(e, path+" is absent", errors.Is(err, fs.ErrNotExist), absent)
			equal(e, path+" is invalid", errors.Is(err, gitclone.ErrInvalidPath), !absent)

			_, err = e.remote.Edit(e.ctx, "main", []string{path}, func(gitclone.Snapshot) (gitclone.Change, error) { return gitclone.Change{}, nil })
			equal(e, "Edit takes "+path, err == nil, absent)
		}
	},
	"list by prefix": func(e *env) {
		main := e.history(1)[0]
		e.repo.SetRef("refs/tags/v1", main)
		e.repo.SetRef("refs/tags/other", main)
		tag := gitclone.Ref{Name: "refs/tags/v1", Hash: main, Commit: main}
		equal(e, "tags", must(e.remote.List(e.ctx, "refs/tags/v")), []gitclone.Ref{tag})
		equal(e, "two prefixes", must(e.remote.List(e.ctx, "refs/tags/v", "refs/heads/")), []gitclone.Ref{{Name: plumbing.Main, Hash: main, Commit: main, Default: true}, tag})
		_, err := e.remote.List(e.ctx, "v1")
		e.fails(err, "full name")
	},
	"read at any ref, back and forth": func(e *env) {
		commits := e.history(4)
		e.repo.Tag("v1", commits[1])
		for _, step := range [][2]string{{"main", "3"}, {"v1", "1"}, {commits[2].String(), "2"}, {"refs/heads/main", "3"}, {commits[0].String(), "0"}} {
			equal(e, "n at "+step[0], string(must(e.remote.Read(e.ctx, step[0], "n")).Files["n"].Content), step[1])
		}
		for _, ref := range []string{"nope", strings.Repeat("1", 40)} {
			_, err := e.remote.Read(e.ctx, ref)
			e.is(err, gitclone.ErrRefNotFound)
		}
	},
	"read follows small edits to a large file": func(e *env) {
		var content string
		for range 400 {
			content += rand.Text() + "\n"
		}
		for i := range 6 { // git sends deltas against what the Remote has kept
			if content += "more\n"; i%3 == 0 {
				e.commit(change("main", "dir/large", content))
			} else {
				e.repo.Commit("main", map[string]gittest.File{"dir/large": {Content: content}, "dir/copy": {Content: content + "copy"}})
			}
			equal(e, "content", string(must(e.remote.Read(e.ctx, "main")).Files["dir/large"].Content), content)
		}
	},
}
