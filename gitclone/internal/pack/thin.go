package pack

import (
	"context"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const (
	// minDeltaSize is the size below which a delta saves too little to be worth its header.
	minDeltaSize = 128
	// maxDeltaSize bounds the two objects of a delta, which are held whole.
	maxDeltaSize = 32 << 20
)

// Deltas say which objects of a pack may be sent as differences from others.
type Deltas struct {
	// Bases holds an earlier version of each such object.
	Bases map[plumbing.Hash]plumbing.Hash
	// Thin allows a base that is not in the pack, and that the receiver has.
	Thin bool
}

// WriteDeltas makes a pack to send. If it has deltas, its objects cannot be read from it.
func WriteDeltas(ctx context.Context, scratch *Scratch, from Objects, hashes []plumbing.Hash, deltas Deltas) (*Pack, error) {
	return build(ctx, scratch, func(b *builder) error {
		w := &deltaWriter{builder: b, from: from, deltas: deltas, pending: map[plumbing.Hash]bool{}, chains: map[plumbing.Hash]deltaChain{}}
		for _, hash := range hashes {
			w.pending[hash] = true
		}

		for _, hash := range hashes {
			if err := w.writeWithBases(hash); err != nil {
				return err
			}
		}

		return nil
	})
}

type deltaWriter struct {
	*builder
	from    Objects
	deltas  Deltas
	pending map[plumbing.Hash]bool
	chains  map[plumbing.Hash]deltaChain
}

// A deltaChain leads from a delta down to a whole object, or to one that the receiver has.
type deltaChain struct {
	root   plumbing.Hash
	length int
}

// writeWithBases writes the pending versions of an object, the oldest first.
func (w *deltaWriter) writeWithBases(hash plumbing.Hash) error {
	var versions []plumbing.Hash
	for ; w.pending[hash]; hash = w.deltas.Bases[hash] {
		versions = append(versions, hash)
		w.pending[hash] = false // it stays in the map, as a member of the pack
	}

	for _, version := range slices.Backward(versions) {
		if err := w.writeOne(version); err != nil {
			return err
		}
	}

	return nil
}

func (w *deltaWriter) writeOne(hash plumbing.Hash) error {
	o, err := w.from.Open(hash)
	if err != nil {
		return err
	}

	base, below := w.chooseBase(hash)
	delta, err := w.makeDelta(base, o)
	if err != nil {
		return err
	}

	if delta == nil {
		w.chains[hash] = deltaChain{root: hash}
		return w.add(w.object(hash, o))
	}

	w.chains[hash] = deltaChain{root: below.root, length: below.length + 1}

	h := header{kind: plumbing.REFDeltaObject, length: int64(len(delta)), baseHash: base}
	e, err := w.deflate(h, Object{Data: delta})
	e.hash = hash

	return w.add(e, err)
}

// chooseBase returns zero if there is no base to use.
func (w *deltaWriter) chooseBase(hash plumbing.Hash) (plumbing.Hash, deltaChain) {
	base := w.deltas.Bases[hash]
	below, written := w.chains[base]
	_, inPack := w.pending[base]

	switch {
	case written && below.length >= maxWrittenChain:
		return below.root, deltaChain{root: below.root}
	case written:
		return base, below
	case !inPack && w.deltas.Thin:
		return base, deltaChain{root: base}
	}

	return plumbing.ZeroHash, deltaChain{}
}

// makeDelta returns nil unless a delta is much smaller than the object.
func (w *deltaWriter) makeDelta(baseHash plumbing.Hash, o Object) ([]byte, error) {
	// A partial clone may lack the base.
	if baseHash.IsZero() || o.Size < minDeltaSize || o.Size > maxDeltaSize || !w.from.Has(baseHash) {
		return nil, nil
	}

	base, err := w.from.Open(baseHash)
	if err != nil || base.Type != o.Type || base.Size > maxDeltaSize {
		return nil, err
	}

	source, err := base.Bytes()
	if err != nil {
		return nil, err
	}

	target, err := o.Bytes()
	if err != nil {
		return nil, err
	}

	delta := packfile.DiffDelta(source, target)
	if len(delta) > len(target)/2 {
		return nil, nil
	}

	return delta, nil
}
