package wire

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/internal/pause"
	"github.com/latchkey/latchkey/sshx"
)

// exitGrace is how long a command may take to exit once we are done with it.
const exitGrace = 2 * time.Second

// An sshLink keeps one connection, and runs one command on it at a time: some
// servers hang up when a command ends, which would cut off its neighbours.
type sshLink struct {
	addr   string
	config sshx.Config
	log    *slog.Logger
	client *sshx.Client
}

// Login fills in the user: the URL's, else that of c, else "git".
func (l URL) Login(c sshx.Config) sshx.Config {
	c.User, c.Signers = cmp.Or(l.user, c.User, "git"), slices.Clone(c.Signers)
	return c
}

func newSSHLink(l URL, c sshx.Config, log *slog.Logger) (link, error) {
	if c = l.Login(c); c.DialContext == nil {
		c.DialContext = dialTCP
	}
	c.Logger = cmp.Or(c.Logger, log)
	if _, err := c.ClientConfig(l.Addr()); err != nil {
		return nil, err
	}
	return &sshLink{addr: l.Addr(), config: c, log: logs.Or(log)}, nil
}

func (k *sshLink) connected() bool { return k.client != nil }

func (k *sshLink) close() {
	if k.client != nil {
		k.client.Close()
		k.client = nil
	}
}

// maxDials bounds the tries, in about 7 seconds, at a host that is busy with other logins.
const maxDials = 7

func (k *sshLink) dial(ctx context.Context) (err error) {
	for try := 1; ; try++ {
		k.client, err = sshx.Dial(ctx, k.addr, k.config)
		failed, ok := errors.AsType[*sshx.DialError](err)
		// No credential has been sent at that stage, so trying again locks no account.
		if !ok || failed.Stage != sshx.StageHandshake || !strings.Contains(err.Error(), "MaxStartups") || try == maxDials {
			return err
		}
		wait := 30 * time.Millisecond << try
		wait += rand.N(2 * wait)
		k.log.InfoContext(ctx, "gitclone: the host turned the connection away; waiting to dial again", "address", k.addr, "wait", wait, "cause", err.Error())
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}

func (k *sshLink) open(ctx context.Context, l URL, service string, version2 bool, said *transcript) (stream, error) {
	if k.client == nil {
		if err := k.dial(ctx); err != nil {
			return nil, err
		}
	}
	stdin, in := io.Pipe()
	out, stdout := io.Pipe()
	ctx, cancel := context.WithCancel(ctx)
	// Run waits for a write under way, so the pipe has to give way first.
	context.AfterFunc(ctx, func() { out.Close() })
	s := &sshStream{link: k, in: in, out: out, cancel: cancel}
	client, command := k.client, sshx.Command{Line: l.command(service), Stdin: stdin, Stdout: stdout, Stderr: said}
	if version2 {
		command.Setenv = "GIT_PROTOCOL=version=2"
	}
	s.running.Go(func() {
		s.exit = client.Run(ctx, command)
		stdin.Close()
		stdout.Close()
	})
	return s, nil
}

type sshStream struct {
	link    *sshLink
	in      *io.PipeWriter
	out     *io.PipeReader
	cancel  context.CancelFunc
	running sync.WaitGroup
	written chan struct{} // closed when the last request has gone out
	closed  bool
	exit    error
}

func (s *sshStream) Read(p []byte) (int, error) { return s.out.Read(p) }

// send does not wait, because the server acknowledges while it still reads.
func (s *sshStream) send(request body, last bool) (more bool, err error) {
	s.write(request.reader(), last)
	return !last, nil
}

func (s *sshStream) write(request io.Reader, last bool) {
	earlier, done := s.written, make(chan struct{})
	s.written, s.closed = done, last
	s.running.Go(func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		if _, err := io.Copy(s.in, request); err != nil || last {
			s.in.CloseWithError(err)
		}
	})
}

func (s *sshStream) finish() error {
	defer s.cancel()
	if !s.closed {
		s.write(strings.NewReader(flush), true) // asks for nothing
	}
	defer time.AfterFunc(exitGrace, s.cancel).Stop()
	if n, _ := io.CopyN(io.Discard, s.out, maxMessage); n == maxMessage {
		s.cancel()
	}
	s.running.Wait()
	if _, exited := errors.AsType[*sshx.ExitError](s.exit); s.exit != nil && !exited {
		s.link.close() // lost or stalled
	}
	return s.exit
}
