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
// push and list options. It refuses what go-git's dialer would ignore or get
// wrong: DialContext, KeepAlive, a Resolve that leads elsewhere and IPv6
// addresses. [Open] takes them all.
//
// It carries the SHA-2 policy and the host check, and no more. The rest stays
// go-git's: no multi_ack, no context during the handshake, no check that the
// objects arrived, and x/crypto's errors in place of [sshx.ErrSHA1Only] and
// [ErrAuth]. [NewTransport] cures all but the third.
func NewAuth(url string, c sshx.Config) (*Auth, error) {
	l, err := wire.ParseURL(url)
	if err != nil {
		return nil, fmt.Errorf("gitclone: %w", err)
	}
	theirs, unread := transport.NewEndpoint(l.String())
	switch {
	case !l.SSH():
		err = errors.New("NewAuth is for SSH URLs; use Open for HTTPS")
	case c.DialContext != nil:
		err = errors.New("go-git would ignore DialContext and connect directly; use Open or NewTransport")
	case redirects(c, l.Addr()):
		err = errors.New("go-git would ignore Resolve and connect to the URL's host; use Open or NewTransport")
	case c.KeepAlive > 0:
		err = errors.New("go-git would ignore KeepAlive; use Open or NewTransport")
	case unread != nil || theirs.Protocol != "ssh" || !strings.EqualFold(theirs.Host+":"+strconv.Itoa(cmp.Or(theirs.Port, 22)), l.Addr()) || strings.Contains(theirs.Host, ":"):
		err = errors.New("go-git would not dial this URL's host and port; use Open, or ssh:// with a host name or an IPv4 address")
	default:
		c = l.Login(c)
		_, err = c.ClientConfig(l.Addr())
	}
	if err != nil {
		return nil, failure(l, err)
	}
	return &Auth{config: func() sshx.Config { return c }, user: c.User, addr: l.Addr()}, nil
}

// redirects says whether c would connect to another address than addr.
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
