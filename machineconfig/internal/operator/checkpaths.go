package operator

import (
	"path"
	"strings"
	"unicode"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/rhcos"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const (
	forceFile   = "/run/machine-config-daemon-force"
	forceAdvice = "is the operator's own switch, and a running cluster refuses it"
)

var entryKinds = map[string]rhcos.Kind{"directories": rhcos.Directory, "files": rhcos.File, "links": rhcos.Link}

// A pathChecker checks that a node can create what a config describes.
type pathChecker struct {
	*checker
	layout *rhcos.Layout
	// removedByUnit says, for a path that the daemon deletes or masks, what makes it do so.
	removedByUnit map[string]string
	// owners names the config that gives each path. It is nil outside a merge.
	owners map[string]string
}

func newPathChecker(c *checker, config ignition.Config, owners map[string]string) pathChecker {
	return pathChecker{checker: c, layout: layoutOf(config.Node), removedByUnit: removedByUnits(config), owners: owners}
}

func layoutOf(config *tree.Node) *rhcos.Layout {
	var layout rhcos.Layout

	for file, entry := range ignition.UnitFiles(config) {
		if entry.Get("contents").Text() != "" {
			layout.Add(rhcos.File, file)
		}
	}

	for _, list := range ignition.NodeLists {
		for _, entry := range config.Get("storage", list).Items() {
			layout.Add(entryKinds[list], entry.Get("path").Text())
		}
	}

	for _, filesystem := range config.Get("storage", "filesystems").Items() {
		layout.Add(rhcos.Mount, filesystem.Get("path").Text())
	}

	for _, unit := range config.Get("systemd", "units").Items() {
		layout.Add(rhcos.Mount, rhcos.MountPoint(unit.Get("name").Text()))
	}

	return &layout
}

// removedByUnits follows the daemon, which writes units after files. Ignition
// itself refuses only a unit with contents at a file's path.
func removedByUnits(config ignition.Config) map[string]string {
	removed := map[string]string{}

	for file, entry := range ignition.UnitFiles(config.Node) {
		mask := entry.Get("mask")
		// The conversion from version 2 drops mask: false.
		unmasks := mask != nil && !mask.True() && config.Version >= 30

		switch {
		case entry.Get("contents").Text() != "":
		case path.Ext(file) == ".conf":
			removed[file] = "a drop-in without contents"
		case mask.True():
			removed[file] = "a unit with mask: true"
		case unmasks:
			removed[file] = "a unit with mask: false and no contents"
		}
	}

	return removed
}

// ReadOnlyPaths lists the entries of a decoded Ignition config that a stock node could not write.
func ReadOnlyPaths(config *tree.Node) map[string]bool {
	layout := layoutOf(config)
	paths := map[string]bool{}

	for _, list := range ignition.NodeLists {
		for _, entry := range config.Get("storage", list).Items() {
			entryPath := entry.Get("path").Text()
			_, paths[entryPath] = layout.Unwritable(entryKinds[list], entryPath)
		}
	}

	return paths
}

// checkEntry checks the path of a file, directory or link.
func (c pathChecker) checkEntry(entry *tree.Node, field, list string) {
	node := entry.Get("path")
	entryPath := node.Text()
	field += ".path"

	if !path.IsAbs(entryPath) || c.refusedFields[field] {
		return
	}
	if !c.checkParents(node, entryPath, field) {
		return
	}

	reason, readOnly := c.layout.Unwritable(entryKinds[list], entryPath)

	// Another config of the pool may mount a file system there.
	unwritable := reason != "" && !c.inPool && !c.OnNodes[entryPath]

	// Such a link is what masking makes.
	masks := list == "links" && entry.Get("target").Text() == "/dev/null"
	remover := c.removedByUnit[path.Clean(entryPath)]

	switch {
	case unwritable && readOnly:
		c.refuseAs(problem.ReadOnlyPath, node, field, reason)
	case unwritable:
		c.refuse(node, field, "%s", reason)
	case remover != "" && !masks && !c.inPool:
		c.refuse(node, field, "is also the path of %s, so the node deletes it and degrades; give the contents in the unit", remover)
	case !isCleanPath(entryPath):
		c.warn(node, field, "is not clean, or holds a control character or a space at its end")
	case entryPath == forceFile && c.owners == nil:
		c.installOnly(node, field, forceAdvice)
	}
}

func isCleanPath(p string) bool {
	return path.Clean(p) == p && strings.TrimSpace(p) == p && !strings.ContainsFunc(p, unicode.IsControl)
}

// checkParents refuses a path that needs a directory where the layout has a file or a link.
func (c pathChecker) checkParents(at *tree.Node, entryPath, field string) (ok bool) {
	parent, kind, found := c.layout.Above(entryPath)
	if !found {
		return true
	}

	origin := ""
	if owner := c.owners[parent]; owner != "" && owner != c.config {
		origin = " of " + owner
	}

	c.refuse(at, field, "is below the %s %s%s", kind, schema.SafeName(parent), origin)
	return false
}

// checkUnit checks the files that a unit and its drop-ins become.
func (c pathChecker) checkUnit(unit *tree.Node, field string) {
	for file, entry := range ignition.FilesOfUnit(unit) {
		written := entry.Get("contents").Text() != ""
		if written && !c.checkParents(unit, file, field) {
			return
		}
	}
}
