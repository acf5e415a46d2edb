package clouds

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/latchkey/latchkey/secgroups/internal/keystone"
)

// errIncomplete marks an entry that more settings could complete.
var errIncomplete = errors.New("the cloud has")

var methods = map[string]keystone.Method{
	"password": keystone.Password, "v3password": keystone.Password,
	"token": keystone.ExistingToken, "v3token": keystone.ExistingToken,
	"v3applicationcredential": keystone.ApplicationCredential,
}

func (c *config) login() (l keystone.Login) {
	authType := c.text("auth_type", c.top["auth_type"])
	c.refuseOtherLogins(authType)

	l.URL = c.authURL()

	switch _, err := keystone.TokensURL(l.URL); {
	case l.URL == "" && c.top["auth"].kind != mapping:
		c.fail("%w no auth section in its entry", errIncomplete)
	case l.URL == "":
		c.fail("%w no auth_url", errIncomplete)
	case err != nil:
		c.fail("%w", err)
	case strings.HasPrefix(c.top["identity_api_version"].text, "2") && !strings.HasSuffix(strings.TrimRight(l.URL, "/"), "/v3"):
		c.fail("identity_api_version is 2, which is not supported; set it to 3")
	}

	l.User = keystone.Ref{ID: c.topFirst("user_id"), Name: c.topFirst("username", "user_name")}
	l.Credential = keystone.Ref{ID: c.topFirst("application_credential_id"), Name: c.topFirst("application_credential_name")}
	secrets := map[keystone.Method]string{
		keystone.Password:              c.topFirst("password"),
		keystone.ApplicationCredential: c.topFirst("application_credential_secret"),
		keystone.ExistingToken:         c.authFirst("auth_token", "token"),
	}
	var err error
	l.Method, err = chooseMethod(methods[authType], secrets, l.User, l.Credential)
	if err != nil {
		c.fail("%w", err)
	}

	l.Secret = secrets[l.Method]
	l.AsIs = l.Method != methods[authType]

	c.scope(&l)
	c.domains(&l, cmp.Or(authType, "password"))
	return l
}

func (c *config) authURL() string {
	if c.top["auth_url"].text != "" {
		return c.topFirst("auth_url")
	}

	return c.expand("auth_url", c.auth["auth_url"])
}

// refuseOtherLogins keeps a secret from going where the command would not send it.
func (c *config) refuseOtherLogins(authType string) {
	if _, ok := methods[authType]; !ok && authType != "" {
		c.fail("auth_type (OS_AUTH_TYPE) %.40q is not supported; use password, token or v3applicationcredential", authType)
	}
	if c.top["service_provider"].text != "" {
		c.fail("service_provider (OS_SERVICE_PROVIDER) is not supported; log in to that cloud's own Keystone")
	}
	if authType != "" {
		return
	}
	if c.variable("endpoint") != "" && c.variable("token") != "" {
		c.fail("OS_ENDPOINT with OS_TOKEN means auth_type admin_token, which is not supported; unset OS_ENDPOINT")
	}
	if old := c.top["auth_plugin"].text; old != "" && methods[old] == "" {
		c.fail("auth_plugin %.40q is not supported; use the auth_type password, token or v3applicationcredential", old)
	}

	for _, name := range []string{"identity_provider", "protocol", "auth_methods"} {
		if c.auth[name].kind != null {
			c.fail("%s belongs to a kind of login that is not supported; use a password, a token or an application credential", name)
		}
	}
}

// chooseMethod takes the method that auth_type names, if any. The command would
// take a password without one, and fail if it cannot have what it wants.
func chooseMethod(named keystone.Method, secrets map[keystone.Method]string, user, credential keystone.Ref) (keystone.Method, error) {
	complete := func(m keystone.Method) bool {
		switch m {
		case keystone.Password:
			return secrets[m] != "" && !user.IsZero()
		case keystone.ApplicationCredential:
			return secrets[m] != "" && (credential.ID != "" || credential.Name != "" && !user.IsZero())
		}
		return secrets[m] != ""
	}

	lacks := func(what string) error { return fmt.Errorf("%w %s", errIncomplete, what) }
	switch {
	case complete(named):
		return named, nil
	case named == keystone.Password && !user.IsZero():
		// The command would ask for it. Another secret might be another project's.
		return "", lacks("no password for its user; set OS_PASSWORD")
	}

	for _, m := range []keystone.Method{keystone.Password, keystone.ApplicationCredential, keystone.ExistingToken} {
		if complete(m) {
			return m, nil
		}
	}

	if secrets[keystone.Password]+secrets[keystone.ApplicationCredential] != "" {
		return "", lacks("a secret, but no username, user ID or application credential ID")
	}

	return "", lacks("no password, application credential or token; set OS_PASSWORD")
}

func (c *config) scope(l *keystone.Login) {
	l.Project = keystone.Ref{ID: c.authFirst("tenant_id", "project_id"), Name: c.authFirst("tenant_name", "project_name")}

	l.TrustID = c.topFirst("trust_id")
	if c.auth["trust_id"].text != "" {
		l.Project = keystone.Ref{} // the command refuses both at once, and a trust has its own project
	}

	l.Domain = c.domain("domain")
	if system := c.topFirst("system_scope"); system == "all" {
		l.System = true
	} else if system != "" && !l.Scoped() {
		c.fail("system_scope must be all")
	}
}
