package gitclone

import (
	"cmp"
	"errors"

	"github.com/latchkey/latchkey/sshx"
)

// A Config says how to reach a repository. The URL decides which half is used.
type Config struct {
	// SSH is the login. A user in the URL comes before SSH.User, and with
	// neither the user is "git".
	SSH  sshx.Config
	HTTP HTTPConfig
	// MaxMemory bounds the unpacked bytes that one Read, Commit, Edit or
	// in-memory clone or fetch takes in. Zero means 1 GiB.
	MaxMemory int64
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
}

// ConfigFunc chooses the Config for a URL that is not known beforehand. The URL
// holds no credentials. An error refuses it.
type ConfigFunc = func(url string) (Config, error)

func (c Config) link(l location) (link, error) {
	switch {
	case c.MaxMemory < 0:
		return nil, errors.New("Config.MaxMemory is negative")
	case l.scheme == "ssh":
		return newSSHLink(l, c.SSH)
	}
	return newHTTPLink(l, c.HTTP)
}

func (c Config) maxMemory() int64 { return cmp.Or(c.MaxMemory, 1<<30) }

func loginFor(l location, c sshx.Config) sshx.Config {
	c.User = cmp.Or(l.user, c.User, "git")
	return c
}
