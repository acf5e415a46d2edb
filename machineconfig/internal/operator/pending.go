package operator

import (
	"slices"

	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// ImageFields are the fields of a spec that the operator fills from the release
// if no config sets them.
var ImageFields = []string{"osImageURL", "baseOSExtensionsContainerImage"}

// Pending returns what a config that the operator rendered still lacks of the
// pool, or has beyond it. It is empty once the operator has picked up every edit.
// The order of keys and units, and defaults that vary between releases, do not count.
//
// An image that the pool does not ask for is taken for the release's own, unless
// the operator marked it as an override or it is among droppedImages.
func Pending(pool Pool, rendered *tree.Node, release Release, droppedImages []string) []Change {
	have := comparableSpec(rendered, release)
	want := comparableSpec(pool.Rendered, release)

	for _, field := range ImageFields {
		overridden := field == "osImageURL" && manifest.Annotation(rendered, manifest.ImageOverridden) == "true"
		stale := overridden || slices.Contains(droppedImages, have.Get(field).Text())
		if want.Get(field) == nil && !stale {
			have = have.Without(field)
		}
	}

	return slices.DeleteFunc(diff(have, want), func(c Change) bool { return c.orderOnly })
}

// comparableSpec is a rendered config's spec in one form, whoever rendered it.
func comparableSpec(rendered *tree.Node, release Release) *tree.Node {
	c := newChecker("", Options{Release: Newest})
	c.inPool = true
	spec := render([]source{{spec: c.checkManifest(rendered)}}, Newest)

	for _, section := range firstBootSections {
		spec = spec.Map(withoutZeroValues, append([]string{"config"}, section...)...)
	}

	// Ignition loses this field when it lifts a config from 3.4 to 3.5.
	spec = spec.Without("config", "storage", "luks", tree.Each, "clevis", "tang", tree.Each, "advertisement")

	if release.dropsRepeatedArguments() {
		arguments := schema.Merge(schema.Set, []*tree.Node{spec.Get("kernelArguments")})
		spec = spec.Set(arguments, "kernelArguments")
	}

	return spec
}

// withoutZeroValues drops empty values, which the operator's types add and remove as they go.
func withoutZeroValues(n *tree.Node) *tree.Node {
	n = n.Map(withoutZeroValues, tree.Each)
	for _, m := range n.Members() {
		n = n.Map(withoutZeroValues, m.Name)
	}

	hasContent := len(n.Items()) > 0 || len(n.Members()) > 0
	if !hasContent && slices.Contains([]string{"", "0", "false"}, n.Text()) {
		return nil
	}

	return n
}
