package gitclone

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
)

const (
	maxPaths   = 2_000_000
	maxNesting = 512
)

// A verifier checks that objects arrived, before anything points at them.
type verifier struct {
	ctx     context.Context
	store   storer.EncodedObjectStorer
	noBlobs bool
	// paths holds each tree and blob that was found whole, with its number of paths.
	paths map[plumbing.Hash]int
}

func newVerifier(ctx context.Context, store storer.EncodedObjectStorer) *verifier {
	return &verifier{ctx: ctx, store: store, paths: map[plumbing.Hash]int{}}
}

func missing(hash plumbing.Hash, err error) error {
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		return because(errIncomplete, "the server's reply lacks the object %s", hash)
	}
	return fmt.Errorf("object %s: %w", hash, err)
}

// tip follows tags from hash, and checks every file of what it comes to. The
// commit is nil if that is a tree or a blob.
func (v *verifier) tip(hash plumbing.Hash) (*object.Commit, error) {
	for {
		o, err := object.GetObject(v.store, hash)
		if err != nil {
			return nil, missing(hash, err)
		}
		switch o := o.(type) {
		case *object.Tag:
			hash = o.Target
		case *object.Commit:
			_, err := v.tree(o.TreeHash, 0)
			return o, err
		case *object.Tree:
			_, err := v.tree(hash, 0)
			return nil, err
		default:
			return nil, nil
		}
	}
}

func notACommit(hash plumbing.Hash) error {
	return because(ErrRefNotFound, "%s is not a commit", hash)
}

func (v *verifier) tree(hash plumbing.Hash, nesting int) (paths int, err error) {
	if paths, ok := v.paths[hash]; ok {
		return paths, nil
	}
	if nesting > maxNesting {
		return 0, because(errLimit, "folders are nested more than %d deep", maxNesting)
	}
	if err := v.ctx.Err(); err != nil {
		return 0, err
	}
	tree, err := object.GetTree(v.store, hash)
	if err != nil {
		return 0, missing(hash, err)
	}
	for _, entry := range tree.Entries {
		_, seen := v.paths[entry.Hash]
		switch {
		case entry.Mode == filemode.Dir:
			below, err := v.tree(entry.Hash, nesting+1)
			if err != nil {
				return 0, err
			}
			paths += below
		case entry.Mode != filemode.Submodule && !v.noBlobs && !seen:
			if err := v.store.HasEncodedObject(entry.Hash); err != nil {
				return 0, missing(entry.Hash, err)
			}
			v.paths[entry.Hash] = 0
		}
		// A few small trees that repeat each other can name billions of files.
		if paths++; paths > maxPaths {
			return 0, because(errLimit, "a commit holds more than 2 million paths")
		}
	}
	v.paths[hash] = paths
	return paths, nil
}

// history checks the commits behind roots, down to those in whole or shallow,
// and adds them to whole.
func (v *verifier) history(roots []plumbing.Hash, whole, shallow hashSet) error {
	for len(roots) > 0 {
		hash := roots[len(roots)-1]
		if roots = roots[:len(roots)-1]; whole[hash] {
			continue
		}
		if err := v.ctx.Err(); err != nil {
			return err
		}
		commit, err := object.GetCommit(v.store, hash)
		if err != nil {
			return missing(hash, err)
		}
		if whole[hash] = true; !shallow[hash] {
			roots = append(roots, commit.ParentHashes...)
		}
	}
	return nil
}

// ancestors returns those of tips and their ancestors that the store has,
// nearest first, and stops at limit.
func ancestors(store storer.EncodedObjectStorer, tips []plumbing.Hash, shallow hashSet, limit int) hashSet {
	seen := hashSet{}
	for ; len(tips) > 0 && len(seen) < limit; tips = tips[1:] {
		if seen[tips[0]] {
			continue
		}
		switch o, _ := object.GetObject(store, tips[0]); o := o.(type) {
		case *object.Tag:
			tips = append(tips, o.Target)
		case *object.Commit:
			if seen[o.Hash] = true; !shallow[o.Hash] {
				tips = append(tips, o.ParentHashes...)
			}
		}
	}
	return seen
}
