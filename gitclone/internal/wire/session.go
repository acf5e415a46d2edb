package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/sshx"
)

// A session is one run of a service.
type session struct {
	greeting
	ctx    context.Context
	stream stream
	in     *lines
	said   *transcript
	// greeted is set once the greeting is read, and spent once no request can follow.
	greeted, spent bool
	// reused says that the connection was kept from earlier, and may have been dead.
	reused bool
	// resumed says that the greeting is one from earlier, and may be out of date.
	resumed bool

	log            *slog.Logger
	started        time.Time
	requests       int
	sent, received int64
}

func (s *Server) newSession(ctx context.Context, service string) *session {
	return &session{
		ctx: ctx, said: &transcript{}, reused: s.link.connected(),
		log: s.log.With("url", s.url.String(), "service", service), started: time.Now(),
	}
}

// resume returns a session that goes without a greeting, or nil. Over HTTP each request
// of version 2 stands alone, so a poll needs only one.
func (s *Server) resume(ctx context.Context) (*session, error) {
	k, ok := s.link.(*httpLink)
	if !ok || s.greeted == nil {
		return nil, nil
	}
	c := s.newSession(ctx, UploadPack)
	stream, err := k.newStream(ctx, s.url, UploadPack, true, c.said)
	if err != nil {
		return nil, err
	}
	c.stream, c.in, c.greeting, c.greeted, c.resumed = stream, newLines(c), *s.greeted, true, true
	return c, nil
}

// begin starts a service and reads its greeting. If a kept connection turns out to
// be dead, it starts again on a new one.
func (s *Server) begin(ctx context.Context, service string, version2 bool) (*session, error) {
	for {
		c := s.newSession(ctx, service)
		var err error
		if c.stream, err = s.link.open(ctx, s.url, service, version2, c.said); err == nil {
			c.in = newLines(c)
			if c.greeting, err = readGreeting(c.in); err == nil && c.version2 && !version2 {
				err = errors.New("the server answers in version 2 of Git's protocol, which was not asked for")
			} else if err == nil {
				c.greeted = true
				if web, ok := c.stream.(*httpStream); ok && c.version2 && web.base == httpBase(s.url) {
					s.greeted = new(c.greeting)
				}
				c.log.DebugContext(ctx, "gitclone: session begun", "address", s.url.Addr(), "protocol", c.protocol(), "took", time.Since(c.started))
				return c, nil
			}
			err = c.end(err)
		}
		// A server that allows one command a connection may also just refuse the next.
		_, said := errors.AsType[*SaidError](err)
		if said && !errors.Is(err, sshx.ErrConnectionLost) || !s.redial(c, err) {
			return nil, err
		}
	}
}

// redial says whether c failed on a kept connection that is gone.
func (s *Server) redial(c *session, err error) bool {
	if !c.reused || s.link.connected() || c.ctx.Err() != nil {
		return false
	}
	c.log.InfoContext(c.ctx, "gitclone: the kept connection is gone; dialling again", "cause", err.Error())
	return true
}

func (c *session) protocol() int {
	if c.version2 {
		return 2
	}
	return 0
}

func (c *session) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	c.received += int64(n)
	return n, err
}

// send starts a request. In version 0 it is always the last of its stream.
func (c *session) send(request body, last bool) error {
	c.in.in.Reset(c) // over HTTP it may hold the end of the last reply
	c.in.left = maxList
	c.requests++
	c.sent += request.size()
	more, err := c.stream.send(request, last || !c.version2)
	c.spent = !more
	return err
}

// payload strips the side bands, if they are in use.
func (c *session) payload(banded bool, progress io.Writer) io.Reader {
	if !banded {
		return c.in.in
	}
	return &bands{lines: c.in, said: c.said, progress: progress}
}

// end finishes the session, and explains err by what the server said and did.
func (c *session) end(err error) error {
	exit := c.stream.finish()
	c.log.DebugContext(c.ctx, "gitclone: session ended", "requests", c.requests, "bytes_sent", c.sent, "bytes_received", c.received, "took", time.Since(c.started), "failed", err != nil)
	if err == nil {
		return nil
	}
	line, refused := errors.AsType[errorLine](err)
	if refused {
		fmt.Fprintf(c.said, "\n%s", line)
	}
	_, failed := errors.AsType[*sshx.ExitError](exit)
	_, explained := errors.AsType[*SaidError](err)
	words := c.said.String()
	switch {
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case explained || errors.Is(err, fault.ErrLimit) || errors.Is(err, fault.ErrIncomplete) || errors.Is(err, errors.ErrUnsupported):
		return err
	case words != "" && (refused || failed || !c.greeted):
		return (&SaidError{Message: words}).typed()
	case exit != nil && !errors.Is(exit, context.Canceled):
		err = fmt.Errorf("%w (%w)", exit, err)
	}
	if clean := c.said.clean(err.Error()); clean != err.Error() {
		err = errors.New(clean) // errors quote what they read
	}
	if words != "" {
		return fmt.Errorf("%w; %w", err, &SaidError{Message: words})
	}
	return err
}
