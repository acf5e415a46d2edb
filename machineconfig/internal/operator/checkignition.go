package operator

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// immutableSections are the parts of an Ignition config that act on first boot
// alone, and that the operator refuses to change afterwards.
var immutableSections = [][]string{
	{"kernelArguments"},
	{"passwd", "groups"},
	{"storage", "directories"},
	{"storage", "disks"},
	{"storage", "filesystems"},
	{"storage", "links"},
	{"storage", "raid"},
}

// ignoredSections act on first boot alone too, but the operator lets them change.
var ignoredSections = [][]string{{"ignition", "config"}, {"storage", "luks"}}

var firstBootSections = slices.Concat(immutableSections, ignoredSections)

const (
	firstBootAdvice    = "acts only on a node's first boot (Options.AtInstall), and does nothing on running nodes"
	passwordHashAdvice = "can change on a running cluster only from OpenShift 4.13"
)

func sectionField(section []string) string { return ignition.Path + "." + strings.Join(section, ".") }

// checkIgnition checks spec.config, and returns it decoded and in the shape of version 3.
func (c *checker) checkIgnition(raw *tree.Node) *tree.Node {
	config := ignition.Decode(raw, c.addFinding)
	c.checkVersion(config)

	convertsToVersion3 := c.Release >= 6
	config.Check(convertsToVersion3, c.addFinding)

	for field, user := range schema.Each(config.Node, ignition.Path, "passwd", "users") {
		c.checkKeys(user, field)
		c.checkPasswordHash(user.Get("passwordHash"), field+".passwordHash")
		c.checkAccount(user, field, config.Version)
	}

	c.checkStorage(config)

	for _, section := range immutableSections {
		if n := config.Get(section...); n != nil {
			c.installOnly(n, sectionField(section), installAdvice)
		}
	}

	for _, section := range ignoredSections {
		if n := config.Get(section...); n != nil {
			c.installOnly(n, sectionField(section), firstBootAdvice)
		}
	}

	return config.Upgrade()
}

func (c *checker) checkVersion(config ignition.Config) {
	version := config.Get("ignition", "version")
	first := firstToRead[config.Version]

	if version.Text() == config.Version.String() && c.Release < first {
		c.refuseAs(problem.WrongRelease, version, ignition.Path+".ignition.version",
			fmt.Sprintf("%s needs OpenShift %s or later; 2.2.0 works on every release", version.Text(), first))
	}
}

func (c *checker) checkKeys(user *tree.Node, userField string) {
	for field, entry := range schema.Each(user, userField, ignition.KeysField) {
		report := func(line int, message string) {
			c.add(problem.Problem{Severity: problem.Suspect, Code: problem.BadKey, Line: line, Field: field, Message: message})
		}

		if strings.TrimSpace(entry.Text()) == "" {
			report(entry.Line(), "is empty")
		}

		lines := authkeys.Lines(entry.Text())
		for _, line := range lines {
			switch {
			case line.Problem == "":
			case len(lines) == 1:
				report(entry.Line(), line.Problem)
			default:
				report(entry.LineOf(line.Number), keyset.LineProblem(line))
			}
		}
	}
}

// A crypt(3) string, perhaps locked with "!", or a lock alone.
var passwordHash = regexp.MustCompile(`^(!*\$[0-9a-z]+\$[\w./$=,+-]+|[!*]+)$`)

func (c *checker) checkPasswordHash(hash *tree.Node, field string) {
	if hash.Text() != "" && !passwordHash.MatchString(hash.Text()) {
		c.warn(hash, field, "is not a password hash; make one with openssl passwd -6")
	}
	if hash != nil && c.Release < 13 {
		c.installOnly(hash, field, passwordHashAdvice)
	}
}

func (c *checker) checkAccount(user *tree.Node, field string, version schema.Version) {
	name := user.Get("name")

	switch {
	case name.Text() == "":
		c.refuse(user, field+".name", "is missing; the nodes' user is core")
		return
	case !keyset.IsCore(user) && version < 30:
		c.refuse(name, field+".name", "must be core")
		return
	case !keyset.IsCore(user):
		c.installOnly(name, field+".name", "a running cluster takes no user but core")
		return
	}

	if user.Get("passwordHash") == nil && user.Get(ignition.KeysField) == nil {
		c.installOnly(user, field, "has no keys and no password hash, which a running cluster refuses unless another config gives one")
	}

	for _, m := range extraUserFields(user) {
		if version >= 30 || !ignition.IsZero(m.Value) {
			c.installOnly(m.Value, field+"."+m.Name, installAdvice)
		}
	}
}

// mutableUserFields are the fields of user core that a running cluster accepts.
var mutableUserFields = []string{"name", "passwordHash", ignition.KeysField}

func extraUserFields(user *tree.Node) []tree.Member {
	return slices.DeleteFunc(slices.Clone(user.Members()), func(m tree.Member) bool {
		return slices.Contains(mutableUserFields, m.Name)
	})
}
