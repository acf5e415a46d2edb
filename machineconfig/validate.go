package machineconfig

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const (
	// maxManifest is etcd's default limit, less room for the metadata that the API server adds.
	maxManifest    = 1536<<10 - 2<<10
	maxAnnotations = 256 << 10
	maxProblems    = 1000
	sizeAdvice     = "is larger than the 1.5 MiB that a cluster stores for one config, or for a whole pool"
)

// Validate finds what the API server would refuse, what it would let through for
// the operator or the nodes to fail on, and what would be silently ignored. It
// returns all of it in one [*ValidationError].
//
// It sees one config. [Preview] judges a change to a whole pool.
func (m *MachineConfig) Validate(o Options) error {
	if m.root() == nil {
		return errNoManifest
	}
	c, err := newChecker(m.Name(), o)
	if err != nil {
		return err
	}
	c.manifest(m.root())
	slices.SortStableFunc(c.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return asError(c.problems)
}

// A checker gathers the problems of one config.
type checker struct {
	config    string
	release   release
	atInstall bool
	// inPool puts off what another config could still set right until after the merge.
	inPool   bool
	building bool // the config comes from a Builder
	// onNodes holds the paths that look read-only, and that the nodes have all the same.
	onNodes map[string]bool
	// refusedAt holds the fields that Ignition refuses, which need no second problem.
	refusedAt map[string]bool
	budget    int64 // of unpacked bytes
	problems  []Problem
}

func newChecker(name string, o Options) (*checker, error) {
	r, err := o.release()
	if name != "" {
		name = schema.Shown(name)
	}
	return &checker{config: name, release: r, atInstall: o.AtInstall, budget: maxUnpacked}, err
}

func (c *checker) add(s Severity, at *tree.Node, path, format string, args ...any) {
	c.addAt(s, at.Line(), path, fmt.Sprintf(format, args...))
}

// report takes what the decoder and Ignition's rules find.
func (c *checker) report(f schema.Finding) {
	if !f.Refused {
		c.addAt(Suspect, f.Line, f.Field, f.Message)
		return
	}
	if c.refusedAt == nil {
		c.refusedAt = map[string]bool{}
	}
	c.refusedAt[f.Field] = true
	c.addAt(Refused, f.Line, f.Field, f.Message)
}

func (c *checker) decode(n *tree.Node, s *schema.Shape, path string) *tree.Node {
	return schema.Decode(n, s, schema.Latest, path, c.report)
}

func (c *checker) addAt(s Severity, line int, path, message string) {
	switch {
	case s == InstallOnly && (c.atInstall || c.inPool):
	case len(c.problems) < maxProblems:
		c.problems = append(c.problems, Problem{Config: c.config, Field: path, Line: line, Severity: s, Message: message})
	default:
		last := &c.problems[maxProblems-1]
		if s != Refused {
			s = last.Severity
		}
		*last = Problem{Config: c.config, Severity: s, Message: "has further problems", tooLarge: last.tooLarge}
	}
}

func (c *checker) tooLarge(at *tree.Node, path, message string) {
	c.addAt(Refused, at.Line(), path, message)
	c.problems[len(c.problems)-1].tooLarge = true
}

func (c *checker) needs(since release, at *tree.Node, path string) {
	if c.release < since {
		c.add(Refused, at, path, "needs OpenShift %s or later", since)
	}
}

// specFields leaves out config, which has a version of its own.
var (
	specFields = schema.Fields{
		"baseOSExtensionsContainerImage": schema.String, "extensions": schema.Series, "fips": schema.Bool,
		"kernelArguments": schema.Series, "kernelType": schema.String, "osImageURL": schema.String,
	}
	specShape = schema.Object(specFields)
)

// manifest checks a whole object, and returns its decoded spec.
func (c *checker) manifest(root *tree.Node) *tree.Node {
	c.spelling(root, "", "apiVersion", "kind", "metadata", "spec", "status")
	for _, want := range [][2]string{{"apiVersion", apiVersion}, {"kind", kind}} {
		if n := root.Get(want[0]); n.Text() != want[1] {
			c.add(Refused, cmp.Or(n, root), want[0], "must be %s", want[1])
		}
	}
	c.metadata(root)
	if len(tree.JSON(root)) > maxManifest {
		c.tooLarge(root, "spec", sizeAdvice)
	}
	raw := root.Get("spec")
	if raw.Kind() != tree.Object {
		return c.decode(raw, specShape, "spec")
	}
	c.spelling(raw, "spec.", "baseOSExtensionsContainerImage", "config", "extensions", "fips", "kernelArguments", "kernelType", "osImageURL")
	spec := c.decode(raw.WithMembers(slices.DeleteFunc(slices.Clone(raw.Members()), func(m tree.Member) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Keys(specFields)), func(name string) bool { return strings.EqualFold(name, m.Name) })
	})), specShape, "spec")
	c.kernel(spec)
	return spec.Set(c.ignition(raw.Get("config")), "config")
}

