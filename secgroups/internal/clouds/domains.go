package clouds

import (
	"cmp"

	"github.com/latchkey/latchkey/secgroups/internal/keystone"
)

var defaultDomain = keystone.Ref{ID: "default"}

func (c *config) domain(prefix string) keystone.Ref {
	return keystone.Ref{ID: c.authFirst(prefix + "_id"), Name: c.authFirst(prefix + "_name")}
}

// fill gives r the ID and the name that it lacks, each on its own, as the command does.
func fill(r, from keystone.Ref) keystone.Ref {
	return keystone.Ref{ID: cmp.Or(r.ID, from.ID), Name: cmp.Or(r.Name, from.Name)}
}

func sameDomain(a, b keystone.Ref) bool {
	canonical := func(r keystone.Ref) keystone.Ref {
		switch {
		case r.ID != "":
			return keystone.Ref{ID: r.ID}
		case r.Name == "Default" || r.Name == "default":
			return defaultDomain
		}
		return r
	}
	return canonical(a) == canonical(b)
}

// domains settles in which domains the user's and the project's names are.
func (c *config) domains(l *keystone.Login, authType string) {
	user := c.domain("user_domain")
	project := c.domain("project_domain")
	if !l.Project.IsZero() {
		user = fill(user, l.Domain)
		project = fill(project, l.Domain)
	}

	named := project
	if c.top["identity_api_version"].text == "3" && methods[authType] == keystone.Password {
		fallback := keystone.Ref{ID: c.top["default_domain"].text}
		user = cmp.Or(user, fallback)
		project = cmp.Or(project, fallback)
	}

	if authType == "password" || authType == "token" {
		fallback := keystone.Ref{ID: c.topFirst("default_domain_id"), Name: c.topFirst("default_domain_name")}
		user = fill(user, fallback)
		project = fill(project, fallback)
	}

	// Without a domain the command fails. We take the user's, or else the default.
	var fromOpenrc keystone.Ref
	if c.Cloud == "" {
		fromOpenrc.ID = c.variable("default_domain")
	}

	l.UserDomain = cmp.Or(user, l.Domain, fromOpenrc, defaultDomain)
	l.ProjectDomain = cmp.Or(project, fromOpenrc, l.UserDomain)
	chosenByUser := !named.IsZero() && sameDomain(project, named)
	if l.Project.ID != "" || l.Project.Name == "" || project.IsZero() || chosenByUser {
		return
	}

	// A default has chosen the project's domain. A project of that name may exist in
	// both that and the user's, where an entry without a project domain is documented to work.
	auth := c.entry["auth"].table
	documented := keystone.Ref{ID: auth["user_domain_id"].text, Name: auth["user_domain_name"].text}
	if c.Cloud == "" {
		documented = cmp.Or(fromOpenrc, c.domain("user_domain"))
	}

	documented = cmp.Or(named, documented, defaultDomain)
	if !sameDomain(project, documented) && (!named.IsZero() || !sameDomain(project, l.UserDomain)) {
		setting := "project_domain_name (OS_PROJECT_DOMAIN_NAME)"
		if !named.IsZero() || c.topFirst("default_domain_id") != "" {
			setting = "project_domain_id (OS_PROJECT_DOMAIN_ID)"
		}
		c.fail("project %q may be in domain %q or, as the openstack command would take it, in %q; set %s",
			l.Project.Name, cmp.Or(documented.ID, documented.Name), cmp.Or(project.ID, project.Name), setting)
	}
}
