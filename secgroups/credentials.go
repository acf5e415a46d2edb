package secgroups

import (
	"cmp"
	"context"
	"fmt"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/secgroups/internal/clouds"
	"github.com/latchkey/latchkey/secgroups/internal/keystone"
)

// Credentials are a Keystone v3 login for [Login]: a user in a project, an
// application credential, or a token. Where both a name and an ID are given, the
// ID counts.
type Credentials struct {
	AuthURL string
	// Region picks the network endpoint. It may be empty if the cloud has only
	// one region.
	Region string
	// Interface is "public", "internal" or "admin". Empty means public.
	Interface string
	// Endpoint is Neutron's URL, to use in place of the catalog's.
	Endpoint string

	// User and Project are names, each in its domain.
	User, Project string
	// UserID and ProjectID take the place of the names, and need no domain.
	UserID, ProjectID string
	// UserDomain or its ID is the user's domain. Empty means the default domain.
	UserDomain, UserDomainID string
	// ProjectDomain or its ID is the project's domain. Empty means the user's domain.
	ProjectDomain, ProjectDomainID string
	// TrustID takes the place of the project.
	TrustID string

	// ApplicationCredentialID takes the place of the user, project and domains.
	ApplicationCredentialID string
	// ApplicationCredentialName picks one of the user's, and takes the place of the project.
	ApplicationCredentialName string

	// Password returns the user's password or the application credential's
	// secret. It is called once, and is a func so that printing cannot show it.
	Password func() (string, error) `json:"-"`
	// Token takes the place of the user and Password. Without a project, the
	// client works in the token's own. The client ends when the token expires.
	Token func() (string, error) `json:"-"`

	// CABundle holds PEM certificates to trust in place of the system's.
	CABundle []byte
	// ClientCertificate returns a certificate chain and its key, both in PEM.
	ClientCertificate func() (certificate, key []byte, err error) `json:"-"`
}

// Login is [LoginFromEnv] for a caller that holds the credentials as values. It
// reads no file and no variable, and so uses no proxy. The client logs in again
// when its token expires.
func Login(ctx context.Context, c Credentials, o Options) (*Client, error) {
	s, err := c.settings()
	if err != nil {
		return nil, named(err)
	}
	return connect(ctx, s, nil, o)
}

func (c Credentials) settings() (s clouds.Settings, err error) {
	s.Login, err = c.login()
	if err != nil {
		return s, err
	}
	if _, err := keystone.TokensURL(c.AuthURL); err != nil {
		return s, asInvalid(err)
	}

	via, ok := keystone.Interface(cmp.Or(c.Interface, "public"))
	if !ok {
		return s, invalid("the interface must be public, internal or admin")
	}

	s.Endpoint = keystone.Choice{URL: c.Endpoint, Region: c.Region, Interfaces: []string{via}}
	s.TLS.CA = text.Decode(c.CABundle)
	if c.ClientCertificate != nil {
		chain, key, err := c.ClientCertificate()
		if err != nil {
			return s, fmt.Errorf("getting the client certificate: %w", err)
		}
		s.TLS.Certificate = text.Decode(chain)
		s.TLS.Key = text.Decode(key)
	}

	return s, nil
}

func (c Credentials) login() (l keystone.Login, err error) {

	l = keystone.Login{
		URL: c.AuthURL, AsIs: true, TrustID: c.TrustID,
		User:       keystone.Ref{ID: c.UserID, Name: c.User},
		UserDomain: cmp.Or(keystone.Ref{ID: c.UserDomainID, Name: c.UserDomain}, keystone.Ref{ID: "default"}),
		Project:    keystone.Ref{ID: c.ProjectID, Name: c.Project},
		Credential: keystone.Ref{ID: c.ApplicationCredentialID, Name: c.ApplicationCredentialName},
	}
	l.ProjectDomain = cmp.Or(keystone.Ref{ID: c.ProjectDomainID, Name: c.ProjectDomain}, l.UserDomain)

	secret := c.Password
	what := "password"
	if c.Token != nil {
		secret = c.Token
		what = "token"
	}

	if secret != nil {
		l.Secret, err = secret()
		if err != nil {
			return l, fmt.Errorf("getting the %s: %w", what, err)
		}
	}

	hasUser := !l.User.IsZero()
	credentialByID := l.Credential.ID != "" && !hasUser
	credentialByName := l.Credential.ID == "" && l.Credential.Name != "" && hasUser

	switch {
	case l.Secret == "":
		return l, invalid("the credentials have no %s", what)
	case c.TrustID != "" && !l.Project.IsZero():
		return l, invalid("the credentials have a trust, which takes the place of the project")
	case c.Token != nil && (c.Password != nil || hasUser || !l.Credential.IsZero()):
		return l, invalid("the credentials have a token, which takes the place of a user, a password or an application credential")
	case c.Token != nil:
		l.Method = keystone.ExistingToken
	case l.Credential.IsZero() && hasUser && l.Scoped():
		l.Method = keystone.Password
	case (credentialByID || credentialByName) && !l.Scoped():
		l.Method = keystone.ApplicationCredential
	default:
		return l, invalid("the credentials need a user and a project, or else an application credential alone")
	}

	return l, nil
}
