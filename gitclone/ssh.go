package gitclone

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/latchkey/latchkey/sshx"
)

// exitGrace is how long a command may take to exit once we are done with it.
const exitGrace = 2 * time.Second

// An sshLink keeps one connection, and runs one command on it at a time: some
// servers hang up when a command ends, which would cut off its neighbours.
type sshLink struct {
	addr   string
	config sshx.Config
	client *sshx.Client
}

func newSSHLink(l location, c sshx.Config) (link, error) {
	if c.Signers = slices.Clone(c.Signers); c.DialContext == nil {
		c.DialContext = dialTCP
	}
	if _, err := loginFor(l, c).ClientConfig(l.addr()); err != nil {
		return nil, err
	}
	return &sshLink{addr: l.addr(), config: loginFor(l, c)}, nil
}

func (k *sshLink) connected() bool { return k.client != nil }

func (k *sshLink) close() {
	if k.client != nil {
		k.client.Close()
		k.client = nil
	}
}

func (k *sshLink) open(ctx context.Context, l location, service string, said *transcript) (stream, error) {
	if k.client == nil {
		client, err := sshx.Dial(ctx, k.addr, k.config)
		if err != nil {
			return nil, err
		}
		k.client = client
	}
	stdin, in := io.Pipe()
	out, stdout := io.Pipe()
	ctx, cancel := context.WithCancel(ctx)
	// Run waits for a write under way, so the pipe has to give way first.
	context.AfterFunc(ctx, func() { out.Close() })
	s := &sshStream{link: k, in: in, out: out, cancel: cancel}
	client := k.client
	s.running.Go(func() {
		s.exit = client.Run(ctx, sshx.Command{Line: l.command(service), Stdin: stdin, Stdout: stdout, Stderr: said})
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
	sent    bool
	exit    error
}

func (s *sshStream) Read(p []byte) (int, error) { return s.out.Read(p) }

// send does not wait, because the server acknowledges while it still reads.
func (s *sshStream) send(request io.Reader) error {
	s.sent = true
	s.running.Go(func() {
		_, err := io.Copy(s.in, request)
		s.in.CloseWithError(err)
	})
	return nil
}

func (s *sshStream) finish() error {
	defer s.cancel()
	if !s.sent {
		s.running.Go(func() {
			_, _ = io.WriteString(s.in, "0000") // asks for nothing; fails if the command is gone
			s.in.Close()
		})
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
