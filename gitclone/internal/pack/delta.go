package pack

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

// deltaSizes reads the two sizes that a delta starts with.
func deltaSizes(delta io.ByteReader) (base, result int64, err error) {
	from, err := binary.ReadUvarint(delta)
	var to uint64
	if err == nil {
		to, err = binary.ReadUvarint(delta)
	}
	if err != nil || from > 1<<62 || to > 1<<62 {
		return 0, 0, corruptf("a delta does not state its sizes")
	}

	return int64(from), int64(to), nil
}

type deltaReader interface {
	io.Reader
	io.ByteReader
}

// applyDelta writes what delta makes of base.
func applyDelta(w io.Writer, base body, delta deltaReader) error {
	baseSize, left, err := deltaSizes(delta)
	if err != nil {
		return err
	} else if baseSize != base.size {
		return corruptf("a delta is for a base of another size")
	}

	var literal [127]byte
	var buffer []byte
	for {
		offset, n, err := readInstruction(delta)
		left -= n
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case err != nil && left == 0:
			return nil
		case err != nil || left < 0:
			return corruptf("a delta does not give the size that it claims")
		case offset < 0:
			if _, err := io.ReadFull(delta, literal[:n]); err != nil {
				return corruptf("a delta is cut short")
			}
			_, err = w.Write(literal[:n])
		case offset+n > base.size:
			return corruptf("a delta reaches past its base")
		case base.spool == nil:
			_, err = w.Write(base.data[offset : offset+n])
		default:
			if buffer == nil {
				buffer = make([]byte, 64<<10)
			}
			_, err = io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(base.spool, offset, n), buffer)
		}

		if err != nil {
			return err
		}
	}
}

// readInstruction reads one delta instruction: n bytes from offset in the base, or from the delta itself
// if offset is negative.
func readInstruction(delta io.ByteReader) (offset, n int64, err error) {
	op, err := delta.ReadByte()
	switch {
	case err != nil:
		return 0, 0, err
	case op == 0:
		return 0, 0, corruptf("a delta has the reserved instruction")
	case op < 0x80:
		return -1, int64(op), nil
	}

	var fields int64 // four bytes of offset and three of length, each there if its bit is set
	for i := range 7 {
		if op&(1<<i) != 0 {
			b, err := delta.ReadByte()
			if err != nil {
				return 0, 0, corruptf("a delta is cut short")
			}
			fields |= int64(b) << (8 * i)
		}
	}

	n = fields >> 32
	if n == 0 {
		n = 0x10000
	}

	return fields & 0xffffffff, n, nil
}

// withDelta gives f the instructions of e, wherever they are.
func (p *Pack) withDelta(e *entry, f func(deltaReader) error) error {
	if e.raw != nil {
		return f(bytes.NewReader(e.raw))
	}
	return p.inflate(e, func(z *inflater) error {
		return f(bufio.NewReaderSize(z, int(min(e.length, 32<<10))))
	})
}
