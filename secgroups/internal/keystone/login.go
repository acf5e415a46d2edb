// Package keystone logs in to Keystone v3, and picks Neutron's address from the
// catalog. It sends the requests that the openstack command sends.
package keystone

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A Method is a kind of secret, by Keystone's name for it.
type Method string

// The methods.
const (
	Password              Method = "password"
	ApplicationCredential Method = "application_credential"
	ExistingToken         Method = "token"
)

// A Ref names something by its ID or, without one, by its name.
type Ref struct{ ID, Name string }

// IsZero reports whether r names nothing.
func (r Ref) IsZero() bool { return r == Ref{} }

// A Login says who logs in, and where. It holds secrets: never print one.
type Login struct {
	URL    string
	Method Method
	Secret string

	// AsIs uses an ExistingToken itself, in its own project, and makes no new one.
	AsIs bool

	User, UserDomain Ref
	Credential       Ref // of an ApplicationCredential

	// The first of these that is set is the scope.
	Project, ProjectDomain Ref
	TrustID                string
	Domain                 Ref
	System                 bool
}

// Scoped reports whether the login asks for a scope.
func (l Login) Scoped() bool {
	return !l.Project.IsZero() || l.TrustID != "" || !l.Domain.IsZero() || l.System
}

var versionSuffix = regexp.MustCompile(`(/v3(\.\d+)?(/auth/tokens)?)?/*$`)

// TokensURL returns the address to which a login goes. Only a version at the end
// of the path counts as one.
func TokensURL(authURL string) (string, error) {
	u, err := url.Parse(authURL)
	switch {
	case authURL == "":
		return "", errors.New("the cloud has no auth_url")
	case err != nil || u.Host == "" || !slices.Contains([]string{"http", "https"}, u.Scheme):
		return "", errors.New("the cloud's auth_url is not a URL like https://HOST:5000/v3")
	case strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/v2.0"):
		return "", fmt.Errorf("the cloud's auth_url names Keystone v2.0, which is not supported; end it in /v3")
	}

	u.Path = versionSuffix.ReplaceAllString(u.Path, "") + "/v3/auth/tokens"
	u.RawPath = ""
	u.RawQuery = ""
	u.Fragment = ""
	return u.String(), nil
}

// An entity is anything that a request names.
type entity struct {
	ID       string  `json:"id,omitempty"`
	Name     string  `json:"name,omitempty"`
	Password string  `json:"password,omitempty"`
	Secret   string  `json:"secret,omitempty"`
	All      bool    `json:"all,omitempty"`
	Domain   *entity `json:"domain,omitempty"`
	User     *entity `json:"user,omitempty"`
}

// in names r within a domain, which an ID does not need.
func (r Ref) in(domain Ref) *entity {
	switch {
	case r.IsZero():
		return nil
	case r.ID != "":
		return &entity{ID: r.ID}
	}
	return &entity{Name: r.Name, Domain: domain.in(Ref{})}
}

type request struct {
	Identity struct {
		Methods    []Method `json:"methods"`
		Password   *entity  `json:"password,omitempty"`
		Credential *entity  `json:"application_credential,omitempty"`
		Token      *entity  `json:"token,omitempty"`
	} `json:"identity"`
	Scope map[string]*entity `json:"scope,omitempty"`
}

func (l Login) request() (r request) {
	r.Identity.Methods = []Method{l.Method}
	switch user := l.User.in(l.UserDomain); l.Method {
	case Password:
		r.Identity.Password = &entity{User: user}
		if user != nil {
			user.Password = l.Secret
		}
	case ApplicationCredential:
		r.Identity.Credential = &entity{ID: l.Credential.ID, Secret: l.Secret}
		if l.Credential.ID == "" {
			r.Identity.Credential.Name = l.Credential.Name
			r.Identity.Credential.User = user
		}
	case ExistingToken:
		r.Identity.Token = &entity{ID: l.Secret}
	}

	switch {
	case !l.Project.IsZero():
		r.Scope = map[string]*entity{"project": l.Project.in(l.ProjectDomain)}
	case l.TrustID != "":
		r.Scope = map[string]*entity{"OS-TRUST:trust": {ID: l.TrustID}}
	case !l.Domain.IsZero():
		r.Scope = map[string]*entity{"domain": l.Domain.in(Ref{})}
	case l.System:
		r.Scope = map[string]*entity{"system": {All: true}}
	}

	return r
}
