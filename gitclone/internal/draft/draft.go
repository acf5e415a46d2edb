// Package draft makes a commit by editing the trees of another, without a worktree.
package draft

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/internal/errs"
)

// A Change has the fields of gitclone.Change that shape a commit. Its paths are valid.
type Change struct {
	Message   string
	Author    object.Signature
	Committer object.Signature
	Write     map[string][]byte
	Delete    []string
	Modes     map[string]fs.FileMode
	Sign      func(commit io.Reader) ([]byte, error)
}

// A Draft is a change applied to a snapshot, in memory.
type Draft struct {
	// Commit and Tree are those of the base if nothing changed.
	Commit, Tree plumbing.Hash

	base  store.Snapshot
	added added
	trees map[plumbing.Hash]map[string]object.TreeEntry // as the base has them
}

// added holds the objects that the base lacks.
type added map[plumbing.Hash]pack.Object

func (a added) Has(hash plumbing.Hash) bool { return a[hash].Type.Valid() }

func (a added) Open(hash plumbing.Hash) (pack.Object, error) {
	if !a.Has(hash) {
		return pack.Object{}, plumbing.ErrObjectNotFound
	}
	return a[hash], nil
}

// A folder is a tree that is being edited. Only those on a changed path are opened.
type folder struct {
	entries map[string]object.TreeEntry
	opened  map[string]*folder
	changed bool
}

// New returns a Draft that changes nothing yet.
func New(base store.Snapshot) *Draft {
	return &Draft{
		Commit: base.Hash,
		Tree:   base.Tree,
		base:   base,
		added:  added{},
		trees:  map[plumbing.Hash]map[string]object.TreeEntry{},
	}
}

// Apply needs only the trees of base.
func Apply(base store.Snapshot, c Change) (*Draft, error) {
	d := New(base)
	root, err := d.open(base.Tree)
	if err != nil {
		return nil, err
	}

	for _, path := range c.Delete {
		if err := d.delete(root, path, c); err != nil {
			return nil, err
		}
	}

	for _, path := range slices.Sorted(maps.Keys(c.Write)) {
		if err := d.write(root, path, c); err != nil {
			return nil, err
		}
	}

	tree, changed, err := d.save(root)
	if err != nil || !changed || tree == base.Tree {
		clear(d.added)
		return d, err
	}

	commit := &object.Commit{
		Author:       c.Author,
		Committer:    c.Committer,
		Message:      c.Message,
		TreeHash:     tree,
		ParentHashes: store.SetOf(base.Hash).Sorted(),
	}
	if c.Sign != nil {
		commit.PGPSignature, err = sign(commit.Encode, c.Sign)
		if err != nil {
			return nil, fmt.Errorf("signing the commit: %w", err)
		}
	}

	d.Tree = tree
	d.Commit, err = d.add(commit.Encode)
	return d, err
}

func (d *Draft) open(hash plumbing.Hash) (*folder, error) {
	f := &folder{entries: map[string]object.TreeEntry{}, opened: map[string]*folder{}}
	if hash.IsZero() {
		return f, nil
	}
	entries, err := d.entries(hash)
	maps.Copy(f.entries, entries)
	return f, err
}

func (d *Draft) entries(hash plumbing.Hash) (map[string]object.TreeEntry, error) {
	if entries, ok := d.trees[hash]; ok {
		return entries, nil
	}

	content, err := store.Read(d.base, hash, plumbing.TreeObject)
	if err != nil {
		return nil, err
	}

	var tree object.Tree
	if err := tree.Decode(store.Encoded(plumbing.TreeObject, content)); err != nil {
		return nil, err
	}

	entries := make(map[string]object.TreeEntry, len(tree.Entries))
	for _, entry := range tree.Entries {
		entries[entry.Name] = entry
	}

	if len(entries) != len(tree.Entries) {
		return nil, fmt.Errorf("the tree %s names a file twice, and editing it would lose one", hash)
	}

	d.trees[hash] = entries
	return entries, nil
}

// walk returns the folder that holds path, or else the file that is in the way.
func (d *Draft) walk(f *folder, path string) (parent *folder, name, obstacle string, err error) {
	parts := strings.Split(path, "/")
	for i, part := range parts[:len(parts)-1] {
		entry, exists := f.entries[part]
		if exists && entry.Mode != filemode.Dir {
			return nil, "", strings.Join(parts[:i+1], "/"), nil
		}

		if f.opened[part] == nil {
			f.opened[part], err = d.open(entry.Hash)
			if err != nil {
				return nil, "", "", err
			}
		}

		f = f.opened[part]
	}

	return f, parts[len(parts)-1], "", nil
}

// holdsFolder reports whether name is a folder that still has something in it.
func (f *folder) holdsFolder(name string) bool {
	sub := f.opened[name]
	if sub == nil {
		return f.entries[name].Mode == filemode.Dir
	}

	for child, entry := range sub.entries {
		if entry.Mode != filemode.Dir || sub.opened[child] == nil {
			return true
		}
	}

	for child := range sub.opened {
		if sub.holdsFolder(child) {
			return true
		}
	}

	return false
}

