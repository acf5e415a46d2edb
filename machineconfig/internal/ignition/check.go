package ignition

import (
	"cmp"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// Check reports what Ignition's parser refuses: in the config's own version, and again in
// the newest, as the operator checks it there too. If converted, a version 2
// config must also survive being turned into version 3.
//
// A path below a link is left to the caller, who knows the node's own links.
func (config Config) Check(converted bool, report schema.Report) {
	c := checker{report, config.Version, config.Version >= 30 || converted}
	c.checkMetadata(config.Get("ignition"), Path+".ignition")
	c.checkNodes(config.Node)
	for at, disk := range schema.Each(config.Node, Path, "storage", "disks") {
		c.checkDisk(disk, at)
	}

	for at, raid := range schema.Each(config.Node, Path, "storage", "raid") {
		c.checkRAID(raid, at)
	}

	for at, filesystem := range schema.Each(config.Node, Path, "storage", "filesystems") {
		c.checkFilesystem(filesystem, at)
	}

	for at, volume := range schema.Each(config.Node, Path, "storage", "luks") {
		c.checkLUKS(volume, at)
	}

	for at, unit := range schema.Each(config.Node, Path, "systemd", "units") {
		c.checkUnit(unit, at, unitTypes)
	}

	for at, unit := range schema.Each(config.Node, Path, "networkd", "units") {
		c.checkUnit(unit, at, networkTypes)
	}

	wanted := map[string]bool{}
	for _, argument := range config.Get("kernelArguments", "shouldExist").Texts() {
		wanted[argument] = true
	}

	for at, argument := range schema.Each(config.Node, Path, "kernelArguments", "shouldNotExist") {
		if wanted[argument.Text()] {
			c.Refuse(argument, at, "is also in shouldExist")
		}
	}

	if config.Version < 30 {
		c.checkVersion2(config.Node)
	}
}

type checker struct {
	schema.Report
	version    schema.Version
	asVersion3 bool // the rules of version 3 apply
}

// refuseField refuses a field of n, at n's own line if the field is missing.
func (c checker) refuseField(n *tree.Node, at, name, format string, args ...any) {
	c.Refuse(cmp.Or(n.Get(strings.Split(name, ".")...), n), at+"."+name, format, args...)
}

func (c checker) checkMetadata(n *tree.Node, at string) {
	for _, name := range []string{"httpProxy", "httpsProxy"} {
		if proxy := n.Get("proxy", name); proxy != nil && !isHTTP(proxy.Text()) {
			c.refuseField(n, at, "proxy."+name, "must be a URL that starts with http:// or https://")
		}
	}

	c.checkResource(n.Get("config", "replace"), at+".config.replace")
	for _, list := range [][]string{{"config", "append"}, {"config", "merge"}, {"security", "tls", "certificateAuthorities"}} {
		for at, reference := range schema.Each(n, at, list...) {
			if c.asVersion3 && reference.Get("source").Text() == "" {
				c.refuseField(reference, at, "source", "is missing")
			} else {
				c.checkResource(reference, at)
			}
		}
	}
}

// checkVersion2 holds the rules that version 3 has no place for.
func (c checker) checkVersion2(config *tree.Node) {
	for at, user := range schema.Each(config, Path, "passwd", "users") {
		for _, m := range user.Members() {
			if user.Get("create") != nil && accountFields[m.Name] != nil && !IsZero(m.Value) {
				c.refuseField(user, at, m.Name, "cannot go with create")
			}
		}
	}

	if c.version == 20 {
		c.checkNotNegative(config, Path, []string{"passwd", "users"}, "create.uid")
		c.checkNotNegative(config, Path, []string{"passwd", "groups"}, "gid")
		for at, disk := range schema.Each(config, Path, "storage", "disks") {
			c.checkNotNegative(disk, at, []string{"partitions"}, "start", "size")
		}
	}

	if !c.asVersion3 {
		return
	}
	if n := config.Get("networkd"); n != nil {
		c.Refuse(n, Path+".networkd", notConverted)
	}
	// The converter gives every entry the source of the last, and then finds repeats.
	if n := config.Get("ignition", "config", "append"); len(n.Items()) > 1 {
		c.Refuse(n, Path+".ignition.config.append", "has more than one entry, and so "+notConverted)
	}

	c.checkListsThatBecomeSets(config)
}

// checkListsThatBecomeSets finds the repeats that version 2 allows and version 3 does not.
func (c checker) checkListsThatBecomeSets(config *tree.Node) {
	c.checkDistinct(config, Path, "source", "ignition", "security", "tls", "certificateAuthorities")
	c.checkDistinct(config, Path, "name", "passwd", "groups")
	c.checkDistinct(config, Path, "device", "storage", "disks")
	c.checkDistinct(config, Path, "name", "storage", "raid")

	for at, raid := range schema.Each(config, Path, "storage", "raid") {
		c.checkDistinct(raid, at, "", "devices")
	}

	// Of users and units with one name, only the last keeps its list as it is.
	eachLastOfName(config, []string{"passwd", "users"}, func(at string, user *tree.Node) {
		c.checkDistinct(user, at, "", "groups")
	})
	eachLastOfName(config, []string{"systemd", "units"}, func(at string, unit *tree.Node) {
		c.checkDistinct(unit, at, "name", "dropins")
	})
}

func eachLastOfName(config *tree.Node, list []string, visit func(at string, entry *tree.Node)) {
	last := map[string]*tree.Node{}
	for _, entry := range config.Get(list...).Items() {
		last[entry.Get("name").Text()] = entry
	}

	for at, entry := range schema.Each(config, Path, list...) {
		if last[entry.Get("name").Text()] == entry {
			visit(at, entry)
		}
	}
}

// checkNotNegative refuses negative fields in the items of a list.
func (c checker) checkNotNegative(n *tree.Node, at string, list []string, fields ...string) {
	for at, item := range schema.Each(n, at, list...) {
		for _, name := range fields {
			if value, _ := item.Get(strings.Split(name, ".")...).Int(); value < 0 {
				c.refuseField(item, at, name, "must not be negative")
			}
		}
	}
}

const notConverted = "cannot be converted to Ignition 3"

// checkDistinct refuses the items of a list that repeat a key, or themselves if key is empty.
func (c checker) checkDistinct(n *tree.Node, at, key string, list ...string) {
	seen := map[string]bool{}
	for at, item := range schema.Each(n, at, list...) {
		name := cmp.Or(item.Get(key), item).Text()
		if seen[name] {
			c.Refuse(item, at, "repeats an earlier entry, and so "+notConverted)
		}
		seen[name] = true
	}
}
