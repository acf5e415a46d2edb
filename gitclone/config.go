package gitclone

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/sshx"
)

// A Config says how to reach a repository. The URL decides which half is used.
type Config struct {
	// SSH is the login. A user in the URL comes before SSH.User, and with
	// neither the user is "git".
	SSH  sshx.Config
	HTTP HTTPConfig
	// MaxMemory bounds what a call that works in memory takes in. For Read,
	// Describe, Commit and Edit that is the compressed objects and, apart from
	// those, the files returned. For a clone in memory it is the unpacked
	// objects. Zero means 1 GiB.
	MaxMemory int64
	// Logger gets addresses, protocol versions, requests, bytes and times at
	// Debug, and retries and waits at Info. It never gets a secret or a file's
	// content. It also serves SSH if SSH.Logger is nil. Nil is silent.
	Logger *slog.Logger `json:"-"`
}

// An HTTPConfig says how to reach an https:// or http:// URL. Its secrets are
// funcs, so that printing cannot show them, and are asked for at each use, so
// that they can expire. They go to the URL's own scheme, host and port only.
type HTTPConfig struct {
	// User and Password are basic authentication, which is also how hosted
	// servers take a personal access token. Each comes before its like in the URL.
	User     string
	Password func() (string, error) `json:"-"`
	// Token is a bearer token, in place of Password.
	Token func() (string, error) `json:"-"`
	// ClientCertificate returns a certificate chain and its key, both in PEM.
	ClientCertificate func() (certificate, key []byte, err error) `json:"-"`
	// CABundle holds PEM certificates to trust in place of the system's.
	CABundle []byte
	// DialContext opens connections; nil means TCP. [sshx.Proxy] and a bastion's
	// [sshx.Client.DialContext] fit. No proxy is taken from the environment.
	DialContext sshx.DialFunc `json:"-"`
	// AllowCleartext lets a password or token go to an http:// URL that is not
	// on loopback.
	AllowCleartext bool
	// Transport, if set, carries every request to the URL's own scheme, host and
	// port. It may add credentials, so a redirect elsewhere is an error, and a
	// submodule elsewhere needs [CloneOptions.SubmoduleConfig]. It cannot be set
	// beside ClientCertificate, CABundle or DialContext.
	Transport http.RoundTripper `json:"-"`
}

// Format prints only the type, since a Transport could print its token, and a token may stand as User.
func (HTTPConfig) Format(f fmt.State, _ rune) { fmt.Fprint(f, "gitclone.HTTPConfig") }

// ConfigFunc chooses the Config for a URL that is not known beforehand. The URL
// holds no credentials. An error refuses it.
type ConfigFunc = func(url string) (Config, error)

func (c Config) server(url wire.URL) (*wire.Server, error) {
	if c.MaxMemory < 0 {
		return nil, errors.New("Config.MaxMemory is negative")
	}
	return wire.New(url, wire.Options{SSH: c.SSH, HTTP: wire.HTTPOptions(c.HTTP), Logger: c.Logger})
}

func (c Config) maxMemory() int64 { return cmp.Or(c.MaxMemory, 1<<30) }
