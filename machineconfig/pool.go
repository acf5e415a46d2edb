package machineconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A Pool is what a role's nodes get from all of their configs.
type Pool struct {
	Role Role
	// Configs names the configs that the pool takes, in the order of the merge.
	Configs []string
	// Keys is every key line that reaches the nodes. A key that several configs
	// hold is listed once for each.
	Keys []Key
	// Rendered is the merge, less the OS image that the operator adds by itself.
	Rendered *MachineConfig
	// Problems is what is wrong with the configs, alone or together. With one that
	// is Refused the operator rolls nothing out, and the fields above tell what
	// the pool would get if it did.
	Problems []Problem
}

// Merge combines the configs of a role as the operator does. It picks them by
// their role label; a custom pool takes the workers' too. An invalid config is
// no error here: see [Pool.Problems].
func Merge(configs []*MachineConfig, role Role, o Options) (Pool, error) {
	r, err := o.release()
	if err != nil {
		return Pool{}, err
	}
	if role != AllRoles && !role.valid() {
		return Pool{}, badRole(role)
	}
	if configs, err = selected(configs, role, r); err != nil {
		return Pool{}, err
	}
	p := Pool{Role: role}
	parts := make([]part, len(configs))
	for i, m := range configs {
		c, _ := newChecker(m.Name(), o)
		c.inPool = true
		parts[i] = part{m, c.manifest(m.root())}
		p.Configs = append(p.Configs, m.Name())
		p.Keys = append(p.Keys, parts[i].keys()...)
		p.Problems = append(p.Problems, c.problems...)
	}
	p.Rendered = newConfig(tree.ObjectOf(
		tree.Field("apiVersion", tree.Str(apiVersion)),
		tree.Field("kind", tree.Str(kind)),
		tree.Field("metadata", tree.ObjectOf(tree.Field("name", tree.Str("rendered-"+strings.Replace(string(role), "*", "all", 1))))),
		tree.Field("spec", render(parts, r))))
	p.Problems = append(p.Problems, checkTogether(p, parts, r)...)
	return p, nil
}

func badRole(role Role) error {
	return fmt.Errorf("machineconfig: role %q names no pool: a pool's name has only %s", role, nameAdvice)
}

// selected is a role's configs in the order of the merge.
func selected(configs []*MachineConfig, role Role, r release) ([]*MachineConfig, error) {
	if err := checkSet(configs); err != nil {
		return nil, err
	}
	type entry struct {
		config *MachineConfig
		rank   int
		name   string
	}
	var entries []entry
	for _, m := range configs {
		if !role.selects(m.Role()) {
			continue
		}
		e := entry{config: m, name: m.Name()}
		// From 4.15 a custom pool's own configs override the workers', whatever their names.
		if r >= 15 && m.Role() != Worker {
			e.rank = 1
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(a.rank-b.rank, strings.Compare(a.name, b.name)) })
	out := make([]*MachineConfig, len(entries))
	for i, e := range entries {
		out[i] = e.config
	}
	return out, nil
}

func checkSet(configs []*MachineConfig) error {
	seen := make(map[string]bool, len(configs))
	for _, m := range configs {
		if m.root() == nil {
			return errNoManifest
		}
		if seen[m.Name()] {
			return fmt.Errorf("machineconfig: two configs are named %q, and a cluster holds only one; pass the one that counts", shown(m.Name()))
		}
		seen[m.Name()] = true
	}
	return nil
}

// A part is a config with its decoded spec.
type part struct {
	config *MachineConfig
	spec   *tree.Node
}

func (p part) keys() []Key {
	var keys []Key
	for _, user := range p.spec.Get("config", "passwd", "users").Items() {
		for _, entry := range user.Get(keysField).Items() {
			for _, line := range keyLines(entry.Text()) {
				line.User, line.Config = user.Get("name").Text(), p.config.Name()
				keys = append(keys, line.Key)
			}
		}
	}
	return keys
}

// render is the spec of the pool's rendered config.
func render(parts []part, r release) *tree.Node {
	var (
		ignitions, arguments, added []*tree.Node
		fips                        *tree.Node
		kernel                      = DefaultKernel
		image, extensionsImage      string
	)
	for _, p := range parts {
		if config := p.spec.Get("config"); config != nil {
			ignitions = append(ignitions, beforeMerge(config, r))
		}
		arguments = append(arguments, p.spec.Get("kernelArguments"))
		added = append(added, p.spec.Get("extensions"))
		if p.spec.Get("fips").True() {
			fips = tree.Flag(true)
		}
		if k := KernelType(p.spec.Get("kernelType").Text()); k.special() {
			kernel = k
		}
		if r >= 12 && exactly(p.config.root().Get("metadata", "annotations"), generatedBy).Text() == "" {
			image = cmp.Or(p.spec.Get("osImageURL").Text(), image)
			extensionsImage = cmp.Or(p.spec.Get("baseOSExtensionsContainerImage").Text(), extensionsImage)
		}
	}
	config, argumentsShape := afterMerge(merge(ignitionShape, ignitions), r), aSeries
	if r == 12 || r == 13 {
		argumentsShape = aSet
	}
	if r == 13 { // it renders Ignition 3.2, which has no place for them
		arguments = append(arguments, config.Get("kernelArguments", "shouldExist"))
		config = config.Set(nil, "kernelArguments", "shouldExist").Map(unlessEmptyObject, "kernelArguments")
	}
	return tree.ObjectOf(
		tree.Field("baseOSExtensionsContainerImage", unlessEmpty(extensionsImage)),
		tree.Field("config", config),
		tree.Field("extensions", merge(aSeries, added)),
		tree.Field("fips", fips),
		tree.Field("kernelArguments", merge(argumentsShape, arguments)),
		tree.Field("kernelType", tree.Str(string(kernel))),
		tree.Field("osImageURL", unlessEmpty(image)))
}

