package store

import (
	"context"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// A Checker makes sure that objects are there, before anything points at them.
type Checker struct {
	// NoBlobs lets files' contents be missing.
	NoBlobs bool
	// NoTrees lets all of a commit's files and folders be missing.
	NoTrees bool

	ctx     context.Context
	objects pack.Objects
	// checked holds each tree and blob that was found complete, with its number of paths.
	checked map[plumbing.Hash]int
	// onChecked, if set, gets each of those once.
	onChecked func(plumbing.Hash)
}

// NewChecker returns a Checker that looks at no tree twice.
func NewChecker(ctx context.Context, objects pack.Objects) *Checker {
	return &Checker{ctx: ctx, objects: objects, checked: map[plumbing.Hash]int{}}
}

// Tip follows tags from hash, and checks every file of what it comes to. The
// commit is zero if that is a tree or a blob.
func (c *Checker) Tip(hash plumbing.Hash) (Commit, error) {
	hash, kind, _, err := Peel(c.objects, hash)
	if err != nil {
		return Commit{}, err
	}

	switch kind {
	case plumbing.CommitObject:
		commit, err := ReadCommit(c.objects, hash)
		if err != nil || c.NoTrees {
			return commit, err
		}

		_, err = c.tree(commit.Tree, 0)

		return commit, err
	case plumbing.TreeObject:
		_, err := c.tree(hash, 0)
		return Commit{}, err
	}

	c.add(hash, 0)

	return Commit{}, nil
}

func (c *Checker) add(hash plumbing.Hash, paths int) {
	_, seen := c.checked[hash]
	if !seen && c.onChecked != nil {
		c.onChecked(hash)
	}
	c.checked[hash] = paths
}

// tree returns the number of paths under a tree.
func (c *Checker) tree(hash plumbing.Hash, nesting int) (int, error) {
	if paths, ok := c.checked[hash]; ok {
		return paths, nil
	}
	if nesting > names.MaxNesting {
		return 0, errNesting
	}
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}

	paths := 0
	err := eachEntry(c.objects, hash, func(entry Entry) error {
		below, err := c.entry(entry, nesting)
		if err != nil {
			return err
		}

		paths += 1 + below
		if paths > maxPaths {
			return errPaths
		}

		return nil
	})
	if err != nil {
		return 0, err
	}

	c.add(hash, paths)

	return paths, nil
}

// entry returns the number of paths under an entry.
func (c *Checker) entry(entry Entry, nesting int) (int, error) {
	if entry.Mode == filemode.Dir {
		return c.tree(entry.Hash, nesting+1)
	}

	_, seen := c.checked[entry.Hash]
	if seen || entry.Mode == filemode.Submodule {
		return 0, nil
	}

	if !c.NoBlobs && !c.objects.Has(entry.Hash) {
		return 0, &MissingError{Hash: entry.Hash}
	}

	c.add(entry.Hash, 0)

	return 0, nil
}
