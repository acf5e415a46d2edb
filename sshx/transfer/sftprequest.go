package transfer

import (
	"encoding/binary"
	"errors"
	"io"
)

// packetSize is the data in one read or write. With its header, a request then
// fits the 32 KiB of one SSH packet.
const packetSize = 31 << 10

// A requestWriter passes each request of pkg/sftp on in one piece. ProFTPD joins
// pieces in one buffer for all sessions of a connection, so it would write one
// call's bytes into another's file.
type requestWriter struct {
	io.WriteCloser
	request []byte
}

func (w *requestWriter) Write(p []byte) (int, error) {
	w.request = append(w.request, p...)
	if len(w.request) < 5 || len(w.request) < 4+int(binary.BigEndian.Uint32(w.request)) {
		return len(p), nil
	}

	request, err := createPrivately(w.request)
	if err == nil {
		_, err = w.WriteCloser.Write(request)
	}

	w.request = w.request[:0]
	return len(p), err
}

// createPrivately adds mode 0600 to a request that creates a file. pkg/sftp
// cannot send one, and a chmod comes too late: whoever opened the file in the
// meantime keeps the right to read it.
func createPrivately(request []byte) ([]byte, error) {
	const typeOpen, flagCreate, attrPermissions = 3, 0x08, 0x04
	order := binary.BigEndian
	size := len(request)

	// An open request ends with its flags and an empty set of attributes.
	switch {
	case request[4] != typeOpen:
		return request, nil
	case order.Uint32(request[size-4:]) != 0:
		return nil, errors.New("pkg/sftp sent an open request of an unknown shape")
	case order.Uint32(request[size-8:])&flagCreate == 0:
		return request, nil
	}

	order.PutUint32(request, order.Uint32(request)+4)
	order.PutUint32(request[size-4:], attrPermissions)
	return order.AppendUint32(request, 0o600), nil
}
