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
	advertisement
	ctx      context.Context
	stream   stream
	in       *pktReader
	messages *messageLog

	advertised bool // the advertisement has been read
	exhausted  bool // no further request can be sent
	reused     bool // the connection was kept from an earlier call, and may be dead
	resumed    bool // the advertisement is a cached one, and may be out of date

	log           *slog.Logger
	started       time.Time
	requests      int
	bytesSent     int64
	bytesReceived int64
}

func (s *Server) newSession(ctx context.Context, service string) *session {
	return &session{
		ctx:      ctx,
		messages: &messageLog{},
		reused:   s.transport.connected(),
		log:      s.log.With("url", s.url.String(), "service", service),
		started:  time.Now(),
	}
}

// resume returns a session that uses the cached advertisement, or nil if there is none.
// Over HTTP each request of version 2 stands alone, so a poll needs only one.
func (s *Server) resume(ctx context.Context) (*session, error) {
	transport, isHTTP := s.transport.(*httpTransport)
	if !isHTTP || s.cached == nil {
		return nil, nil
	}

	c := s.newSession(ctx, UploadPack)
	stream, err := transport.newStream(ctx, s.url, UploadPack, true, c.messages)
	if err != nil {
		return nil, err
	}

	c.stream = stream
	c.in = newPktReader(c)
	c.advertisement = *s.cached
	c.advertised = true
	c.resumed = true

	return c, nil
}

// begin starts a service and reads its advertisement. If a kept connection turns out
// to be dead, it starts again on a new one.
func (s *Server) begin(ctx context.Context, service string, version2 bool) (*session, error) {
	for {
		c := s.newSession(ctx, service)
		err := s.handshake(c, service, version2)
		if err == nil {
			return c, nil
		}

		// A server that allows one command for each connection may refuse the next
		// without a message.
		_, hasMessage := errors.AsType[*ServerMessageError](err)
		refused := hasMessage && !errors.Is(err, sshx.ErrConnectionLost)
		if refused || !s.shouldRedial(c, err) {
			return nil, err
		}
	}
}

func (s *Server) handshake(c *session, service string, version2 bool) error {
	stream, err := s.transport.open(c.ctx, s.url, service, version2, c.messages)
	if err != nil {
		return err
	}

	c.stream = stream
	c.in = newPktReader(c)

	c.advertisement, err = readAdvertisement(c.in)
	if err != nil {
		return c.end(err)
	}
	if c.version2 && !version2 {
		return c.end(errors.New("the server answers in version 2 of Git's protocol, which was not asked for"))
	}

	c.advertised = true

	web, isHTTP := stream.(*httpStream)
	if isHTTP && c.version2 && web.base == httpBase(s.url) {
		s.cached = new(c.advertisement)
	}

	c.log.DebugContext(c.ctx, "gitclone: session begun", "address", s.url.Addr(), "protocol", c.protocol(), "took", time.Since(c.started))

	return nil
}

// shouldRedial reports whether c failed on a kept connection that is gone.
func (s *Server) shouldRedial(c *session, err error) bool {
	if !c.reused || s.transport.connected() || c.ctx.Err() != nil {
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
	c.bytesReceived += int64(n)

	return n, err
}

// send starts a request. In version 0 it is always the last of its stream.
func (c *session) send(request body, last bool) error {
	c.in.in.Reset(c) // over HTTP it may hold the end of the previous reply
	c.in.left = maxList
	c.requests++
	c.bytesSent += request.size()

	more, err := c.stream.send(request, last || !c.version2)
	c.exhausted = !more

	return err
}

// payload strips the side bands, if they are in use.
func (c *session) payload(sideband bool, progress io.Writer) io.Reader {
	if !sideband {
		return c.in.in
	}

	return &sidebandReader{lines: c.in, messages: c.messages, progress: progress}
}

// end finishes the session. It returns err, explained by the server's messages and exit status.
func (c *session) end(err error) error {
	exitErr := c.stream.finish()
	c.log.DebugContext(c.ctx, "gitclone: session ended",
		"requests", c.requests, "bytes_sent", c.bytesSent, "bytes_received", c.bytesReceived,
		"took", time.Since(c.started), "failed", err != nil)

	if err == nil {
		return nil
	}
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}

	return c.explain(err, exitErr)
}

func (c *session) explain(err, exitErr error) error {
	line, sentErrorLine := errors.AsType[errorLine](err)
	if sentErrorLine {
		fmt.Fprintf(c.messages, "\n%s", line)
	}

	_, hasMessage := errors.AsType[*ServerMessageError](err)
	isOurs := errors.Is(err, fault.ErrLimit) || errors.Is(err, fault.ErrIncomplete) || errors.Is(err, errors.ErrUnsupported)
	if hasMessage || isOurs {
		return err
	}

	message := c.messages.String()
	_, commandFailed := errors.AsType[*sshx.ExitError](exitErr)
	serverGaveUp := sentErrorLine || commandFailed || !c.advertised
	if message != "" && serverGaveUp {
		return (&ServerMessageError{Message: message}).typed()
	}

	if exitErr != nil && !errors.Is(exitErr, context.Canceled) {
		err = fmt.Errorf("%w (%w)", exitErr, err)
	}

	// A parser's error quotes what it read, which may hold a credential.
	sanitized := c.messages.sanitize(err.Error())
	if sanitized != err.Error() {
		err = errors.New(sanitized)
	}

	if message != "" {
		return fmt.Errorf("%w; %w", err, &ServerMessageError{Message: message})
	}

	return err
}
