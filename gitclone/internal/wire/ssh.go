package wire

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/latchkey/latchkey/internal/backoff"
	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/sshx"
)

// exitGrace is how long a command may take to exit once we are done with it.
const exitGrace = 2 * time.Second

// An sshTransport keeps one connection, and runs one command on it at a time: some
// servers hang up when a command ends, which would cut off its neighbours.
type sshTransport struct {
	addr   string
	config sshx.Config
	log    *slog.Logger
	client *sshx.Client
}

// Login fills in the user: the URL's, else that of c, else "git".
func (l URL) Login(c sshx.Config) sshx.Config {
	c.User = cmp.Or(l.user, c.User, "git")
	c.Signers = slices.Clone(c.Signers)
	return c
}

func newSSHTransport(l URL, o Options) (transport, error) {
	c := l.Login(o.SSH)
	if o.PreferSSHUser {
		c.User = cmp.Or(o.SSH.User, c.User)
	}
	if c.DialContext == nil {
		c.DialContext = dialTCP
	}

	c.Logger = cmp.Or(c.Logger, o.Logger)

	if _, err := c.ClientConfig(l.Addr()); err != nil {
		return nil, err
	}

	return &sshTransport{addr: l.Addr(), config: c, log: logs.Or(o.Logger)}, nil
}

func (t *sshTransport) connected() bool {
	return t.client != nil
}

func (t *sshTransport) close() {
	if t.client != nil {
		t.client.Close()
		t.client = nil
	}
}

// maxDials bounds the tries, in about 7 seconds, at a host that is busy with other logins.
const maxDials = 7

var dialBackoff = backoff.Policy{First: 120 * time.Millisecond, Max: 4 * time.Second}

func (t *sshTransport) dial(ctx context.Context) (*sshx.Client, error) {
	for try := 1; ; try++ {
		client, err := sshx.Dial(ctx, t.addr, t.config)

		// A busy server has seen no credential, so trying again locks no account.
		if !errors.Is(err, sshx.ErrServerBusy) || try == maxDials {
			return client, err
		}

		delay := dialBackoff.Delay(try)
		t.log.InfoContext(ctx, "gitclone: the host turned the connection away; waiting to dial again",
			"address", t.addr, "wait", delay, "cause", err.Error())
		if err := backoff.Sleep(ctx, delay); err != nil {
			return nil, err
		}
	}
}

func (t *sshTransport) open(ctx context.Context, l URL, service string, version2 bool, messages *messageLog) (stream, error) {
	command := sshx.Command{Line: l.command(service), Stderr: messages}
	if version2 {
		command.Setenv = "GIT_PROTOCOL=version=2"
	}

	s, err := t.start(ctx, command)
	if err != nil {
		return nil, err
	}

	return s, nil
}

func (t *sshTransport) start(ctx context.Context, command sshx.Command) (*sshStream, error) {
	if t.client == nil {
		client, err := t.dial(ctx)
		if err != nil {
			return nil, err
		}
		t.client = client
	}

	process, err := t.client.Start(ctx, command)
	if err != nil {
		t.close()
		return nil, err
	}

	s := &sshStream{transport: t, process: process, stdin: process.StdinPipe(), stdout: process.StdoutPipe()}

	// git exits when its input ends, so there is no need to wait until a signal is confirmed.
	s.stopWatching = context.AfterFunc(ctx, s.abort)

	return s, nil
}

// An sshStream is one command.
type sshStream struct {
	transport    *sshTransport
	process      *sshx.Process
	stdin        io.WriteCloser
	stdout       io.Reader
	stopWatching func() bool

	writers   sync.WaitGroup
	lastWrite chan struct{} // closed when the latest request has gone out
	inputDone bool
}

func (s *sshStream) abort() {
	s.process.Close()
}

// Read leaves it to finish to say why the output has ended.
func (s *sshStream) Read(p []byte) (int, error) {
	n, err := s.stdout.Read(p)
	if err != nil {
		err = io.EOF
	}

	return n, err
}

// send does not wait, because the server acknowledges while it still reads.
func (s *sshStream) send(request body, last bool) (more bool, err error) {
	s.write(request.reader(), last)

	return !last, nil
}

func (s *sshStream) write(request io.Reader, last bool) {
	previous := s.lastWrite
	done := make(chan struct{})
	s.lastWrite = done
	s.inputDone = last

	s.writers.Go(func() {
		defer close(done)

		if previous != nil {
			<-previous
		}

		_, err := io.Copy(s.stdin, request)
		if err != nil || last {
			s.stdin.Close()
		}
	})
}

func (s *sshStream) finish() error {
	defer s.stopWatching()

	if !s.inputDone {
		s.write(strings.NewReader(flush), true) // asks for nothing
	}

	timeout := time.AfterFunc(exitGrace, s.abort)
	defer timeout.Stop()

	if n, _ := io.CopyN(io.Discard, s.stdout, maxMessage); n == maxMessage {
		s.abort() // it is still sending a pack
	}

	err := s.process.Wait()

	_, exited := errors.AsType[*sshx.ExitError](err)
	if lostOrStalled := err != nil && !exited; lostOrStalled {
		s.transport.close()
	}

	s.writers.Wait()

	if errors.Is(err, net.ErrClosed) && !errors.Is(err, sshx.ErrConnectionLost) {
		return nil // we ended it ourselves
	}

	return err
}
