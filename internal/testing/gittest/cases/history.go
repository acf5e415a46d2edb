package cases

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/sshx"
)

func hashesOf(commits []gitclone.Details) []string {
	hashes := []string{}
	for _, commit := range commits {
		hashes = append(hashes, commit.Hash.String())
	}

	return hashes
}

// merge gives the tip of main a second parent.
func (e *env) merge(other plumbing.Hash) (hash plumbing.Hash) {
	commit := e.repo.Log("main")[0]
	commit.ParentHashes = append(commit.ParentHashes, other)
	e.repo.With(func(s storage.Storer) { hash = gittest.Store(s, commit.Encode) })
	e.repo.SetRef(plumbing.Main, hash)

	return hash
}

func (e *env) setRef(c gitclone.RefChange, want gitclone.Result) {
	e.Helper()
	want.Attempts = 1
	equal(e, "result", must(e.remote.SetRef(e.ctx, c)), want)

	want.Changed = false
	equal(e, "a second run", must(e.remote.SetRef(e.ctx, c)), want)
	e.fsck(e.name)
}

var historyCases = map[string]func(*env){
	"diff two commits": func(e *env) {
		module := gittest.File{Content: strings.Repeat("1", 40), Mode: filemode.Submodule}
		from := e.repo.Commit("old", map[string]gittest.File{
			"same/a": {}, "apps/edited": {Content: "1"}, "apps/moved": {Content: "m"}, "apps.txt": {}, "run": {}, "swap": {}, "module": module,
		})
		e.repo.Write("old", "later", "later")
		module.Content = strings.Repeat("2", 40)
		to := e.repo.Commit("main", map[string]gittest.File{
			"same/a": {}, "apps/edited": {Content: "2"}, "moved": {Content: "m"}, "run": {Mode: filemode.Executable}, "swap/a": {}, "module": module,
		})
		e.repo.Tag("v1", to)

		for paths, want := range map[string]string{
			"":                  "apps.txt apps/edited apps/moved module moved run swap swap/a",
			"./apps/ swap none": "apps/edited apps/moved swap swap/a",
			"same":              "",
		} {
			var changed, raw []string
			for _, d := range must(e.remote.Diff(e.ctx, from.String(), "v1", strings.Fields(paths)...)) {
				changed = append(changed, d.Path)
				status := map[[2]bool]string{{true, false}: "A", {false, true}: "D", {}: "M"}[[2]bool{d.Old.IsZero(), d.New.IsZero()}]
				raw = append(raw, fmt.Sprintf(":%06o %06o %s %s %s\t%s", uint32(d.OldMode), uint32(d.NewMode), d.Old, d.New, status, d.Path))
			}

			equal(e, "paths", strings.Join(changed, " "), want)
			if e.Git != nil {
				args := append([]string{"diff-tree", "-r", from.String(), "v1", "--"}, strings.Fields(strings.TrimPrefix(paths, "./"))...)
				equal(e, "git diff-tree", strings.Join(raw, "\n"), e.Git(e.T, e.name, args...))
			}
		}

		equal(e, "against itself", len(must(e.remote.Diff(e.ctx, "", "main"))), 0)
		_, err := e.remote.Diff(e.ctx, "nope", "main")
		e.is(err, gitclone.ErrRefNotFound, "nope")
	},
	"log follows first parents": func(e *env) {
		root := e.repo.Write("main", "apps/a", "0")
		early := e.history(20)
		e.repo.Write("main", "apps/a", "1")
		side := e.repo.Write("side", "apps/b", "b")
		merge := e.merge(side)
		late := e.history(2)
		e.repo.Tag("v1", late[1])

		var all []string
		for _, commit := range e.repo.Log("main") {
			all = append(all, commit.Hash.String())
		}

		for args, tc := range map[string]struct {
			gitclone.LogOptions
			want []string
		}{
			"main":                        {gitclone.LogOptions{}, all},
			"-3 main":                     {gitclone.LogOptions{Max: 3}, all[:3]},
			early[1].String() + "..main":  {gitclone.LogOptions{StopAt: early[1]}, all[:21]},
			"-2 " + all[9] + "..main":     {gitclone.LogOptions{StopAt: plumbing.NewHash(all[9]), Max: 2}, all[:2]},
			"main..main":                  {gitclone.LogOptions{StopAt: late[1]}, all[:0]},
			"main -- apps":                {gitclone.LogOptions{Paths: []string{"./apps"}}, []string{merge.String(), root.String()}},
			"-2 main -- apps/a apps/none": {gitclone.LogOptions{Paths: []string{"apps/a", "apps/none"}, Max: 2}, []string{merge.String(), root.String()}},
		} {
			equal(e, args, hashesOf(must(e.remote.Log(e.ctx, "v1", tc.LogOptions))), tc.want)
			if e.Git != nil {
				equal(e, "git log "+args, e.Git(e.T, e.name, strings.Fields("log --first-parent --format=%H "+args)...), strings.Join(tc.want, "\n"))
			}
		}

		byHash := must(e.remote.Log(e.ctx, merge.String(), gitclone.LogOptions{StopAt: root}))
		equal(e, "from a hash", hashesOf(byHash), all[2:len(all)-1])
		equal(e, "message", byHash[0].Message, "Change main\n")

		commits, err := e.remote.Log(e.ctx, "", gitclone.LogOptions{StopAt: side})
		e.is(err, gitclone.ErrRefNotFound, "StopAt")
		equal(e, "the commits beside that error", hashesOf(commits), all)
	},
	"create, move and delete a branch": func(e *env) {
		commits := e.history(3)
		const name = "refs/heads/release"
		e.setRef(gitclone.RefChange{Name: name}, gitclone.Result{Commit: commits[2], Changed: true})

		for _, c := range []gitclone.RefChange{
			{Name: name, Target: commits[0].String()}, {Name: name, Target: commits[0].String(), Old: commits[1]},
			{Name: name, Delete: true}, {Name: "refs/heads/gone", Old: commits[1]},
		} {
			result, err := e.remote.SetRef(e.ctx, c)
			e.is(err, gitclone.ErrConflict, c.Name)
			equal(e, "result", result, gitclone.Result{Attempts: 1})
		}
		equal(e, "tip", e.repo.Tip("release"), commits[2])

		e.setRef(gitclone.RefChange{Name: name, Target: commits[0].String(), Old: commits[2]}, gitclone.Result{Commit: commits[0], Changed: true})
		equal(e, "rewound", e.repo.Tip("release"), commits[0])
		e.setRef(gitclone.RefChange{Name: name, Delete: true, Old: commits[0]}, gitclone.Result{Changed: true})
		equal(e, "deleted", e.repo.Tip("release"), plumbing.ZeroHash)

		for words, c := range map[string]gitclone.RefChange{
			"refs/heads/v1 or refs/tags/v1": {Name: "v1"}, "not a valid name": {Name: "refs/pull/1/head"}, "only for a tag": {Name: name, Message: "m"},
			"Tagger": {Name: "v1", Message: "m"}, "beside Target": {Name: name, Delete: true, Target: "main"}, "RefChange.Target": {Name: name, Target: "nope"},
		} {
			_, err := e.remote.SetRef(e.ctx, c)
			e.fails(err, words)
		}
	},
	"make and replace a signed tag": func(e *env) {
		commits := e.history(2)
		key, _, err := sshx.GenerateKey(sshx.Ed25519)
		e.check(err)
		c := gitclone.RefChange{
			Name: "v1", Target: commits[0].String(), Message: "Release", Sign: gitclone.SignSSH(key),
			Tagger: object.Signature{Name: "Zoë", Email: "zoe@example.com", When: time.Unix(1700000000, 0)},
		}
		e.setRef(c, gitclone.Result{Commit: commits[0], Changed: true})

		tag := must(e.remote.Describe(e.ctx, "v1")).Tag
		equal(e, "tag", tag.Author.Name+" "+tag.Message, "Zoë Release\n")
		must(gitclone.VerifySSH(tag.Signed, tag.Signature, key.PublicKey()))
		if e.Git != nil {
			allowed := filepath.Join(e.TempDir(), "allowed")
			e.check(os.WriteFile(allowed, []byte("zoe@example.com "+key.AuthorizedKey()+"\n"), 0o644))
			e.Git(e.T, e.name, "-c", "gpg.ssh.allowedSignersFile="+allowed, "verify-tag", "v1")
		}

		c.Tagger.When = time.Time{}
		e.setRef(c, gitclone.Result{Commit: commits[0]})

		c.Message = "Another"
		_, err = e.remote.SetRef(e.ctx, c)
		e.is(err, gitclone.ErrConflict, "refs/tags/v1")
		c.Old = tag.Hash
		e.setRef(c, gitclone.Result{Commit: commits[0], Changed: true})

		e.setRef(gitclone.RefChange{Name: "refs/tags/light", Target: "v1"}, gitclone.Result{Commit: commits[0], Changed: true})
		equal(e, "a lightweight tag", e.repo.Ref("refs/tags/light"), commits[0])
	},
}
