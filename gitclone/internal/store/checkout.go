package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/util"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// A checkout is the plan for a new worktree.
type checkout struct {
	ctx     context.Context
	objects pack.Objects
	folders []string    // each after its parent
	files   []indexLine // with links and submodules
}

// CheckOut fills a new, empty worktree with the selected paths of a tree, and writes
// the index. The worktree is on disk if the repository is.
func (r *Repo) CheckOut(worktree billy.Filesystem, tree plumbing.Hash, selection names.Selection) error {
	c := &checkout{ctx: r.ctx, objects: r}
	if err := c.plan(tree, selection); err != nil {
		return err
	}
	d, onDisk := r.backend.(*disk)
	if !onDisk {
		if err := c.toMemory(worktree, r.options.MaxUnpacked); err != nil {
			return err
		}
		return r.backend.(*goGit).storer.SetIndex(goGitIndex(c.files))
	}
	if err := c.toDisk(worktree.Root()); err != nil {
		return err
	}
	if len(selection) > 0 {
		if err := cmp.Or(os.MkdirAll(d.path("info"), 0o777), os.WriteFile(d.path("info/sparse-checkout"), sparsePatterns(selection), 0o666)); err != nil {
			return err
		}
	}
	return os.WriteFile(d.path("index"), encodeIndex(c.files), 0o666)
}

// plan refuses unsafe names, selected or not, before anything is written.
func (c *checkout) plan(tree plumbing.Hash, selection names.Selection) error {
	folders := map[string]bool{}
	err := walk(c.ctx, c.objects, tree, func(name string, e Entry) (bool, error) {
		problem := names.CheckOut(name, e.Mode == filemode.Symlink)
		if folders[e.Name] {
			problem = "is there twice"
		}
		if problem != "" {
			return false, fault.Because(fault.ErrInvalidPath, "invalid path %q: the name %s", e.Name, problem)
		}
		if e.Mode == filemode.Dir {
			folders[e.Name] = true
			return true, nil
		}
		covered := selection.Covers(e.Name) || e.Mode == filemode.Submodule && selection.Enters(e.Name)
		c.files = append(c.files, indexLine{Entry: e, skipped: !covered})
		return false, nil
	})
	if err != nil {
		return err
	}
	slices.SortFunc(c.files, func(a, b indexLine) int { return strings.Compare(a.Name, b.Name) })
	needed := map[string]bool{}
	for i, file := range c.files {
		if folders[file.Name] || i > 0 && c.files[i-1].Name == file.Name {
			return fault.Because(fault.ErrInvalidPath, "invalid path %q: the name is there twice", file.Name)
		}
		if !file.skipped {
			c.need(needed, file)
		}
	}
	return nil
}

// need adds the folders that hold a file. A submodule is an empty folder.
func (c *checkout) need(needed map[string]bool, file indexLine) {
	first, dir := len(c.folders), file.Name
	if file.Mode == filemode.Submodule {
		dir += "/"
	}
	for slash := strings.LastIndexByte(dir, '/'); slash > 0 && !needed[dir[:slash]]; slash = strings.LastIndexByte(dir, '/') {
		dir = dir[:slash]
		needed[dir], c.folders = true, append(c.folders, dir)
	}
	slices.Reverse(c.folders[first:])
}

func (c *checkout) content(file indexLine) (pack.Object, error) {
	o, err := c.objects.Open(file.Hash)
	switch {
	case err != nil:
		return o, missing(file.Hash, err)
	case o.Type != plumbing.BlobObject:
		return o, fmt.Errorf("the file %q is a %s", file.Name, o.Type)
	case file.Mode == filemode.Symlink && o.Size > names.MaxPath:
		return o, fault.Because(fault.ErrInvalidPath, "the link %q has a target of more than 4 KiB", file.Name)
	}
	return o, c.ctx.Err()
}

