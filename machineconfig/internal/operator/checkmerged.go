package operator

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// checkMerged finds what shows only in the merge. It reports a file's problem
// for the last config that gives the file.
func checkMerged(pool Pool, sources []source, o Options) problem.List {
	c := newChecker("", Options{Release: o.Release, OnNodes: o.OnNodes})
	spec := pool.Rendered.Get("spec")
	config := ignition.Config{Node: spec.Get("config"), Version: schema.Latest}

	hasKernelDevel := slices.Contains(spec.Get("extensions").Texts(), "kernel-devel")
	if hasKernelDevel && isSpecialKernel(spec.Get("kernelType").Text()) {
		c.refuse(nil, "spec.extensions", kernelDevelAdvice)
	}
	if len(tree.JSON(pool.Rendered)) > manifest.MaxSize {
		c.refuseAs(problem.TooLarge, nil, "spec", problem.TooLargeAdvice)
	}

	// The merge of valid configs may be invalid, and nodes parse it again.
	origins := originsOf(sources)
	config.Check(true, func(f schema.Finding) {
		if f.Refused {
			c.config, f.Field = origins.locate(config.Node, f.Field)
			c.addFinding(f)
		}
	})

	paths := newPathChecker(c, config, origins.owners)
	for _, list := range ignition.NodeLists {
		for field, entry := range schema.Each(config.Node, ignition.Path, "storage", list) {
			c.config, field = origins.locate(config.Node, field)
			paths.checkEntry(entry, field, list)

			hasGzipBytes := list == "files" && origins.gzipped[entry.Get("path").Text()]
			if hasGzipBytes && entry.Get("contents", "compression").Text() == "" {
				c.warn(nil, field+".contents.compression", "drops an earlier config's gzip flag but keeps its bytes; repeat compression: gzip")
			}

			c.checkContents(entry.Get("contents"), field+".contents")
		}
	}

	for _, unit := range config.Get("systemd", "units").Items() {
		name := unit.Get("name").Text()
		c.config = origins.units[name]
		paths.checkUnit(unit, ignition.Path+".systemd.units["+schema.SafeName(name)+"]")
	}

	return withoutRepeats(c.problems, pool.Problems)
}

// withoutRepeats drops what was already reported for a single config, under another field name.
func withoutRepeats(problems, reported problem.List) problem.List {
	type finding struct{ config, message string }

	known := map[finding]bool{}
	for _, p := range reported {
		known[finding{p.Config, p.Message}] = true
		known[finding{"", p.Message}] = true
	}

	return slices.DeleteFunc(problems, func(p problem.Problem) bool { return known[finding{p.Config, p.Message}] })
}

// origins says where the entries of a merge come from.
type origins struct {
	owners  map[string]string // the last config that gives each path
	units   map[string]string // the last config that gives each unit
	gzipped map[string]bool   // the paths whose last source is gzip data
}

func originsOf(sources []source) origins {
	o := origins{owners: map[string]string{}, units: map[string]string{}, gzipped: map[string]bool{}}

	for _, s := range sources {
		name := schema.SafeName(s.name)

		for _, list := range ignition.NodeLists {
			for _, entry := range s.spec.Get("config", "storage", list).Items() {
				path := entry.Get("path").Text()
				o.owners[path] = name
				if entry.Get("contents", "source") != nil {
					o.gzipped[path] = entry.Get("contents", "compression").Text() == "gzip"
				}
			}
		}

		for _, unit := range s.spec.Get("config", "systemd", "units").Items() {
			o.units[unit.Get("name").Text()] = name
		}
	}

	return o
}

var storageEntryField = regexp.MustCompile(`^spec\.config\.storage\.(directories|files|links)\[(\d+)\](.*)`)

// locate names a field of the merge by its entry's path, as an index there means
// nothing to the reader. The owner is empty for a field outside such entries.
func (o origins) locate(config *tree.Node, field string) (owner, fieldByPath string) {
	match := storageEntryField.FindStringSubmatch(field)
	if match == nil {
		return "", field
	}

	list := match[1]
	index, _ := strconv.Atoi(match[2]) // the pattern allows only digits
	path := config.Get("storage", list).Items()[index].Get("path").Text()
	return o.owners[path], storageField(list, path) + match[3]
}

// storageField names an entry of storage.files, directories or links by its path.
func storageField(list, path string) string {
	return ignition.Path + ".storage." + list + "[" + schema.SafeName(path) + "]"
}
