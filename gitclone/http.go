package gitclone

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/latchkey/latchkey/internal/text"
)

// An httpLink speaks the smart HTTP protocol.
type httpLink struct {
	origin string
	config HTTPConfig
	// Only own presents the client certificate; others serves redirects.
	own, others *http.Transport
}

func newHTTPLink(l location, c HTTPConfig) (link, error) {
	if c.Password != nil && c.Token != nil {
		return nil, errors.New("HTTPConfig has both a Password and a Token; set one")
	}
	if l.userinfo != nil {
		c.User = cmp.Or(c.User, l.userinfo().Username())
		if c.Password == nil && c.Token == nil {
			c.Password = func() (string, error) {
				password, _ := l.userinfo().Password()
				return password, nil
			}
		}
	}
	loopback := l.host == "localhost" || net.ParseIP(l.host).IsLoopback()
	if l.scheme == "http" && (c.Password != nil || c.Token != nil) && !c.AllowCleartext && (!loopback || c.DialContext != nil) {
		return nil, errors.New("http:// would send the credentials unencrypted; use https://, or set HTTPConfig.AllowCleartext")
	}
	var roots *x509.CertPool
	if len(c.CABundle) > 0 {
		if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM(text.Decode(c.CABundle)) {
			return nil, errors.New("HTTPConfig.CABundle holds no PEM certificate")
		}
	}
	newTransport := func() *http.Transport {
		return &http.Transport{DialContext: c.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots}, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: 1 << 20}
	}
	k := &httpLink{origin: l.origin(), config: c, own: newTransport(), others: newTransport()}
	if c.ClientCertificate != nil {
		k.own.TLSClientConfig.GetClientCertificate = c.certificate
	}
	return k, nil
}

func (c HTTPConfig) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	chain, key, err := c.ClientCertificate()
	var pair tls.Certificate
	if err == nil {
		pair, err = tls.X509KeyPair(text.Decode(chain), text.Decode(key))
	}
	if err != nil {
		return nil, fmt.Errorf("HTTPConfig.ClientCertificate: %w", err)
	}
	return &pair, nil
}

// authorization returns the header's value, and the secrets that are in it.
func (c HTTPConfig) authorization() (header string, secrets []string, err error) {
	ask := c.Password
	if c.Token != nil {
		ask = c.Token
	}
	if ask == nil {
		return "", nil, nil
	}
	secret, err := ask()
	if err != nil {
		return "", nil, fmt.Errorf("getting the password or token: %w", err)
	}
	// A token read from a file ends in a newline, which no credential does.
	secret = strings.TrimSpace(string(text.Decode([]byte(secret))))
	if strings.ContainsFunc(secret, unicode.IsControl) {
		return "", nil, errors.New("the password or token holds a line break or another control character")
	}
	if c.Token != nil {
		return "Bearer " + secret, []string{secret}, nil
	}
	basic := base64.StdEncoding.EncodeToString([]byte(cmp.Or(c.User, "git") + ":" + secret))
	return "Basic " + basic, []string{basic, cmp.Or(secret, c.User)}, nil // a token may stand as the user
}

// net/http redials by itself.
func (k *httpLink) connected() bool { return false }

func (k *httpLink) close() {
	k.own.CloseIdleConnections()
	k.others.CloseIdleConnections()
}

func (k *httpLink) open(ctx context.Context, l location, service string, said *transcript) (stream, error) {
	s := &httpStream{link: k, service: service, said: said}
	var err error
	if s.authorization, said.secrets, err = k.config.authorization(); err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancel(ctx)
	response, err := s.do(http.MethodGet, strings.TrimRight(l.String(), "/")+"/info/refs?service="+service, nil, "advertisement")
	if err != nil {
		s.cancel()
		return nil, err
	}
	// The request that follows goes to wherever the redirects led.
	final := *response.URL
	final.RawQuery = ""
	s.base = strings.TrimSuffix(final.String(), "/info/refs")
	return s, nil
}

type httpStream struct {
	link                         *httpLink
	ctx                          context.Context
	cancel                       context.CancelFunc
	service, base, authorization string
	said                         *transcript
	body                         io.ReadCloser
}

// RoundTrip adds credentials below the client, which would carry them along a
// redirect to a subdomain or another port.
func (s *httpStream) RoundTrip(r *http.Request) (*http.Response, error) {
	there, err := location{scheme: r.URL.Scheme}.at(r.URL.Hostname(), httpPort(r.URL))
	if err != nil || there.origin() != s.link.origin {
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

// do sets s.body, and returns the request that was answered.
func (s *httpStream) do(method, target string, body []byte, kind string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(s.ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "git/latchkey") // some servers are smart only to "git/"
	if method == http.MethodPost {
		request.Header.Set("Content-Type", "application/x-"+s.service+"-request")
		request.Header.Set("Accept", "application/x-"+s.service+"-result")
	}
	response, err := (&http.Client{Transport: s, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		s.link.close() // also ends a dial that is still under way
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err // a redirect's URL may hold a token
		}
		if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" && strings.Contains(err.Error(), "certificate") {
			err = because(ErrAuth, "the server wants another client certificate: %w", err)
		}
		return nil, err
	}
	if response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), "application/x-"+s.service+"-"+kind) {
		s.body = response.Body
		return response.Request, nil
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil, errors.New("the reply is not Git's smart HTTP protocol; the URL may be that of a web page or a sign-in form")
	}
	words, _ := io.ReadAll(io.LimitReader(response.Body, maxMessage)) // the status is enough
	said := &ServerError{StatusCode: response.StatusCode, Message: s.said.clean(strings.ReplaceAll(string(words), "\r\n", "\n"))}
	switch response.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNonAuthoritativeInfo: // the last is Azure's sign-in page
		if host := response.Request.URL.Host; host != request.URL.Host {
			return nil, because(ErrAuth, "redirected to %s, where credentials do not follow: %w", s.said.clean(host), said)
		}
		return nil, &cause{ErrAuth, said}
	case http.StatusNotFound:
		return nil, &cause{ErrRepositoryNotFound, said}
	}
	return nil, said
}

func (s *httpStream) Read(p []byte) (int, error) { return s.body.Read(p) }

func (s *httpStream) send(request io.Reader) error {
	// Many servers refuse a body of unknown length.
	body, err := io.ReadAll(request)
	if err != nil {
		return err
	}
	s.drain()
	_, err = s.do(http.MethodPost, s.base+"/"+s.service, body, "result")
	return err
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
