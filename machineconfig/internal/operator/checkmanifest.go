package operator

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const maxAnnotations = 256 << 10

const (
	kernelDevelAdvice = "kernel-devel needs the default kernel type"
	installAdvice     = "can be set only at install time (Options.AtInstall); a running cluster refuses to change it"
)

// specFields leaves out config, which has a version of its own.
var specFields = schema.Fields{
	"baseOSExtensionsContainerImage": schema.String,
	"extensions":                     schema.Series,
	"fips":                           schema.Bool,
	"kernelArguments":                schema.Series,
	"kernelType":                     schema.String,
	"osImageURL":                     schema.String,
}

var (
	specShape      = schema.Object(specFields)
	specFieldNames = slices.Sorted(maps.Keys(specFields))
)

// checkManifest checks a whole object, and returns its decoded spec.
func (c *checker) checkManifest(m *tree.Node) *tree.Node {
	c.checkFieldNames(m, "", "apiVersion", "kind", "metadata", "spec", "status")
	c.checkConstant(m, "apiVersion", manifest.APIVersion)
	c.checkConstant(m, "kind", manifest.Kind)
	c.checkMetadata(m)

	if len(tree.JSON(m)) > manifest.MaxSize {
		c.refuseAs(problem.TooLarge, m, "spec", problem.TooLargeAdvice)
	}

	raw := m.Get("spec")
	if raw.Kind() != tree.Object {
		return c.decode(raw, specShape, "spec")
	}

	c.checkFieldNames(raw, "spec.", append(slices.Clone(specFieldNames), "config")...)

	known := slices.DeleteFunc(slices.Clone(raw.Members()), func(field tree.Member) bool {
		return indexFold(specFieldNames, field.Name) < 0
	})
	spec := c.decode(raw.WithMembers(known), specShape, "spec")
	c.checkKernel(spec)
	c.checkExtensions(spec)
	if !manifest.IsGenerated(m) && !manifest.IsRendered(m) {
		c.checkImage(spec.Get("osImageURL"))
	}

	return spec.Set(c.checkIgnition(raw.Get("config")), "config")
}

func indexFold(names []string, name string) int {
	return slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) })
}

func (c *checker) checkConstant(m *tree.Node, field, want string) {
	value := m.Get(field)
	if value.Text() != want {
		c.refuse(cmp.Or(value, m), field, "must be %s", want)
	}
}

// checkFieldNames checks fields that the API server reads. Unlike the operator, it minds their case.
func (c *checker) checkFieldNames(object *tree.Node, prefix string, names ...string) {
	for _, m := range object.Members() {
		p := problem.Problem{Line: m.Line, Field: prefix + schema.SafeName(m.Name)}

		i := indexFold(names, strings.ReplaceAll(m.Name, "_", ""))
		switch {
		case i < 0:
			p.Severity = problem.Suspect
			p.Message = "is not a known field, and the API server refuses or drops it"
			c.add(p)
		case names[i] != m.Name:
			p.Severity = problem.Refused
			p.Message = "must be written " + names[i]
			c.add(p)
		}
	}

	for _, name := range names {
		decoderReportsIt := prefix == "spec." && name != "config"
		if all := object.All(name); len(all) > 1 && !decoderReportsIt {
			c.warn(all[1], prefix+name, schema.TwiceAdvice)
		}
	}
}

var labelValue = regexp.MustCompile(`^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$`)

func (c *checker) checkMetadata(m *tree.Node) {
	metadata := m.Get("metadata")
	c.checkFieldNames(metadata, "metadata.", "annotations", "creationTimestamp", "deletionGracePeriodSeconds",
		"deletionTimestamp", "finalizers", "generateName", "generation", "labels", "managedFields", "name",
		"namespace", "ownerReferences", "resourceVersion", "selfLink", "uid")

	name := metadata.Get("name")
	if name.Kind() != tree.String || !manifest.ValidName(name.Text()) {
		c.refuse(cmp.Or(name, metadata, m), "metadata.name", "must be a string of 1 to 253 %s", manifest.NameAdvice)
	}

	c.checkStringMap(metadata.Get("labels"), "metadata.labels", func(value *tree.Node, field string) {
		if value.Text() != "" && !labelValue.MatchString(value.Text()) {
			c.refuse(value, field, "must be at most 63 letters, digits, -, _ and ., starting and ending with a letter or digit")
		}
	})

	size := 0
	annotations := metadata.Get("annotations")
	c.checkStringMap(annotations, "metadata.annotations", func(value *tree.Node, _ string) { size += len(value.Text()) })
	if size > maxAnnotations {
		c.refuseAs(problem.TooLarge, annotations, "metadata.annotations", "are larger than 256 KiB")
	}

	if !c.inPool && !manifest.IsRendered(m) {
		c.checkRole(m)
	}
}

