package secgroups

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/latchkey/latchkey/internal/text"
)

// Credentials are a Keystone v3 login for [Login]: a user in a project, or an
// application credential.
type Credentials struct {
	AuthURL string
	// Region picks the public network endpoint. It may be empty if the cloud
	// has only one region.
	Region string
	// User and Project are names in Domain. Empty means the default domain.
	User, Project, Domain string
	// ApplicationCredentialID takes the place of User, Project and Domain.
	ApplicationCredentialID string
	// Password returns the user's password or the application credential's
	// secret. It is called once, and is a func so that printing cannot show it.
	Password func() (string, error) `json:"-"`
	// CABundle holds PEM certificates to trust in place of the system's.
	CABundle []byte
}

// Login is [LoginFromEnv] for a caller that holds the credentials as values. It
// reads no file and no variable, and so uses no proxy. The client logs in again
// when its token expires.
func Login(ctx context.Context, c Credentials, o Options) (*Client, error) {
	l, err := c.login()
	if err != nil {
		return nil, named(err)
	}
	return l.client(ctx, o)
}

func (c Credentials) login() (l login, err error) {
	var secret string
	if c.Password != nil {
		if secret, err = c.Password(); err != nil {
			return l, fmt.Errorf("getting the password: %w", err)
		}
	}
	switch {
	case secret == "":
		return l, invalid("the credentials have no password")
	case c.ApplicationCredentialID != "" && c.User+c.Project+c.Domain == "":
		l.auth = gophercloud.AuthOptions{ApplicationCredentialID: c.ApplicationCredentialID, ApplicationCredentialSecret: secret}
	case c.ApplicationCredentialID == "" && c.User != "" && c.Project != "":
		l.auth = gophercloud.AuthOptions{Username: c.User, Password: secret, DomainName: c.Domain, Scope: &gophercloud.AuthScope{ProjectName: c.Project}}
	default:
		return l, invalid("the credentials need a user and a project, or else an application credential alone")
	}
	if len(c.CABundle) > 0 {
		l.tls = &tls.Config{RootCAs: x509.NewCertPool()}
		if !l.tls.RootCAs.AppendCertsFromPEM(text.Decode(c.CABundle)) {
			return l, invalid("the CA bundle holds no PEM certificate")
		}
	}
	l.auth.IdentityEndpoint = c.AuthURL
	l.endpoint = gophercloud.EndpointOpts{Region: c.Region, Availability: gophercloud.AvailabilityPublic}
	return l, settleAuth(&l.auth)
}
