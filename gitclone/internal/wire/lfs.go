package wire

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/stall"
	"github.com/latchkey/latchkey/sshx"
)

// A Link is an HTTP address that a Git LFS server gave out, with the headers to send there.
type Link struct {
	Href   string            `json:"href"`
	Header map[string]string `json:"header"`
}

// An HTTPRequest is one request to a [Link].
type HTTPRequest struct {
	Link
	Method      string
	ContentType string
	Accept      string
	Body        *io.SectionReader // nil for none
}

// LFSEndpoint returns the address of the repository's Git LFS API. operation is download or upload.
func (s *Server) LFSEndpoint(ctx context.Context, operation string) (Link, error) {
	if !s.url.SSH() {
		return Link{Href: strings.TrimSuffix(httpBase(s.url), ".git") + ".git/info/lfs"}, nil
	}

	reused := s.transport.connected()
	link, err := s.authenticateLFS(ctx, operation)

	keptConnectionGone := reused && !s.transport.connected()
	if err != nil && keptConnectionGone && ctx.Err() == nil {
		return s.authenticateLFS(ctx, operation)
	}

	return link, err
}

func (s *Server) authenticateLFS(ctx context.Context, operation string) (Link, error) {
	c := s.newSession(ctx, "git-lfs-authenticate")
	stream, err := s.transport.(*sshTransport).start(ctx, sshx.Command{
		Line:   s.url.command("git-lfs-authenticate") + " " + operation,
		Stderr: c.messages,
	})
	if err != nil {
		return Link{}, err
	}

	c.stream = stream
	stream.write(strings.NewReader(""), true)

	// The decoder's error is left out, because it may quote a token.
	var link Link
	if json.NewDecoder(io.LimitReader(c, maxMessage)).Decode(&link) != nil || link.Href == "" {
		err = errors.New("git-lfs-authenticate gave no address")
	}

	return link, c.end(err)
}

// PrepareHTTP makes [Server.Do] ready. The repository's credentials serve only an HTTP URL,
// so beside an SSH one it keeps just the route and the trusted certificates.
func (s *Server) PrepareHTTP() error {
	if s.web != nil {
		return nil
	}

	if own, isHTTP := s.transport.(*httpTransport); isHTTP {
		s.web = own
		return nil
	}

	o := s.httpOptions
	web, err := newHTTPTransport(s.url, HTTPOptions{
		CABundle:       o.CABundle,
		SystemRoots:    o.SystemRoots,
		Proxy:          o.Proxy,
		DialContext:    o.DialContext,
		AllowCleartext: o.AllowCleartext,
	})
	if err != nil {
		return err
	}

	s.web = web.(*httpTransport)

	return nil
}

// AnswerChallenge reports whether a request that failed with err is worth sending again,
// because a user without a password was held back. No other request may be under way.
func (s *Server) AnswerChallenge(err error) bool {
	challenged := errors.Is(err, sshx.ErrAuth) || errors.Is(err, fault.ErrRepositoryNotFound)
	if !challenged || !s.web.awaitChallenge {
		return false
	}
	s.web.awaitChallenge = false

	return true
}

// Do sends a request, and returns the body of a successful response. The link's headers go only
// to its own scheme, host and port, and the repository's credentials only to the repository's.
// It is safe for concurrent use.
func (s *Server) Do(ctx context.Context, r HTTPRequest) (io.ReadCloser, error) {
	request, err := s.newLinkRequest(ctx, r)
	if err != nil {
		return nil, err
	}

	stream, err := s.web.newStream(ctx, s.url, "", false, &messageLog{})
	if err != nil {
		return nil, err
	}
	defer stream.cancel() // it only authorizes and routes

	for _, value := range r.Header {
		if _, token, hasScheme := strings.Cut(value, " "); hasScheme {
			stream.messages.secrets = append(stream.messages.secrets, token)
		}
	}

	client := &http.Client{Transport: linkRoundTripper{stream: stream, link: r.Link, origin: originOf(request.URL)}, CheckRedirect: checkRedirect}
	response, err := stall.Do(client.Do, request)
	if err != nil {
		return nil, requestError(err)
	}

	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, responseError(response, stream.messages)
	}

	return response.Body, nil
}

func (s *Server) newLinkRequest(ctx context.Context, r HTTPRequest) (*http.Request, error) {
	// No error repeats the address, which may hold a token.
	request, err := http.NewRequestWithContext(ctx, r.Method, r.Href, nil)
	if err != nil || originOf(request.URL) == "" {
		return nil, errors.New("the server gave an address for Git LFS that is not an HTTP URL")
	}

	if request.URL.Scheme == "http" && !s.mayUseCleartext(request.URL) {
		return nil, errs.Newf(errCleartext, "the server gave an http:// address for Git LFS; to use it, set HTTPConfig.AllowCleartext")
	}

	request.Header.Set("User-Agent", "git-lfs/latchkey")
	if r.Accept != "" {
		request.Header.Set("Accept", r.Accept)
	}

	if r.Body != nil {
		request.Header.Set("Content-Type", r.ContentType)
		request.ContentLength = r.Body.Size()
		request.GetBody = func() (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(r.Body, 0, r.Body.Size())), nil
		}
		request.Body, _ = request.GetBody()
	}

	return request, nil
}

// mayUseCleartext allows http:// to the repository's own address, and from loopback to loopback.
func (s *Server) mayUseCleartext(u *url.URL) bool {
	o := s.web.options
	staysOnMachine := isLoopback(s.url.host) && isLoopback(u.Hostname()) && o.DialContext == nil

	return o.AllowCleartext || s.web.isOwn(u) || staysOnMachine
}

func isLoopback(host string) bool {
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// originOf returns the scheme, host and port of an HTTP URL, or nothing for any other.
func originOf(u *url.URL) string {
	parsed, err := URL{scheme: u.Scheme}.withAddress(u.Hostname(), httpPort(u))
	otherScheme := u.Scheme != "http" && u.Scheme != "https"
	if err != nil || otherScheme {
		return ""
	}

	return parsed.Origin()
}

// A linkRoundTripper adds a link's headers below the client, which would carry them along a redirect.
type linkRoundTripper struct {
	stream *httpStream
	link   Link
	origin string
}

func (t linkRoundTripper) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Del("Referer") // the address before a redirect may hold a token

	if originOf(r.URL) == t.origin {
		for name, value := range t.link.Header {
			r.Header.Set(name, value)
		}
	}

	if r.Header.Get("Authorization") != "" {
		t.stream.authorization = ""
	}

	return t.stream.RoundTrip(r)
}
