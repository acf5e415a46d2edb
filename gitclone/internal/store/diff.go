package store

import (
	"context"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// A Change is a file, a link or a submodule that differs between two trees. The Entry
// of the side that lacks it is zero.
type Change struct {
	Path     string
	Old, New Entry
}

// Diff returns the selected changes between two trees, sorted by path. A zero hash is
// the empty tree. It does not read subtrees that are equal, or any file's content.
func Diff(ctx context.Context, objects pack.Objects, from, to plumbing.Hash, selection names.Selection) ([]Change, error) {
	d := differ{ctx: ctx, objects: objects, selection: selection}
	if err := d.compareTrees("", from, to, 0); err != nil {
		return nil, err
	}

	slices.SortFunc(d.changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })

	return d.changes, nil
}

type differ struct {
	ctx       context.Context
	objects   pack.Objects
	selection names.Selection
	// onTrees, if set, gets each pair of trees that differ.
	onTrees func(from, to plumbing.Hash)

	changes []Change
	paths   int
}

func (d *differ) compareTrees(prefix string, from, to plumbing.Hash, nesting int) error {
	if from == to {
		return nil
	}
	if nesting > names.MaxNesting {
		return errNesting
	}
	if err := d.ctx.Err(); err != nil {
		return err
	}

	if d.onTrees != nil {
		d.onTrees(from, to)
	}

	old, err := readTree(d.objects, from)
	if err != nil {
		return err
	}

	if !to.IsZero() {
		err := eachEntry(d.objects, to, func(entry Entry) error {
			before := old[entry.Name]
			delete(old, entry.Name)

			return d.compareEntries(prefix, entry.Name, before, entry, nesting)
		})
		if err != nil {
			return err
		}
	}

	for name, before := range old {
		if err := d.compareEntries(prefix, name, before, Entry{}, nesting); err != nil {
			return err
		}
	}

	return nil
}

func (d *differ) compareEntries(prefix, name string, before, after Entry, nesting int) error {
	if before == after {
		return nil
	}

	d.paths++
	if d.paths > 2*maxPaths {
		return errPaths
	}

	path := prefix + name
	if !d.selection.Enters(path) {
		return nil
	}
	if names.LeavesWorktree(name) {
		return unsafeName(path, name)
	}

	oldFile, oldTree := splitEntry(before, path)
	newFile, newTree := splitEntry(after, path)
	if oldFile != newFile && d.selection.Covers(path) {
		d.changes = append(d.changes, Change{Path: path, Old: oldFile, New: newFile})
	}

	return d.compareTrees(path+"/", oldTree, newTree, nesting+1)
}

// splitEntry returns an entry either as a file, with its whole path, or as a tree.
func splitEntry(entry Entry, path string) (file Entry, tree plumbing.Hash) {
	switch entry.Mode {
	case filemode.Empty:
		return Entry{}, plumbing.ZeroHash
	case filemode.Dir:
		return Entry{}, entry.Hash
	}

	entry.Name = path

	return entry, plumbing.ZeroHash
}
