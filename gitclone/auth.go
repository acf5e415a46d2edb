package gitclone

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/transport"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/sshx"
)

// An Auth is a go-git SSH auth method with the policy of package sshx, for one host.
type Auth struct {
	// fmt cannot see into a func, and signers from other packages print their keys.
	config     func() sshx.Config
	user, addr string
}

// NewAuth returns the value for the Auth field of go-git's clone, fetch, pull,
// push and list options. It adds the SHA-2 policy and the host key check, and no more.
// [NewTransport] adds multi_ack, cancellation and typed errors. Only a [Remote] checks
// that all objects arrived.
//
// go-git does the dialling, so NewAuth refuses what go-git would ignore or get wrong:
// DialContext, KeepAlive, a Resolve that leads elsewhere and IPv6 addresses. go-git still
// applies ALL_PROXY and ssh_config's Hostname. A host that has only SHA-1 is refused with
// x/crypto's "no common algorithm", and not with [sshx.ErrSHA1Only].
func NewAuth(url string, c sshx.Config) (*Auth, error) {
	parsed, err := wire.ParseURL(url)
	if err != nil {
		return nil, fmt.Errorf("gitclone: %w", err)
	}
	if err := checkGoGitCanDial(parsed, c); err != nil {
		return nil, wrapError(parsed, err)
	}

	c = parsed.Login(c)
	if _, err := c.ClientConfig(parsed.Addr()); err != nil {
		return nil, wrapError(parsed, err)
	}

	return &Auth{config: func() sshx.Config { return c }, user: c.User, addr: parsed.Addr()}, nil
}

func checkGoGitCanDial(url wire.URL, c sshx.Config) error {
	switch {
	case !url.SSH():
		return errors.New("NewAuth is for SSH URLs; use Open for HTTPS")
	case c.DialContext != nil:
		return errors.New("go-git would ignore DialContext and connect directly; use Open or NewTransport")
	case redirects(c, url.Addr()):
		return errors.New("go-git would ignore Resolve and connect to the URL's host; use Open or NewTransport")
	case c.KeepAlive > 0:
		return errors.New("go-git would ignore KeepAlive; use Open or NewTransport")
	case !goGitReadsAlike(url):
		return errors.New("go-git would not dial this URL's host and port; use Open, or ssh:// with a host name or an IPv4 address")
	}

	return nil
}

// goGitReadsAlike reports whether go-git finds the same host and port in url as we do.
func goGitReadsAlike(url wire.URL) bool {
	endpoint, err := transport.NewEndpoint(url.String())
	if err != nil || endpoint.Protocol != "ssh" {
		return false
	}

	isIPv6 := strings.Contains(endpoint.Host, ":")
	addr := endpoint.Host + ":" + strconv.Itoa(cmp.Or(endpoint.Port, 22))

	return !isIPv6 && strings.EqualFold(addr, url.Addr())
}

// redirects reports whether c would connect to another address than addr.
func redirects(c sshx.Config, addr string) bool {
	if c.Resolve == nil {
		return false
	}
	connect, _, err := c.Resolve(addr)
	return err == nil && connect != addr
}

// Name returns the name of the method, for go-git.
func (a *Auth) Name() string { return "ssh-latchkey" }

// String returns the user and the host.
func (a *Auth) String() string { return a.Name() + " " + a.user + "@" + a.addr }

// ClientConfig is what go-git dials with. Whichever host it then reaches, for a
// submodule perhaps, has to prove a key of the host that a was made for.
func (a *Auth) ClientConfig() (*ssh.ClientConfig, error) {
	if a == nil || a.config == nil {
		return nil, errors.New("gitclone: an Auth must come from NewAuth")
	}
	return a.config().ClientConfig(a.addr)
}
