package gitclone

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/sshx"
)

// A Config says how to reach a repository. The URL decides whether SSH or HTTP is used.
// Nothing is read from the environment or from the user's git config.
type Config struct {
	// SSH is the login. A user in the URL overrides SSH.User, and with neither the
	// user is "git". An sshd that is busy with other logins turns connections away;
	// gitclone then dials again for about 7 seconds.
	SSH sshx.Config
	// PreferSSHUser makes SSH.User override a user in the URL, as go-git's auth methods do.
	PreferSSHUser bool
	HTTP          HTTPConfig
	// IdleTimeout is how long a connection is kept after a call. Zero means 5 minutes.
	IdleTimeout time.Duration
	// KeepLFSPointers makes Read and Edit return the pointer of a file in Git LFS, and not
	// download its content.
	//
	// Git LFS always uses HTTP. Beside an SSH URL it takes CABundle, SystemRoots, Proxy,
	// DialContext and AllowCleartext from HTTP, and only the token that the server hands out.
	// A repository whose .lfsconfig names another server gives [errors.ErrUnsupported].
	KeepLFSPointers bool
	// MaxMemory bounds what a call that works in memory takes in. For a call without
	// a clone that is the compressed objects and, apart from those, the files
	// returned, those in Git LFS included. For a clone in memory it is the unpacked
	// objects and, apart from those, the files. Zero means 1 GiB.
	MaxMemory int64
	// Logger gets addresses, protocol versions, requests, bytes and times at
	// Debug, and retries and waits at Info. It never gets a secret or a file's
	// content. It also serves SSH if SSH.Logger is nil. Nil is silent.
	Logger *slog.Logger `json:"-"`
}

// An HTTPConfig says how to reach an https:// or http:// URL. Its secrets are
// funcs, so that printing cannot show them, and are asked for at each use, so
// that they can expire.
//
// Credentials go only to the URL's own scheme, host and port. A redirect or a submodule
// elsewhere is fetched without them. If the context has no deadline, a server that
// sends nothing for 2 minutes is given up.
type HTTPConfig struct {
	// User and Password are basic authentication, which is also how hosted servers
	// take a personal access token. They override a user and password in the URL.
	// A user without a password may be a token, and is sent only once the server asks.
	User     string
	Password func() (string, error) `json:"-"`
	// Token is a bearer token, in place of Password.
	Token func() (string, error) `json:"-"`
	// ClientCertificate returns a certificate chain and its key, both in PEM.
	ClientCertificate func() (certificate, key []byte, err error) `json:"-"`
	// CABundle holds PEM certificates to trust in place of the system's.
	CABundle []byte
	// SystemRoots trusts the system's certificates as well as those of CABundle.
	SystemRoots bool
	// Proxy chooses the proxy for a request, as in [http.Transport]. To follow
	// HTTPS_PROXY and NO_PROXY, set it to [http.ProxyFromEnvironment]. Nil means none.
	Proxy func(*http.Request) (*url.URL, error) `json:"-"`
	// DialContext opens connections; nil means TCP. [sshx.Proxy] and a bastion's
	// [sshx.Client.DialContext] fit.
	DialContext sshx.DialFunc `json:"-"`
	// AllowCleartext lets a password or token go to an http:// URL that is not
	// on loopback, or through a proxy.
	AllowCleartext bool
	// Transport, if set, carries every request to the URL's own scheme, host and
	// port. It may add credentials, so a redirect elsewhere is an error, and a
	// submodule elsewhere needs [CloneOptions.SubmoduleConfig]. It cannot be set
	// beside ClientCertificate, CABundle, Proxy or DialContext.
	Transport http.RoundTripper `json:"-"`
}

// Format prints only the type, since a Transport could print its token, and a token may stand as User.
func (HTTPConfig) Format(f fmt.State, _ rune) {
	fmt.Fprint(f, "gitclone.HTTPConfig")
}

// ConfigFunc chooses the Config for a URL that is not known beforehand. The URL
// holds no credentials. An error refuses it.
type ConfigFunc = func(url string) (Config, error)

func (c Config) server(url wire.URL) (*wire.Server, error) {
	if c.MaxMemory < 0 {
		return nil, errors.New("Config.MaxMemory is negative")
	}
	if c.IdleTimeout < 0 {
		return nil, errors.New("Config.IdleTimeout is negative")
	}

	return wire.New(url, wire.Options{
		SSH:           c.SSH,
		PreferSSHUser: c.PreferSSHUser,
		HTTP:          wire.HTTPOptions(c.HTTP),
		Logger:        c.Logger,
	})
}

func (c Config) maxMemory() int64 {
	return cmp.Or(c.MaxMemory, 1<<30)
}

func (c Config) idleTimeout() time.Duration {
	return cmp.Or(c.IdleTimeout, 5*time.Minute)
}