func mapFiles(config *tree.Node, f func(*tree.Node) *tree.Node) *tree.Node {
	return config.Map(f, "storage", "files", tree.Each)
}

// From 4.20 the operator keeps a file from inheriting an earlier one's gzip flag.
const resetsCompression release = 20

func beforeMerge(config *tree.Node, r release) *tree.Node {
	return mapFiles(config, func(file *tree.Node) *tree.Node {
		if r < resetsCompression || file == nil || file.Get("contents", "compression") != nil {
			return file
		}
		return file.Set(tree.Str(""), "contents", "compression")
	})
}

func afterMerge(config *tree.Node, r release) *tree.Node {
	rendered := version(32)
	if r >= 19 {
		rendered = 35
	} else if r >= 14 {
		rendered = 34
	}
	return mapFiles(config, func(file *tree.Node) *tree.Node {
		if r >= resetsCompression {
			file = withoutEmptyCompression(file)
		}
		if r >= 12 {
			file = withOverwrite(file)
		}
		return file
	}).Set(tree.Str(rendered.String()), "ignition", "version")
}

func withoutEmptyCompression(file *tree.Node) *tree.Node {
	if file.Get("contents", "compression").Text() != "" {
		return file
	}
	return file.Set(nil, "contents", "compression").Map(unlessEmptyObject, "contents")
}

func withOverwrite(file *tree.Node) *tree.Node {
	if file.Get("overwrite") != nil {
		return file
	}
	// Merging one file puts the new field in its place.
	return merge(fileShape, []*tree.Node{file.Set(tree.Flag(true), "overwrite")})
}

func unlessEmptyObject(n *tree.Node) *tree.Node {
	if len(n.Members()) == 0 {
		return nil
	}
	return n
}

// checkTogether finds what shows only in the merge. It lays a file's problem at
// the last config that gives the file.
func checkTogether(p Pool, parts []part, r release) []Problem {
	spec := p.Rendered.root().Get("spec")
	c := checker{release: r, version: latestVersion, budget: maxUnpacked}
	if KernelType(spec.Get("kernelType").Text()).special() && slices.Contains(spec.Get("extensions").Texts(), "kernel-devel") {
		c.add(Refused, nil, "spec.extensions", kernelDevelAdvice)
	}
	if len(tree.JSON(p.Rendered.root())) > maxManifest {
		c.tooLarge(nil, "spec", sizeAdvice)
	}
	owner, packed := map[string]string{}, map[string]bool{}
	for _, part := range parts {
		for _, list := range storageShape.rivals {
			for _, entry := range part.spec.Get("config", "storage", list).Items() {
				path := entry.Get("path").Text()
				owner[path] = shown(part.config.Name())
				if entry.Get("contents", "source") != nil {
					packed[path] = entry.Get("contents", "compression").Text() == "gzip"
				}
			}
		}
	}
	units := unitPaths(spec.Get("config"))
	for _, list := range storageShape.rivals {
		for _, entry := range spec.Get("config", "storage", list).Items() {
			path := entry.Get("path").Text()
			at := sectionPath([]string{"storage", list}) + "[" + shown(path) + "]"
			c.config = owner[path]
			if units[path] {
				c.add(Refused, nil, at+".path", unitAdvice)
			}
			c.owners(entry, at)
			if list != "files" {
				continue
			}
			if entry.Get("contents", "source") == nil && entry.Get("overwrite").True() {
				c.add(Refused, nil, at+".contents.source", sourceAdvice)
			}
			if packed[path] && entry.Get("contents", "compression").Text() == "" {
				c.add(Suspect, nil, at+".contents.compression", "drops an earlier config's gzip flag but keeps its bytes; repeat compression: gzip")
			}
			c.onNode(entry, at)
		}
	}
	known := map[[2]string]bool{}
	for _, problem := range p.Problems {
		known[[2]string{problem.Config, problem.Message}] = true
	}
	return slices.DeleteFunc(c.problems, func(q Problem) bool { return known[[2]string{q.Config, q.Message}] })
}
