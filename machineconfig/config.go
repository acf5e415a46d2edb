package machineconfig

import (
	"regexp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// fixedSections are the parts of an Ignition config that act on first boot alone,
// and that the operator refuses to change afterwards.
var fixedSections = [][]string{
	{"kernelArguments"}, {"passwd", "groups"}, {"storage", "directories"}, {"storage", "disks"},
	{"storage", "filesystems"}, {"storage", "links"}, {"storage", "raid"},
}

// uncheckedSections act on first boot alone too, but the operator lets them change.
var uncheckedSections = [][]string{{"ignition", "config"}, {"storage", "luks"}}

const firstBootAdvice = "acts only on a node's first boot, and does nothing on running nodes"

func sectionPath(names []string) string { return ignition.Path + "." + strings.Join(names, ".") }

// ignition checks spec.config, and returns it decoded and in the shape of version 3.
func (c *checker) ignition(raw *tree.Node) *tree.Node {
	config := ignition.Decode(raw, c.report)
	if n := config.Get("ignition", "version"); n.Text() == config.Version.String() && c.release < firstRelease[config.Version] {
		c.add(Refused, n, ignition.Path+".ignition.version", "%s needs OpenShift %s or later; 2.2.0 works on every release", n.Text(), firstRelease[config.Version])
	}
	config.Check(c.release >= 6, c.report)
	for at, user := range schema.Each(config.Node, ignition.Path, "passwd", "users") {
		c.user(user, at, config.Version)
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
	return config.Upgrade()
}

// A crypt(3) string, perhaps locked with "!", or a lock alone.
var passwordHash = regexp.MustCompile(`^(!*\$[0-9a-z]+\$[\w./$=,+-]+|[!*]+)$`)

func (c *checker) user(user *tree.Node, at string, version schema.Version) {
	hash, keys := user.Get("passwordHash"), user.Get(keysField)
	for at, entry := range schema.Each(user, at, keysField) {
		if strings.TrimSpace(entry.Text()) == "" {
			c.add(Suspect, entry, at, "is empty")
		}
		lines := authkeys.Lines(entry.Text())
		for _, k := range lines {
			if k.Problem != "" && len(lines) == 1 {
				c.add(Suspect, entry, at, "%s", k.Problem)
			} else if k.Problem != "" {
				c.addAt(Suspect, entry.LineOf(k.Number), at, lineProblem(k.Number, k.Problem))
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
	case !isCore(user) && version < 30:
		c.add(Refused, user.Get("name"), at+".name", "must be core")
	case !isCore(user):
		c.add(InstallOnly, user.Get("name"), at+".name", "a running cluster takes no user but core")
	default:
		if hash == nil && keys == nil {
			c.add(InstallOnly, user, at, "has no keys and no password hash, which a running cluster refuses unless another config gives one")
		}
		for _, m := range extraUserFields(user) {
			if version >= 30 || !ignition.IsZero(m.Value) {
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
