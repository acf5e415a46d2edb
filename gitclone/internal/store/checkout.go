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

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/util"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/internal/errs"
)

// ErrFilesTooLarge means that the files, once unpacked, would not fit in memory.
var ErrFilesTooLarge = errs.Newf(fault.ErrLimit, "the files are larger than Config.MaxMemory")

// A checkout is the plan for a new worktree.
type checkout struct {
	ctx     context.Context
	objects pack.Objects
	traits  DiskTraits
	folders []string     // each after its parent
	files   []indexEntry // with links and submodules
}

// FillWorktree writes the selected paths of a tree into a new, empty worktree, and writes
// the index. The worktree is on disk if the repository is.
func (r *Repo) FillWorktree(worktree billy.Filesystem, tree plumbing.Hash, selection names.Selection, traits DiskTraits) error {
	c := &checkout{ctx: r.ctx, objects: r, traits: traits}
	if err := c.plan(tree, selection); err != nil {
		return err
	}

	d, onDisk := r.backend.(*disk)
	if !onDisk {
		if err := c.toMemory(worktree, r.options.MaxUnpacked); err != nil {
			return err
		}

		return r.writeIndex(c.files)
	}

	if err := c.toDisk(worktree.Root()); err != nil {
		return err
	}

	if !selection.IsAll() {
		if err := os.MkdirAll(d.path("info"), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(d.path("info/sparse-checkout"), encodeSparsePatterns(selection), 0o666); err != nil {
			return err
		}
	}

	return os.WriteFile(d.path("index"), encodeIndex(c.files), 0o666)
}

func invalidName(path, problem string) error {
	return errs.Newf(fault.ErrInvalidPath, "invalid path %q: the name %s", path, problem)
}

// plan refuses unsafe names, selected or not, before anything is written.
func (c *checkout) plan(tree plumbing.Hash, selection names.Selection) error {
	isFolder := map[string]bool{}
	err := walk(c.ctx, c.objects, tree, func(name string, e Entry) (bool, error) {
		if isFolder[e.Name] {
			return false, invalidName(e.Name, "is there twice")
		}
		if problem := names.CheckoutProblem(name, e.Mode == filemode.Symlink); problem != "" {
			return false, invalidName(e.Name, problem)
		}

		if e.Mode == filemode.Dir {
			isFolder[e.Name] = true
		} else {
			c.files = append(c.files, indexEntry{Entry: e, skipped: !isCheckedOut(e, selection)})
		}

		return true, nil
	})
	if err != nil {
		return err
	}

	slices.SortFunc(c.files, func(a, b indexEntry) int { return strings.Compare(a.Name, b.Name) })

	planned := map[string]bool{}
	for i, file := range c.files {
		repeated := i > 0 && c.files[i-1].Name == file.Name
		if repeated || isFolder[file.Name] {
			return invalidName(file.Name, "is there twice")
		}

		if !file.skipped {
			c.planFolders(file, planned)
		}
	}

	return nil
}

// isCheckedOut also selects a submodule if a path inside it is selected.
func isCheckedOut(e Entry, selection names.Selection) bool {
	if e.Mode == filemode.Submodule {
		return selection.Enters(e.Name)
	}

	return selection.Covers(e.Name)
}

// planFolders adds the folders that hold a file. A submodule is an empty folder.
func (c *checkout) planFolders(file indexEntry, planned map[string]bool) {
	path := file.Name
	if file.Mode == filemode.Submodule {
		path += "/"
	}

	first := len(c.folders)
	for folder := range names.Parents(path) {
		if planned[folder] {
			break
		}
		planned[folder] = true
		c.folders = append(c.folders, folder)
	}

	slices.Reverse(c.folders[first:])
}

// openFile returns the content of a file or a link.
func openFile(ctx context.Context, objects pack.Objects, file Entry) (pack.Object, error) {
	o, err := objects.Open(file.Hash)
	switch {
	case err != nil:
		return o, objectError(file.Hash, err)
	case o.Type != plumbing.BlobObject:
		return o, fmt.Errorf("the file %q is a %s", file.Name, o.Type)
	case file.Mode == filemode.Symlink && o.Size > names.MaxPath:
		return o, errs.Newf(fault.ErrInvalidPath, "the link %q has a target of more than 4 KiB", file.Name)
	}

	if stream := o.Stream; stream != nil {
		o.Stream = func(w io.Writer) error { return stream(pack.WithContext(ctx, w)) }
	}

	return o, ctx.Err()
}

// toDisk makes the folders first and the links last, and never opens what exists, so
// nothing is written through a link. Where the file system takes two names for one,
// the first has the place, and git status shows the other as changed.
func (c *checkout) toDisk(root string) error {
	for _, folder := range c.folders {
		err := cmp.Or(c.ctx.Err(), os.Mkdir(diskPath(root, folder), 0o777))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}

	// Workers take batches of neighbours, since a folder is locked while a file is made in it.
	const batchSize = 64
	group, ctx := errgroup.WithContext(c.ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for batch := range slices.Chunk(c.files, batchSize) {
		if ctx.Err() == nil {
			group.Go(func() error { return c.createAll(root, batch, false) })
		}
	}

	if err := cmp.Or(group.Wait(), c.ctx.Err()); err != nil {
		return err
	}

	return c.createAll(root, c.files, true)
}

// diskPath does without the cleaning of filepath.Join, which a checkout would feel.
func diskPath(root, name string) string {
	return root + string(filepath.Separator) + filepath.FromSlash(name)
}

// createAll writes either the links among files, or the rest.
func (c *checkout) createAll(root string, files []indexEntry, links bool) error {
	for i := range files {
		file := &files[i]
		isLink := file.Mode == filemode.Symlink
		if !file.hasContent() || isLink != links {
			continue
		}

		o, err := openFile(c.ctx, c.objects, file.Entry)
		if err != nil {
			return err
		}

		file.stat, err = createOnDisk(diskPath(root, file.Name), file.Mode, o, c.traits)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}

	return nil
}

// createOnDisk makes a file or a link. Where there are no links, git too writes the target as a file.
func createOnDisk(path string, mode filemode.FileMode, content pack.Object, traits DiskTraits) (fileStat, error) {
	if mode != filemode.Symlink || !traits.HasSymlinks {
		return createFile(path, permissions(mode), content)
	}

	target, err := content.Bytes()
	if err != nil {
		return fileStat{}, err
	}
	if err := os.Symlink(filepath.FromSlash(string(target)), path); err != nil {
		return fileStat{}, err
	}

	return linkStat(path)
}

func permissions(mode filemode.FileMode) fs.FileMode {
	if mode == filemode.Executable {
		return 0o777
	}

	return 0o666
}

func (c *checkout) toMemory(worktree billy.Filesystem, maxMemory int64) error {
	if err := c.checkSize(maxMemory); err != nil {
		return err
	}

	for _, folder := range c.folders {
		if err := worktree.MkdirAll(folder, 0o755); err != nil {
			return err
		}
	}

	for i := range c.files {
		file := &c.files[i]
		if !file.hasContent() {
			continue
		}

		o, err := openFile(c.ctx, c.objects, file.Entry)
		if err != nil {
			return err
		}

		file.stat, err = createInMemory(worktree, file.Entry, o)
		if err != nil {
			return err
		}
	}

	return nil
}

// checkSize adds up the files' sizes, since many paths may name one large file.
func (c *checkout) checkSize(maxMemory int64) error {
	sizes := map[plumbing.Hash]int64{}
	var total int64

	for _, file := range c.files {
		if !file.hasContent() {
			continue
		}

		if _, known := sizes[file.Hash]; !known {
			o, err := openFile(c.ctx, c.objects, file.Entry)
			if err != nil {
				return err
			}
			sizes[file.Hash] = o.Size
		}

		total += sizes[file.Hash] + pack.Overhead
		if total > maxMemory {
			return ErrFilesTooLarge
		}
	}

	return nil
}

func createInMemory(worktree billy.Filesystem, file Entry, o pack.Object) (fileStat, error) {
	content, err := o.Bytes()
	if err != nil {
		return fileStat{}, err
	}

	if file.Mode == filemode.Symlink {
		err = worktree.Symlink(string(content), file.Name)
	} else {
		err = util.WriteFile(worktree, file.Name, content, permissions(file.Mode)&0o755)
	}

	if err != nil {
		return fileStat{}, err
	}

	return portableStat(worktree.Lstat(file.Name))
}
