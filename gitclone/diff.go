package gitclone

import (
	"context"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
)

// A Difference is a file, a link or a submodule that differs between two commits. On the
// side that lacks it, the hash and the mode are zero.
type Difference struct {
	Path             string
	Old, New         plumbing.Hash
	OldMode, NewMode filemode.FileMode
}

// Diff returns what differs between two commits at or under paths, or anywhere if none is
// given, sorted by Path. The refs and the paths are as in [CloneOptions]. A rename is a
// deletion and an addition, and a path that neither commit has does not differ.
//
// It fetches none of the history between the commits and, where the server allows
// filters, no file's content.
func (r *Remote) Diff(ctx context.Context, from, to string, paths ...string) ([]Difference, error) {
	var differences []Difference
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		selection, err := names.Select(paths)
		if err != nil {
			return err
		}

		defer c.compactCache(ctx)

		differences, err = c.diff(ctx, from, to, selection)

		return err
	})

	return differences, err
}

func (c *client) diff(ctx context.Context, from, to string, selection names.Selection) ([]Difference, error) {
	upload := c.server.Upload(ctx)
	defer upload.Close()

	refs, err := upload.Refs(prefixesFor(from, to)...)
	if err != nil {
		return nil, err
	}

	// The second commit comes as its difference from the first, and stays in the cache.
	var sides [2]store.Snapshot
	for i, name := range []string{from, to} {
		ref, err := findRef(upload, refs, name)
		if err != nil {
			return nil, err
		}

		if err := c.load(ctx, source{upload: upload, refs: refs, ref: ref}, need{}); err != nil {
			return nil, err
		}

		sides[i] = c.cache
	}

	changes, err := store.Diff(ctx, store.Union(sides[0], sides[1]), sides[0].Tree, sides[1].Tree, selection)
	if err != nil {
		return nil, err
	}

	var differences []Difference
	for _, change := range changes {
		differences = append(differences, Difference{
			Path:    change.Path,
			Old:     change.Old.Hash,
			New:     change.New.Hash,
			OldMode: change.Old.Mode,
			NewMode: change.New.Mode,
		})
	}

	return differences, nil
}
