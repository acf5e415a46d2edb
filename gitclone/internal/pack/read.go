package pack

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
)

// A body is an object's content: in data, or in a spool if it is large.
type body struct {
	data  []byte
	spool Spool
	size  int64
}

func (b body) release() { Discard(b.spool) }

// inflate gives f the zlib stream of e.
func (p *Pack) inflate(e *entry, f func(*inflater) error) error {
	z := inflaters.Get().(*inflater)
	defer inflaters.Put(z)
	defer z.in.Reset(nil)

	in := z.in
	if e.length > streamThreshold {
		in = bufio.NewReaderSize(nil, 64<<10)
	}

	in.Reset(io.NewSectionReader(p.data, e.start, p.size-e.start))
	if err := z.begin(in, e.length); err != nil {
		return corruptf("%w", err)
	}

	return f(z)
}

func (p *Pack) sizeOf(e *entry) (size int64, err error) {
	if e.size >= 0 {
		return e.size, nil
	}

	err = p.withDelta(e, func(delta deltaReader) (err error) {
		_, size, err = deltaSizes(delta)
		if err != nil {
			return err
		}
		return p.scratch.checkSize(e.kind, size, true)
	})
	return size, err
}

// write gives w the content of e, whose base is at hand if it has one.
func (p *Pack) write(w io.Writer, e *entry, base body) error {
	if !e.delta {
		return p.inflate(e, func(z *inflater) error { return z.copy(w) })
	}
	return p.withDelta(e, func(delta deltaReader) error { return applyDelta(w, base, delta) })
}

// build is write into a body of its own, which the caller releases.
func (p *Pack) build(e *entry, base body) (b body, err error) {
	b.size, err = p.sizeOf(e)
	if err != nil {
		return body{}, err
	}

	switch {
	case b.size > streamThreshold:
		b.spool, err = p.scratch.NewSpool()
		if err != nil {
			return body{}, err
		}

		w := bufio.NewWriterSize(io.NewOffsetWriter(b.spool, 0), 64<<10)
		if err = p.write(w, e, base); err == nil {
			err = w.Flush()
		}
	case e.delta:
		w := bytes.NewBuffer(make([]byte, 0, b.size))
		err = p.write(w, e, base)
		b.data = w.Bytes()
	case e.raw != nil:
		b.data = e.raw
	default:
		b.data = make([]byte, b.size)
		err = p.inflate(e, func(z *inflater) error { return z.fill(b.data) })
	}

	if err != nil {
		b.release()
		return body{}, err
	}

	return b, nil
}

// load follows the chain of e down to what is at hand, and applies the deltas.
func (p *Pack) load(e *entry) (b body, err error) {
	var chain []*entry
	for ; e != nil; e = e.base {
		if data, ok := p.cache.get(e); ok {
			b = body{data: data, size: int64(len(data))}
			break
		}
		chain = append(chain, e)
	}

	for _, e := range slices.Backward(chain) {
		base := b
		b, err = p.build(e, base)
		base.release()
		if err != nil {
			return body{}, err
		}

		// Many deltas share a base, and a walk through history comes back to its neighbours.
		mayBeReadAgain := e != chain[0] || e.kind != plumbing.BlobObject
		keptAlready := !e.delta && e.raw != nil
		if b.spool == nil && mayBeReadAgain && !keptAlready {
			p.cache.put(e, b.data, p.scratch.cacheSize())
		}
	}

	return b, nil
}

// stream writes a large object without holding it.
func (p *Pack) stream(w io.Writer, e *entry) error {
	base, err := p.load(e.base)
	if err != nil {
		return err
	}
	defer base.release()
	return p.write(w, e, base)
}

// An objectCache holds objects that were built lately. When the young half is full, the old half goes.
type objectCache struct {
	mu         sync.Mutex
	young, old map[*entry][]byte
	size       int64
}

func (r *objectCache) get(e *entry) ([]byte, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	data, ok := r.young[e]
	if !ok {
		data, ok = r.old[e]
	}
	return data, ok
}

func (r *objectCache) put(e *entry, data []byte, limit int64) {
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.young == nil || r.size > limit/2 {
		r.old = r.young
		r.young = map[*entry][]byte{}
		r.size = 0
	}

	r.young[e] = data
	r.size += int64(len(data)) + 64
}

func (r *objectCache) clear() {
	r.young = nil
	r.old = nil
	r.size = 0
}

// entryAt reads the headers of an opened pack from offset down its chain. It needs p.mu.
func (p *Pack) entryAt(offset int64, above int) (*entry, error) {
	if e := p.byOffset[offset]; e != nil {
		return e, nil
	}
	if above > maxChain {
		return nil, errLongChain
	}
	if offset < headerSize || offset >= p.size-int64(hashSize) {
		return nil, corruptf("an offset lies outside it")
	}

	var buffer [maxHeader]byte
	n, err := p.data.ReadAt(buffer[:], offset)
	if n == 0 {
		return nil, err
	}

	in := bytes.NewReader(buffer[:n])
	h, err := readHeader(in)
	if err == nil {
		err = p.scratch.checkSize(h.kind, h.length, false)
	}
	if err != nil {
		return nil, err
	}

	e := &entry{offset: offset, start: offset + int64(n-in.Len()), length: h.length, size: h.length, kind: h.kind}
	if h.kind.IsDelta() {
		at := offset - h.back
		if h.kind == plumbing.REFDeltaObject {
			at, err = p.index.find(h.baseHash)
			if err != nil {
				return nil, corruptf("it lacks the base %s", h.baseHash)
			}
		}

		e.base, err = p.entryAt(at, above+1)
		if err != nil {
			return nil, err
		}

		e.delta = true
		e.kind = e.base.kind
		e.size = -1
	}

	p.byOffset[offset] = e
	return e, nil
}
