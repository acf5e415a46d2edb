package transfer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

const (
	maxPrinted = 2 << 10
	// exitGrace ends the wait for a login shell that lingers after the script.
	exitGrace = 5 * time.Second
)

// errNotReached is the result of a request behind the one that failed.
var errNotReached = errors.New("it was not reached")

// A script is a running [fileshell.Script]. Requests go out without waiting for
// the replies to earlier ones, so a call costs few round trips.
type script struct {
	marker  string
	stdin   *io.PipeWriter
	started chan struct{}
	running context.Context // its cause says why the script ended
	cancel  context.CancelFunc

	sending sync.Mutex // keeps waiting in the order of the requests

	mu      sync.Mutex
	waiting []*request
	printed []byte // by the host, before the script began
	culprit string // the path of the request that failed
	cause   error
}

type request struct {
	path  string
	data  io.Writer
	reply chan fileshell.Reply
}

func startScript(ctx context.Context, c *sshx.Client, sudo bool) *script {
	stdin, requests := io.Pipe()
	running, ended := context.WithCancelCause(context.Background())
	session, cancel := context.WithCancel(ctx)
	s := &script{marker: rand.Text(), stdin: requests, started: make(chan struct{}), running: running, cancel: cancel}
	stdout := &fileshell.Splitter{Marker: s.marker, Data: s.receive, Reply: s.replied}
	go func() {
		defer stdin.Close()
		err := c.Run(session, sshx.Command{Line: fileshell.Script, Sudo: sudo, Stdin: stdin, Stdout: stdout}.WithEnv(fileshell.Env(s.marker, sudo)))
		if !s.hasStarted() {
			err = notStarted(err, string(s.printed)+string(stdout.Held()), c.Negotiated().Banner)
		} else if err == nil {
			err = errors.New("the host's shell ended too early")
		}
		ended(err)
	}()
	return s
}

// notStarted passes on what the host said in place of running the script.
func notStarted(err error, printed, banner string) error {
	const noShell = "%w: the host runs no shell for this user, which Sudo, Owner and a host without SFTP need"
	switch {
	case err == nil:
		err = fmt.Errorf(noShell, errors.ErrUnsupported)
	case errors.Is(err, errors.ErrUnsupported):
		err = fmt.Errorf(noShell+" (%w)", errors.ErrUnsupported, err)
	}
	if printed = text.Printable(printed); printed != "" {
		err = fmt.Errorf("%w; the host printed: %s", err, printed)
	}
	if banner != "" {
		err = fmt.Errorf("%w; its banner says: %s", err, banner)
	}
	return err
}

func (s *script) hasStarted() bool {
	select {
	case <-s.started:
		return true
	default:
		return false
	}
}

// receive drops data that no request waits for, such as an exit trap's.
func (s *script) receive(data []byte) error {
	if !s.hasStarted() {
		s.printed = append(s.printed, data...)
		s.printed = s.printed[max(0, len(s.printed)-maxPrinted):]
		return nil
	}
	s.mu.Lock()
	var r *request
	if len(s.waiting) > 0 && s.cause == nil {
		r = s.waiting[0]
	}
	s.mu.Unlock()
	if r == nil || r.data == nil {
		return nil
	}
	_, err := r.data.Write(data)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.culprit, s.cause = r.path, err
	}
	return err
}

func (s *script) replied(reply fileshell.Reply) {
	if !s.hasStarted() {
		close(s.started)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 || s.cause != nil {
		return
	}
	r := s.waiting[0]
	s.waiting = s.waiting[1:]
	if s.cause = replyError(reply); s.cause == nil {
		r.reply <- reply
		return
	}
	s.culprit = r.path
	go s.finish() //nolint:errcheck // it returns nil
}

func replyError(r fileshell.Reply) error {
	switch r.Status {
	case fileshell.OK, fileshell.Same:
		return nil
	case fileshell.Absent:
		return fs.ErrNotExist
	case fileshell.NotFile:
		return errNotFile
	case fileshell.NotFolder:
		return errNotFolder
	case fileshell.NoHome:
		return errNoHome
	}
	if strings.HasSuffix(r.Detail, "Permission denied") {
		return fs.ErrPermission
	}
	return fmt.Errorf("the host says: %s", text.Printable(r.Detail))
}

// send waits for the script to start, so that nothing else on the host gets a
// file's content. The answer's data goes to w.
func (s *script) send(r fileshell.Request, data []byte, w io.Writer) *request {
	sent := &request{path: r.Path, data: w, reply: make(chan fileshell.Reply, 1)}
	select {
	case <-s.started:
	case <-s.running.Done():
		return sent
	}
	s.sending.Lock()
	defer s.sending.Unlock()
	s.mu.Lock()
	s.waiting = append(s.waiting, sent)
	s.mu.Unlock()
	// Writing fails only once the script is ending, which call then reports.
	if _, err := io.WriteString(s.stdin, r.Line(s.marker)); err == nil && len(data) > 0 {
		_, _ = s.stdin.Write(data)
	}
	return sent
}

func (s *script) call(r fileshell.Request, w io.Writer) (fileshell.Reply, error) {
	sent := s.send(r, nil, w)
	select {
	case reply := <-sent.reply:
		return reply, nil
	case <-s.running.Done():
	}
	select {
	case reply := <-sent.reply:
		return reply, nil
	default:
		return fileshell.Reply{}, s.failure(r.Path)
	}
}

// failure says why the script, which has ended, did not finish with path.
func (s *script) failure(path string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.cause == nil:
		return context.Cause(s.running)
	case s.culprit == path:
		return s.cause
	}
	return errNotReached
}

// finish waits for the script, which removes its temporary files as it exits.
func (s *script) finish() error {
	defer s.cancel()
	s.stdin.Close()
	if !s.hasStarted() {
		s.cancel()
	}
	defer time.AfterFunc(exitGrace, s.cancel).Stop()
	<-s.running.Done()
	return nil
}
