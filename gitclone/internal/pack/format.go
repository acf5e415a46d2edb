package pack

import (
	"encoding/binary"
	"io"

	"github.com/go-git/go-git/v5/plumbing"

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

// In the numbers of a header, each byte holds seven bits, and its top bit says that more follow.
const (
	moreBit   = 0x80
	sevenBits = 0x7f
)

func readHeader(in io.ByteReader) (header, error) {
	b, err := in.ReadByte()
	if err != nil {
		return header{}, err
	}

	h := header{kind: plumbing.ObjectType(b >> 4 & 7), length: int64(b & 15)}
	for shift := 4; b&moreBit != 0; shift += 7 {
		if shift > 53 {
			return h, corruptf("an object's size has no end")
		}

		b, err = in.ReadByte()
		if err != nil {
			return h, err
		}

		h.length |= int64(b&sevenBits) << shift
	}

	switch h.kind {
	case plumbing.OFSDeltaObject:
		h.back, err = readDistance(in)
	case plumbing.REFDeltaObject:
		for i := 0; i < len(h.baseHash) && err == nil; i++ {
			h.baseHash[i], err = in.ReadByte()
		}
	case plumbing.CommitObject, plumbing.TreeObject, plumbing.BlobObject, plumbing.TagObject:
	default:
		err = corruptf("an object has the type %d", h.kind)
	}

	return h, err
}

// readDistance reads how far back the base of an OFS_DELTA lies.
func readDistance(in io.ByteReader) (int64, error) {
	var distance int64
	for distance <= 1<<48 {
		b, err := in.ReadByte()
		if err != nil {
			return 0, err
		}

		distance = distance<<7 | int64(b&sevenBits)
		if b&moreBit == 0 {
			return distance, nil
		}

		distance++
	}

	return 0, corruptf("a delta's offset has no end")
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
	inMemory := r.folder == nil
	bestCompressed := size >> 10 // deflate gives about 1,000 to 1 at best
	readWhole := kind == plumbing.CommitObject || kind == plumbing.TreeObject || kind == plumbing.TagObject

	switch {
	case inMemory && bestCompressed >= r.limit:
		return TooLarge(r.limit)
	case size > maxObject:
		return errs.Newf(fault.ErrLimit, "the pack claims an object of more than 64 GiB")
	case fromDelta && size > maxDeltaResult:
		return errs.Newf(fault.ErrLimit, "the pack claims a delta that gives more than 2 GiB")
	case readWhole && size > MaxStructure:
		return errs.Newf(fault.ErrLimit, "the pack claims a %s of more than 128 MiB", kind)
	case readWhole && inMemory && size > r.limit:
		return TooLarge(r.limit)
	}

	return nil
}
