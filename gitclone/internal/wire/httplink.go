package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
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
	DialContext       sshx.DialFunc
	AllowCleartext    bool
	Transport         http.RoundTripper
}

// An httpLink holds the connections and the credentials for one origin.
type httpLink struct {
	origin  string
	options HTTPOptions
	// Only own presents the client certificate. others serves redirects, and is nil
	// if own is the caller's, which may add credentials.
	own, others http.RoundTripper
	// withheld keeps back a user without a password until the server asks, as git does.
	// It may be a token, or only a name, which Gitea would take for a failed login.
	withheld bool
}

func newHTTPLink(l URL, o HTTPOptions) (link, error) {
	if o.Password != nil && o.Token != nil {
		return nil, errors.New("HTTPConfig has both a Password and a Token; set one")
	}
	k := &httpLink{origin: l.Origin()}
	if l.userinfo != nil {
		o.User = cmp.Or(o.User, l.userinfo().Username())
		if password, _ := l.userinfo().Password(); o.Password == nil && o.Token == nil {
			o.Password, k.withheld = func() (string, error) { return password, nil }, password == ""
		}
	}
	loopback := (l.host == "localhost" || net.ParseIP(l.host).IsLoopback()) && o.DialContext == nil && o.Transport == nil
	switch exposed, secret := l.scheme == "http" && !o.AllowCleartext && !loopback, o.Password != nil || o.Token != nil; {
	case exposed && secret:
		return nil, errors.New("http:// would send the credentials unencrypted; use https://, or set HTTPConfig.AllowCleartext")
	case !exposed && !secret && o.User != "":
		o.Password, k.withheld = func() (string, error) { return "", nil }, true
	}
	if k.options, k.own = o, o.Transport; o.Transport != nil {
		return k, o.checkVoid()
	}
	var roots *x509.CertPool
	if len(o.CABundle) > 0 {
		if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM(text.Decode(o.CABundle)) {
			return nil, errors.New("HTTPConfig.CABundle holds no PEM certificate")
		}
	}
	newTransport := func() *http.Transport {
		return &http.Transport{DialContext: o.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots}, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: 1 << 20}
	}
	own := newTransport()
	if o.ClientCertificate != nil {
		own.TLSClientConfig.GetClientCertificate = o.certificate
	}
	k.own, k.others = own, newTransport()
	return k, nil
}

// checkVoid refuses the settings that the caller's transport would pass over.
func (o HTTPOptions) checkVoid() error {
	var void []string
	if len(o.CABundle) > 0 {
		void = append(void, "CABundle")
	}
	if o.ClientCertificate != nil {
		void = append(void, "ClientCertificate")
	}
	if o.DialContext != nil {
		void = append(void, "DialContext")
	}
	if void == nil {
		return nil
	}
	return fmt.Errorf("HTTPConfig.Transport would ignore %s; set that in the transport", strings.Join(void, " and "))
}

func (o HTTPOptions) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	chain, key, err := o.ClientCertificate()
	var pair tls.Certificate
	if err == nil {
		pair, err = tls.X509KeyPair(text.Decode(chain), text.Decode(key))
	}
	if err != nil {
		return nil, fmt.Errorf("HTTPConfig.ClientCertificate: %w", err)
	}
	return &pair, nil
}

func (k *httpLink) isOwn(u *url.URL) bool {
	there, err := URL{scheme: u.Scheme}.at(u.Hostname(), httpPort(u))
	return err == nil && there.Origin() == k.origin
}

// authorization returns the header's value, and the secrets that are in it.
func (k *httpLink) authorization(ctx context.Context) (header string, secrets []string, err error) {
	o := k.options
	ask := o.Password
	if o.Token != nil {
		ask = o.Token
	}
	if ask == nil || k.withheld {
		return "", nil, nil
	}
	secret, err := within(ctx, ask)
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
	return "Basic " + basic, []string{basic, cmp.Or(secret, o.User)}, nil // a token may stand as the user
}

// within stops waiting for ask, which takes no context, when ctx ends.
func within(ctx context.Context, ask func() (string, error)) (string, error) {
	var secret string
	done := make(chan error, 1)
	go func() {
		var err error
		secret, err = ask()
		done <- err
	}()
	select {
	case err := <-done:
		return secret, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// close leaves the caller's transport alone.
func (k *httpLink) close() {
	if k.others != nil {
		k.own.(*http.Transport).CloseIdleConnections()
		k.others.(*http.Transport).CloseIdleConnections()
	}
}
