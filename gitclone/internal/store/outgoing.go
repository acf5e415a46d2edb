package store

import (
	"cmp"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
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
