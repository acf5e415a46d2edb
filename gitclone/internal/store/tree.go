package store

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/internal/errs"
)

// maxPaths bounds a commit, since a few small trees that repeat each other can name billions of files.
const maxPaths = 2_000_000

var (
	errNesting = errs.Newf(fault.ErrLimit, "folders are nested more than %d deep", names.MaxNesting)
	errPaths   = errs.Newf(fault.ErrLimit, "a commit holds more than 2 million paths")
)

func unsafeName(path, name string) error {
	return errs.Newf(fault.ErrInvalidPath, "the path %q ends in the unsafe name %q", path, name)
}

// An Entry is a file, a link, a submodule or a folder. Outside this package its Name
// is the path from the root.
type Entry = object.TreeEntry

// eachEntry calls f for the entries of a tree, with the modes that git reads them as.
func eachEntry(from pack.Objects, tree plumbing.Hash, f func(Entry) error) error {
	data, err := Read(from, tree, plumbing.TreeObject)
	if err != nil {
		return err
	}

	// The names are parts of one string, which spares an allocation each.
	text := string(data)
	for len(data) > 0 {
		space := bytes.IndexByte(data, ' ')
		nul := bytes.IndexByte(data, 0)
		end := nul + 1 + len(plumbing.ZeroHash)
		if space < 0 || nul < space || len(data) < end {
			return fmt.Errorf("the tree %s is malformed", tree)
		}

		mode, err := strconv.ParseUint(text[:space], 8, 32)
		if err != nil {
			return fmt.Errorf("the tree %s has a malformed mode", tree)
		}

		entry := Entry{Name: text[space+1 : nul], Mode: canonicalMode(mode), Hash: plumbing.Hash(data[nul+1:])}
		if err := f(entry); err != nil {
			return err
		}

		data = data[end:]
		text = text[end:]
	}

	return nil
}

func canonicalMode(mode uint64) filemode.FileMode {
	const typeMask, ownerExecutes = 0o170000, 0o100

	switch mode & typeMask {
	case 0o100000:
		if mode&ownerExecutes != 0 {
			return filemode.Executable
		}
		return filemode.Regular
	case 0o120000:
		return filemode.Symlink
	case 0o040000:
		return filemode.Dir
	}

	return filemode.Submodule
}

// readTree returns a tree's entries by name. A zero hash is the empty tree.
func readTree(from pack.Objects, tree plumbing.Hash) (map[string]Entry, error) {
	entries := map[string]Entry{}
	if tree.IsZero() {
		return entries, nil
	}

	err := eachEntry(from, tree, func(entry Entry) error {
		entries[entry.Name] = entry
		return nil
	})

	return entries, err
}

// A visitor gets an entry with its whole path, and its last name. It says whether to enter a folder.
type visitor func(name string, e Entry) (enter bool, err error)

// walk visits the entries of a tree, depth first.
func walk(ctx context.Context, from pack.Objects, tree plumbing.Hash, visit visitor) error {
	w := walker{ctx: ctx, objects: from, visit: visit}

	return w.walk("", tree, 0)
}

type walker struct {
	ctx     context.Context
	objects pack.Objects
	visit   visitor
	paths   int
}

func (w *walker) walk(prefix string, tree plumbing.Hash, nesting int) error {
	if nesting > names.MaxNesting {
		return errNesting
	}
	if err := w.ctx.Err(); err != nil {
		return err
	}

	return eachEntry(w.objects, tree, func(e Entry) error {
		w.paths++
		if w.paths > maxPaths {
			return errPaths
		}

		name := e.Name
		e.Name = prefix + name
		enter, err := w.visit(name, e)
		if err != nil || !enter || e.Mode != filemode.Dir {
			return err
		}

		return w.walk(e.Name+"/", e.Hash, nesting+1)
	})
}

// List returns the selected files, links and submodules of a tree.
func List(ctx context.Context, from pack.Objects, tree plumbing.Hash, selection names.Selection) ([]Entry, error) {
	var entries []Entry
	err := walk(ctx, from, tree, func(name string, e Entry) (bool, error) {
		if !selection.Enters(e.Name) {
			return false, nil
		}

		// Callers write these paths to disk.
		if names.LeavesWorktree(name) {
			return false, unsafeName(e.Name, name)
		}

		if e.Mode != filemode.Dir && selection.Covers(e.Name) {
			entries = append(entries, e)
		}

		return true, nil
	})

	return entries, err
}

// A Tree finds paths in a commit's files. It reads each folder once.
type Tree struct {
	objects pack.Objects
	root    plumbing.Hash
	folders map[plumbing.Hash]map[string]Entry
}

// NewTree takes a zero hash for the empty tree.
func NewTree(objects pack.Objects, root plumbing.Hash) *Tree {
	return &Tree{objects: objects, root: root, folders: map[plumbing.Hash]map[string]Entry{}}
}

// Nearest returns the entry at path. If a file, a link or a submodule is in the way, it
// returns that one, and if there is nothing, the zero Entry.
func (t *Tree) Nearest(path string) (Entry, error) {
	entry := Entry{Mode: filemode.Dir, Hash: t.root}
	end := -1 // of the part of path that has been found

	for name := range strings.SplitSeq(path, "/") {
		if entry.Mode != filemode.Dir {
			break
		}

		folder, err := t.folder(entry.Hash)
		if err != nil {
			return Entry{}, err
		}

		var found bool
		entry, found = folder[name]
		if !found {
			return Entry{}, nil
		}

		end += 1 + len(name)
	}

	entry.Name = path[:end]

	return entry, nil
}

// File returns the regular or executable file at path, or the zero Entry.
func (t *Tree) File(path string) (Entry, error) {
	entry, err := t.Nearest(path)
	if err != nil || entry.Name != path || !IsRegular(entry.Mode) {
		return Entry{}, err
	}

	return entry, nil
}

// IsRegular reports whether mode is that of a file, executable or not.
func IsRegular(mode filemode.FileMode) bool {
	return mode == filemode.Regular || mode == filemode.Executable
}

func (t *Tree) folder(hash plumbing.Hash) (map[string]Entry, error) {
	if folder, ok := t.folders[hash]; ok {
		return folder, nil
	}

	folder, err := readTree(t.objects, hash)
	if err != nil {
		return nil, err
	}

	t.folders[hash] = folder

	return folder, nil
}
