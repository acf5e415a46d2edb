package pack

import (
	"bufio"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
)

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
