package store

import (
	"cmp"
	"container/heap"
	"context"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// A History tells new commits from those behind some tips. It goes back from the tips
// only as far in time as the commits that it is asked about, so a question costs
// what lies between them and not the whole history.
type History struct {
	ctx     context.Context
	objects pack.Objects
	tips    Set
	shallow Set // where the history behind the tips ends

	known    Set // reached from the tips so far
	frontier newestFirst
	seeded   bool
	seeds    []Commit // the commits at the tips
}

// NewHistory takes tips that may be tags. It leaves out those that are missing.
func NewHistory(ctx context.Context, objects pack.Objects, tips, shallow Set) *History {
	maps.DeleteFunc(tips, func(hash plumbing.Hash, _ bool) bool { return !objects.Has(hash) })
	return &History{ctx: ctx, objects: objects, tips: tips, shallow: shallow, known: Set{}}
}

type newestFirst []Commit

func (q newestFirst) Len() int           { return len(q) }
func (q newestFirst) Less(i, j int) bool { return q[i].time > q[j].time }
func (q newestFirst) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *newestFirst) Push(c any)        { *q = append(*q, c.(Commit)) }
func (q *newestFirst) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

// reach passes over what cannot be read, which then just does not count as known.
func (h *History) reach(hash plumbing.Hash) {
	if h.known[hash] {
		return
	}
	c, err := ReadCommit(h.objects, hash)
	if err != nil {
		if target, _, tags, err := Peel(h.objects, hash); err == nil && len(tags) > 0 {
			h.reach(target)
		}
		return
	}
	h.known[hash] = true
	heap.Push(&h.frontier, c)
}

func (h *History) seed() {
	if !h.seeded {
		h.seeded = true
		for tip := range h.tips {
			h.reach(tip)
		}
		h.seeds = slices.Clone(h.frontier)
	}
}

// step goes behind the newest commit of the frontier.
func (h *History) step() {
	if c := heap.Pop(&h.frontier).(Commit); !h.shallow[c.Hash] {
		for _, parent := range c.Parents {
			h.reach(parent)
		}
	}
}

// behindTips may say no where a commit is dated later than its child. That costs only work.
func (h *History) behindTips(c Commit) bool {
	for h.seed(); !h.known[c.Hash] && len(h.frontier) > 0 && h.frontier[0].time >= c.time && h.ctx.Err() == nil; {
		h.step()
	}
	return h.known[c.Hash]
}

// IsTip says whether hash is one of the tips.
func (h *History) IsTip(hash plumbing.Hash) bool { return h.tips[hash] }

// Covers says whether hash is a tip, or a commit that was found behind one without a long search.
func (h *History) Covers(hash plumbing.Hash) bool {
	if h.tips[hash] || h.known[hash] {
		return true
	}
	c, err := ReadCommit(h.objects, hash)
	return err == nil && h.behindTips(c)
}

// Holds says for certain whether the commit is a tip or lies behind one.
func (h *History) Holds(hash plumbing.Hash) bool {
	for h.seed(); !h.known[hash] && len(h.frontier) > 0 && h.ctx.Err() == nil; {
		h.step()
	}
	return h.known[hash]
}

// Since walks from roots down to the tips' history or to shallow, and fails if a commit
// on the way is missing. It returns the commits that it passed, which count as known
// from then on, and the known ones that it stopped at. If isNew is set, it says which
// commits need not be looked for behind the tips.
func (h *History) Since(roots []plumbing.Hash, shallow Set, isNew func(plumbing.Hash) bool) (passed, edge Set, err error) {
	passed, edge = Set{}, Set{}
	for roots = slices.Clone(roots); len(roots) > 0; {
		hash := roots[len(roots)-1]
		if roots = roots[:len(roots)-1]; passed[hash] {
			continue
		}
		if h.known[hash] || h.tips[hash] {
			edge[hash] = true
			continue
		}
		c, err := ReadCommit(h.objects, hash)
		if err := cmp.Or(err, h.ctx.Err()); err != nil {
			return nil, nil, err
		}
		if (isNew == nil || !isNew(hash)) && h.behindTips(c) {
			edge[hash] = true
			continue
		}
		if passed[hash] = true; !shallow[hash] {
			roots = append(roots, c.Parents...)
		}
	}
	for hash := range passed {
		h.known[hash] = true
	}
	return passed, edge, nil
}

const (
	maxHaveTips      = 1024
	maxHaveAncestors = 256
)

// Haves returns the commits to tell a server of: first, then the newest tips, then the
// latest history behind those that the server is not known to share.
func (h *History) Haves(first []plumbing.Hash, shared Set) []plumbing.Hash {
	h.seed()
	tips := slices.SortedFunc(slices.Values(h.seeds), func(a, b Commit) int { return cmp.Compare(b.time, a.time) })
	haves, private := Set{}, Set{}
	for _, hash := range first {
		if h.known[hash] && len(haves) < maxHaveTips {
			haves[hash] = true
		}
	}
	for _, tip := range tips[:min(len(tips), maxHaveTips)] {
		haves[tip.Hash] = true
	}
	for hash := range haves {
		if !shared[hash] {
			private[hash] = true
		}
	}
	behind := NewHistory(h.ctx, h.objects, private, h.shallow)
	for behind.seed(); len(behind.frontier) > 0 && len(behind.known) < len(private)+maxHaveAncestors; {
		if shared[behind.frontier[0].Hash] {
			heap.Pop(&behind.frontier)
		} else {
			behind.step()
		}
	}
	for hash := range behind.known {
		haves[hash] = true
	}
	return haves.Sorted()
}

// Outgoing is what a push has to send.
type Outgoing struct {
	Objects []plumbing.Hash
	// Commits are the commits among them.
	Commits []plumbing.Hash
	// Shallows are the commits among them whose parents are not.
	Shallows []plumbing.Hash
	// Edge holds what they build on, and the wants that needed nothing.
	Edge []plumbing.Hash
}

// Lacking returns the objects of wants that someone who has the tips lacks.
func (h *History) Lacking(wants []plumbing.Hash) (out Outgoing, err error) {
	var roots, others []plumbing.Hash
	objects := Set{}
	for _, want := range wants {
		if h.tips[want] {
			out.Edge = append(out.Edge, want)
			continue
		}
		target, kind, tags, err := Peel(h.objects, want)
		if err != nil {
			return out, err
		}
		for _, tag := range tags {
			objects[tag] = true
		}
		if kind == plumbing.CommitObject {
			roots = append(roots, target)
		} else {
			others = append(others, target)
		}
	}
	commits, edge, err := h.Since(roots, h.shallow, nil)
	if err != nil {
		return out, err
	}
	files := NewChecker(h.ctx, h.objects)
	files.noBlobs, out.Edge = true, append(out.Edge, edge.Sorted()...)
	for hash := range edge {
		if len(commits) > 0 {
			_, _ = files.Tip(hash) // what cannot be read here is not left out, and fails below if it is needed
		}
	}
	files.noBlobs, files.found = false, func(hash plumbing.Hash) { objects[hash] = true }
	for _, hash := range append(commits.Sorted(), others...) {
		if _, err := files.Tip(hash); err != nil {
			return out, err
		}
		if objects[hash] = true; h.shallow[hash] {
			out.Shallows = append(out.Shallows, hash)
		}
	}
	out.Objects, out.Commits = objects.Sorted(), commits.Sorted()
	return out, nil
}
