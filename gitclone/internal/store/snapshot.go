package store

import (
	"context"
	"io"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// maxSnapshotPacks bounds the packs that pile up as a snapshot follows a branch.
const maxSnapshotPacks = 16

// A Snapshot is one commit in memory, as the compressed packs that brought it. The
// zero value is no commit. Its methods return new snapshots, which share packs with it.
type Snapshot struct {
	Commit
	// Partial says that files' contents may be missing. The trees never are.
	Partial bool

	packs   []*pack.Pack // newest first
	members map[plumbing.Hash]int
}

// Has implements [pack.Objects].
func (s Snapshot) Has(hash plumbing.Hash) bool {
	return slices.ContainsFunc(s.packs, func(p *pack.Pack) bool { return p.Has(hash) })
}

// Open implements [pack.Objects].
func (s Snapshot) Open(hash plumbing.Hash) (pack.Object, error) {
	for _, p := range s.packs {
		if p.Has(hash) {
			return p.Open(hash)
		}
	}
	return pack.Object{}, plumbing.ErrObjectNotFound
}

// Contains reports whether a tree or a blob is part of the commit, so that its server has it.
func (s Snapshot) Contains(hash plumbing.Hash) bool {
	_, ok := s.members[hash]
	return ok
}

func (s Snapshot) scratch(maxMemory int64) *pack.Scratch {
	var taken int64
	for _, p := range s.packs {
		taken += p.Size() + int64(p.Len())*pack.Overhead
	}
	return pack.InMemory(maxMemory, taken)
}

// A Receiver adds packs to a Snapshot. Together they take at most its memory limit.
type Receiver struct {
	Snapshot
	ctx       context.Context
	maxMemory int64
}

// Receiver returns a Receiver that starts with s, and leaves s as it is.
func (s Snapshot) Receiver(ctx context.Context, maxMemory int64) *Receiver {
	return &Receiver{Snapshot: s, ctx: ctx, maxMemory: maxMemory}
}

// Receive adds a pack, which may be thin.
func (r *Receiver) Receive(from io.Reader) error {
	p, err := pack.Index(r.ctx, from, pack.Options{Scratch: r.scratch(r.maxMemory), Bases: r.Snapshot})
	if err != nil {
		return err
	}
	r.Snapshot = r.With(p)

	return nil
}

// With adds a pack that is in memory.
func (s Snapshot) With(p *pack.Pack) Snapshot {
	s.packs = append([]*pack.Pack{p}, s.packs...)
	return s
}

// At moves to the commit that hash comes to, and checks that its files are there or,
// with partial, its trees.
func (s Snapshot) At(ctx context.Context, hash plumbing.Hash, partial bool) (Snapshot, error) {
	c := NewChecker(ctx, s)
	c.NoBlobs = partial
	commit, err := c.Tip(hash)
	if err == nil && commit.Hash.IsZero() {
		err = NotACommit(hash)
	}
	if err != nil {
		return Snapshot{}, err
	}

	return Snapshot{Commit: commit, Partial: partial, packs: s.packs, members: c.checked}, nil
}

// Compact prepares s to be kept between calls. Once packs have piled up, or history
// came along, it drops what the commit does not need. If that does not fit beside
// them, it gives up the snapshot, which is only a cache.
func (s Snapshot) Compact(ctx context.Context, maxMemory int64) Snapshot {
	objects := 0
	for _, p := range s.packs {
		objects += p.Len()
	}

	if len(s.packs) > maxSnapshotPacks || objects > 2*len(s.members)+100 {
		merged, err := pack.Merge(ctx, s.scratch(maxMemory), s.packs, func(hash plumbing.Hash) bool { return hash == s.Hash || s.Contains(hash) })
		if err != nil {
			return Snapshot{}
		}
		s.packs = []*pack.Pack{merged}
	}

	for _, p := range s.packs {
		p.Shrink()
	}

	return s
}

// Descends reports whether the commits that objects has lead from one of tips to
// ancestor, which it need not have.
func Descends(objects pack.Objects, ancestor plumbing.Hash, tips ...plumbing.Hash) bool {
	seen := Set{}
	queue := slices.Clone(tips)

	for len(queue) > 0 {
		hash := queue[0]
		queue = queue[1:]

		if hash == ancestor {
			return true
		}
		if seen[hash] {
			continue
		}

		seen[hash] = true

		if commit, err := ReadCommit(objects, hash); err == nil {
			queue = append(queue, commit.Parents...)
		}
	}

	return false
}
