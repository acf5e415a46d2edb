package flux

import (
	"errors"
	"fmt"

	"github.com/fluxcd/pkg/git"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/sshx"
)

func configFor(auth *git.AuthOptions) (c gitclone.Config, err error) {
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

// sshConfig leaves what is missing to WithConfig, and then to the checks of gitclone.Open.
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
		c.KnownHosts, err = sshx.ParseKnownHosts(auth.KnownHosts)
	}
	return c, err
}

func httpConfig(auth git.AuthOptions) (gitclone.HTTPConfig, error) {
	c := gitclone.HTTPConfig{User: auth.Username, CABundle: auth.CAFile}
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
