package store

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/names"
)

// maxLoose is how many fetched refs may lie one to a file. More go into packed-refs.
const maxLoose = 64

// Refs reads the loose refs first, since git moves refs from there into packed-refs.
func (d *disk) Refs() (refs map[string]plumbing.Hash, err error) {
	d.loose, d.symbolic = map[string]plumbing.Hash{}, map[string]string{}
	err = fs.WalkDir(os.DirFS(d.dir), "refs", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && names.ValidRef(name) {
			err = d.readLoose(name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err == nil {
		d.packed, err = d.readPacked()
	}
	if err != nil {
		return nil, err
	}
	refs = maps.Clone(d.packed)
	maps.Copy(refs, d.loose)
	return refs, nil
}

func (d *disk) readLoose(name string) error {
	data, err := os.ReadFile(d.path(name))
	content := strings.TrimSpace(string(data))
	switch target, symbolic := strings.CutPrefix(content, "ref:"); {
	case err != nil:
		return err
	case symbolic:
		d.symbolic[name] = strings.TrimSpace(target)
	case plumbing.IsHash(content):
		d.loose[name] = plumbing.NewHash(content)
	case content == "" && !strings.HasPrefix(name, names.Branches):
		return os.Remove(d.path(name)) // as go-git leaves it on a full disk; git and go-git both trip over it
	}
	return nil
}

func (d *disk) readPacked() (map[string]plumbing.Hash, error) {
	data, err := readIfThere(d.path("packed-refs"))
	refs := make(map[string]plumbing.Hash, len(data)/64)
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimRight(line, "\r\n"); line == "" || line[0] == '#' || line[0] == '^' {
			continue
		}
		var hash plumbing.Hash
		digits, name, _ := strings.Cut(line, " ")
		if len(digits) == 2*len(hash) {
			_, err = hex.Decode(hash[:], []byte(digits))
		}
		if err != nil || hash.IsZero() || name == "" {
			return nil, fmt.Errorf("%s has the line %.80q", d.path("packed-refs"), line)
		}
		refs[name] = hash
	}
	return refs, err
}

// Move removes first, since a/b may be taking the place of a.
func (d *disk) Move(updates []Update) (made []Update, err error) {
	updates, blocked := d.unblocked(updates)
	var sets, removals []Update
	packing, fetched := false, 0
	for _, u := range updates {
		if !u.New.IsZero() {
			sets = append(sets, u)
			continue
		}
		name := u.Name.String()
		removals, packing = append(removals, u), packing || !d.packed[name].IsZero()
		if head := remoteHead(name); d.symbolic[head] == name {
			if err := d.removeLoose(head, plumbing.ZeroHash); err != nil {
				return nil, err
			}
		}
		d.removeUpwards("logs/" + name)
	}
	for name := range d.loose {
		if packable(name) {
			fetched++
		}
	}
	if packing || len(sets) > maxLoose || fetched > maxLoose {
		if err := d.locked("packed-refs", func() error { return d.repack(updates) }); err != nil {
			return nil, fmt.Errorf("updating refs: %w", err)
		}
		return updates, blocked
	}
	defer func() { slices.SortFunc(made, func(a, b Update) int { return cmp.Compare(a.Name, b.Name) }) }()
	for _, u := range append(removals, sets...) {
		if err := d.setLoose(u.Name.String(), u.New); err != nil {
			return made, fmt.Errorf("updating %s: %w", u.Name, err)
		}
		made = append(made, u)
	}
	return made, blocked
}

func packable(name string) bool {
	return strings.HasPrefix(name, names.Remotes) || strings.HasPrefix(name, names.Tags)
}

// unblocked leaves out the new refs that would make a name both a file and a folder.
func (d *disk) unblocked(updates []Update) (free []Update, blocked error) {
	if !slices.ContainsFunc(updates, func(u Update) bool { return u.Old.IsZero() }) {
		return updates, nil
	}
	files, folders := maps.Clone(d.packed), map[string]string{}
	maps.Copy(files, d.loose)
	for _, u := range updates {
		if u.New.IsZero() {
			delete(files, u.Name.String())
		}
	}
	occupy := func(name string) {
		for dir := name[:max(strings.LastIndexByte(name, '/'), 0)]; dir != "" && folders[dir] == ""; dir = dir[:max(strings.LastIndexByte(dir, '/'), 0)] {
			folders[dir] = name
		}
	}
	for name := range files {
		occupy(name)
	}
	for _, u := range updates {
		name := u.Name.String()
		if !u.New.IsZero() && files[name].IsZero() {
			obstacle := folders[name]
			for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
				if !files[dir].IsZero() {
					obstacle = dir
				}
			}
			if obstacle != "" {
				blocked = cmp.Or(blocked, fmt.Errorf("updating %s: the ref %s is in its way; if that is stale, set FetchOptions.Prune", name, obstacle))
				continue
			}
			files[name] = u.New
			occupy(name)
		}
		free = append(free, u)
	}
	return free, blocked
}

func (d *disk) setLoose(name string, hash plumbing.Hash) error {
	if hash.IsZero() {
		return d.removeLoose(name, hash)
	}
	return d.locked(name, func() error {
		removeEmptyFolders(d.path(name))
		return d.replace(name, fmt.Appendln(nil, hash))
	})
}

// removeLoose leaves a ref that someone has moved away from only, unless that is zero.
func (d *disk) removeLoose(name string, only plumbing.Hash) error {
	err := d.locked(name, func() error {
		if now, _ := os.ReadFile(d.path(name)); !only.IsZero() && strings.TrimSpace(string(now)) != only.String() {
			return nil
		}
		return removeIfThere(d.path(name))
	})
	d.removeUpwards(path.Dir(name))
	return err
}

// removeUpwards removes a file or an empty folder, and the folders that this empties,
// which would block a ref of their name. Those of the kinds of ref and of the remotes stay.
func (d *disk) removeUpwards(name string) {
	for strings.Count(strings.TrimPrefix(name, "logs/"), "/") > 2 && os.Remove(d.path(name)) == nil {
		name = path.Dir(name)
	}
}

func removeEmptyFolders(dir string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return
	}
	for _, entry := range entries {
		removeEmptyFolders(filepath.Join(dir, entry.Name()))
	}
	_ = os.Remove(dir) // fails, rightly, if it holds a file
}

