package pack

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
)

// Options adjust [Index].
type Options struct {
	Scratch *Scratch
	// Bases, if set, holds what the deltas of a thin pack refer to. Those objects
	// are added to the pack.
	Bases Objects
	// MaxUnpacked, if not zero, bounds the sum of the objects' sizes.
	MaxUnpacked int64
}

// Index reads a pack to its end, checks it and hashes its objects. The caller
// discards the Spool of the result, or keeps it.
//
// A stream's end is known only by inflating it, so one goroutine does that while
// the pack arrives. What it inflates is kept, as far as the cache allows, for the
// workers that apply the deltas and for the reads that follow.
func Index(ctx context.Context, r io.Reader, o Options) (_ *Pack, err error) {
	spool, err := o.Scratch.NewSpool()
	if err != nil {
		return nil, err
	}

	x := &indexer{
		Pack: &Pack{data: spool, spool: spool, scratch: o.Scratch}, ctx: ctx, options: o,
		cacheLeft: 2 * o.Scratch.cacheSize(), refDeltas: map[plumbing.Hash]*entry{},
	}
	defer func() {
		if err != nil {
			Discard(spool)
		}
	}()

	if err := x.receive(r); err != nil {
		return nil, err
	}
	if err := x.resolve(); err != nil {
		return nil, err
	}

	x.byHash = make(map[plumbing.Hash]*entry, len(x.entries))
	for _, e := range x.entries {
		x.byHash[e.hash] = e
	}

	if len(x.byHash) == len(x.entries) {
		return x.Pack, nil
	}
	// With an object in it twice, a reader could follow a delta round in a circle.
	defer Discard(spool)

	return Merge(ctx, o.Scratch, []*Pack{x.Pack}, nil)
}

type indexer struct {
	*Pack
	ctx     context.Context
	options Options

	cacheLeft     int64 // how much more inflated data may be kept
	unpacked      int64 // the sum of all sizes
	expanded      int64 // the sum of the deltas' results
	hasLargeDelta bool  // a delta has a large base or result

	mu        sync.Mutex
	refDeltas map[plumbing.Hash]*entry // REF_DELTAs by their base, linked as siblings
}

// A spoolingReader copies what is read into the spool, and remembers a failure of either, which
// would otherwise pass for damage.
type spoolingReader struct {
	from   io.Reader
	to     *bufio.Writer
	offset int64
	err    error
}

func (t *spoolingReader) Read(p []byte) (int, error) {
	if t.err != nil {
		return 0, t.err
	}

	n, err := t.from.Read(p)
	t.offset += int64(n)
	_, t.err = t.to.Write(p[:n])
	if t.err == nil && !errors.Is(err, io.EOF) {
		t.err = err
	}

	return n, cmp.Or(t.err, err)
}

func (x *indexer) receive(r io.Reader) error {
	source := &spoolingReader{from: r, to: bufio.NewWriterSize(io.NewOffsetWriter(x.spool, 0), 64<<10)}
	in := bufio.NewReaderSize(source, 64<<10)
	offset := func() int64 { return source.offset - int64(in.Buffered()) }
	var head [headerSize]byte
	if _, err := io.ReadFull(in, head[:]); err != nil {
		return fmt.Errorf("the server sent no pack: %w", err)
	}

	version := binary.BigEndian.Uint32(head[4:])
	knownVersion := version == 2 || version == 3
	if string(head[:4]) != "PACK" || !knownVersion {
		return corruptf("it does not start as one")
	}

	count := int64(binary.BigEndian.Uint32(head[8:]))
	if err := x.scratch.reserve(count * Overhead); err != nil {
		return err
	}

	hashers := newHashPool(x.ctx)
	err := x.scan(in, offset, count, hashers)
	if err == nil {
		_, err = io.ReadFull(in, x.sum[:])
	}

	// A failed read or a cancellation would otherwise pass for damage.
	if cause := cmp.Or(hashers.wait(), source.err, x.ctx.Err()); cause != nil {
		return cause
	}
	if err != nil {
		return scanError(err)
	}

	x.size = offset()
	if x.expanded > x.maxExpansion() {
		return errExpansion
	}
	if err := source.to.Flush(); err != nil || source.offset == x.size {
		return err
	}

	return x.spool.Truncate(x.size)
}

