package pack

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
)

// A Spool holds a pack, or a large object while deltas are applied to it. On disk
// it is an [*os.File]. Reads may overlap each other, but not a write.
type Spool interface {
	io.ReaderAt
	io.WriterAt
	Truncate(size int64) error
	Close() error
}

// A Scratch is where spools go: a folder, or a bounded amount of memory.
type Scratch struct {
	folder      func() (string, error)
	limit, free int64
	used        atomic.Int64
}

// OnDisk returns a Scratch in the folder that folder names when asked. Whoever owns
// the folder removes it.
func OnDisk(folder func() (string, error)) *Scratch { return &Scratch{folder: folder} }

// InMemory returns a Scratch of limit bytes, of which taken are in use elsewhere.
func InMemory(limit, taken int64) *Scratch { return &Scratch{limit: limit, free: limit - taken} }

// TooLarge is the error for objects that do not fit in limit bytes of memory.
func TooLarge(limit int64) error {
	return errs.Newf(fault.ErrLimit, "the objects are larger than Config.MaxMemory (%d bytes)", limit)
}

func (r *Scratch) reserve(n int64) error {
	if r.folder == nil && r.used.Add(n) > r.free {
		r.used.Add(-n)
		return TooLarge(r.limit)
	}
	return nil
}

// cacheSize is how much inflated data may be kept to save work, for each purpose.
func (r *Scratch) cacheSize() int64 {
	if r.folder == nil {
		return min(r.limit/8, 16<<20)
	}
	return 16 << 20
}

// NewSpool returns an empty Spool. Pass it to [Discard] if it is not to stay.
func (r *Scratch) NewSpool() (Spool, error) {
	if r.folder == nil {
		return &memorySpool{scratch: r}, nil
	}

	dir, err := r.folder()
	if err != nil {
		return nil, err
	}

	file, err := os.CreateTemp(dir, "spool-")
	if err != nil {
		return nil, err
	}

	return file, nil
}

// Discard frees what a Spool takes up.
func Discard(s Spool) {
	if s == nil {
		return
	}
	s.Close()
	if file, ok := s.(*os.File); ok {
		_ = os.Remove(file.Name()) // it goes with its folder otherwise
	}
}

const chunkSize = 16 << 10

// memorySpool grows without copying, since a slice would allocate several times its size.
type memorySpool struct {
	scratch *Scratch
	parts   []*[chunkSize]byte
	size    int64
	freed   sync.Once
}

func (c *memorySpool) WriteAt(p []byte, offset int64) (n int, err error) {
	if grown := offset + int64(len(p)) - c.size; grown > 0 {
		if err := c.scratch.reserve(grown); err != nil {
			return 0, err
		}
		for c.size += grown; int64(len(c.parts))*chunkSize < c.size; {
			c.parts = append(c.parts, new([chunkSize]byte))
		}
	}

	for n < len(p) {
		at := offset + int64(n)
		n += copy(c.parts[at/chunkSize][at%chunkSize:], p[n:])
	}

	return n, nil
}

func (c *memorySpool) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, errors.New("a negative offset")
	}

	if left := max(c.size-offset, 0); left < int64(len(p)) {
		p = p[:left]
		err = io.EOF
	}

	for n < len(p) {
		at := offset + int64(n)
		n += copy(p[n:], c.parts[at/chunkSize][at%chunkSize:])
	}

	return n, err
}

// Truncate only shortens.
func (c *memorySpool) Truncate(size int64) error {
	c.scratch.used.Add(size - c.size)
	c.size = size
	return nil
}

// Close leaves the bytes to the collector, since net/http may still be reading a push that was refused.
func (c *memorySpool) Close() error {
	c.freed.Do(func() { c.scratch.used.Add(-c.size) })
	return nil
}
