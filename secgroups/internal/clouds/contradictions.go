package clouds

import (
	"cmp"
	"strings"

	"github.com/latchkey/latchkey/secgroups/internal/keystone"
)

// Versions of the openstack command disagree on whether a variable or a named
// entry wins, so following either would be a guess. This file refuses both.

// networkVariables choose Neutron's address. Only newer commands read them.
var networkVariables = []string{
	"network_endpoint_override", "network_endpoint", "network_interface", "network_endpoint_type",
	"network_region_name", "network_service_name", "network_service_type",
}

// A source is a value, with the name of the setting or variable that gave it.
type source struct {
	name string
	text string
}

// A subject is a user, project or domain as one side names it.
type subject struct {
	id   source
	name source
}

func (s subject) ref() keystone.Ref {
	return keystone.Ref{ID: s.id.text, Name: s.name.text}
}

func (s subject) isSet() bool {
	return !s.ref().IsZero()
}

// decisive returns the source that a login would use.
func (s subject) decisive() source {
	return cmp.Or(s.id, s.name)
}

// A lookup returns the first of the settings that one side has.
type lookup func(settings ...string) source

// subjects holds all that one side says about who logs in, and where.
type subjects struct {
	user, credential, token                          subject
	project, trust, system                           subject
	userDomain, projectDomain, domain, defaultDomain subject
}

func (get lookup) subjects() subjects {
	named := func(prefix string) subject {
		return subject{id: get(prefix + "_id"), name: get(prefix + "_name")}
	}

	return subjects{
		user:          subject{id: get("user_id"), name: get("username", "user_name")},
		credential:    named("application_credential"),
		token:         subject{id: get("token", "auth_token")},
		project:       subject{id: get("project_id", "tenant_id"), name: get("project_name", "tenant_name")},
		trust:         subject{id: get("trust_id")},
		system:        subject{id: get("system_scope")},
		userDomain:    cmp.Or(named("user_domain"), named("domain")),
		projectDomain: cmp.Or(named("project_domain"), named("domain")),
		domain:        named("domain"),
		defaultDomain: named("default_domain"),
	}
}

func (c *config) fromVariables(settings ...string) source {
	for _, setting := range settings {
		if text := c.variable(setting); text != "" {
			return source{name: "OS_" + strings.ToUpper(setting), text: text}
		}
	}

	return source{}
}

// fromFiles is for a config to which no variables have been applied.
func (c *config) fromFiles(settings ...string) source {
	for _, setting := range settings {
		text := c.topFirst(setting)
		if authSectionWins(setting) {
			text = c.authFirst(setting)
		}

		if text != "" {
			return source{name: setting, text: text}
		}
	}

	return source{}
}

func authSectionWins(setting string) bool {
	if strings.HasPrefix(setting, "default_") {
		return false
	}

	return strings.Contains(setting, "project") || strings.Contains(setting, "tenant") ||
		strings.Contains(setting, "domain") || strings.Contains(setting, "token")
}

// refuseContradictions compares the variables with the entry alone. The login is
// the one that both give together.
func (c *config) refuseContradictions(login keystone.Login) {
	c.refuseOtherServers(login)

	entry := lookup(c.fromFiles).subjects()
	env := lookup(c.fromVariables).subjects()

	c.compare(env.user, entry.user)
	c.compare(env.credential, entry.credential)
	c.compare(env.token, entry.token)
	c.compare(env.project, entry.project)
	c.compare(env.trust, entry.trust)
	c.compareDomains(env.userDomain, entry.userDomain)
	c.compareDomains(env.projectDomain, entry.projectDomain)
	c.compareDomains(env.domain, entry.domain)
	c.compareDomains(env.defaultDomain, entry.defaultDomain)

	// One kind of scope or of identity can take the place of another.
	if !entry.project.isSet() {
		c.refuseBoth(env.project, cmp.Or(entry.trust, entry.system))
	}
	if login.Method == keystone.Password && !entry.user.isSet() {
		c.refuseBoth(env.user, cmp.Or(entry.credential, entry.token))
	}
	if login.Method == keystone.ApplicationCredential && !entry.credential.isSet() {
		c.refuseBoth(subject{id: env.credential.id}, cmp.Or(entry.user, entry.token))
	}
}

func (c *config) refuseOtherServers(login keystone.Login) {
	variable := c.fromVariables("auth_url")
	entryURL := c.authURL()

	switch {
	case variable.text == "":
	case entryURL != "" && !sameKeystone(variable.text, entryURL):
		c.contradiction(variable.name, "auth_url")
	case entryURL == "" && login.Secret != "" && !c.isFromVariables(login.Secret):
		c.fail("cloud %q has a secret but no auth_url, and a secret from a file is not sent to OS_AUTH_URL; add auth_url to the entry", c.Cloud)
	}

	// The token must not go to a Neutron that another cloud's openrc has named.
	for _, setting := range networkVariables {
		variable := c.fromVariables(setting)
		if variable.text != "" && variable.text != c.setting(setting) {
			c.fail("%s would choose another Neutron than cloud %q has; unset it, or put %s into the entry", variable.name, c.Cloud, setting)
		}
	}
}

func (c *config) isFromVariables(secret string) bool {
	return secret == c.variable("password") || secret == c.variable("token") || secret == c.variable("application_credential_secret")
}

func sameKeystone(a, b string) bool {
	first, firstErr := keystone.TokensURL(a)
	second, secondErr := keystone.TokensURL(b)

	return firstErr == nil && secondErr == nil && first == second
}

// compare accepts two subjects that share an ID or a name, and differ in neither.
func (c *config) compare(env, entry subject) {
	bothHaveID := env.id.text != "" && entry.id.text != ""
	bothHaveName := env.name.text != "" && entry.name.text != ""

	switch {
	case bothHaveID && env.id.text != entry.id.text:
		c.contradiction(env.id.name, entry.id.name)
	case bothHaveName && env.name.text != entry.name.text:
		c.contradiction(env.name.name, entry.name.name)
	case !bothHaveID && !bothHaveName:
		c.refuseBoth(env, entry)
	}
}

func (c *config) compareDomains(env, entry subject) {
	if !sameDomain(env.ref(), entry.ref()) {
		c.compare(env, entry)
	}
}

func (c *config) refuseBoth(env, entry subject) {
	if env.isSet() && entry.isSet() {
		c.contradiction(env.decisive().name, entry.decisive().name)
	}
}

func (c *config) contradiction(variable, setting string) {
	c.fail("%s does not agree with the %s of cloud %q; unset the variable, or change the entry", variable, setting, c.Cloud)
}
