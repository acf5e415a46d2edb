package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/stall"
	"github.com/latchkey/latchkey/sshx"
)

// An httpStream speaks the smart HTTP protocol.
type httpStream struct {
	transport     *httpTransport
	ctx           context.Context
	cancel        context.CancelFunc
	service       string
	base          string // the repository's URL, after redirects
	authorization string
	version2      bool
	messages      *messageLog
	lastURL       *url.URL // of the last request, after redirects
	body          io.ReadCloser
}

func httpBase(l URL) string {
	return strings.TrimRight(l.String(), "/")
}

func (t *httpTransport) newStream(ctx context.Context, l URL, service string, version2 bool, messages *messageLog) (*httpStream, error) {
	s := &httpStream{
		transport: t,
		service:   service,
		base:      httpBase(l),
		version2:  version2,
		messages:  messages,
		body:      http.NoBody,
	}
	s.ctx, s.cancel = context.WithCancel(ctx)

	if err := s.authorize(); err != nil {
		s.cancel()
		return nil, err
	}

	return s, nil
}

func (t *httpTransport) open(ctx context.Context, l URL, service string, version2 bool, messages *messageLog) (stream, error) {
	s, err := t.newStream(ctx, l, service, version2, messages)
	if err != nil {
		return nil, err
	}

	if err := s.do(s.base+"/info/refs?service="+service, nil); err != nil {
		s.cancel()
		return nil, err
	}

	// The requests that follow go to wherever the redirects led.
	final := *s.lastURL
	final.RawQuery = ""
	s.base = strings.TrimSuffix(final.String(), "/info/refs")

	return s, nil
}

func (s *httpStream) authorize() (err error) {
	s.authorization, s.messages.secrets, err = s.transport.authorization(s.ctx)

	return err
}

// RoundTrip adds credentials below the client, which would carry them along a
// redirect to a subdomain or another port.
func (s *httpStream) RoundTrip(r *http.Request) (*http.Response, error) {
	s.lastURL = r.URL

	if !s.transport.isOwn(r.URL) {
		if s.transport.redirects == nil {
			return nil, fmt.Errorf("the server redirected to %s://%s, and HTTPConfig.Transport is only for the URL's own scheme, host and port",
				r.URL.Scheme, s.messages.sanitize(r.URL.Host))
		}

		return s.transport.redirects.RoundTrip(r)
	}

	if s.authorization != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", s.authorization)
	}

	return s.transport.own.RoundTrip(r)
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	next.URL.User = nil

	switch {
	case via[0].Method != http.MethodGet:
		return http.ErrUseLastResponse
	case len(via) >= 10:
		return errors.New("the server redirected ten times")
	case via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("the server redirected from HTTPS to plain HTTP")
	}

	return nil
}

func (s *httpStream) newRequest(target string, post *body) (*http.Request, error) {
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}

	request.Header.Set("User-Agent", "git/latchkey") // some servers speak the smart protocol only to "git/"
	request.Header.Set("Cache-Control", "no-cache")
	if s.version2 {
		request.Header.Set("Git-Protocol", "version=2")
	}

	if post != nil {
		request.Method = http.MethodPost
		request.ContentLength = post.size()
		request.Body = io.NopCloser(post.reader())
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(post.reader()), nil }
		request.Header.Set("Content-Type", "application/x-"+s.service+"-request")
		request.Header.Set("Accept", "application/x-"+s.service+"-result")
	}

	return request, nil
}

// do gets target, or posts to it, and sets s.body.
func (s *httpStream) do(target string, post *body) error {
	request, err := s.newRequest(target, post)
	if err != nil {
		return err
	}

	client := &http.Client{Transport: s, CheckRedirect: checkRedirect}
	response, err := stall.Do(client.Do, request)
	if err != nil {
		s.transport.close() // also ends a dial that is still under way
		return requestError(err)
	}

	contentType := "application/x-" + s.service + "-result"
	if post == nil {
		contentType = "application/x-" + s.service + "-advertisement"
	}

	if response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), contentType) {
		s.body = response.Body
		return nil
	}

	err = responseError(response, s.messages)
	response.Body.Close()

	redirected := !s.transport.isOwn(s.lastURL)
	if redirected && errors.Is(err, sshx.ErrAuth) {
		return fmt.Errorf("redirected to %s, where credentials do not follow: %w", s.messages.sanitize(s.lastURL.Host), err)
	}

	// Hosted servers answer 404 for a private repository.
	challenged := errors.Is(err, sshx.ErrAuth) || errors.Is(err, fault.ErrRepositoryNotFound)
	if redirected || !challenged || !s.transport.awaitChallenge {
		return err
	}

	s.transport.awaitChallenge = false
	if err := s.authorize(); err != nil {
		return err
	}

	return s.do(target, post)
}

// requestError explains a request that got no response.
func requestError(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // a redirect's URL may hold a token
	}

	// crypto/tls does not export the alerts that it receives.
	alert, ok := errors.AsType[*net.OpError](err)
	if ok && alert.Op == "remote error" && strings.Contains(err.Error(), "certificate") {
		return errs.Newf(sshx.ErrAuth, "the server wants another client certificate: %w", err)
	}

	return err
}

// responseError explains a response that is not the one asked for.
func responseError(response *http.Response, messages *messageLog) error {
	if response.StatusCode == http.StatusOK {
		return errors.New("the reply is not Git's smart HTTP protocol; the URL may be that of a web page or a sign-in form")
	}

	message, _ := io.ReadAll(io.LimitReader(response.Body, maxMessage)) // the status is enough
	serverErr := &ServerMessageError{
		StatusCode: response.StatusCode,
		Message:    messages.sanitize(string(message)),
		RetryAfter: retryAfter(response.Header, time.Now()),
	}

	return serverErr.typed()
}

// retryAfter returns how long the server asks us to wait, or zero. Dates count from the
// server's own clock where it gives that.
func retryAfter(header http.Header, now time.Time) time.Duration {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		now = date
	}

	until, ok := retryTime(header, now)
	if !ok {
		return 0
	}

	return max(until.Sub(now).Round(time.Second), time.Second)
}

// retryTime reads Retry-After, or else the end of GitHub's rate limit.
func retryTime(header http.Header, now time.Time) (time.Time, bool) {
	if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 31); err == nil {
		return now.Add(time.Duration(seconds) * time.Second), true
	}
	if until, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return until, true
	}

	reset, err := strconv.ParseUint(header.Get("X-RateLimit-Reset"), 10, 40)
	exhausted := header.Get("X-RateLimit-Remaining") == "0"

	return time.Unix(int64(reset), 0), err == nil && exhausted
}

func (s *httpStream) Read(p []byte) (int, error) {
	return s.body.Read(p)
}

func (s *httpStream) send(request body, _ bool) (more bool, err error) {
	if request.once != nil { // many servers refuse a body of unknown length
		all, err := io.ReadAll(request.reader())
		if err != nil {
			return false, err
		}
		request = body{head: string(all)}
	}

	s.drain()

	// A server that answered in version 0 may still pass the header on to git.
	firstLine := request.head[min(4, len(request.head)):]
	s.version2 = s.version2 && strings.HasPrefix(firstLine, "command=")

	return true, s.do(s.base+"/"+s.service, &request)
}

// drain reads to the end of a reply, so that its connection can be used again.
func (s *httpStream) drain() {
	timeout := time.AfterFunc(exitGrace, s.cancel)
	defer timeout.Stop()

	_, _ = io.CopyN(io.Discard, s.body, maxMessage)
	s.body.Close()
}

func (s *httpStream) finish() error {
	s.drain()
	s.cancel()

	return nil
}
