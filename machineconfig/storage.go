package machineconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/rhcos"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const (
	maxUnpacked  = 64 << 20
	forceFile    = "/run/machine-config-daemon-force"
	forceAdvice  = "is the operator's own switch, and a running cluster refuses it"
	appendAdvice = "is refused by a running cluster, and blocks every later change to the pool; write the whole file"
)

// storage adds the operator's and the nodes' rules for files, directories and links.
func (c *checker) storage(config ignition.Config) {
	layout := layoutOf(config.Node)
	for _, list := range ignition.NodeLists {
		for at, entry := range schema.Each(config.Node, ignition.Path, "storage", list) {
			c.place(entry, at, list, layout, nil)
			for _, who := range []string{"user", "group"} {
				if id, _ := entry.Get(who, "id").Int(); id < 0 || strings.ContainsAny(entry.Get(who, "name").Text(), ": \t\n") {
					c.add(Suspect, entry.Get(who), at+"."+who, "is not the name or number of one %s", who)
				}
			}
			c.mode(entry.Get("mode"), at+".mode", list == "files")
			if config.Version < 22 && list != "links" && entry.Get("mode") == nil {
				c.add(Suspect, entry, at+".mode", "is missing, which means 0000 before Ignition 2.2.0")
			}
			if list == "files" {
				c.file(entry, at, config.Version)
			}
		}
	}
	for at, unit := range schema.Each(config.Node, ignition.Path, "systemd", "units") {
		c.unitPlaces(unit, at, layout, nil)
	}
}

var entryKinds = map[string]rhcos.Kind{"directories": rhcos.Directory, "files": rhcos.File, "links": rhcos.Link}

func layoutOf(config *tree.Node) *rhcos.Layout {
	var l rhcos.Layout
	for p, written := range ignition.UnitPaths(config) {
		if written {
			l.Add(rhcos.File, p)
		}
	}
	for _, list := range ignition.NodeLists {
		for _, entry := range config.Get("storage", list).Items() {
			l.Add(entryKinds[list], entry.Get("path").Text())
		}
	}
	for _, filesystem := range config.Get("storage", "filesystems").Items() {
		l.Add(rhcos.Mount, filesystem.Get("path").Text())
	}
	for _, unit := range config.Get("systemd", "units").Items() {
		l.Add(rhcos.Mount, rhcos.MountPoint(unit.Get("name").Text()))
	}
	return &l
}

// readOnlyPaths lists the entries that a stock node could not write.
func readOnlyPaths(config *tree.Node) map[string]bool {
	layout, paths := layoutOf(config), map[string]bool{}
	for _, list := range ignition.NodeLists {
		for _, entry := range config.Get("storage", list).Items() {
			p := entry.Get("path").Text()
			paths[p] = strings.HasPrefix(layout.Unwritable(entryKinds[list], p), rhcos.ReadOnly)
		}
	}
	return paths
}

// place checks that a node can make an entry. In a pool, owners names the config
// that gives each path.
func (c *checker) place(entry *tree.Node, at, list string, layout *rhcos.Layout, owners map[string]string) {
	n := entry.Get("path")
	p, at := n.Text(), at+".path"
	if !path.IsAbs(p) || c.refusedAt[at] {
		return
	}
	switch why := layout.Unwritable(entryKinds[list], p); {
	case c.below(n, p, at, layout, owners):
	case why != "" && !c.inPool && !c.onNodes[p]: // another config may mount a file system there
		c.add(Refused, n, at, "%s", why)
	case path.Clean(p) != p || strings.ContainsFunc(p, unicode.IsControl) || strings.TrimSpace(p) != p:
		c.add(Suspect, n, at, "is not clean, or holds a control character or a space at its end")
	case p == forceFile && owners == nil:
		c.add(InstallOnly, n, at, forceAdvice)
	}
}

// below refuses a path that needs a directory where the layout has a file or a link.
func (c *checker) below(n *tree.Node, p, at string, layout *rhcos.Layout, owners map[string]string) bool {
	other, kind, found := layout.Above(p)
	if !found {
		return false
	}
	from := ""
	if owner := owners[other]; owner != "" && owner != c.config {
		from = " of " + owner
	}
	c.add(Refused, n, at, "is below the %s %s%s", kind, schema.Shown(other), from)
	return true
}

