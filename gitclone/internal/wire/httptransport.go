package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
)

// HTTPOptions has the fields of gitclone.HTTPConfig, which documents them.
type HTTPOptions struct {
	User              string
	Password          func() (string, error)
	Token             func() (string, error)
	ClientCertificate func() (certificate, key []byte, err error)
	CABundle          []byte
	SystemRoots       bool
	Proxy             func(*http.Request) (*url.URL, error)
	DialContext       sshx.DialFunc
	AllowCleartext    bool
	Transport         http.RoundTripper
}

// An httpTransport holds the connections and the credentials for one origin.
type httpTransport struct {
	origin  string
	options HTTPOptions
	// own serves the origin, and alone presents the client certificate.
	own http.RoundTripper
	// redirects serves other origins. It is nil if own is the caller's, which may add credentials.
	redirects http.RoundTripper
	// awaitChallenge holds back a user without a password until the server asks, as git
	// does. It may be a token, or only a name, which Gitea would take for a failed login.
	awaitChallenge bool
}

var errCleartext = errors.New("http:// would send the credentials unencrypted; use https://, or set HTTPConfig.AllowCleartext")

func newHTTPTransport(l URL, o HTTPOptions) (transport, error) {
	t := &httpTransport{origin: l.Origin(), options: o}
	if err := t.setCredentials(l); err != nil {
		return nil, err
	}

	if o.Transport != nil {
		t.own = o.Transport
		return t, o.checkUnused()
	}

	roots, err := o.roots()
	if err != nil {
		return nil, err
	}

	own := o.newTransport(roots)
	if o.ClientCertificate != nil {
		own.TLSClientConfig.GetClientCertificate = o.certificate
	}

	t.own = own
	t.redirects = o.newTransport(roots)

	return t, nil
}

// setCredentials merges the URL's user and password into the options.
func (t *httpTransport) setCredentials(l URL) error {
	o := &t.options
	if o.Password != nil && o.Token != nil {
		return errors.New("HTTPConfig has both a Password and a Token; set one")
	}

	if l.userinfo != nil {
		o.User = cmp.Or(o.User, l.userinfo().Username())
		if !o.hasSecret() {
			password, _ := l.userinfo().Password()
			t.setPassword(password)
		}
	}

	staysOnMachine := isLoopback(l.host) && o.DialContext == nil && o.Transport == nil
	exposed := l.scheme == "http" && !o.AllowCleartext && !staysOnMachine

	if exposed && o.hasSecret() {
		return errCleartext
	}
	if !exposed && !o.hasSecret() && o.User != "" {
		t.setPassword("")
	}

	return nil
}

func (t *httpTransport) setPassword(password string) {
	t.options.Password = func() (string, error) { return password, nil }
	t.awaitChallenge = password == ""
}

func (o HTTPOptions) hasSecret() bool {
	return o.Password != nil || o.Token != nil
}

// roots returns the certificates to trust, or nil for the system's alone.
func (o HTTPOptions) roots() (*x509.CertPool, error) {
	if len(o.CABundle) == 0 {
		return nil, nil
	}

	roots := x509.NewCertPool()
	if o.SystemRoots {
		system, err := x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("HTTPConfig.SystemRoots: %w", err)
		}
		roots = system
	}

	if !roots.AppendCertsFromPEM(text.Decode(o.CABundle)) {
		return nil, errors.New("HTTPConfig.CABundle holds no PEM certificate")
	}

	return roots, nil
}

func (o HTTPOptions) newTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		Proxy:                  o.proxyFor,
		DialContext:            o.DialContext,
		TLSClientConfig:        &tls.Config{RootCAs: roots},
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 1 << 20,
	}
}

// proxyFor keeps a proxy from reading credentials that were meant to stay on loopback.
func (o HTTPOptions) proxyFor(r *http.Request) (*url.URL, error) {
	if o.Proxy == nil {
		return nil, nil
	}

	proxy, err := o.Proxy(r)
	if err != nil {
		return nil, fmt.Errorf("HTTPConfig.Proxy: %w", err)
	}

	readable := r.URL.Scheme == "http" && r.Header.Get("Authorization") != ""
	if proxy != nil && readable && !o.AllowCleartext {
		return nil, errCleartext
	}

	return proxy, nil
}

// checkUnused refuses the settings that the caller's transport would ignore.
func (o HTTPOptions) checkUnused() error {
	var unused []string
	if len(o.CABundle) > 0 {
		unused = append(unused, "CABundle")
	}
	if o.ClientCertificate != nil {
		unused = append(unused, "ClientCertificate")
	}
	if o.DialContext != nil {
		unused = append(unused, "DialContext")
	}
	if o.Proxy != nil {
		unused = append(unused, "Proxy")
	}

	if len(unused) == 0 {
		return nil
	}

	return fmt.Errorf("HTTPConfig.Transport would ignore %s; set that in the transport", strings.Join(unused, " and "))
}

func (o HTTPOptions) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	chain, key, err := o.ClientCertificate()
	if err != nil {
		return nil, fmt.Errorf("HTTPConfig.ClientCertificate: %w", err)
	}

	pair, err := tls.X509KeyPair(text.Decode(chain), text.Decode(key))
	if err != nil {
		return nil, fmt.Errorf("HTTPConfig.ClientCertificate: %w", err)
	}

	return &pair, nil
}

// isOwn reports whether u has the scheme, host and port that the credentials are for.
func (t *httpTransport) isOwn(u *url.URL) bool {
	return originOf(u) == t.origin
}

// authorization returns the value of the Authorization header, and the secrets in it.
func (t *httpTransport) authorization(ctx context.Context) (header string, secrets []string, err error) {
	o := t.options
	if !o.hasSecret() || t.awaitChallenge {
		return "", nil, nil
	}

	getSecret := o.Password
	if o.Token != nil {
		getSecret = o.Token
	}

	secret, err := callWithContext(ctx, getSecret)
	if err != nil {
		return "", nil, fmt.Errorf("getting the password or token: %w", err)
	}

	// A token read from a file ends in a newline, which no credential does.
	secret = strings.TrimSpace(string(text.Decode([]byte(secret))))
	if strings.ContainsFunc(secret, unicode.IsControl) {
		return "", nil, errors.New("the password or token holds a line break or another control character")
	}

	if o.Token != nil {
		return "Bearer " + secret, []string{secret}, nil
	}

	basic := base64.StdEncoding.EncodeToString([]byte(cmp.Or(o.User, "git") + ":" + secret))

	return "Basic " + basic, []string{basic, cmp.Or(secret, o.User)}, nil // the user may be a token
}

// callWithContext stops waiting for f, which takes no context, when ctx ends.
func callWithContext(ctx context.Context, f func() (string, error)) (string, error) {
	var secret string
	done := make(chan error, 1)
	go func() {
		var err error
		secret, err = f()
		done <- err
	}()

	select {
	case err := <-done:
		return secret, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// connected is always false, because net/http redials by itself.
func (t *httpTransport) connected() bool {
	return false
}

// close leaves the caller's transport alone.
func (t *httpTransport) close() {
	if t.redirects != nil {
		t.own.(*http.Transport).CloseIdleConnections()
		t.redirects.(*http.Transport).CloseIdleConnections()
	}
}
