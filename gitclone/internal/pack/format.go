package pack

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"strconv"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/klauspost/compress/zlib"
	"github.com/pjbgf/sha1cd"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
)

// A header is what precedes an entry's zlib stream.
type header struct {
	kind     plumbing.ObjectType
	length   int64
	back     int64         // how far back an OFS_DELTA's base lies
	baseHash plumbing.Hash // of a REF_DELTA
}

// maxHeader is more than any header takes.
const maxHeader = 32

func readHeader(in io.ByteReader) (h header, err error) {
	next := func() byte {
		b, failed := in.ReadByte()
		if failed != nil && err == nil {
			err = failed
		}
		return b
	}

	b := next()
	h.kind = plumbing.ObjectType(b >> 4 & 7)
	h.length = int64(b & 15)
	for shift := 4; b&0x80 != 0; shift += 7 {
		if shift > 53 {
			return h, corruptf("an object's size has no end")
		}
		b = next()
		h.length |= int64(b&0x7f) << shift
	}

	switch h.kind {
	case plumbing.OFSDeltaObject:
		for b, h.back = 0x80, -1; b&0x80 != 0; {
			if h.back > 1<<48 {
				return h, corruptf("a delta's offset has no end")
			}
			b = next()
			h.back = (h.back+1)<<7 | int64(b&0x7f)
		}
	case plumbing.REFDeltaObject:
		for i := range h.baseHash {
			h.baseHash[i] = next()
		}
	case plumbing.CommitObject, plumbing.TreeObject, plumbing.BlobObject, plumbing.TagObject:
	default:
		if err == nil {
			err = corruptf("an object has the type %d", h.kind)
		}
	}

	return h, err
}

func appendHeader(out []byte, h header) []byte {
	first := byte(h.kind)<<4 | byte(h.length&15)
	if h.length < 16 {
		out = append(out, first)
	} else {
		out = binary.AppendUvarint(append(out, first|0x80), uint64(h.length>>4))
	}

	if h.kind == plumbing.REFDeltaObject {
		return append(out, h.baseHash[:]...)
	}
	if h.kind != plumbing.OFSDeltaObject {
		return out
	}

	var digits [10]byte
	i := len(digits) - 1
	digits[i] = byte(h.back & 0x7f)
	for back := h.back >> 7; back > 0; back >>= 7 {
		back--
		i--
		digits[i] = 0x80 | byte(back&0x7f)
	}

	return append(out, digits[i:]...)
}

func packHeader(count int) []byte {
	return binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(count))
}

// checkSize applies the limits to what an object claims, before any of it is read.
func (r *Scratch) checkSize(kind plumbing.ObjectType, size int64, fromDelta bool) error {
	switch {
	// Deflate gives about 1,000 to 1 at best.
	case r.folder == nil && size>>10 >= r.limit:
		return TooLarge(r.limit)
	case size > maxObject:
		return errs.Newf(fault.ErrLimit, "the pack claims an object of more than 64 GiB")
	case size > maxDeltaResult && fromDelta:
		return errs.Newf(fault.ErrLimit, "the pack claims a delta that gives more than 2 GiB")
	case kind != plumbing.CommitObject && kind != plumbing.TreeObject && kind != plumbing.TagObject:
	case size > MaxStructure:
		return errs.Newf(fault.ErrLimit, "the pack claims a %s of more than 128 MiB", kind)
	case r.folder == nil && size > r.limit:
		return TooLarge(r.limit)
	}
	return nil
}

// An inflater reads one zlib stream after another, and no byte past the end of each.
type inflater struct {
	zlib   io.ReadCloser
	in     *bufio.Reader // for a stream that is read from a pack's data
	buffer []byte
	left   int64
}

var inflaters = sync.Pool{New: func() any { return &inflater{in: bufio.NewReaderSize(nil, 4<<10)} }}

func (z *inflater) begin(in *bufio.Reader, length int64) (err error) {
	z.left = length
	if z.zlib == nil {
		z.zlib, err = zlib.NewReader(in)
		if err != nil {
			z.zlib = nil
		}
		return err
	}

	return z.zlib.(zlib.Resetter).Reset(in, nil)
}

var errLength = errors.New("an object is not of the size that it claims")

// Read gives exactly the length that was claimed, and checks the stream's end.
func (z *inflater) Read(p []byte) (int, error) {
	if z.left == 0 {
		return 0, io.EOF
	}

	n, err := z.zlib.Read(p[:min(int64(len(p)), z.left)])
	z.left -= int64(n)
	switch {
	case err == io.EOF && z.left > 0:
		return n, errLength
	case err == io.EOF:
		return n, nil
	}

	return n, err
}

// end follows the last Read.
func (z *inflater) end() error {
	var one [1]byte
	n, err := io.ReadFull(z.zlib, one[:])
	switch {
	case n > 0 || z.left > 0:
		return errLength
	case err == io.EOF:
		return nil
	}

	return err
}

func (z *inflater) fill(data []byte) error {
	if _, err := io.ReadFull(z, data); err != nil {
		return err
	}
	return z.end()
}

func (z *inflater) copy(w io.Writer) error {
	if z.buffer == nil {
		z.buffer = make([]byte, 64<<10)
	}
	if _, err := io.CopyBuffer(struct{ io.Writer }{w}, z, z.buffer); err != nil {
		return err
	}
	return z.end()
}

// A hasher works out objects' names, and detects SHA-1 collisions.
type hasher struct {
	hash.Hash
	scratch [32]byte
}

func newHasher() *hasher { return &hasher{Hash: sha1cd.New()} }

func (n *hasher) begin(kind plumbing.ObjectType, size int64) {
	n.Reset()
	prefix := append(append(n.scratch[:0], kind.String()...), ' ')
	_, _ = n.Write(append(strconv.AppendInt(prefix, size, 10), 0)) // a hash never fails
}

var errCollision = errors.New("an object is part of a SHA-1 collision attack")

func (n *hasher) end() (plumbing.Hash, error) {
	sum, collides := n.Hash.(sha1cd.CollisionResistantHash).CollisionResistantSum(n.scratch[:0])
	if collides {
		return plumbing.ZeroHash, errCollision
	}
	return plumbing.Hash(sum), nil
}

func (n *hasher) hashObject(kind plumbing.ObjectType, data []byte) (plumbing.Hash, error) {
	n.begin(kind, int64(len(data)))
	_, _ = n.Write(data)
	return n.end()
}
