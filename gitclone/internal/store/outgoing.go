package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// Outgoing is what a push has to send.
type Outgoing struct {
	Objects Set
	// Commits are the commits among the objects, the newest first.
	Commits []Commit
	// Shallows are the commits among the objects whose parents are not.
	Shallows []plumbing.Hash
	// Boundary holds the commits that the push builds on, and the wants that needed nothing.
	Boundary []plumbing.Hash
}

// Outgoing returns the objects of wants that someone who has the tips lacks.
func (h *History) Outgoing(wants []plumbing.Hash) (Outgoing, error) {
	out := Outgoing{Objects: Set{}}

	var roots, treesAndBlobs []plumbing.Hash
	for _, want := range wants {
		if h.tips[want] {
			out.Boundary = append(out.Boundary, want)
			continue
		}

		target, kind, tags, err := Peel(h.objects, want)
		if err != nil {
			return Outgoing{}, err
		}

		for _, tag := range tags {
			out.Objects[tag] = true
		}

		if kind == plumbing.CommitObject {
			roots = append(roots, target)
		} else {
			treesAndBlobs = append(treesAndBlobs, target)
		}
	}

	commits, boundary, err := h.Since(roots, h.shallow, nil)
	if err != nil {
		return Outgoing{}, err
	}

	out.Boundary = append(out.Boundary, boundary.Sorted()...)

	// The checker reports each object once, so what it sees first is left out.
	files := NewChecker(h.ctx, h.objects)
	if len(commits) > 0 {
		files.NoBlobs = true
		for hash := range boundary {
			_, _ = files.Tip(hash) // what cannot be read here fails below if it is needed
		}
		files.NoBlobs = false
	}

	files.onChecked = func(hash plumbing.Hash) { out.Objects[hash] = true }

	for _, hash := range append(commits.Sorted(), treesAndBlobs...) {
		commit, err := files.Tip(hash)
		if err != nil {
			return Outgoing{}, err
		}

		out.Objects[hash] = true
		if commits[hash] {
			out.Commits = append(out.Commits, commit)
		}
		if h.shallow[hash] {
			out.Shallows = append(out.Shallows, hash)
		}
	}

	slices.SortStableFunc(out.Commits, func(a, b Commit) int { return cmp.Compare(b.time, a.time) })

	return out, nil
}

// deltaBases pairs each outgoing tree and file with its version in the first parent.
func deltaBases(ctx context.Context, objects pack.Objects, out Outgoing) (map[plumbing.Hash]plumbing.Hash, error) {
	bases := map[plumbing.Hash]plumbing.Hash{}
	pair := func(before, after plumbing.Hash) {
		_, paired := bases[after]
		if out.Objects[after] && !paired {
			bases[after] = before
		}
	}

	for _, commit := range slices.Backward(out.Commits) {
		// The server need not have the parent of a shallow commit.
		if len(commit.Parents) == 0 || slices.Contains(out.Shallows, commit.Hash) {
			continue
		}

		parent, err := ReadCommit(objects, commit.Parents[0])
		if err != nil {
			return nil, err
		}

		d := differ{ctx: ctx, objects: objects, onTrees: pair}
		if err := d.compareTrees("", parent.Tree, commit.Tree, 0); err != nil {
			return nil, err
		}

		for _, change := range d.changes {
			if change.Old.Mode != filemode.Submodule {
				pair(change.Old.Hash, change.New.Hash)
			}
		}
	}

	return bases, nil
}
