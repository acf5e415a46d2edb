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

	packs []*pack.Pack // newest first
	holds map[plumbing.Hash]int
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

// Holds says whether a tree or a blob is part of the commit, so that its server has it.
func (s Snapshot) Holds(hash plumbing.Hash) bool {
	_, ok := s.holds[hash]
	return ok
}

func (s Snapshot) room(maxMemory int64) *pack.Room {
	var taken int64
	for _, p := range s.packs {
		taken += p.Size() + int64(p.Len())*pack.Overhead
	}
	return pack.InMemory(maxMemory, taken)
}

// Receive adds a pack, which may be thin. Together the packs take at most maxMemory.
func (s Snapshot) Receive(ctx context.Context, from io.Reader, maxMemory int64) (Snapshot, error) {
	p, err := pack.Index(ctx, from, pack.Options{Room: s.room(maxMemory), Bases: s})
	if err != nil {
		return s, err
	}
	return s.With(p), nil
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
	c.noBlobs = partial
	commit, err := c.Tip(hash)
	if err == nil && commit.Hash.IsZero() {
		err = NotACommit(hash)
	}
	if err != nil {
		return Snapshot{}, err
	}
	return Snapshot{Commit: commit, Partial: partial, packs: s.packs, holds: c.paths}, nil
}

// Settle prepares s to be kept between calls. Once packs have piled up, or history
// came along, it drops what the commit does not need. If that does not fit beside
// them, it gives up the snapshot, which is only a cache.
func (s Snapshot) Settle(ctx context.Context, maxMemory int64) Snapshot {
	objects := 0
	for _, p := range s.packs {
		objects += p.Len()
	}
	if len(s.packs) > maxSnapshotPacks || objects > 2*len(s.holds)+100 {
		merged, err := pack.Merge(ctx, s.room(maxMemory), s.packs, func(hash plumbing.Hash) bool { return hash == s.Hash || s.Holds(hash) })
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

// Descends says whether the commits that s has lead from tip to ancestor, which it need not have.
func (s Snapshot) Descends(tip, ancestor plumbing.Hash) bool {
	seen := Set{}
	for next := []plumbing.Hash{tip}; len(next) > 0; next = next[1:] {
		if next[0] == ancestor {
			return true
		} else if seen[next[0]] {
			continue
		}
		seen[next[0]] = true
		if c, err := ReadCommit(s, next[0]); err == nil {
			next = append(next, c.Parents...)
		}
	}
	return false
}
