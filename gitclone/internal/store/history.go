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

// A History tells new commits from those that are reachable from some tips. It walks back
// from the tips only as far in time as the commits that it is asked about, so a question
// costs what lies between them and not the whole history.
type History struct {
	ctx     context.Context
	objects pack.Objects
	tips    Set
	shallow Set // where the history behind the tips ends

	known      Set         // reached from the tips so far
	frontier   newestFirst // reached, but their parents are not yet
	started    bool
	tipCommits []Commit
}

// NewHistory takes tips that may be tags. It removes those that are missing from the set.
func NewHistory(ctx context.Context, objects pack.Objects, tips, shallow Set) *History {
	maps.DeleteFunc(tips, func(hash plumbing.Hash, _ bool) bool { return !objects.Has(hash) })

	return &History{ctx: ctx, objects: objects, tips: tips, shallow: shallow, known: Set{}}
}

// newestFirst is a heap of commits.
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

// reach marks a commit as known. It skips one that cannot be read.
func (h *History) reach(hash plumbing.Hash) {
	if h.known[hash] {
		return
	}

	commit, err := ReadCommit(h.objects, hash)
	if err == nil {
		h.known[hash] = true
		heap.Push(&h.frontier, commit)

		return
	}

	target, _, tags, err := Peel(h.objects, hash)
	if err == nil && len(tags) > 0 {
		h.reach(target)
	}
}

// start reads the tips, which an idle fetch never needs to.
func (h *History) start() {
	if h.started {
		return
	}

	h.started = true

	for tip := range h.tips {
		h.reach(tip)
	}

	h.tipCommits = slices.Clone(h.frontier)
}

// step reaches the parents of the newest commit of the frontier.
func (h *History) step() {
	commit := heap.Pop(&h.frontier).(Commit)
	if h.shallow[commit.Hash] {
		return
	}

	for _, parent := range commit.Parents {
		h.reach(parent)
	}
}

func (h *History) canStep() bool {
	return len(h.frontier) > 0 && h.ctx.Err() == nil
}

// reachesByDate may say no where a commit is dated later than its child. That costs only work.
func (h *History) reachesByDate(c Commit) bool {
	h.start()
	for !h.known[c.Hash] && h.canStep() && h.frontier[0].time >= c.time {
		h.step()
	}

	return h.known[c.Hash]
}

// IsTip reports whether hash is one of the tips.
func (h *History) IsTip(hash plumbing.Hash) bool {
	return h.tips[hash]
}

// ContainsByDate reports whether hash is a tip, or a commit that a short search finds behind one.
func (h *History) ContainsByDate(hash plumbing.Hash) bool {
	if h.tips[hash] || h.known[hash] {
		return true
	}

	commit, err := ReadCommit(h.objects, hash)

	return err == nil && h.reachesByDate(commit)
}

// Contains reports for certain whether a commit is reachable from the tips.
func (h *History) Contains(hash plumbing.Hash) bool {
	h.start()
	for !h.known[hash] && h.canStep() {
		h.step()
	}

	return h.known[hash]
}

// Since walks from roots down to the tips' history or to shallow, and fails if a commit
// on the way is missing. It returns the commits that it passed, which count as known
// from then on, and the known ones that it stopped at. If isNew is set, it says which
// commits need not be looked for behind the tips.
func (h *History) Since(roots []plumbing.Hash, shallow Set, isNew func(plumbing.Hash) bool) (passed, boundary Set, err error) {
	passed = Set{}
	boundary = Set{}

	stack := slices.Clone(roots)
	for len(stack) > 0 {
		hash := stack[len(stack)-1]
		stack = stack[:len(stack)-1]

		if passed[hash] {
			continue
		}

		if h.known[hash] || h.tips[hash] {
			boundary[hash] = true
			continue
		}

		commit, err := ReadCommit(h.objects, hash)
		if err := cmp.Or(err, h.ctx.Err()); err != nil {
			return nil, nil, err
		}

		mayBeOld := isNew == nil || !isNew(hash)
		if mayBeOld && h.reachesByDate(commit) {
			boundary[hash] = true
			continue
		}

		passed[hash] = true
		if !shallow[hash] {
			stack = append(stack, commit.Parents...)
		}
	}

	maps.Copy(h.known, passed)

	return passed, boundary, nil
}

// AtDepth returns the commits whose shortest path from a tip has that many commits.
// They are where a fetch of that depth cuts history.
func AtDepth(objects pack.Objects, tips []plumbing.Hash, depth int) Set {
	level := Set{}
	for _, tip := range tips {
		if commit, _, _, err := Peel(objects, tip); err == nil {
			level[commit] = true
		}
	}

	seen := maps.Clone(level)
	for ; depth > 1 && len(level) > 0; depth-- {
		next := Set{}
		for hash := range level {
			commit, _ := ReadCommit(objects, hash) // history ends at one that is missing
			for _, parent := range commit.Parents {
				if !seen[parent] {
					seen[parent] = true
					next[parent] = true
				}
			}
		}

		level = next
	}

	return level
}
