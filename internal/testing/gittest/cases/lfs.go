package cases

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

const lfsAttributes = "*.tgz filter=lfs diff=lfs merge=lfs -text\n"

func pointerTo(content string) string {
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n", sha256.Sum256([]byte(content)), len(content))
}

func (e *env) openWith(adjust func(*gitclone.Config)) *gitclone.Remote {
	c := e.Config
	adjust(&c)
	remote := must(gitclone.Open(e.url, c))
	e.Cleanup(func() { remote.Close() })

	return remote
}

// noLFSCases are for a server without Git LFS.
var noLFSCases = map[string]func(*env){
	"Git LFS is refused by name": func(e *env) {
		tip := e.repo.Commit("main", map[string]gittest.File{".gitattributes": {Content: lfsAttributes}, "a.tgz": {Content: pointerTo("a")}})
		_, err := e.remote.Read(e.ctx, "main")
		e.is(err, errors.ErrUnsupported, "a.tgz", "LFS")
		_, err = e.remote.Commit(e.ctx, change("main", "b.tgz", "b"))
		e.is(err, errors.ErrUnsupported, "b.tgz", "LFS")

		c := e.clone(gitclone.CloneOptions{})
		CommitIn(c.Repository, "c.tgz", pointerTo("c"))
		_, err = e.remote.Push(e.ctx, c.Repository, gitclone.PushOptions{})
		e.is(err, errors.ErrUnsupported, "c.tgz", "LFS")
		equal(e, "tip", e.repo.Tip("main"), tip)
	},
}

var lfsCases = map[string]func(*env){
	"commit, read and edit through Git LFS": func(e *env) {
		chart := e.name + "\r\n\x00"
		c := change("main", ".gitattributes", lfsAttributes, "a.tgz", chart, "same.tgz", chart, "empty.tgz", "", "sample", pointerTo("no filter"))
		e.commit(c)
		equal(e, "stored", e.contents("main"), contents{
			".gitattributes": lfsAttributes, "a.tgz": pointerTo(chart), "same.tgz": pointerTo(chart), "empty.tgz": "", "sample": pointerTo("no filter"),
		})
		equal(e, "a second run changes", e.commit(c).Changed, false)

		for range 2 {
			for path, file := range must(e.remote.Read(e.ctx, "main")).Files {
				equal(e, path, string(file.Content), string(c.Write[path]))
				clear(file.Content)
			}
		}

		must(e.remote.Edit(e.ctx, "main", []string{"a.tgz"}, func(now gitclone.Snapshot) (gitclone.Change, error) {
			return change("", "a.tgz", string(now.Files["a.tgz"].Content)+"more"), nil
		}))
		equal(e, "edited", string(must(e.open(e.url).Read(e.ctx, "main", "a.tgz")).Files["a.tgz"].Content), chart+"more")

		pointers := e.openWith(func(c *gitclone.Config) { c.KeepLFSPointers = true })
		equal(e, "the pointer", string(must(pointers.Read(e.ctx, "main")).Files["a.tgz"].Content), pointerTo(chart+"more"))
		e.commit(change("main", "copy.tgz", pointerTo(chart)))
		equal(e, "a copied pointer", e.contents("main")["copy.tgz"], pointerTo(chart))
		equal(e, "a clone", e.clone(gitclone.CloneOptions{}).file("same.tgz"), pointerTo(chart))
	},
	"what Git LFS cannot give or take": func(e *env) {
		huge := "version https://git-lfs.github.com/spec/v1\noid sha256:" + fmt.Sprintf("%064d", 1) + "\nsize 2000000000\n"
		tip := e.repo.Commit("main", map[string]gittest.File{".gitattributes": {Content: lfsAttributes}, "lost.tgz": {Content: pointerTo("lost")}, "huge.tgz": {Content: huge}})

		_, err := e.remote.Read(e.ctx, "main", "lost.tgz")
		e.fails(err, "lost.tgz", "404")
		equal(e, "it passes for absent", errors.Is(err, fs.ErrNotExist) || errors.Is(err, gitclone.ErrRepositoryNotFound), false)
		_, err = e.remote.Read(e.ctx, "main", "huge.tgz")
		e.fails(err, "huge.tgz", "MaxMemory")

		_, err = e.remote.Commit(e.ctx, change("main", "new.tgz", pointerTo("never uploaded")))
		e.fails(err, "new.tgz", "only the pointer")
		_, err = e.remote.Commit(e.ctx, change("main", "new.tgz", "new", ".lfsconfig", "[lfs]\n\turl = https://lfs.example.com\n"))
		e.is(err, errors.ErrUnsupported, "new.tgz", ".lfsconfig")
		equal(e, "tip", e.repo.Tip("main"), tip)
	},
	"push uploads to Git LFS before a ref moves": func(e *env) {
		tip := e.repo.Write("main", ".gitattributes", lfsAttributes)
		c := e.clone(gitclone.CloneOptions{})
		first := CommitIn(c.Repository, "a.tgz", pointerTo(e.name+"1"))
		CommitIn(c.Repository, "a.tgz", pointerTo(e.name+"2"))

		keep := func(content, as string) {
			oid := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
			path := filepath.Join(c.dir, ".git/lfs/objects", oid[:2], oid[2:4], oid)
			e.check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(as), 0o644)))
		}
		keep(e.name+"2", e.name+"2")
		_, err := e.remote.Push(e.ctx, c.Repository, gitclone.PushOptions{})
		e.fails(err, "a.tgz", "only the pointer")
		keep(e.name+"1", e.name+"?")
		_, err = e.remote.Push(e.ctx, c.Repository, gitclone.PushOptions{})
		e.fails(err, "a.tgz", "does not match")
		equal(e, "tip", e.repo.Tip("main"), tip)

		keep(e.name+"1", e.name+"1")
		e.push(c.Repository, gitclone.PushOptions{})
		for ref, want := range map[string]string{"main": "2", first.String(): "1"} {
			equal(e, ref, string(must(e.remote.Read(e.ctx, ref)).Files["a.tgz"].Content), e.name+want)
		}
	},
}
