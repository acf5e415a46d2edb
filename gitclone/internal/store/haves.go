package store

import (
	"cmp"
	"container/heap"
	"maps"
	"math"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
)

// A have costs 50 bytes, and as much again if the server acknowledges it. So behind the
// latest commits only some are named. A server then sends at most a few that we have.
const (
	maxHaveTips   = 1024
	denseHaves    = 32
	maxHaveSearch = 2048
	haveStride    = 8
)

// RecentHaves returns the commits to tell a server of first: those of moving, which are the old
// tips of the refs to update, and what is newest. If complete is false, [History.Haves] has more.
//
// A server stops asking once it knows a commit behind each want. So an old tag that came
// early would hide the newer commits that we share.
func (h *History) RecentHaves(moving []plumbing.Hash, shared Set) (haves []plumbing.Hash, complete bool) {
	tips := h.haveTips(moving)
	ancestors, cutoff := h.privateAncestors(tips, shared, denseHaves)

	recent := SetOf(ancestors...)
	for _, tip := range h.tipCommits {
		if tips[tip.Hash] && (tip.time >= cutoff || slices.Contains(moving, tip.Hash)) {
			recent[tip.Hash] = true
		}
	}

	return recent.Sorted(), cutoff == math.MinInt64
}

// Haves returns the newest tips, and samples of the history behind those that the server is
// not known to share.
func (h *History) Haves(moving []plumbing.Hash, shared Set) []plumbing.Hash {
	haves := h.haveTips(moving)

	ancestors, _ := h.privateAncestors(haves, shared, maxHaveSearch)
	for i, hash := range ancestors {
		if i < denseHaves || i%haveStride == 0 || i == len(ancestors)-1 {
			haves[hash] = true
		}
	}

	return haves.Sorted()
}

func (h *History) haveTips(moving []plumbing.Hash) Set {
	h.start()

	tips := Set{}
	for _, hash := range moving {
		if h.known[hash] && len(tips) < maxHaveTips {
			tips[hash] = true
		}
	}

	newest := slices.SortedFunc(slices.Values(h.tipCommits), func(a, b Commit) int { return cmp.Compare(b.time, a.time) })
	for _, tip := range newest[:min(len(newest), maxHaveTips)] {
		tips[tip.Hash] = true
	}

	return tips
}

// privateAncestors walks back from the tips that are not shared, the newest commit first. It
// returns at most limit commits. If more lie behind them, cutoff is the time of the next.
func (h *History) privateAncestors(tips, shared Set, limit int) (ancestors []plumbing.Hash, cutoff int64) {
	private := maps.Clone(tips)
	maps.DeleteFunc(private, func(hash plumbing.Hash, _ bool) bool { return shared[hash] })

	walk := NewHistory(h.ctx, h.objects, private, h.shallow)
	walk.start()

	for walk.canStep() {
		next := walk.frontier[0]
		if len(ancestors) == limit {
			return ancestors, next.time
		}

		ancestors = append(ancestors, next.Hash)

		if shared[next.Hash] {
			heap.Pop(&walk.frontier)
		} else {
			walk.step()
		}
	}

	return ancestors, math.MinInt64
}
