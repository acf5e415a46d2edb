package flux

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fluxcd/pkg/git"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/sshx"
)

// idleTimeout ends the login of a client that is never closed. Flux's own needs no Close.
const idleTimeout = 15 * time.Second

func configFor(auth *git.AuthOptions) (gitclone.Config, error) {
	c := gitclone.Config{IdleTimeout: idleTimeout, PreferSSHUser: true}

	var err error
	switch {
	case auth == nil:
	case auth.Transport == git.SSH:
		c.SSH, err = sshConfig(*auth)
	case auth.Transport == git.HTTPS || auth.Transport == git.HTTP:
		c.HTTP, err = httpConfig(*auth)
	default:
		err = fmt.Errorf("unknown transport %q", auth.Transport)
	}

	return c, err
}

// configForURL adds what Flux takes from the machine when it connects.
func (c *client) configForURL(ctx context.Context, url string) (gitclone.Config, error) {
	config := c.config
	if isHTTP(url) {
		return config, nil
	}

	if err := useMachineDefaults(ctx, &config.SSH, c.useAgent); err != nil {
		return config, fmt.Errorf("flux: %w", err)
	}

	return config, nil
}

func isHTTP(url string) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(url)), "://")

	return scheme == "http" || scheme == "https"
}

// submoduleConfig serves a submodule on another host. Over SSH it gets the same login, which
// gives nothing away, and its host must be known. Over HTTP it gets no credentials.
func (c *client) submoduleConfig(ctx context.Context, url string) (gitclone.Config, error) {
	config, err := c.configForURL(ctx, url)
	if err != nil || !isHTTP(url) {
		return config, err
	}

	own := config.HTTP
	if own.Transport != nil {
		return config, errors.New("flux: HTTP.Transport may add credentials, so it serves no other host")
	}

	config.HTTP = gitclone.HTTPConfig{CABundle: own.CABundle, SystemRoots: own.SystemRoots, Proxy: own.Proxy, DialContext: own.DialContext}

	return config, nil
}

// sshConfig leaves what is missing to WithConfig, and then to the machine's defaults.
func sshConfig(auth git.AuthOptions) (c sshx.Config, err error) {
	c.User = auth.Username
	if len(auth.Identity) > 0 {
		key, err := sshx.ParseSigner(auth.Identity, []byte(auth.Password))
		if err != nil {
			return c, err
		}
		c.Signers = []ssh.Signer{key}
	}

	if len(auth.KnownHosts) > 0 {
		c.KnownHosts, err = parseKnownHosts(auth.KnownHosts)
	}

	return c, err
}

func httpConfig(auth git.AuthOptions) (gitclone.HTTPConfig, error) {
	c := gitclone.HTTPConfig{User: auth.Username, CABundle: auth.CAFile, SystemRoots: true}
	switch basic := auth.Username != "" || auth.Password != ""; {
	case basic && auth.BearerToken != "":
		return c, errors.New("basic auth and bearer token cannot be set at the same time")
	case auth.Password != "":
		c.Password = func() (string, error) { return auth.Password, nil }
	case auth.BearerToken != "":
		c.Token = func() (string, error) { return auth.BearerToken, nil }
	}

	if len(auth.ClientCert)+len(auth.ClientKey) > 0 {
		c.ClientCertificate = func() ([]byte, []byte, error) { return auth.ClientCert, auth.ClientKey, nil }
	}

	return c, nil
}
