package neutron

import (
	"errors"
	"fmt"
	"net/http"
)

const maxRedirects = 10

var errRedirect = errors.New("a redirect is not followed")

// SameServer is an http.Client's CheckRedirect. net/http would hand a password in
// the body, or the X-Auth-Token header, to whichever server a redirect names.
func SameServer(next *http.Request, via []*http.Request) error {
	from := via[len(via)-1].URL
	to := next.URL

	sameServer := to.Scheme == from.Scheme && to.Host == from.Host
	upgraded := from.Scheme == "http" && to.Scheme == "https" && to.Hostname() == from.Hostname()

	switch {
	case !sameServer && !upgraded:
		return fmt.Errorf("%w to another server, %q; if you trust that one, configure its address", errRedirect, to.Scheme+"://"+to.Host)
	case len(via) >= maxRedirects:
		return fmt.Errorf("%w after %d others", errRedirect, maxRedirects)
	}

	return nil
}
