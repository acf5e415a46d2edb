package store

import (
	"context"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

const maxPaths = 2_000_000

// A Checker makes sure that objects are there, before anything points at them.
type Checker struct {
	ctx     context.Context
	objects pack.Objects
	noBlobs bool
	// paths holds each tree and blob that was found whole, with its number of paths.
	paths map[plumbing.Hash]int
	found func(plumbing.Hash) // if set, gets each of those once
}

// NewChecker returns a Checker that looks at no tree twice.
func NewChecker(ctx context.Context, objects pack.Objects) *Checker {
	return &Checker{ctx: ctx, objects: objects, paths: map[plumbing.Hash]int{}}
}

// Tip follows tags from hash, and checks every file of what it comes to. The
// commit is zero if that is a tree or a blob.
func (c *Checker) Tip(hash plumbing.Hash) (commit Commit, err error) {
	hash, kind, _, err := Peel(c.objects, hash)
	switch {
	case err != nil:
	case kind == plumbing.CommitObject:
		if commit, err = ReadCommit(c.objects, hash); err == nil {
			_, err = c.tree(commit.Tree, 0)
		}
	case kind == plumbing.TreeObject:
		_, err = c.tree(hash, 0)
	default:
		c.add(hash, 0)
	}
	return commit, err
}

func (c *Checker) add(hash plumbing.Hash, paths int) {
	if _, seen := c.paths[hash]; !seen && c.found != nil {
		c.found(hash)
	}
	c.paths[hash] = paths
}

func (c *Checker) tree(hash plumbing.Hash, nesting int) (paths int, err error) {
	if paths, ok := c.paths[hash]; ok {
		return paths, nil
	}
	if nesting > names.MaxNesting {
		return 0, errNesting
	}
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	err = eachEntry(c.objects, hash, func(entry object.TreeEntry) error {
		switch _, seen := c.paths[entry.Hash]; {
		case entry.Mode == filemode.Dir:
			below, err := c.tree(entry.Hash, nesting+1)
			if err != nil {
				return err
			}
			paths += below
		case entry.Mode == filemode.Submodule || seen:
		case !c.noBlobs && !c.objects.Has(entry.Hash):
			return missing(entry.Hash, plumbing.ErrObjectNotFound)
		default:
			c.add(entry.Hash, 0)
		}
		// A few small trees that repeat each other can name billions of files.
		if paths++; paths > maxPaths {
			return errPaths
		}
		return nil
	})
	if err == nil {
		c.add(hash, paths)
	}
	return paths, err
}

var (
	errNesting = fault.Because(fault.ErrLimit, "folders are nested more than %d deep", names.MaxNesting)
	errPaths   = fault.Because(fault.ErrLimit, "a commit holds more than 2 million paths")
)

// An Entry is a file, a link, a submodule or a folder, with its path from the root as its Name.
type Entry = object.TreeEntry

// walk calls f for each entry of a tree, and enters the folders for which f says so.
func walk(ctx context.Context, from pack.Objects, tree plumbing.Hash, f func(name string, e Entry) (enter bool, err error)) error {
	paths := 0
	var visit func(prefix string, tree plumbing.Hash, nesting int) error
	visit = func(prefix string, tree plumbing.Hash, nesting int) error {
		if nesting > names.MaxNesting {
			return errNesting
		} else if err := ctx.Err(); err != nil {
			return err
		}
		return eachEntry(from, tree, func(e Entry) error {
			if paths++; paths > maxPaths {
				return errPaths
			}
			name := e.Name
			e.Name = prefix + name
			enter, err := f(name, e)
			if err != nil || !enter || e.Mode != filemode.Dir {
				return err
			}
			return visit(e.Name+"/", e.Hash, nesting+1)
		})
	}
	return visit("", tree, 0)
}

// List returns the selected files, links and submodules of a tree.
func List(ctx context.Context, from pack.Objects, tree plumbing.Hash, selection names.Selection) (entries []Entry, err error) {
	err = walk(ctx, from, tree, func(name string, e Entry) (bool, error) {
		if !selection.Enters(e.Name) {
			return false, nil
		}
		// Callers write these paths to disk.
		if names.LeavesWorktree(name) {
			return false, fault.Because(fault.ErrInvalidPath, "the path %q ends in the unsafe name %q", e.Name, name)
		}
		if e.Mode != filemode.Dir && selection.Covers(e.Name) {
			entries = append(entries, e)
		}
		return true, nil
	})
	return entries, err
}