func (c *checker) checkRole(m *tree.Node) {
	const field = "metadata.labels[" + manifest.RoleLabel + "]"
	role := m.Get("metadata", "labels").Exactly(manifest.RoleLabel)

	switch {
	case role.Text() == "":
		c.warn(cmp.Or(role, m.Get("metadata"), m), field, "is missing or empty, so no pool takes this config")
	case labelValue.MatchString(role.Text()) && !manifest.ValidRole(role.Text()):
		c.warn(role, field, "names no pool: a pool's name has only %s", manifest.NameAdvice)
	}
}

func (c *checker) checkStringMap(object *tree.Node, field string, checkValue func(value *tree.Node, field string)) {
	if object.Kind() != tree.Object && object.Kind() != tree.Null {
		c.refuse(object, field, "is %s, and must be a map", object.Kind())
	}

	for _, m := range object.Members() {
		entry := field + "[" + schema.SafeName(m.Name) + "]"

		key := m.Name
		if field == "metadata.annotations" { // unlike a label's, its prefix may have capitals
			key = strings.ToLower(key)
		}

		if !isQualifiedName(key) {
			c.add(problem.Problem{
				Severity: problem.Refused, Line: m.Line, Field: entry,
				Message: `is not a valid name; write it like "example.com/name"`,
			})
		}

		if value := c.decode(m.Value, schema.String, entry); value != nil {
			checkValue(value, entry)
		}
	}
}

func isQualifiedName(key string) bool {
	prefix, name, hasPrefix := strings.Cut(key, "/")
	if !hasPrefix {
		return labelValue.MatchString(key)
	}
	return manifest.ValidName(prefix) && labelValue.MatchString(name)
}

func (c *checker) checkKernel(spec *tree.Node) {
	kernelType := spec.Get("kernelType")
	switch kernelType.Text() {
	case "", defaultKernel, realtimeKernel:
	case kernel64kPages:
		c.needsRelease(15, kernelType, "spec.kernelType")
	default:
		c.refuse(kernelType, "spec.kernelType", "must be default, realtime or 64k-pages")
	}

	for field, argument := range schema.Each(spec, "spec", "kernelArguments") {
		text := argument.Text()
		unclosedQuote := strings.Count(text, `"`)%2 == 1
		if strings.TrimSpace(text) == "" || strings.ContainsFunc(text, unicode.IsControl) || unclosedQuote {
			c.warn(argument, field, "is empty, or holds a control character or an unclosed quote")
		}
	}

	if fips := spec.Get("fips"); fips.True() {
		c.installOnly(fips, "spec.fips", installAdvice)
	}
}

func (c *checker) checkExtensions(spec *tree.Node) {
	specialKernel := isSpecialKernel(spec.Get("kernelType").Text())

	for field, name := range schema.Each(spec, "spec", "extensions") {
		offered, known := extensions[name.Text()]

		switch {
		case !known:
			c.refuse(name, field, "must be one of %s", strings.Join(slices.Sorted(maps.Keys(extensions)), ", "))
		case c.Release > offered.last:
			c.refuseAs(problem.WrongRelease, name, field,
				fmt.Sprintf("is offered only up to OpenShift %s; for such a cluster, set Options.Release", offered.last))
		case name.Text() == "kernel-devel" && specialKernel && !c.inPool:
			c.refuse(name, field, kernelDevelAdvice)
		default:
			c.needsRelease(offered.first, name, field)
		}
	}
}

func (c *checker) checkImage(image *tree.Node) {
	const field = "spec.osImageURL"

	switch {
	case image.Text() == "":
	case c.Release < 12:
		c.warn(image, field, "is ignored before OpenShift 4.12")
	case strings.ContainsFunc(image.Text(), unicode.IsSpace):
		c.warn(image, field, "holds a space or a line end, so nodes cannot pull it")
	}
}
