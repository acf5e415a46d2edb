package gitclone

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/memory"
)

// A draft is a change applied to a snapshot, in memory.
type draft struct {
	base     snapshot
	store    *memory.Storage // the base's objects and the new ones
	added    hashSet
	original *object.Tree  // the base's root; nil without one
	commit   plumbing.Hash // the base's if nothing changed
}

// A folder is a tree that is being edited. Only those on a changed path are opened.
type folder struct {
	entries map[string]object.TreeEntry
	opened  map[string]*folder
	changed bool
}

func apply(base snapshot, c Change) (*draft, error) {
	d := &draft{base: base, store: base.scratch(), added: hashSet{}, commit: base.commit}
	root, err := d.open(base.tree)
	if err != nil {
		return nil, err
	}
	if base.store != nil {
		if d.original, err = object.GetTree(d.store, base.tree); err != nil {
			return nil, err
		}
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
	if err != nil || !changed || tree == base.tree {
		clear(d.added)
		return d, err
	}
	commit := &object.Commit{Author: c.Author, Committer: c.Author, Message: c.Message, TreeHash: tree, ParentHashes: setOf(base.commit).sorted()}
	if c.Sign != nil {
		if commit.PGPSignature, err = signature(commit, c); err != nil {
			return nil, fmt.Errorf("signing the commit: %w", err)
		}
	}
	d.commit, err = d.add(commit.Encode)
	return d, err
}

func signature(commit *object.Commit, c Change) (string, error) {
	var unsigned plumbing.MemoryObject
	if err := commit.Encode(&unsigned); err != nil {
		return "", err
	}
	content, err := unsigned.Reader()
	if err != nil {
		return "", err
	}
	armored, err := c.Sign(content)
	if err == nil && (len(bytes.TrimSpace(armored)) == 0 || bytes.Contains(armored, []byte{0})) {
		err = errors.New("the signature is empty or not armored")
	}
	return string(armored), err
}

func (d *draft) open(hash plumbing.Hash) (*folder, error) {
	f := &folder{entries: map[string]object.TreeEntry{}, opened: map[string]*folder{}}
	if hash.IsZero() {
		return f, nil
	}
	tree, err := object.GetTree(d.store, hash)
	if err != nil {
		return nil, err
	}
	for _, entry := range tree.Entries {
		f.entries[entry.Name] = entry
	}
	if len(f.entries) != len(tree.Entries) {
		return nil, fmt.Errorf("the tree %s names a file twice, and editing it would lose one", hash)
	}
	return f, nil
}

// walk returns the folder that holds path, or else the file that is in the way.
func (d *draft) walk(f *folder, path string) (parent *folder, name, obstacle string, err error) {
	parts := strings.Split(path, "/")
	for i, part := range parts[:len(parts)-1] {
		entry, exists := f.entries[part]
		if exists && entry.Mode != filemode.Dir {
			return nil, "", strings.Join(parts[:i+1], "/"), nil
		}
		if f.opened[part] == nil {
			if f.opened[part], err = d.open(entry.Hash); err != nil {
				return nil, "", "", err
			}
		}
		f = f.opened[part]
	}
	return f, parts[len(parts)-1], "", nil
}

// holdsFolder says whether name is a folder that still has something in it.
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

func (d *draft) delete(root *folder, path string, c Change) error {
	trimmed, wholeFolder := strings.CutSuffix(path, "/")
	f, name, obstacle, err := d.walk(root, trimmed)
	if err != nil || obstacle != "" {
		return err
	}
	entry, exists := f.entries[name]
	switch {
	case !exists || wholeFolder && entry.Mode != filemode.Dir:
		return nil
	case !wholeFolder && f.holdsFolder(name):
		for written := range c.Write {
			if strings.HasPrefix(written, path+"/") {
				return nil // a change that puts a folder in a file's place, run again
			}
		}
		return because(ErrInvalidPath, "%q is a folder; to delete all of it, write %q", path, path+"/")
	}
	delete(f.entries, name)
	delete(f.opened, name)
	f.changed = true
	return nil
}

func (d *draft) write(root *folder, path string, c Change) error {
	f, name, obstacle, err := d.walk(root, path)
	if err != nil {
		return err
	} else if obstacle != "" {
		return because(ErrInvalidPath, "cannot write %q: %q is not a folder", path, obstacle)
	}
	old := f.entries[name]
	if f.holdsFolder(name) || old.Mode == filemode.Submodule {
		return because(ErrInvalidPath, "cannot write %q: it is a folder or a submodule", path)
	}
	delete(f.opened, name)
	blob := &plumbing.MemoryObject{}
	blob.SetType(plumbing.BlobObject)
	_, _ = blob.Write(c.Write[path]) // to memory
	entry := object.TreeEntry{Name: name, Mode: filemode.Regular, Hash: blob.Hash()}
	if mode, set := c.Modes[path]; set {
		if mode&0o100 != 0 {
			entry.Mode = filemode.Executable
		}
	} else if was := d.modeInBase(path); was == filemode.Executable {
		entry.Mode = was // also when its folder was deleted to be written anew
	} else if old.Mode == filemode.Symlink {
		if entry.Mode = old.Mode; entry != old {
			return because(ErrInvalidPath, "%q is a symbolic link; give it a mode in Modes to replace it with a file", path)
		}
	}
	if entry != old {
		f.entries[name], f.changed = entry, true
		d.keep(blob)
	}
	return nil
}

func (d *draft) modeInBase(path string) filemode.FileMode {
	if d.original == nil {
		return filemode.Empty
	}
	entry, err := d.original.FindEntry(path)
	if err != nil {
		return filemode.Empty
	}
	return entry.Mode
}

// save stores f if anything below it changed. Git has no empty folders.
func (d *draft) save(f *folder) (hash plumbing.Hash, changed bool, err error) {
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

func (d *draft) add(encode func(plumbing.EncodedObject) error) (plumbing.Hash, error) {
	o := &plumbing.MemoryObject{}
	if err := encode(o); err != nil {
		return plumbing.ZeroHash, err
	}
	d.keep(o)
	return o.Hash(), nil
}

func (d *draft) keep(o plumbing.EncodedObject) {
	if d.base.store == nil || d.base.store.Objects[o.Hash()] == nil {
		d.store.Objects[o.Hash()], d.added[o.Hash()] = o, true
	}
}

func (d *draft) pack() (*bytes.Buffer, error) {
	var pack bytes.Buffer
	_, err := packfile.NewEncoder(&pack, d.store, false).Encode(d.added.sorted(), 0)
	return &pack, err
}
