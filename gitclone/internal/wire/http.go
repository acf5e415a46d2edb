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
	"github.com/latchkey/latchkey/sshx"
)

// net/http redials by itself.
func (k *httpLink) connected() bool { return false }

func httpBase(l URL) string { return strings.TrimRight(l.String(), "/") }

func (k *httpLink) newStream(ctx context.Context, l URL, service string, version2 bool, said *transcript) (*httpStream, error) {
	s := &httpStream{link: k, service: service, base: httpBase(l), version2: version2, said: said, body: http.NoBody}
	s.ctx, s.cancel = context.WithCancel(ctx)
	if err := s.authorize(); err != nil {
		s.cancel()
		return nil, err
	}
	return s, nil
}

func (k *httpLink) open(ctx context.Context, l URL, service string, version2 bool, said *transcript) (stream, error) {
	s, err := k.newStream(ctx, l, service, version2, said)
	if err != nil {
		return nil, err
	}
	if err := s.do(s.base+"/info/refs?service="+service, nil); err != nil {
		s.cancel()
		return nil, err
	}
	// The requests that follow go to wherever the redirects led.
	final := *s.reached
	final.RawQuery = ""
	s.base = strings.TrimSuffix(final.String(), "/info/refs")
	return s, nil
}

// An httpStream speaks the smart HTTP protocol.
type httpStream struct {
	link                         *httpLink
	ctx                          context.Context
	cancel                       context.CancelFunc
	service, base, authorization string
	version2                     bool
	said                         *transcript
	reached                      *url.URL // by the last request
	body                         io.ReadCloser
}

func (s *httpStream) authorize() (err error) {
	s.authorization, s.said.secrets, err = s.link.authorization(s.ctx)
	return err
}

// RoundTrip adds credentials below the client, which would carry them along a
// redirect to a subdomain or another port.
func (s *httpStream) RoundTrip(r *http.Request) (*http.Response, error) {
	s.reached = r.URL
	if !s.link.isOwn(r.URL) {
		if s.link.others == nil {
			return nil, fmt.Errorf("the server redirected to %s://%s, and HTTPConfig.Transport is only for the URL's own scheme, host and port", r.URL.Scheme, s.said.clean(r.URL.Host))
		}
		return s.link.others.RoundTrip(r)
	}
	if s.authorization != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", s.authorization)
	}
	return s.link.own.RoundTrip(r)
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
	request.Header.Set("User-Agent", "git/latchkey") // some servers are smart only to "git/"
	request.Header.Set("Cache-Control", "no-cache")
	if s.version2 {
		request.Header.Set("Git-Protocol", "version=2")
	}
	if post != nil {
		request.Method, request.ContentLength, request.Body = http.MethodPost, post.size(), io.NopCloser(post.reader())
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
	response, err := (&http.Client{Transport: s, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		s.link.close() // also ends a dial that is still under way
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err // a redirect's URL may hold a token
		}
		if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" && strings.Contains(err.Error(), "certificate") {
			err = fault.Because(sshx.ErrAuth, "the server wants another client certificate: %w", err)
		}
		return err
	}
	kind := "application/x-" + s.service + "-result"
	if post == nil {
		kind = "application/x-" + s.service + "-advertisement"
	}
	if response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), kind) {
		s.body = response.Body
		return nil
	}
	err = s.refusal(response)
	response.Body.Close()
	switch elsewhere := !s.link.isOwn(s.reached); {
	case elsewhere && errors.Is(err, sshx.ErrAuth):
		return fmt.Errorf("redirected to %s, where credentials do not follow: %w", s.said.clean(s.reached.Host), err)
	case !elsewhere && s.link.withheld && (errors.Is(err, sshx.ErrAuth) || errors.Is(err, fault.ErrRepositoryNotFound)):
		s.link.withheld = false
		if err := s.authorize(); err != nil {
			return err
		}
		return s.do(target, post)
	}
	return err
}

func (s *httpStream) refusal(response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return errors.New("the reply is not Git's smart HTTP protocol; the URL may be that of a web page or a sign-in form")
	}
	words, _ := io.ReadAll(io.LimitReader(response.Body, maxMessage)) // the status is enough
	return (&SaidError{StatusCode: response.StatusCode, Message: s.said.clean(string(words)), RetryAfter: retryAfter(response.Header, time.Now())}).typed()
}

// retryAfter reads Retry-After, or else the end of GitHub's rate limit. Dates count
// from the server's own clock where it gives that.
func retryAfter(header http.Header, now time.Time) time.Duration {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		now = date
	}
	until, err := http.ParseTime(header.Get("Retry-After"))
	if seconds, bad := strconv.ParseUint(header.Get("Retry-After"), 10, 31); bad == nil {
		until, err = now.Add(time.Duration(seconds)*time.Second), nil
	}
	if reset, bad := strconv.ParseUint(header.Get("X-RateLimit-Reset"), 10, 40); err != nil && bad == nil && header.Get("X-RateLimit-Remaining") == "0" {
		until, err = time.Unix(int64(reset), 0), nil
	}
	if err != nil {
		return 0
	}
	return max(until.Sub(now).Round(time.Second), time.Second)
}

func (s *httpStream) Read(p []byte) (int, error) { return s.body.Read(p) }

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
	s.version2 = s.version2 && strings.HasPrefix(request.head[min(4, len(request.head)):], "command=")
	return true, s.do(s.base+"/"+s.service, &request)
}

// drain reads to the end of a reply, so that its connection can be used again.
func (s *httpStream) drain() {
	defer time.AfterFunc(exitGrace, s.cancel).Stop()
	_, _ = io.CopyN(io.Discard, s.body, maxMessage)
	s.body.Close()
}

func (s *httpStream) finish() error {
	s.drain()
	s.cancel()
	return nil
}
