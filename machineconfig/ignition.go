package machineconfig

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const configPath = "spec.config"

// fixedSections are the parts of an Ignition config that act on first boot alone,
// and that the operator refuses to change afterwards.
var fixedSections = [][]string{
	{"kernelArguments"}, {"passwd", "groups"}, {"storage", "directories"}, {"storage", "disks"},
	{"storage", "filesystems"}, {"storage", "links"}, {"storage", "raid"},
}

// uncheckedSections act on first boot alone too, but the operator lets them change.
var uncheckedSections = [][]string{{"ignition", "config"}, {"storage", "luks"}}

const firstBootAdvice = "acts only on a node's first boot, and does nothing on running nodes"

func sectionPath(names []string) string { return configPath + "." + strings.Join(names, ".") }

// ignition checks spec.config, and returns it decoded and in the shape of version 3.
func (c *checker) ignition(raw *tree.Node) *tree.Node {
	if raw.Kind() != tree.Object {
		return c.decode(raw, ignitionShape, configPath)
	}
	n, at := joinSpellings(raw, "ignition").Get("version"), configPath+".ignition.version"
	known, ok := versions[n.Text()]
	switch c.version = known.version; {
	case ok:
		if c.release < known.since {
			c.add(Refused, n, at, "%s needs OpenShift %s or later; 2.2.0 works on every release", n.Text(), known.since)
		}
	case n == nil:
		c.version = latestVersion
		c.add(Refused, raw, at, "is missing; give %s, or leave spec.config out", defaultVersion)
	default:
		if c.version = latestVersion; strings.HasPrefix(n.Text(), "2") {
			c.version = 22
		}
		c.add(Refused, n, at, "must be %s, with all three numbers", versionList)
	}
	config := c.decode(raw.Map(func(v *tree.Node) *tree.Node { return v.WithText(v.Text()) }, "ignition", "version"), ignitionShape, configPath)
	for at, user := range each(config, configPath, "passwd", "users") {
		c.user(user, at)
	}
	for at, unit := range each(config, configPath, "systemd", "units") {
		c.unit(unit, at)
	}
	c.storage(config)
	for _, names := range fixedSections {
		if n := config.Get(names...); n != nil {
			c.add(InstallOnly, n, sectionPath(names), installAdvice)
		}
	}
	for _, names := range uncheckedSections {
		if n := config.Get(names...); n != nil {
			c.add(InstallOnly, n, sectionPath(names), firstBootAdvice)
		}
	}
	if n := config.Get("networkd"); n != nil && c.release >= 6 {
		c.add(Refused, n, configPath+".networkd", "cannot be converted to Ignition 3")
	}
	if c.version < 30 {
		return upgrade(config)
	}
	return config
}

// A crypt(3) string, perhaps locked with "!", or a lock alone.
var passwordHash = regexp.MustCompile(`^(!*\$[0-9a-z]+\$[\w./$=,+-]+|[!*]+)$`)

func (c *checker) user(user *tree.Node, at string) {
	hash, keys := user.Get("passwordHash"), user.Get(keysField)
	for at, entry := range each(user, at, keysField) {
		if strings.TrimSpace(entry.Text()) == "" {
			c.add(Suspect, entry, at, "is empty")
		}
		lines := keyLines(entry.Text())
		for _, k := range lines {
			if k.Problem != "" && len(lines) == 1 {
				c.add(Suspect, entry, at, "%s", k.Problem)
			} else if k.Problem != "" {
				c.addAt(Suspect, entry.LineOf(k.number), at, lineProblem(k.number, k.Problem))
			}
		}
	}
	if hash.Text() != "" && !passwordHash.MatchString(hash.Text()) {
		c.add(Suspect, hash, at+".passwordHash", "is not a password hash; make one with openssl passwd -6")
	}
	if hash != nil && c.release < 13 {
		c.add(InstallOnly, hash, at+".passwordHash", "can change on a running cluster only from OpenShift 4.13")
	}
	switch {
	case user.Get("name").Text() == "":
		c.add(Refused, user, at+".name", "is missing; the nodes' user is core")
	case !isCore(user) && c.version < 30:
		c.add(Refused, user.Get("name"), at+".name", "must be core")
	case !isCore(user):
		c.add(InstallOnly, user.Get("name"), at+".name", "a running cluster takes no user but core")
	default:
		if hash == nil && keys == nil {
			c.add(InstallOnly, user, at, "has no keys and no password hash, which a running cluster refuses unless another config gives one")
		}
		for _, m := range extraUserFields(user) {
			if c.version >= 30 || !isZero(m.Value) {
				c.add(InstallOnly, m.Value, at+"."+m.Name, installAdvice)
			}
		}
	}
}

func extraUserFields(user *tree.Node) []tree.Member {
	return slices.DeleteFunc(slices.Clone(user.Members()), func(m tree.Member) bool {
		return m.Name == "name" || m.Name == "passwordHash" || m.Name == keysField
	})
}

var (
	unitSuffixes = strings.Fields(".service .socket .device .mount .automount .swap .target .path .timer .snapshot .slice .scope")
	unitName     = regexp.MustCompile(`^[\w:.\\@-]{1,255}$`)
)

func (c *checker) unit(unit *tree.Node, at string) {
	name := unit.Get("name")
	if !slices.Contains(unitSuffixes, path.Ext(name.Text())) {
		c.add(Refused, cmp.Or(name, unit), at+".name", "must end in a unit type, such as .service")
	} else if !unitName.MatchString(name.Text()) || name.Text()[0] == '.' {
		c.add(Suspect, name, at+".name", "is not a name that systemd loads")
	}
	c.unitText(unit.Get("contents"), at+".contents")
	for at, dropIn := range each(unit, at, "dropins") {
		if name := dropIn.Get("name"); path.Ext(name.Text()) != ".conf" {
			c.add(Refused, cmp.Or(name, dropIn), at+".name", "must end in .conf")
		} else if strings.ContainsAny(name.Text(), "/\n\x00") || name.Text()[0] == '.' {
			c.add(Suspect, name, at+".name", "is not a name that systemd loads")
		}
		c.unitText(dropIn.Get("contents"), at+".contents")
	}
}

// unitText finds what Ignition's unit parser stops at.
func (c *checker) unitText(contents *tree.Node, at string) {
	inSection, continued, number := false, false, -1
	for raw := range strings.SplitSeq(contents.Text(), "\n") {
		number++
		line, severity, problem := strings.TrimSpace(raw), Refused, ""
		switch {
		case len(raw) >= 2048:
			problem = `is 2048 bytes or longer; break it with \`
		case continued || line == "" || line[0] == '#' || line[0] == ';':
		case line[0] == '[':
			if inSection = true; strings.IndexByte(line, ']') != len(line)-1 {
				problem = "must hold a [Section] and nothing else"
			}
		case !inSection:
			severity, problem = Suspect, "comes before any [Section], and systemd ignores it"
		case !strings.Contains(line, "="):
			problem = "is not Name=value"
		}
		if problem != "" {
			c.addAt(severity, contents.LineOf(number), at, lineProblem(number, problem))
		}
		continued = strings.HasSuffix(raw, `\`) || strings.HasSuffix(raw, `\ `) && (line[0] == '#' || line[0] == ';')
	}
}
