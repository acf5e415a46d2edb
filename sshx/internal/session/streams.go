package session

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
)

const maxStderr = 8 << 10

// input is a command's standard input on the host.
type input interface {
	io.Writer
	CloseWrite() error
}

// streams are the caller's side of a command's input and output.
type streams struct {
	stdin io.Reader
	env   map[string]string
	fail  func(error)

	sent     atomic.Int64
	received atomic.Int64

	stdinPipe  *pipe // nil if the caller gave a Stdin
	stdoutPipe *pipe // nil if the caller gave a Stdout

	// writing is held around writes to the caller's writers, which may be one and the same.
	writing sync.Mutex
	stdout  io.Writer
	stderr  io.Writer

	mu       sync.Mutex
	tail     []byte // of stderr
	tailSize int
}

type pipe struct {
	reader *io.PipeReader
	writer *io.PipeWriter
	taken  atomic.Bool
}

func newPipe() *pipe {
	reader, writer := io.Pipe()
	return &pipe{reader: reader, writer: writer}
}

func newStreams(cmd Command, fail func(error)) *streams {
	s := &streams{stdin: cmd.Stdin, stdout: cmd.Stdout, stderr: cmd.Stderr, env: cmd.Env, fail: fail}
	if cmd.Stdin == nil {
		s.stdinPipe = newPipe()
		s.stdin = s.stdinPipe.reader
	}

	if cmd.Stdout == nil {
		s.stdoutPipe = newPipe()
	}

	// A value that the limit cuts through must still be recognised.
	s.tailSize = maxStderr
	for _, value := range cmd.Env {
		s.tailSize = max(s.tailSize, maxStderr+len(value))
	}

	return s
}

// takeStdin returns a closed pipe if the command has a Stdin of its own.
func (s *streams) takeStdin() io.WriteCloser {
	if s.stdinPipe == nil {
		unused := newPipe()
		unused.reader.CloseWithError(fmt.Errorf("the command has a Stdin: %w", io.ErrClosedPipe))
		return unused.writer
	}

	s.stdinPipe.taken.Store(true)
	return s.stdinPipe.writer
}

// takeStdout returns a closed pipe if the command has a Stdout of its own.
func (s *streams) takeStdout() io.Reader {
	if s.stdoutPipe == nil {
		unused := newPipe()
		unused.writer.CloseWithError(fmt.Errorf("the command has a Stdout: %w", io.ErrClosedPipe))
		return unused.reader
	}

	s.stdoutPipe.taken.Store(true)
	return s.stdoutPipe.reader
}

// endUntakenPipes makes the input empty and discards the output.
func (s *streams) endUntakenPipes() {
	if s.stdinPipe != nil && !s.stdinPipe.taken.Load() {
		s.stdinPipe.writer.Close()
	}
	if s.stdoutPipe != nil && !s.stdoutPipe.taken.Load() {
		s.stdoutPipe.reader.Close()
	}
}

func (s *streams) writeStdout(data []byte) {
	s.received.Add(int64(len(data)))
	if s.stdoutPipe == nil {
		s.write(&s.stdout, data)
	} else if len(data) > 0 {
		_, _ = s.stdoutPipe.writer.Write(data) // a closed pipe discards
	}
}

func (s *streams) writeStderr(data []byte) {
	s.received.Add(int64(len(data)))

	s.mu.Lock()
	s.tail = append(s.tail, data...)
	s.tail = s.tail[max(0, len(s.tail)-s.tailSize):]
	s.mu.Unlock()

	s.write(&s.stderr, data)
}

// write drops a writer that fails.
func (s *streams) write(to *io.Writer, data []byte) {
	s.writing.Lock()
	defer s.writing.Unlock()

	if *to == nil || len(data) == 0 {
		return
	}

	if _, err := (*to).Write(data); err != nil {
		s.fail(fmt.Errorf("writing its output: %w", err))
		*to = nil
	}
}

// endStdout tells the pipe's reader that the output is complete.
func (s *streams) endStdout() {
	if s.stdoutPipe != nil {
		s.stdoutPipe.writer.Close()
	}
}

// closePipes makes the pipes return err from now on, unless they have ended before.
func (s *streams) closePipes(err error) {
	if s.stdinPipe != nil {
		s.stdinPipe.reader.CloseWithError(err)
	}
	if s.stdoutPipe != nil {
		s.stdoutPipe.writer.CloseWithError(err)
	}
}

// detach waits for a write under way, and ends the writing to the caller's writers.
func (s *streams) detach() {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.stdout = nil
	s.stderr = nil
}

func (s *streams) maskedStderr() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maskedTail(string(s.tail), s.env, maxStderr)
}
