package machineconfig

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// checkTogether finds what shows only in the merge. It lays a file's problem at
// the last config that gives the file.
func checkTogether(p Pool, parts []part, r release, onNodes map[string]bool) []Problem {
	spec := p.Rendered.root().Get("spec")
	config := spec.Get("config")
	c := checker{release: r, budget: maxUnpacked, onNodes: onNodes}
	if KernelType(spec.Get("kernelType").Text()).special() && slices.Contains(spec.Get("extensions").Texts(), "kernel-devel") {
		c.add(Refused, nil, "spec.extensions", kernelDevelAdvice)
	}
	if len(tree.JSON(p.Rendered.root())) > maxManifest {
		c.tooLarge(nil, "spec", sizeAdvice)
	}
	from, layout := originsOf(parts), layoutOf(config)
	// The merge of valid configs may be invalid, and nodes parse it again.
	ignition.Config{Node: config, Version: schema.Latest}.Check(true, func(f schema.Finding) {
		if f.Refused {
			c.config, f.Field = from.locate(config, f.Field)
			c.report(f)
		}
	})
	for _, list := range ignition.NodeLists {
		for at, entry := range schema.Each(config, ignition.Path, "storage", list) {
			c.config, at = from.locate(config, at)
			c.place(entry, at, list, layout, from.owners)
			if from.packed[entry.Get("path").Text()] && list == "files" && entry.Get("contents", "compression").Text() == "" {
				c.add(Suspect, nil, at+".contents.compression", "drops an earlier config's gzip flag but keeps its bytes; repeat compression: gzip")
			}
			c.onNode(entry.Get("contents"), at+".contents")
		}
	}
	for _, unit := range config.Get("systemd", "units").Items() {
		name := unit.Get("name").Text()
		c.config = from.units[name]
		c.unitPlaces(unit, ignition.Path+".systemd.units["+schema.Shown(name)+"]", layout, from.owners)
	}
	known := map[[2]string]bool{}
	for _, problem := range p.Problems {
		known[[2]string{problem.Config, problem.Message}] = true
		known[[2]string{"", problem.Message}] = true
	}
	return slices.DeleteFunc(c.problems, func(q Problem) bool { return known[[2]string{q.Config, q.Message}] })
}

// origins says where the entries of a merge come from.
type origins struct {
	owners map[string]string // the last config that gives each path
	units  map[string]string // and each unit
	packed map[string]bool   // the paths whose last source is gzip data
}

func originsOf(parts []part) origins {
	o := origins{map[string]string{}, map[string]string{}, map[string]bool{}}
	for _, part := range parts {
		name := schema.Shown(part.config.Name())
		for _, list := range ignition.NodeLists {
			for _, entry := range part.spec.Get("config", "storage", list).Items() {
				path := entry.Get("path").Text()
				o.owners[path] = name
				if entry.Get("contents", "source") != nil {
					o.packed[path] = entry.Get("contents", "compression").Text() == "gzip"
				}
			}
		}
		for _, unit := range part.spec.Get("config", "systemd", "units").Items() {
			o.units[unit.Get("name").Text()] = name
		}
	}
	return o
}

var nodeField = regexp.MustCompile(`^(spec\.config\.storage\.(directories|files|links))\[(\d+)\](.*)`)

// locate names a field of the merge by its entry's path, as an index there means
// nothing to the reader. The owner is empty for a field outside such entries.
func (o origins) locate(config *tree.Node, field string) (owner, named string) {
	m := nodeField.FindStringSubmatch(field)
	if m == nil {
		return "", field
	}
	i, _ := strconv.Atoi(m[3])
	path := config.Get("storage", m[2]).Items()[i].Get("path").Text()
	return o.owners[path], m[1] + "[" + schema.Shown(path) + "]" + m[4]
}
