package pack

import (
	"bufio"
	"context"
	"io"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/klauspost/compress/zlib"
)

// A writer appends entries to a spool.
type writer struct {
	out    *bufio.Writer
	offset int64
}

func newWriter(spool Spool, offset int64) *writer {
	return &writer{out: bufio.NewWriterSize(io.NewOffsetWriter(spool, offset), 32<<10), offset: offset}
}

func (w *writer) Write(p []byte) (int, error) {
	n, err := w.out.Write(p)
	w.offset += int64(n)
	return n, err
}

func (w *writer) begin(h header) *entry {
	e := &entry{offset: w.offset, length: h.length}
	var buffer [maxHeader]byte
	_, _ = w.Write(appendHeader(buffer[:0], h)) // a failure shows again at the next write
	e.start = w.offset
	return e
}

var deflaters = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}

// object writes o whole.
func (w *writer) object(hash plumbing.Hash, o Object) (*entry, error) {
	e, err := w.deflate(header{kind: o.Type, length: o.Size}, o)
	e.hash = hash
	e.kind = o.Type
	e.size = o.Size

	return e, err
}

// deflate writes an entry with this header and content.
func (w *writer) deflate(h header, content Object) (*entry, error) {
	e := w.begin(h)

	z := deflaters.Get().(*zlib.Writer)
	defer deflaters.Put(z)

	z.Reset(w)

	err := content.Copy(z)
	if err == nil {
		err = z.Close()
	}

	e.end = w.offset

	return e, err
}

// A builder makes a new pack.
type builder struct {
	*Pack
	*writer
	ctx context.Context
}

func build(ctx context.Context, scratch *Scratch, fill func(*builder) error) (*Pack, error) {
	spool, err := scratch.NewSpool()
	if err != nil {
		return nil, err
	}

	p := &Pack{data: spool, spool: spool, scratch: scratch, byHash: map[plumbing.Hash]*entry{}}
	b := &builder{p, newWriter(spool, headerSize), ctx}
	if err = fill(b); err == nil {
		err = b.out.Flush()
	}

	p.size = b.offset + int64(hashSize)
	if err == nil {
		err = p.seal(ctx)
	}

	if err != nil {
		Discard(spool)
		return nil, err
	}

	return p, nil
}

func (b *builder) add(e *entry, err error) error {
	if err != nil {
		return err
	}
	b.entries = append(b.entries, e)
	b.byHash[e.hash] = e
	return b.ctx.Err()
}

// Write makes a pack of the objects with these hashes, without deltas.
func Write(ctx context.Context, scratch *Scratch, from Objects, hashes []plumbing.Hash) (*Pack, error) {
	return WriteDeltas(ctx, scratch, from, hashes, Deltas{})
}

// maxWrittenChain is git's default depth. Each fetch may add a link to a file's chain,
// so a merge has to cut them.
const maxWrittenChain = 50

// Merge makes one pack of the objects in packs, each once, or of those that keep
// allows if it is set. It copies the compressed bytes wherever it can.
func Merge(ctx context.Context, scratch *Scratch, packs []*Pack, keep func(plumbing.Hash) bool) (*Pack, error) {
	return build(ctx, scratch, func(b *builder) error {
		m := merger{b, keep, make([]byte, 32<<10)}
		for _, p := range packs {
			entries, err := p.all()
			if err != nil {
				return err
			}

			for _, e := range entries {
				if err := m.copy(p, e); err != nil {
					return err
				}
			}

			p.cache.clear()
		}

		return nil
	})
}

type merger struct {
	*builder
	keep   func(plumbing.Hash) bool
	buffer []byte
}

func (m merger) copy(from *Pack, e *entry) error {
	unwanted := m.keep != nil && !m.keep(e.hash)
	if m.byHash[e.hash] != nil || unwanted {
		return nil
	}

	h := header{kind: e.kind, length: e.length}
	var base *entry
	if e.delta {
		// The chain may hold this very object further down.
		if err := m.copy(from, e.base); err != nil || m.byHash[e.hash] != nil {
			return err
		}

		base = m.byHash[e.base.hash]
		if base == nil || base.depth >= maxWrittenChain {
			o, err := from.open(e)
			if err != nil {
				return err
			}
			return m.add(m.object(e.hash, o))
		}

		h.kind = plumbing.OFSDeltaObject
		h.back = m.offset - base.offset
	}

	copied := m.begin(h)
	_, err := io.CopyBuffer(m.writer, io.NewSectionReader(from.data, e.start, e.end-e.start), m.buffer)
	copied.hash = e.hash
	copied.kind = e.kind
	copied.size = e.size
	copied.end = m.offset
	if base != nil {
		copied.base = base
		copied.delta = true
		copied.depth = base.depth + 1
	}

	return m.add(copied, err)
}