// toDisk makes the folders first and the links last, and never opens what exists, so
// nothing is written through a link. Where the file system takes two names for one,
// the first has the place, and git status shows the other as changed.
func (c *checkout) toDisk(root string) error {
	at := func(name string) string { return root + string(filepath.Separator) + filepath.FromSlash(name) }
	for _, dir := range c.folders {
		if err := cmp.Or(c.ctx.Err(), os.Mkdir(at(dir), 0o777)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	// Workers take runs of neighbours, since a folder is locked while a file is made in it.
	const run = 64
	var next atomic.Int64
	group, ctx := errgroup.WithContext(c.ctx)
	for range min(runtime.GOMAXPROCS(0), 1+len(c.files)/run) {
		group.Go(func() error {
			for from := int(next.Add(run)) - run; from < len(c.files) && ctx.Err() == nil; from = int(next.Add(run)) - run {
				for i := from; i < min(from+run, len(c.files)); i++ {
					if file := &c.files[i]; file.Mode != filemode.Symlink {
						if err := c.create(at(file.Name), file); err != nil {
							return err
						}
					}
				}
			}
			return nil
		})
	}
	err := cmp.Or(group.Wait(), c.ctx.Err())
	for i := range c.files {
		if file := &c.files[i]; err == nil && file.Mode == filemode.Symlink {
			err = c.create(at(file.Name), file)
		}
	}
	return err
}

func (c *checkout) create(path string, file *indexLine) error {
	if file.skipped || file.Mode == filemode.Submodule {
		return nil
	}
	o, err := c.content(*file)
	if err != nil {
		return err
	}
	if stream := o.Stream; stream != nil {
		o.Stream = func(w io.Writer) error { return stream(pack.Watch(c.ctx, w)) }
	}
	if file.Mode == filemode.Symlink {
		err = createLink(path, o, file)
	} else {
		file.stat, err = createFile(path, permissions(file.Mode), o)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func createLink(path string, o pack.Object, file *indexLine) error {
	target, err := o.Bytes()
	if err != nil {
		return err
	}
	err = os.Symlink(filepath.FromSlash(string(target)), path)
	if err != nil && runtime.GOOS == "windows" { // links need a privilege there, and git too writes a file then
		file.stat, err = createFile(path, 0o666, o)
	} else if err == nil {
		file.stat, err = linkStat(path)
	}
	return err
}

func permissions(mode filemode.FileMode) fs.FileMode {
	if mode == filemode.Executable {
		return 0o777
	}
	return 0o666
}

// toMemory adds up the files' sizes first, since many paths may name one large file.
func (c *checkout) toMemory(worktree billy.Filesystem, budget int64) error {
	sizes := map[plumbing.Hash]int64{}
	files := slices.DeleteFunc(slices.Clone(c.files), func(file indexLine) bool { return file.skipped || file.Mode == filemode.Submodule })
	for _, file := range files {
		if _, known := sizes[file.Hash]; !known {
			o, err := c.content(file)
			if err != nil {
				return err
			}
			sizes[file.Hash] = o.Size
		}
		if budget -= sizes[file.Hash] + pack.Overhead; budget < 0 {
			return ErrFilesTooLarge
		}
	}
	for _, dir := range c.folders {
		if err := worktree.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	for i := range c.files {
		if file := &c.files[i]; !file.skipped && file.Mode != filemode.Submodule {
			if err := c.createInMemory(worktree, file); err != nil {
				return err
			}
		}
	}
	return nil
}

// ErrFilesTooLarge means that the files, once unpacked, would not fit in memory.
var ErrFilesTooLarge = fault.Because(fault.ErrLimit, "the files are larger than Config.MaxMemory")

func (c *checkout) createInMemory(worktree billy.Filesystem, file *indexLine) error {
	o, err := c.content(*file)
	if err != nil {
		return err
	}
	content, err := o.Bytes()
	if err == nil && file.Mode == filemode.Symlink {
		err = worktree.Symlink(string(content), file.Name)
	} else if err == nil {
		err = util.WriteFile(worktree, file.Name, content, permissions(file.Mode)&0o755)
	}
	if err == nil {
		file.stat, err = portableStat(worktree.Lstat(file.Name))
	}
	return err
}