// repack rewrites packed-refs with the updates and the fetched loose refs. A loose
// file hides its packed ref, so until it is removed that ref just has its old value.
func (d *disk) repack(updates []Update) error {
	refs, err := d.readPacked()
	if err != nil {
		return err
	}
	absorbed := map[string]plumbing.Hash{}
	for name, hash := range d.loose {
		if packable(name) {
			refs[name], absorbed[name] = hash, hash
		}
	}
	for _, u := range updates {
		name := u.Name.String()
		if refs[name] = u.New; !d.loose[name].IsZero() || d.symbolic[name] != "" {
			absorbed[name] = plumbing.ZeroHash
		}
		// A ref that is to go goes first, since the new file may have another in its way.
		if u.New.IsZero() && !d.loose[name].IsZero() && d.packed[name].IsZero() {
			if err := d.removeLoose(name, plumbing.ZeroHash); err != nil {
				return err
			}
			delete(absorbed, name)
		}
	}
	content := []byte("# pack-refs with: sorted \n")
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if hash := refs[name]; !hash.IsZero() {
			content = append(append(append(hex.AppendEncode(content, hash[:]), ' '), name...), '\n')
		}
	}
	if err := d.replace("packed-refs", content); err != nil {
		return err
	}
	for name, hash := range absorbed {
		if err := d.removeLoose(name, hash); err != nil {
			return err
		}
	}
	return nil
}