// spelling checks fields that the API server reads, and it does mind their case.
func (c *checker) spelling(object *tree.Node, prefix string, names ...string) {
	for _, m := range object.Members() {
		squeezed := strings.ReplaceAll(m.Name, "_", "")
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, squeezed) })
		if i < 0 {
			c.addAt(Suspect, m.Line, prefix+schema.Shown(m.Name), "is not a known field, and the API server refuses or drops it")
		} else if names[i] != m.Name {
			c.addAt(Refused, m.Line, prefix+schema.Shown(m.Name), "must be written "+names[i])
		}
	}
	for _, name := range names {
		if all := object.All(name); len(all) > 1 && (prefix != "spec." || name == "config") { // decode reports the rest of spec
			c.add(Suspect, all[1], prefix+name, schema.TwiceAdvice)
		}
	}
}

var (
	dnsName    = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
	labelValue = regexp.MustCompile(`^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$`)
)

const nameAdvice = "lower-case letters, digits, - and ., starting and ending with a letter or digit"

func isName(s string) bool { return len(s) <= 253 && dnsName.MatchString(s) }

func (r Role) valid() bool { return len(r) <= 63 && isName(string(r)) }

func (c *checker) metadata(root *tree.Node) {
	meta := root.Get("metadata")
	c.spelling(meta, "metadata.", "annotations", "creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp",
		"finalizers", "generateName", "generation", "labels", "managedFields", "name", "namespace", "ownerReferences",
		"resourceVersion", "selfLink", "uid")
	if name := meta.Get("name"); name.Kind() != tree.String || !isName(name.Text()) {
		c.add(Refused, cmp.Or(name, meta, root), "metadata.name", "must be a string of 1 to 253 %s", nameAdvice)
	}
	c.stringMap(meta.Get("labels"), "metadata.labels", func(value *tree.Node, path string) {
		if value.Text() != "" && !labelValue.MatchString(value.Text()) {
			c.add(Refused, value, path, "must be at most 63 letters, digits, -, _ and ., starting and ending with a letter or digit")
		}
	})
	size := 0
	c.stringMap(meta.Get("annotations"), "metadata.annotations", func(value *tree.Node, _ string) { size += len(value.Text()) })
	if size > maxAnnotations {
		c.tooLarge(meta.Get("annotations"), "metadata.annotations", "are larger than 256 KiB")
	}
	role, path := meta.Get("labels").Exactly(roleLabel), "metadata.labels["+roleLabel+"]"
	switch {
	case c.inPool || newConfig(root).rendered():
	case role.Text() == "":
		c.add(Suspect, cmp.Or(role, meta, root), path, "is missing or empty, so no pool takes this config")
	case labelValue.MatchString(role.Text()) && !Role(role.Text()).valid():
		c.add(Suspect, role, path, "names no pool: a pool's name has only %s", nameAdvice)
	}
}

func (c *checker) stringMap(n *tree.Node, path string, check func(value *tree.Node, path string)) {
	if n.Kind() != tree.Object && n.Kind() != tree.Null {
		c.add(Refused, n, path, "is %s, and must be a map", n.Kind())
	}
	for _, m := range n.Members() {
		at := path + "[" + schema.Shown(m.Name) + "]"
		prefix, name, prefixed := strings.Cut(m.Name, "/")
		if !prefixed {
			name = prefix
		}
		if path == "metadata.annotations" { // unlike a label's, its prefix may have capitals
			prefix = strings.ToLower(prefix)
		}
		if prefixed && !isName(prefix) || !labelValue.MatchString(name) {
			c.addAt(Refused, m.Line, at, `is not a valid name; write it like "example.com/name"`)
		}
		if value := c.decode(m.Value, schema.String, at); value != nil {
			check(value, at)
		}
	}
}

func (c *checker) kernel(spec *tree.Node) {
	n := spec.Get("kernelType")
	kernel := KernelType(n.Text())
	if kernel == Kernel64kPages {
		c.needs(15, n, "spec.kernelType")
	} else if kernel != "" && kernel != DefaultKernel && !kernel.special() {
		c.add(Refused, n, "spec.kernelType", "must be default, realtime or 64k-pages")
	}
	for path, arg := range schema.Each(spec, "spec", "kernelArguments") {
		if s := arg.Text(); strings.TrimSpace(s) == "" || strings.ContainsFunc(s, unicode.IsControl) || strings.Count(s, `"`)%2 == 1 {
			c.add(Suspect, arg, path, "is empty, or holds a control character or an unclosed quote")
		}
	}
	for path, name := range schema.Each(spec, "spec", "extensions") {
		switch e, ok := extensions[name.Text()]; {
		case !ok:
			c.add(Refused, name, path, "must be one of %s", strings.Join(slices.Sorted(maps.Keys(extensions)), ", "))
		case c.release > e.until:
			c.add(Refused, name, path, "is offered only up to OpenShift %s; for such a cluster, set Options.Release", e.until)
		case name.Text() == "kernel-devel" && kernel.special() && !c.inPool:
			c.add(Refused, name, path, kernelDevelAdvice)
		default:
			c.needs(e.since, name, path)
		}
	}
	if fips := spec.Get("fips"); fips.True() {
		c.add(InstallOnly, fips, "spec.fips", installAdvice)
	}
}

const (
	kernelDevelAdvice = "kernel-devel needs the default kernel type"
	installAdvice     = "can be set only at install time (Options.AtInstall); a running cluster refuses to change it"
)
