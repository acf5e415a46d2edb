package pack

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/pjbgf/sha1cd"
)

// The layout is that of version 2 in git's gitformat-pack.
const (
	indexMagic = "\xfftOc\x00\x00\x00\x02"
	namesStart = int64(len(indexMagic) + 256*4)
	farOffset  = 1 << 31
)

// WriteIndex writes the .idx file of a pack that was indexed or merged.
func (p *Pack) WriteIndex(w io.Writer) error {
	var fanout [256]uint32
	for _, e := range p.entries {
		fanout[e.hash[0]]++
	}

	// The hash's first bytes nearly always decide, and cacheSize the sort a look at each entry.
	type keyed struct {
		key uint64
		*entry
	}
	sorted := make([]keyed, len(p.entries))
	for i, e := range p.entries {
		sorted[i] = keyed{binary.BigEndian.Uint64(e.hash[:]), e}
	}

	slices.SortFunc(sorted, func(a, b keyed) int {
		if a.key != b.key {
			return cmp.Compare(a.key, b.key)
		}
		return bytes.Compare(a.hash[:], b.hash[:])
	})
	hash := sha1cd.New()
	out := bufio.NewWriterSize(io.MultiWriter(w, hash), 64<<10)

	// A failed write shows at Flush.
	number := func(n uint32) { _, _ = out.Write(binary.BigEndian.AppendUint32(out.AvailableBuffer(), n)) }
	_, _ = out.WriteString(indexMagic)
	var total uint32
	for _, n := range fanout {
		total += n
		number(total)
	}

	for _, e := range sorted {
		_, _ = out.Write(e.hash[:])
	}

	for _, e := range sorted {
		number(e.crc)
	}

	var far []byte
	for _, e := range sorted {
		if e.offset < farOffset {
			number(uint32(e.offset))
			continue
		}
		number(farOffset | uint32(len(far)/8))
		far = binary.BigEndian.AppendUint64(far, uint64(e.offset))
	}

	_, _ = out.Write(append(far, p.sum[:]...))
	if err := out.Flush(); err != nil {
		return err
	}

	_, err := w.Write(hash.Sum(nil))
	return err
}

// An indexFile is read a 256th at a time, so that a few lookups cost little in a large one.
type indexFile struct {
	file    io.ReaderAt
	fanout  [257]int64
	buckets [256]atomic.Pointer[bucket]
}

type bucket struct{ names, offsets []byte }

// Open returns the pack whose bytes and index these are. If the index is cut short
// or is another pack's, the error is [ErrCorrupt].
func Open(data, index *io.SectionReader, scratch *Scratch) (*Pack, error) {
	p := &Pack{data: data, size: data.Size(), scratch: scratch, index: &indexFile{file: index}, byOffset: map[int64]*entry{}}
	var head [namesStart]byte
	if index.Size() < namesStart+2*int64(hashSize) || data.Size() < headerSize+int64(hashSize) {
		return nil, corruptf("it or its index is cut short")
	}

	var indexed plumbing.Hash
	_, headErr := index.ReadAt(head[:], 0)
	_, indexErr := index.ReadAt(indexed[:], index.Size()-2*int64(hashSize))
	_, dataErr := data.ReadAt(p.sum[:], p.size-int64(hashSize))
	if err := cmp.Or(headErr, indexErr, dataErr); err != nil {
		return nil, err
	}

	fanout := &p.index.fanout
	for i := range 256 {
		fanout[i+1] = int64(binary.BigEndian.Uint32(head[len(indexMagic)+4*i:]))
	}

	wellFormed := string(head[:len(indexMagic)]) == indexMagic && slices.IsSorted(fanout[:])
	complete := index.Size() >= namesStart+28*fanout[256]+2*int64(hashSize)
	if !wellFormed || !complete || indexed != p.sum {
		return nil, corruptf("its index is cut short, or not its own")
	}

	return p, nil
}

func (x *indexFile) len() int { return int(x.fanout[256]) }

func (x *indexFile) bucket(first int) (*bucket, error) {
	if b := x.buckets[first].Load(); b != nil {
		return b, nil
	}

	from := x.fanout[first]
	n := x.fanout[first+1] - x.fanout[first]
	b := &bucket{make([]byte, 20*n), make([]byte, 4*n)}
	if n > 0 {
		_, namesErr := x.file.ReadAt(b.names, namesStart+20*from)
		_, offsetsErr := x.file.ReadAt(b.offsets, namesStart+24*x.fanout[256]+4*from)
		if err := cmp.Or(namesErr, offsetsErr); err != nil {
			return nil, err
		}
	}

	x.buckets[first].Store(b)
	return b, nil
}

func (x *indexFile) find(hash plumbing.Hash) (int64, error) {
	b, err := x.bucket(int(hash[0]))
	if err != nil {
		return 0, err
	}

	i, ok := sort.Find(len(b.offsets)/4, func(i int) int { return bytes.Compare(hash[:], b.names[20*i:20*i+20]) })
	if !ok {
		return 0, plumbing.ErrObjectNotFound
	}

	return x.offset(b, i)
}

func (x *indexFile) offset(b *bucket, i int) (int64, error) {
	offset := int64(binary.BigEndian.Uint32(b.offsets[4*i:]))
	if offset < farOffset {
		return offset, nil
	}

	var far [8]byte
	if _, err := x.file.ReadAt(far[:], namesStart+28*x.fanout[256]+8*(offset-farOffset)); err != nil {
		return 0, corruptf("its index lacks an offset")
	}

	return int64(binary.BigEndian.Uint64(far[:])), nil
}

// all returns every entry by offset, with its hash and its end.
func (p *Pack) all() ([]*entry, error) {
	if p.index == nil {
		return p.entries, nil
	}

	p.mu.Lock()
	defer p.mu.Unlock()

	var entries []*entry
	for first := range 256 {
		b, err := p.index.bucket(first)
		if err != nil {
			return nil, err
		}

		for i := range len(b.offsets) / 4 {
			offset, err := p.index.offset(b, i)
			if err != nil {
				return nil, err
			}

			e, err := p.entryAt(offset, 0)
			if err != nil {
				return nil, err
			}

			e.hash = plumbing.Hash(b.names[20*i:])
			entries = append(entries, e)
		}
	}

	if len(entries) != len(p.byOffset) {
		return nil, corruptf("its index does not list each object once")
	}

	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.offset, b.offset) })
	end := p.size - int64(hashSize)
	for _, e := range slices.Backward(entries) {
		e.end = end
		end = e.offset
		if e.end <= e.start {
			return nil, corruptf("its objects overlap")
		}
	}

	return entries, nil
}
