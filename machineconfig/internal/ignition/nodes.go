package ignition

import (
	"path"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const (
	// UnitAdvice is for a path that a unit takes too.
	UnitAdvice = "is also written by a systemd unit or drop-in"
	// SourceAdvice is for a file without a source.
	SourceAdvice = "is missing; for an empty file write data:,"
)

// checkNodes checks the files, directories and links.
func (c checker) checkNodes(config *tree.Node) {
	units := map[string]bool{} // the paths that units write
	for path, entry := range UnitFiles(config) {
		units[path] = entry.Get("contents").Text() != ""
	}

	lists := map[string]string{}
	for _, list := range NodeLists {
		for at, entry := range schema.Each(config, Path, "storage", list) {
			p := entry.Get("path").Text()
			if c.version < 30 {
				p = path.Clean(p)
			}

			switch {
			case !c.checkAbsolute(entry, at, "path", c.version >= 30):
			case lists[p] != "" && lists[p] != list:
				c.refuseField(entry, at, "path", "is also among the %s", lists[p])
			case lists[p] != "" && c.version < 30:
				c.checkRepeatedPath(entry, at, list)
			case units[p]:
				c.refuseField(entry, at, "path", UnitAdvice)
			}

			lists[p] = list
			for _, who := range []string{"user", "group"} {
				if entry.Get(who, "id") != nil && entry.Get(who, "name").Text() != "" {
					c.refuseField(entry, at, who, "has both an id and a name; give one, the same way in every config")
				}
			}

			if mode, _ := entry.Get("mode").Int(); mode < 0 || mode > 0o7777 {
				c.refuseField(entry, at, "mode", "must be permission bits, such as 0644; the operator refuses setuid, setgid and sticky files")
			}
			if c.version < 30 && entry.Get("filesystem").Text() != "root" {
				c.Refuse(entry, at+".filesystem", `must be "root" in Ignition 2`)
			}

			switch list {
			case "files":
				c.checkFile(entry, at)
			case "links":
				c.checkLink(entry, at, lists)
			}
		}
	}

	if c.version < 30 && c.asVersion3 {
		c.checkLinkPrefixes(config)
		c.checkUncleanRepeats(config)
	}
}

// checkAbsolute checks a field that holds a path.
func (c checker) checkAbsolute(n *tree.Node, at, name string, clean bool) bool {
	switch p := n.Get(strings.Split(name, ".")...).Text(); {
	case !path.IsAbs(p):
		c.refuseField(n, at, name, "must be an absolute path")
	case clean && path.Clean(p) != p:
		c.refuseField(n, at, name, "must be clean: no //, . or .., and no / at the end")
	default:
		return true
	}
	return false
}

// checkRepeatedPath judges a path that a version 2 list has twice. The operator drops
// checkRepeatedPath files, and nothing else.
func (c checker) checkRepeatedPath(entry *tree.Node, at, list string) {
	if list != "files" && c.asVersion3 {
		c.Refuse(entry, at, "repeats the path of an earlier entry, and so "+notConverted)
	} else {
		c.Warn(entry, at, "repeats the path of an earlier entry, and only the last counts")
	}
}

// checkUncleanRepeats finds the repeats that the operator misses, as it compares paths before cleaning them.
func (c checker) checkUncleanRepeats(config *tree.Node) {
	asWritten := map[string]string{}
	for at, file := range schema.Each(config, Path, "storage", "files") {
		p := file.Get("path").Text()
		if was, ok := asWritten[path.Clean(p)]; ok && was != p {
			c.refuseField(file, at, "path", "is an earlier path written another way, and so "+notConverted)
		}
		asWritten[path.Clean(p)] = p
	}
}

// checkLinkPrefixes follows the conversion, which takes /etc/ab to be below a link /etc/a.
func (c checker) checkLinkPrefixes(config *tree.Node) {
	var links []string
	for _, link := range config.Get("storage", "links").Items() {
		links = append(links, path.Clean(link.Get("path").Text()))
	}

	slices.Sort(links)

	// With only the shortest of each family left, the one prefix of a path is the link before it.
	var shortest []string
	for _, link := range links {
		if len(shortest) == 0 || !strings.HasPrefix(link, shortest[len(shortest)-1]) {
			shortest = append(shortest, link)
		}
	}

	for _, list := range NodeLists {
		for at, entry := range schema.Each(config, Path, "storage", list) {
			p := path.Clean(entry.Get("path").Text())
			i, same := slices.BinarySearch(shortest, p)
			if !same && i > 0 && strings.HasPrefix(p, shortest[i-1]) && p[len(shortest[i-1])] != '/' {
				c.refuseField(entry, at, "path", "starts with the path of a link, and so "+notConverted+"; write the config in version 3")
			}
		}
	}
}

func (c checker) checkFile(file *tree.Node, at string) {
	contents := file.Get("contents")
	c.checkResource(contents, at+".contents")
	for at, more := range schema.Each(file, at, "append") {
		c.checkResource(more, at)
	}

	if !file.Get("overwrite").True() {
		return
	}
	if c.version >= 30 && contents.Get("source") == nil && contents.Get("verification", "hash") == nil {
		c.Refuse(file, at+".contents.source", SourceAdvice)
	}
	if file.Get("append").True() {
		c.refuseField(file, at, "overwrite", "cannot go with append")
	}
}

// checkLink is given the list that holds each path.
func (c checker) checkLink(link *tree.Node, at string, lists map[string]string) {
	target := link.Get("target").Text()
	if target == "" {
		c.refuseField(link, at, "target", "is missing")
		return
	}

	// Ignition resolves a relative target from the link itself, not from its directory.
	if !path.IsAbs(target) {
		target = path.Join(link.Get("path").Text(), target)
	}
	if link.Get("hard").True() && lists[path.Clean(target)] == "directories" {
		c.refuseField(link, at, "target", "is a directory, and a hard link cannot point to one")
	}
}