// unitPlaces checks the files that units and drop-ins become.
func (c *checker) unitPlaces(unit *tree.Node, at string, layout *rhcos.Layout, owners map[string]string) {
	written := ignition.UnitPaths(tree.ObjectOf().Set(tree.ListOf(unit), "systemd", "units"))
	for _, p := range slices.Sorted(maps.Keys(written)) {
		if written[p] && c.below(unit, p, at, layout, owners) {
			return
		}
	}
}

func (c *checker) mode(n *tree.Node, at string, file bool) {
	mode, _ := n.Int()
	// Read as decimal, these four give modes such as 0620, which few mean.
	odd := !n.Octal() && (mode == 400 || mode == 440 || mode == 444 || mode == 500)
	if c.refusedAt[at] || !odd && (!file || mode <= 0o777) {
		return
	}
	severity := Refused
	if odd || c.release < 10 {
		severity = Suspect
	}
	c.add(severity, n, at, "%s", modeAdvice(mode, n.Octal(), c.building))
}

// modeAdvice fits how a mode was written. Go has one value for 500 and 0o764,
// so for a Builder it assumes neither.
func modeAdvice(mode int64, octal, inGo bool) string {
	meant, err := strconv.ParseUint(strconv.FormatInt(mode, 10), 8, 9)
	switch {
	case err != nil || octal:
		return "must be permission bits up to 0777; the operator refuses setuid, setgid and sticky files"
	case inGo && mode <= 0o777:
		return fmt.Sprintf("is %#o (%s), which Build refuses because a mistyped %#o has the same value; choose another mode, such as %#o",
			mode, fs.FileMode(mode).String()[1:], meant, mode&^0o032)
	case inGo:
		return fmt.Sprintf("is %#o, and the operator refuses setuid, setgid and sticky files; if you typed %d, write %#o", mode, mode, meant)
	}
	return fmt.Sprintf("%d is decimal, and means %#o; write %#o, or %d in JSON", mode, mode, meant, meant)
}

func (c *checker) file(file *tree.Node, at string, version schema.Version) {
	if compression := file.Get("contents", "compression"); compression.Text() == "gzip" {
		c.needs(10, compression, at+".contents.compression")
	}
	if n := file.Get("append"); n != nil && !ignition.IsZero(n) {
		c.add(InstallOnly, n, at+".append", appendAdvice)
	}
	switch {
	case c.inPool:
	case file.Get("contents", "source") != nil:
		c.onNode(file.Get("contents"), at+".contents")
	case version < 30 && c.release >= 6:
		// The operator's conversion gives it an empty source, which nodes cannot decode.
		c.add(Refused, file, at+".contents.source", ignition.SourceAdvice)
	case version >= 30 && file.Get("overwrite") == nil && !c.refusedAt[at+".contents.source"]:
		c.add(Suspect, file, at+".contents.source", "is missing, which stops the pool unless an earlier config gives it")
	}
}

// onNode checks what renders well and then fails when a node writes the file.
func (c *checker) onNode(contents *tree.Node, at string) {
	source, hash := contents.Get("source"), contents.Get("verification", "hash")
	if source == nil || c.refusedAt[at+".source"] || c.refusedAt[at+".compression"] || c.refusedAt[at+".verification.hash"] {
		return
	}
	switch _, matches, err := ignition.Verify(contents, &c.budget); {
	case source.Text() == "":
		c.add(Refused, source, at+".source", ignition.SourceAdvice)
	case ignition.Remote(source.Text()):
		c.add(Refused, source, at+".source", "is remote, and nodes read only data: URLs; put the content in the config")
	case errors.Is(err, ignition.ErrNotInline): // its own config has the problem
	case errors.Is(err, ignition.ErrBudget):
		c.tooLarge(source, at+".source", "takes the config past 64 MiB when unpacked")
	case err != nil:
		c.add(Refused, contents.Get("compression"), at+".compression", "says gzip, but the content is not whole gzip data")
	case !matches:
		c.add(Suspect, hash, at+".verification.hash", "does not match the content, so new nodes fail to boot")
	}
}
