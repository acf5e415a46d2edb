// Package pack reads and writes Git's pack and index formats.
//
// [Index] takes in a pack as it arrives, [Open] opens one that is on disk,
// [Write] makes one of loose objects and [Merge] makes one of several.
//
// # Limits
//
// An object may be 64 GiB, the result of a delta 2 GiB, and a commit, tree or tag
// 128 MiB. A chain of deltas may be 10,000 long. The deltas of a pack may give
// 4 GiB in all, plus 10,000 times the pack's size.
package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
)

const (
	maxObject      = 64 << 30
	maxDeltaResult = 2 << 30
	maxChain       = 10_000
	freeExpansion  = 4 << 30
	expansionRatio = 10_000
	// MaxStructure bounds a commit, a tree or a tag, which are read whole.
	MaxStructure = 128 << 20

	// streamThreshold is the size past which an object is streamed, and never held whole.
	streamThreshold = 2 << 20
	// Overhead is about what an object costs in memory beside its content.
	Overhead = 256

	headerSize = 12
	hashSize   = len(plumbing.ZeroHash)
)

// Objects is anything that holds Git objects. What it lacks is
// [plumbing.ErrObjectNotFound]. It is safe for concurrent use.
type Objects interface {
	Has(plumbing.Hash) bool
	// Open gives an object's type and size, and the way to its content.
	Open(plumbing.Hash) (Object, error)
}

// An Object is a commit, a tree, a blob or a tag.
type Object struct {
	Type plumbing.ObjectType
	Size int64
	// Data is the content, unless Stream is set. It may be shared: do not change it.
	Data []byte
	// Stream writes the content of an object that is not held in memory.
	Stream func(io.Writer) error
}

// NewObject returns the object with this content.
func NewObject(kind plumbing.ObjectType, data []byte) Object {
	return Object{Type: kind, Size: int64(len(data)), Data: data}
}

// Copy writes the content to w.
func (o Object) Copy(w io.Writer) error {
	if o.Stream != nil {
		return o.Stream(w)
	}
	_, err := w.Write(o.Data)
	return err
}

// Bytes returns the whole content, which may be shared. Check Size first.
func (o Object) Bytes() ([]byte, error) {
	if o.Stream == nil {
		return o.Data, nil
	}
	content := bytes.NewBuffer(make([]byte, 0, o.Size))
	err := o.Stream(content)
	return content.Bytes(), err
}

// A Pack holds every base of its deltas. It implements [Objects].
type Pack struct {
	data    io.ReaderAt
	size    int64
	sum     plumbing.Hash
	scratch *Scratch

	// A pack that was indexed or merged knows all its entries.
	spool   Spool
	entries []*entry // by offset
	byHash  map[plumbing.Hash]*entry

	// A pack that was opened learns them as they are asked for.
	index    *indexFile
	mu       sync.Mutex
	byOffset map[int64]*entry

	cache objectCache
}

// An entry is an object as a pack stores it: whole, or as a delta.
type entry struct {
	offset, start, end int64 // of the header, of the zlib stream, and past that
	length             int64 // of the stream once inflated
	size               int64 // of the object; -1 for a delta that has not been read
	base               *entry
	child, sibling     *entry // the deltas that wait for this one
	raw                []byte // the inflated stream, if it was kept
	hash               plumbing.Hash
	crc                uint32
	depth              uint16
	kind               plumbing.ObjectType // of the object; zero until a delta is resolved
	delta              bool
}

// Len returns the number of objects.
func (p *Pack) Len() int {
	if p.index != nil {
		return p.index.len()
	}
	return len(p.entries)
}

// Size returns the pack's length in bytes.
func (p *Pack) Size() int64 { return p.size }

// Name returns the checksum, after which git names the pack's files.
func (p *Pack) Name() plumbing.Hash { return p.sum }

// Reader returns the pack's bytes.
func (p *Pack) Reader() *io.SectionReader { return io.NewSectionReader(p.data, 0, p.size) }

// Spool returns where a pack that was indexed or merged lies.
func (p *Pack) Spool() Spool { return p.spool }

// Hashes lists the objects of a pack that was indexed or merged, in its order.
func (p *Pack) Hashes() []plumbing.Hash {
	hashes := make([]plumbing.Hash, len(p.entries))
	for i, e := range p.entries {
		hashes[i] = e.hash
	}
	return hashes
}

// Shrink lets go of all but the compressed pack and its index. No read may be under way.
func (p *Pack) Shrink() {
	for _, e := range p.entries {
		e.raw = nil
	}
	p.cache.clear()
}

// Has implements [Objects].
func (p *Pack) Has(hash plumbing.Hash) bool {
	if p.index == nil {
		return p.byHash[hash] != nil
	}
	_, err := p.index.find(hash)
	return err == nil
}

// Open implements [Objects].
func (p *Pack) Open(hash plumbing.Hash) (Object, error) {
	e, err := p.find(hash)
	if err != nil {
		return Object{}, err
	}
	return p.open(e)
}

func (p *Pack) open(e *entry) (Object, error) {
	size, err := p.sizeOf(e)
	if err != nil {
		return Object{}, err
	}
	if size > streamThreshold {
		return Object{Type: e.kind, Size: size, Stream: func(w io.Writer) error { return p.stream(w, e) }}, nil
	}

	b, err := p.load(e)
	return NewObject(e.kind, b.data), err
}

func (p *Pack) find(hash plumbing.Hash) (*entry, error) {
	if p.index == nil {
		if e := p.byHash[hash]; e != nil {
			return e, nil
		}
		return nil, plumbing.ErrObjectNotFound
	}

	offset, err := p.index.find(hash)
	if err != nil {
		return nil, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()

	return p.entryAt(offset, 0)
}

// ErrCorrupt marks bytes that are not a valid pack or index.
var ErrCorrupt = errors.New("the pack is damaged")

func corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrCorrupt, fmt.Errorf(format, args...))
}

var errLongChain = errs.Newf(fault.ErrLimit, "the pack has a chain of more than 10,000 deltas")
