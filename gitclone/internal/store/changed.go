package store

import (
	"context"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// Changed returns the sorted paths of the files, links and submodules that differ between two trees.
func Changed(ctx context.Context, from pack.Objects, a, b plumbing.Hash) ([]string, error) {
	before, changed := map[Entry]bool{}, map[string]bool{}
	err := walk(ctx, from, a, func(_ string, e Entry) (bool, error) {
		before[e] = e.Mode != filemode.Dir
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	err = walk(ctx, from, b, func(_ string, e Entry) (bool, error) {
		if !before[e] && e.Mode != filemode.Dir {
			changed[e.Name] = true
		}
		delete(before, e)
		return true, nil
	})
	for e, isFile := range before {
		if isFile {
			changed[e.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(changed)), err
}
