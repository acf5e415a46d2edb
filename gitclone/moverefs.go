package gitclone

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// moveRefs removes first, since a/b may be taking the place of a.
func (f *fetch) moveRefs(targets map[plumbing.ReferenceName]plumbing.Hash) (updates []Update, err error) {
	defer func() {
		slices.SortFunc(updates, func(a, b Update) int { return strings.Compare(a.Name.String(), b.Name.String()) })
	}()
	for _, removing := range []bool{true, false} {
		for _, name := range slices.Sorted(maps.Keys(targets)) {
			hash := targets[name]
			switch {
			case hash == f.local[name] || hash.IsZero() != removing:
				continue
			case removing:
				err = f.removeRef(name)
			default:
				err = f.store.SetReference(plumbing.NewHashReference(name, hash))
			}
			if err != nil {
				return updates, fmt.Errorf("updating %s (if a stale ref is in its way, set FetchOptions.Prune): %w", name, err)
			}
			updates = append(updates, Update{Name: name, Old: f.local[name], New: hash})
		}
	}
	return updates, nil
}

func (f *fetch) removeRef(name plumbing.ReferenceName) error {
	if head, err := f.store.Reference(trackingPrefix + "HEAD"); err == nil && head.Target() == name {
		if err := f.store.RemoveReference(head.Name()); err != nil {
			return err
		}
	}
	err := f.store.RemoveReference(name)
	if disk, ok := f.store.(*filesystem.Storage); ok {
		// go-git leaves the empty folders, which would block a ref of their name.
		for dir := path.Dir(name.String()); strings.Count(dir, "/") > 2 && disk.Filesystem().Remove(dir) == nil; {
			dir = path.Dir(dir)
		}
	}
	return err
}
