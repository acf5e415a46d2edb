package session

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/latchkey/latchkey/sshx/internal/launch"
)

// maxFrame is more than any frame that the host writes.
const maxFrame = 4 << 10

// A ttyInput sends input in the frames that a [launch.Spec] with TTY reads.
type ttyInput struct {
	mu      sync.Mutex
	channel io.Writer
	ended   bool
}

func (in *ttyInput) Write(data []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()

	if in.ended {
		return 0, io.ErrClosedPipe
	}
	if len(data) == 0 {
		return 0, nil
	}

	frame := fmt.Appendf(nil, "%6d%s", len(data), data)
	if _, err := in.channel.Write(frame); err != nil {
		return 0, err
	}

	return len(data), nil
}

// CloseWrite sends the empty frame that ends the input.
func (in *ttyInput) CloseWrite() error {
	in.mu.Lock()
	defer in.mu.Unlock()

	if in.ended {
		return nil
	}

	in.ended = true
	_, err := fmt.Fprintf(in.channel, "%6d", 0)
	return err
}

// A ttyOutput takes stderr and the exit status out of a terminal's one stream.
type ttyOutput struct {
	frameStart []byte
	stdout     io.Writer
	stderr     io.Writer
	exited     func(status int)

	pending []byte // a frame that has begun, or may have
}

func newTTYOutput(nonce string, stdout, stderr io.Writer, exited func(status int)) *ttyOutput {
	return &ttyOutput{frameStart: []byte(launch.FrameStart + nonce + ":"), stdout: stdout, stderr: stderr, exited: exited}
}

func (out *ttyOutput) Write(data []byte) (int, error) {
	rest := append(out.pending, data...)
	for {
		before, frame, found := bytes.Cut(rest, out.frameStart)
		if !found {
			before = rest[:len(rest)-partialSuffix(rest, out.frameStart)]
		}

		_, _ = out.stdout.Write(before)
		rest = rest[len(before):]

		content, after, whole := bytes.Cut(frame, []byte(";"))
		if !whole {
			break
		}

		out.handle(content)
		rest = after
	}

	out.pending = bytes.Clone(rest)
	if len(out.pending) > maxFrame {
		out.flush()
	}

	return len(data), nil
}

func (out *ttyOutput) handle(frame []byte) {
	if encoded, ok := bytes.CutPrefix(frame, []byte("e")); ok {
		decoded, _ := hex.DecodeString(string(encoded)) // what it could read will do
		_, _ = out.stderr.Write(decoded)
		return
	}

	status, err := strconv.Atoi(string(bytes.TrimPrefix(frame, []byte("x"))))
	if err == nil {
		out.exited(status)
	}
}

// flush passes on what turned out to be no frame.
func (out *ttyOutput) flush() {
	_, _ = out.stdout.Write(out.pending)
	out.pending = nil
}

// partialSuffix returns the length of the longest end of data that is the start of marker.
func partialSuffix(data, marker []byte) int {
	for n := min(len(data), len(marker)-1); n > 0; n-- {
		if bytes.HasSuffix(data, marker[:n]) {
			return n
		}
	}
	return 0
}
