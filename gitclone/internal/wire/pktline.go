package wire

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
)

const (
	flush     = "0000"
	delimiter = "0001"
	maxLine   = 65520
	maxList   = 64 << 20
)

// A request is built of pkt-lines.
type request struct{ strings.Builder }

// line adds the words as one line of text.
func (r *request) line(words ...string) {
	r.packet(strings.Join(words, " ") + "\n")
}

func (r *request) packet(payload string) {
	fmt.Fprintf(r, "%04x%s", len(payload)+4, payload)
}

func (r *request) each(word string, hashes []plumbing.Hash) {
	for _, hash := range hashes {
		r.line(word, hash.String())
	}
}

// An errorLine is a failure that the server reported within the protocol.
type errorLine string

func (e errorLine) Error() string { return string(e) }

var errNotPktLine = errors.New("the server's reply is not Git's protocol")

// A pktReader reads pkt-lines. The reader's buffer must hold the longest.
type pktReader struct {
	in   *bufio.Reader
	left int // how much more text may be read as one list
}

func newPktReader(r io.Reader) *pktReader {
	return &pktReader{in: bufio.NewReaderSize(r, 2*maxLine), left: maxList}
}

// next returns a line that is good until the next read. It is nil for a flush, and
// empty for a delimiter.
func (l *pktReader) next() ([]byte, error) {
	head, err := l.in.Peek(4)
	if err != nil {
		return nil, endedEarly(err)
	}

	var size [2]byte
	_, err = hex.Decode(size[:], head)
	n := int(size[0])<<8 | int(size[1])
	if err != nil || n == 3 || n > maxLine+4 {
		return nil, errNotPktLine
	}

	line, err := l.in.Peek(max(n, 4))
	if err != nil {
		return nil, endedEarly(err)
	}

	_, _ = l.in.Discard(len(line)) // it is buffered
	if n == 0 {
		return nil, nil
	}
	if message, failed := bytes.CutPrefix(line[4:], []byte("ERR ")); failed {
		return nil, errorLine(message)
	}

	return line[4:], nil
}

// text is next for a line of a list, without its line feed. end is true for a flush.
func (l *pktReader) text() (line string, end bool, err error) {
	raw, err := l.next()
	l.left -= len(raw) + 4
	if l.left < 0 {
		return "", false, errs.Newf(fault.ErrLimit, "the server's list of refs is larger than 64 MiB")
	}
	return string(bytes.TrimSuffix(raw, []byte("\n"))), raw == nil, err
}

func endedEarly(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("the server's reply ended early: %w", io.ErrUnexpectedEOF)
	}
	return err
}

func parseHash(text string) (hash plumbing.Hash, ok bool) {
	if len(text) != 2*len(hash) {
		return hash, false
	}
	_, err := hex.Decode(hash[:], []byte(text))
	return hash, err == nil
}

// The side bands.
const (
	bandData = 1 + iota
	bandProgress
	bandError
)

// A sidebandReader reads the data band, and keeps the messages. Unlike go-git's demultiplexer
// it keeps returning its error, tells a lost connection from the end, and returns the server's error message.
type sidebandReader struct {
	lines    *pktReader
	messages *messageLog
	progress io.Writer
	pending  []byte
	err      error
}

func (b *sidebandReader) Read(p []byte) (int, error) {
	for len(b.pending) == 0 && b.err == nil {
		b.err = b.readPacket()
	}

	if len(b.pending) == 0 {
		return 0, b.err
	}

	n := copy(p, b.pending)
	b.pending = b.pending[n:]

	return n, nil
}

func (b *sidebandReader) readPacket() error {
	packet, err := b.lines.next()
	switch {
	case err != nil:
		return err
	case packet == nil:
		return io.EOF
	case len(packet) == 0:
		return nil
	}

	payload := packet[1:]
	switch packet[0] {
	case bandData:
		b.pending = payload
	case bandProgress:
		_, _ = b.messages.Write(payload)
		if b.progress != nil {
			_, _ = b.progress.Write(payload) // a broken display is no reason to stop
		}
	default:
		return errorLine(payload)
	}

	return nil
}
