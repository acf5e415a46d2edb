package clouds

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// variables are the settings that the command takes from the environment, of
// those that bear on a login. It ignores the other OS_ variables.
var variables = strings.Fields(`auth_type auth_url username user_id password token passcode
	application_credential_id application_credential_name application_credential_secret
	project_id project_name domain_id domain_name user_domain_id user_domain_name project_domain_id project_domain_name
	default_domain_id default_domain_name trust_id system_scope service_provider identity_api_version interface cacert cert key`)

// A config is an entry with its region's values and, once applied, the variables.
// Reading one keeps the first error.
type config struct {
	input
	entry     table // as in the files
	top, auth table // the settings beside the auth section, and in it

	err error
}

// newConfig returns an entry with its region's values, and no variables applied.
func (in input) newConfig(entry table) (*config, error) {
	region, values, err := chooseRegion(entry, in.env["OS_REGION_NAME"])
	if err != nil {
		return nil, err
	}

	top, err := values.over(entry)
	if err != nil {
		return nil, err
	}

	// The command always has a value for these two, which hides the file's.
	top["region_name"] = region
	top["default_domain"] = str(cmp.Or(in.env["OS_DEFAULT_DOMAIN"], "default"))

	return &config{input: in, entry: entry, top: top, auth: top["auth"].table}, nil
}

// withVariables returns a copy of c to which the OS_ variables have been applied.
func (c config) withVariables() *config {
	c.top = maps.Clone(c.top)
	for _, name := range slices.Concat(variables, networkVariables) {
		olderName := strings.Replace(name, "project", "tenant", 1)
		if text := cmp.Or(c.variable(name), c.variable(olderName)); text != "" {
			c.top[name] = str(text)
		}
	}

	return &c
}

func (c *config) variable(setting string) string {
	if strings.HasPrefix(setting, "tenant_domain") {
		return ""
	}
	return c.env["OS_"+strings.ToUpper(setting)]
}

// chooseRegion returns the wanted region or else the entry's first, with its own settings.
func chooseRegion(entry table, wanted string) (name value, values table, err error) {
	regions := entry["regions"].list
	switch listed := entry["region_name"]; {
	case entry["regions"].kind != null && entry["regions"].kind != list:
		return name, nil, errors.New("regions must be a list, like [RegionOne, RegionTwo]")
	case len(regions) > 0:
	case listed.kind == list:
		regions = listed.list
	default:
		listed.text, _, _ = strings.Cut(listed.text, ",")
		regions = []value{listed}
	}

	for i, r := range regions {
		if r.kind == mapping {
			extra := slices.ContainsFunc(slices.Collect(maps.Keys(r.table)), func(key string) bool { return key != "name" && key != "values" })
			if extra || r.table["name"].text == "" {
				return name, nil, fmt.Errorf("entry %d of regions must have a name, and its settings under values", i+1)
			}
			values = r.table["values"].table
			r = r.table["name"]
		}

		if wanted == "" || wanted == r.text {
			if named := entry["region_name"]; wanted == "" && named.kind == plain && named.text != "" && len(entry["regions"].list) > 0 && named.text != r.text {
				return name, nil, fmt.Errorf("region_name is %q, but the openstack command takes %q, the first of regions; remove one of the two settings, or set OS_REGION_NAME", named.text, r.text)
			}
			return r, values, nil
		}

		values = nil
	}

	return str(wanted), nil, nil // the command refuses a region that the entry does not list
}

func (c *config) fail(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
}

// text returns a value as text. A secret is taken as it is written.
func (c *config) text(name string, v value) string {
	switch {
	case v.kind == list || v.kind == mapping:
		c.fail("%s must be one value; quote it if it starts with [ or {", name)
	case v.kind == reformatted && !isSecret(name):
		c.fail("%s is a number that the openstack command would read in another form; quote it", name)
	}
	return v.text
}

func isSecret(name string) bool {
	return slices.ContainsFunc([]string{"password", "secret", "token", "passcode"}, func(word string) bool { return strings.Contains(name, word) })
}

// topFirst returns a setting for which a variable, or a line beside the auth
// section, comes before that section. That holds for the user and the secrets.
func (c *config) topFirst(names ...string) string {
	var found []string
	for _, t := range []table{c.top, c.auth} {
		for _, name := range names {
			found = append(found, c.text(name, t[name]))
		}
	}

	return cmp.Or(found...)
}

// authFirst returns a setting for which the auth section comes first, and the last
// of its names before the others. That holds for projects, domains and the token.
func (c *config) authFirst(names ...string) (text string) {
	for _, name := range names {
		for _, t := range []table{c.top, c.auth} {
			if t[name].kind != null {
				text = c.text(name, t[name])
			}
		}
	}
	return text
}

var placeholder = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}`)

// expand fills in {region_name}, {auth[project_id]} and the like.
func (c *config) expand(name string, v value) string {
	return placeholder.ReplaceAllStringFunc(c.text(name, v), func(match string) string {
		if match == "{{" || match == "}}" {
			return match[:1]
		}

		field := match[1 : len(match)-1]
		found := c.top[field]
		if inAuth, ok := strings.CutPrefix(field, "auth["); ok {
			inAuth = strings.TrimSuffix(inAuth, "]")
			found = str(c.authFirst(inAuth))
		}

		if found.text == "" || isSecret(field) {
			c.fail("%s has the placeholder %.40q, and there is no such setting to put there", name, match)
			return ""
		}

		return c.text(field, found)
	})
}

// setting returns the first of the named settings beside the auth section, expanded.
func (c *config) setting(names ...string) string {
	for _, name := range names {
		if text := c.expand(name, c.top[name]); text != "" {
			return text
		}
	}
	return ""
}
