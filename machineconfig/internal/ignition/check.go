package ignition

import (
	"cmp"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// Check reports what Ignition's parser refuses: in c's own version, and again in
// the newest, as the operator checks it there too. If converted, a version 2
// config must also survive being turned into version 3.
//
// A path below a link is left to the caller, who knows the node's own links.
func (c Config) Check(converted bool, report schema.Report) {
	k := checker{report, c.Version, c.Version >= 30 || converted}
	k.section(c.Get("ignition"), Path+".ignition")
	k.nodes(c.Node)
	for at, disk := range schema.Each(c.Node, Path, "storage", "disks") {
		k.disk(disk, at)
	}

	for at, raid := range schema.Each(c.Node, Path, "storage", "raid") {
		k.raid(raid, at)
	}

	for at, filesystem := range schema.Each(c.Node, Path, "storage", "filesystems") {
		k.filesystem(filesystem, at)
	}

	for at, volume := range schema.Each(c.Node, Path, "storage", "luks") {
		k.luks(volume, at)
	}

	for at, unit := range schema.Each(c.Node, Path, "systemd", "units") {
		k.unit(unit, at, unitTypes)
	}

	for at, unit := range schema.Each(c.Node, Path, "networkd", "units") {
		k.unit(unit, at, networkTypes)
	}

	wanted := map[string]bool{}
	for _, argument := range c.Get("kernelArguments", "shouldExist").Texts() {
		wanted[argument] = true
	}

	for at, argument := range schema.Each(c.Node, Path, "kernelArguments", "shouldNotExist") {
		if wanted[argument.Text()] {
			k.Refuse(argument, at, "is also in shouldExist")
		}
	}

	if c.Version < 30 {
		k.version2(c.Node)
	}
}

type checker struct {
	schema.Report
	version schema.Version
	v3      bool // the rules of version 3 apply
}

// field refuses a field of n, at n's own line if the field is missing.
func (k checker) field(n *tree.Node, at, name, format string, args ...any) {
	k.Refuse(cmp.Or(n.Get(strings.Split(name, ".")...), n), at+"."+name, format, args...)
}

func (k checker) section(n *tree.Node, at string) {
	for _, name := range []string{"httpProxy", "httpsProxy"} {
		if proxy := n.Get("proxy", name); proxy != nil && !isHTTP(proxy.Text()) {
			k.field(n, at, "proxy."+name, "must be a URL that starts with http:// or https://")
		}
	}

	k.resource(n.Get("config", "replace"), at+".config.replace")
	for _, list := range [][]string{{"config", "append"}, {"config", "merge"}, {"security", "tls", "certificateAuthorities"}} {
		for at, reference := range schema.Each(n, at, list...) {
			if k.v3 && reference.Get("source").Text() == "" {
				k.field(reference, at, "source", "is missing")
			} else {
				k.resource(reference, at)
			}
		}
	}
}

// version2 holds the rules that version 3 has no place for.
func (k checker) version2(config *tree.Node) {
	for at, user := range schema.Each(config, Path, "passwd", "users") {
		for _, m := range user.Members() {
			if user.Get("create") != nil && accountFields[m.Name] != nil && !IsZero(m.Value) {
				k.field(user, at, m.Name, "cannot go with create")
			}
		}
	}

	if k.version == 20 {
		k.unsigned(config, Path, []string{"passwd", "users"}, "create.uid")
		k.unsigned(config, Path, []string{"passwd", "groups"}, "gid")
		for at, disk := range schema.Each(config, Path, "storage", "disks") {
			k.unsigned(disk, at, []string{"partitions"}, "start", "size")
		}
	}

	if !k.v3 {
		return
	}
	if n := config.Get("networkd"); n != nil {
		k.Refuse(n, Path+".networkd", notConverted)
	}
	// The converter gives every entry the source of the last, and then finds repeats.
	if n := config.Get("ignition", "config", "append"); len(n.Items()) > 1 {
		k.Refuse(n, Path+".ignition.config.append", "has more than one entry, and so "+notConverted)
	}

	// These lists become sets.
	for _, list := range [][]string{
		{"ignition", "security", "tls", "certificateAuthorities", "source"},
		{"passwd", "groups", "name"}, {"storage", "disks", "device"}, {"storage", "raid", "name"},
	} {
		k.once(config, Path, list[len(list)-1], list[:len(list)-1]...)
	}

	for at, raid := range schema.Each(config, Path, "storage", "raid") {
		k.once(raid, at, "", "devices")
	}

	// Of users and units with one name, only the last keeps its list as it is.
	for _, list := range [][4]string{{"passwd", "users", "groups", ""}, {"systemd", "units", "dropins", "name"}} {
		last := map[string]*tree.Node{}
		for _, entry := range config.Get(list[:2]...).Items() {
			last[entry.Get("name").Text()] = entry
		}

		for at, entry := range schema.Each(config, Path, list[:2]...) {
			if last[entry.Get("name").Text()] == entry {
				k.once(entry, at, list[3], list[2])
			}
		}
	}
}

// unsigned refuses negative fields in the items of a list.
func (k checker) unsigned(n *tree.Node, at string, list []string, fields ...string) {
	for at, item := range schema.Each(n, at, list...) {
		for _, name := range fields {
			if value, _ := item.Get(strings.Split(name, ".")...).Int(); value < 0 {
				k.field(item, at, name, "must not be negative")
			}
		}
	}
}

const notConverted = "cannot be converted to Ignition 3"

// once refuses the items of a list that repeat a key, or themselves if key is empty.
func (k checker) once(n *tree.Node, at, key string, list ...string) {
	seen := map[string]bool{}
	for at, item := range schema.Each(n, at, list...) {
		name := cmp.Or(item.Get(key), item).Text()
		if seen[name] {
			k.Refuse(item, at, "repeats an earlier entry, and so "+notConverted)
		}
		seen[name] = true
	}
}
