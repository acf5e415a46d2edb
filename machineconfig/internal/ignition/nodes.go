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

// nodes checks the files, directories and links.
func (k checker) nodes(config *tree.Node) {
	units := map[string]bool{} // the paths that units write
	for path, entry := range UnitFiles(config) {
		units[path] = entry.Get("contents").Text() != ""
	}

	lists := map[string]string{}
	for _, list := range NodeLists {
		for at, entry := range schema.Each(config, Path, "storage", list) {
			p := entry.Get("path").Text()
			if k.version < 30 {
				p = path.Clean(p)
			}

			switch {
			case !k.absolute(entry, at, "path", k.version >= 30):
			case lists[p] != "" && lists[p] != list:
				k.field(entry, at, "path", "is also among the %s", lists[p])
			case lists[p] != "" && k.version < 30:
				k.repeated(entry, at, list)
			case units[p]:
				k.field(entry, at, "path", UnitAdvice)
			}

			lists[p] = list
			for _, who := range []string{"user", "group"} {
				if entry.Get(who, "id") != nil && entry.Get(who, "name").Text() != "" {
					k.field(entry, at, who, "has both an id and a name; give one, the same way in every config")
				}
			}

			if mode, _ := entry.Get("mode").Int(); mode < 0 || mode > 0o7777 {
				k.field(entry, at, "mode", "must be permission bits, such as 0644; the operator refuses setuid, setgid and sticky files")
			}
			if k.version < 30 && entry.Get("filesystem").Text() != "root" {
				k.Refuse(entry, at+".filesystem", `must be "root" in Ignition 2`)
			}

			switch list {
			case "files":
				k.file(entry, at)
			case "links":
				k.link(entry, at, lists)
			}
		}
	}

	if k.version < 30 && k.v3 {
		k.linkPrefixes(config)
		k.respelledFiles(config)
	}
}

// absolute checks a field that holds a path.
func (k checker) absolute(n *tree.Node, at, name string, clean bool) bool {
	switch p := n.Get(strings.Split(name, ".")...).Text(); {
	case !path.IsAbs(p):
		k.field(n, at, name, "must be an absolute path")
	case clean && path.Clean(p) != p:
		k.field(n, at, name, "must be clean: no //, . or .., and no / at the end")
	default:
		return true
	}
	return false
}

// repeated judges a path that a version 2 list has twice. The operator drops
// repeated files, and nothing else.
func (k checker) repeated(entry *tree.Node, at, list string) {
	if list != "files" && k.v3 {
		k.Refuse(entry, at, "repeats the path of an earlier entry, and so "+notConverted)
	} else {
		k.Doubt(entry, at, "repeats the path of an earlier entry, and only the last counts")
	}
}

// respelledFiles finds the repeats that the operator misses, as it compares paths before cleaning them.
func (k checker) respelledFiles(config *tree.Node) {
	spelled := map[string]string{}
	for at, file := range schema.Each(config, Path, "storage", "files") {
		p := file.Get("path").Text()
		if was, ok := spelled[path.Clean(p)]; ok && was != p {
			k.field(file, at, "path", "is an earlier path spelled another way, and so "+notConverted)
		}
		spelled[path.Clean(p)] = p
	}
}

// linkPrefixes follows the conversion, which takes /etc/ab to be below a link /etc/a.
func (k checker) linkPrefixes(config *tree.Node) {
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
				k.field(entry, at, "path", "starts with the path of a link, and so "+notConverted+"; write the config in version 3")
			}
		}
	}
}

func (k checker) file(file *tree.Node, at string) {
	contents := file.Get("contents")
	k.resource(contents, at+".contents")
	for at, more := range schema.Each(file, at, "append") {
		k.resource(more, at)
	}

	if !file.Get("overwrite").True() {
		return
	}
	if k.version >= 30 && contents.Get("source") == nil && contents.Get("verification", "hash") == nil {
		k.Refuse(file, at+".contents.source", SourceAdvice)
	}
	if file.Get("append").True() {
		k.field(file, at, "overwrite", "cannot go with append")
	}
}

// link is given the list that holds each path.
func (k checker) link(link *tree.Node, at string, lists map[string]string) {
	target := link.Get("target").Text()
	if target == "" {
		k.field(link, at, "target", "is missing")
		return
	}

	// Ignition resolves a relative target from the link itself, not from its directory.
	if !path.IsAbs(target) {
		target = path.Join(link.Get("path").Text(), target)
	}
	if link.Get("hard").True() && lists[path.Clean(target)] == "directories" {
		k.field(link, at, "target", "is a directory, and a hard link cannot point to one")
	}
}