// scanError reports what the parser and zlib have found as damage.
func scanError(err error) error {
	if errors.Is(err, ErrCorrupt) || errors.Is(err, fault.ErrLimit) || errors.Is(err, errCollision) {
		return err
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}

	return corruptf("%w", err)
}

var errExpansion = errs.Newf(fault.ErrLimit, "the pack's deltas give more than 4 GiB and 10,000 times its size")

func (x *indexer) maxExpansion() int64 { return freeExpansion + expansionRatio*x.size }

func (x *indexer) scan(in *bufio.Reader, offset func() int64, count int64, hashers *hashPool) error {
	z := inflaters.Get().(*inflater)
	own := newHasher()
	defer inflaters.Put(z)

	var block []entry // allocated as they come, since count is only a claim
	for i := range count {
		if len(block) == 0 {
			block = make([]entry, min(count-i, 512))
			if x.ctx.Err() != nil {
				return x.ctx.Err()
			}
		}

		e := &block[0]
		block = block[1:]
		e.offset = offset()
		h, err := readHeader(in)
		if err != nil {
			return err
		}

		e.start = offset()
		if err := x.addHeader(e, h); err != nil {
			return err
		}
		if err := z.begin(in, e.length); err != nil {
			return err
		}

		if e.length > streamThreshold {
			err = x.scanLarge(e, z, own)
		} else {
			err = x.scanSmall(e, z, hashers)
		}

		if err != nil {
			return err
		}

		e.end = offset()
		x.entries = append(x.entries, e)
	}

	return nil
}

// addHeader fills in what a header says, and hangs a delta below its base.
func (x *indexer) addHeader(e *entry, h header) error {
	e.length = h.length
	e.delta = h.kind.IsDelta()
	switch h.kind {
	case plumbing.REFDeltaObject:
		e.sibling = x.refDeltas[h.baseHash]
		x.refDeltas[h.baseHash] = e
	case plumbing.OFSDeltaObject:
		i, ok := slices.BinarySearchFunc(x.entries, e.offset-h.back, func(e *entry, offset int64) int { return cmp.Compare(e.offset, offset) })
		if !ok {
			return corruptf("no object starts where a delta's base should")
		}

		base := x.entries[i]
		e.depth = base.depth + 1
		if e.depth > maxChain {
			return errLongChain
		}

		e.sibling = base.child
		base.child = e
	default:
		e.kind = h.kind
		return x.count(e, h.length)
	}

	return x.scratch.checkSize(h.kind, h.length, false)
}

// count records an object's size, and applies the limits.
func (x *indexer) count(e *entry, size int64) error {
	if err := x.scratch.checkSize(e.kind, size, e.delta); err != nil {
		return err
	}

	e.size = size
	if e.delta {
		x.expanded += size
	}

	x.unpacked += size + Overhead
	if x.options.MaxUnpacked > 0 && x.unpacked > x.options.MaxUnpacked {
		return TooLarge(x.options.MaxUnpacked)
	}

	return nil
}

func (x *indexer) countDelta(e *entry, start []byte) error {
	base, size, err := deltaSizes(bytes.NewReader(start))
	if err != nil {
		return err
	}
	x.hasLargeDelta = x.hasLargeDelta || max(base, size) > streamThreshold
	return x.count(e, size)
}

func (x *indexer) scanSmall(e *entry, z *inflater, hashers *hashPool) error {
	data := make([]byte, e.length)
	if err := z.fill(data); err != nil {
		return err
	}

	if x.cacheLeft >= e.length {
		e.raw = data
		x.cacheLeft -= e.length
	}

	if e.delta {
		return x.countDelta(e, data)
	}

	return hashers.add(e, data)
}

func (x *indexer) scanLarge(e *entry, z *inflater, n *hasher) (err error) {
	if e.delta {
		var start [2 * binary.MaxVarintLen64]byte
		if _, err := io.ReadFull(z, start[:]); err != nil {
			return err
		}
		if err := x.countDelta(e, start[:]); err != nil {
			return err
		}

		return z.copy(contextWriter{x.ctx, io.Discard})
	}

	n.begin(e.kind, e.size)
	if err := z.copy(contextWriter{x.ctx, n}); err != nil {
		return err
	}

	e.hash, err = n.end()
	return err
}

// WithContext lets a context end the writing of one large object.
func WithContext(ctx context.Context, w io.Writer) io.Writer { return contextWriter{ctx, w} }

type contextWriter struct {
	ctx context.Context
	io.Writer
}

func (w contextWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.Writer.Write(p)
}