func (d *Draft) delete(root *folder, path string, c Change) error {
	trimmed, wholeFolder := strings.CutSuffix(path, "/")
	f, name, obstacle, err := d.walk(root, trimmed)
	if err != nil || obstacle != "" {
		return err
	}

	entry, exists := f.entries[name]
	namesFileAsFolder := wholeFolder && entry.Mode != filemode.Dir
	switch {
	case !exists || namesFileAsFolder:
		return nil
	case !wholeFolder && f.holdsFolder(name):
		for written := range c.Write {
			if strings.HasPrefix(written, path+"/") {
				return nil // a change that puts a folder in a file's place, run again
			}
		}
		return errs.Newf(fault.ErrInvalidPath, "%q is a folder; to delete all of it, write %q", path, path+"/")
	}

	delete(f.entries, name)
	delete(f.opened, name)
	f.changed = true
	return nil
}

func (d *Draft) write(root *folder, path string, c Change) error {
	f, name, obstacle, err := d.walk(root, path)
	if err != nil {
		return err
	}
	if obstacle != "" {
		return errs.Newf(fault.ErrInvalidPath, "cannot write %q: %q is not a folder", path, obstacle)
	}

	old := f.entries[name]
	if f.holdsFolder(name) || old.Mode == filemode.Submodule {
		return errs.Newf(fault.ErrInvalidPath, "cannot write %q: it is a folder or a submodule", path)
	}

	delete(f.opened, name)

	content := c.Write[path]
	entry := object.TreeEntry{Name: name, Mode: d.modeFor(path, old.Mode, c), Hash: plumbing.ComputeHash(plumbing.BlobObject, content)}
	if entry == old {
		return nil
	}
	if entry.Mode == filemode.Symlink {
		return errs.Newf(fault.ErrInvalidPath, "%q is a symbolic link; give it a mode in Modes to replace it with a file", path)
	}

	f.entries[name] = entry
	f.changed = true
	d.keep(entry.Hash, pack.NewObject(plumbing.BlobObject, content))

	return nil
}

// modeFor returns the mode of a file that is written over one of the mode old.
func (d *Draft) modeFor(path string, old filemode.FileMode, c Change) filemode.FileMode {
	mode, isSet := c.Modes[path]

	switch {
	case isSet && mode&0o100 != 0:
		return filemode.Executable
	case isSet:
		return filemode.Regular
	case d.modeInBase(path) == filemode.Executable: // also when its folder was deleted to be written anew
		return filemode.Executable
	case old == filemode.Symlink:
		return filemode.Symlink
	}

	return filemode.Regular
}

func (d *Draft) modeInBase(path string) filemode.FileMode {
	entry := object.TreeEntry{Mode: filemode.Dir, Hash: d.base.Tree}
	for name := range strings.SplitSeq(path, "/") {
		if entry.Mode != filemode.Dir || entry.Hash.IsZero() {
			return filemode.Empty
		}
		entries, _ := d.entries(entry.Hash) // one that cannot be read gives no mode
		entry = entries[name]
	}

	return entry.Mode
}

// save stores f if anything below it changed. Git has no empty folders.
func (d *Draft) save(f *folder) (hash plumbing.Hash, changed bool, err error) {
	for name, sub := range f.opened {
		hash, changed, err := d.save(sub)
		switch {
		case err != nil:
			return hash, false, err
		case !changed:
			continue
		case len(sub.entries) == 0:
			delete(f.entries, name)
			delete(d.added, hash)
		default:
			f.entries[name] = object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: hash}
		}

		f.changed = true
	}

	if !f.changed {
		return hash, false, nil
	}

	tree := &object.Tree{Entries: slices.Collect(maps.Values(f.entries))}
	sort.Sort(object.TreeEntrySorter(tree.Entries))
	hash, err = d.add(tree.Encode)
	return hash, true, err
}

func (d *Draft) add(encode func(plumbing.EncodedObject) error) (plumbing.Hash, error) {
	o := &plumbing.MemoryObject{}
	if err := encode(o); err != nil {
		return plumbing.ZeroHash, err
	}

	content, err := o.Reader()
	if err != nil {
		return plumbing.ZeroHash, err
	}

	data, err := io.ReadAll(content)
	d.keep(o.Hash(), pack.NewObject(o.Type(), data))
	return o.Hash(), err
}

func (d *Draft) keep(hash plumbing.Hash, o pack.Object) {
	if !d.base.Contains(hash) {
		d.added[hash] = o
	}
}

// Pack returns the objects that a server with the base lacks. They are the caller's
// own, so no limit applies.
func (d *Draft) Pack(ctx context.Context) (*pack.Pack, error) {
	hashes := slices.Collect(maps.Keys(d.added))
	plumbing.HashesSort(hashes)

	return pack.Write(ctx, pack.InMemory(math.MaxInt64, 0), d.added, hashes)
}
