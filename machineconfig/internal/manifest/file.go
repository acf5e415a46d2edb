package manifest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// maxEmbedding is how often a manifest may be wrapped in a string.
const maxEmbedding = 3

// A File is the text of a file, and the MachineConfigs in it.
type File struct {
	// Configs holds the manifests in the order of the text.
	Configs []*tree.Node

	documents []tree.Document
	embedded  map[*tree.Node][]tree.Document // the strings that hold documents
}

// ReadFile finds the MachineConfigs in UTF-8 text: as documents, in lists, and
// inside other objects, such as ConfigMaps and policies.
func ReadFile(text []byte) (*File, *tree.Error) {
	var reader tree.Reader
	documents, err := reader.Read(text)
	if err != nil {
		return nil, err
	}

	for _, d := range documents {
		if message := wrongSortOfFile(d.Root); message != "" {
			return nil, &tree.Error{Line: d.Root.Line(), Message: message}
		}
	}

	f := &File{documents: documents, embedded: map[*tree.Node][]tree.Document{}}
	w := walker{file: f, reader: &reader}
	w.visit = func(config *tree.Node) *tree.Node {
		f.Configs = append(f.Configs, withType(config))
		return config
	}

	for _, d := range documents {
		w.walk(d.Root, false)
	}

	if w.err != nil {
		return nil, w.err
	}

	return f, nil
}

// Rewrite returns the text with configs in place of f.Configs, one for one.
func (f *File) Rewrite(configs []*tree.Node) []byte {
	next := 0
	w := walker{file: f}
	w.visit = func(original *tree.Node) *tree.Node {
		i := next
		next++

		if configs[i] == f.Configs[i] {
			return original
		}
		return configs[i]
	}

	text, _ := w.rewrite(f.documents)
	return text
}

// wrongSortOfFile describes a document that must not pass for one without keys.
func wrongSortOfFile(root *tree.Node) string {
	switch {
	case root.Kind() == tree.String:
		return "this is plain text, not a Kubernetes manifest"
	case len(root.All("kind")) > 1 && len(root.All("apiVersion")) > 1:
		return `several objects are run together; put a "---" line between them`
	case root.Get("kind") != nil:
		return ""
	case root.Get("variant") != nil && root.Get("version") != nil:
		return "this is a Butane config; run butane on it and read the result"
	case root.Get("ignition", "version") != nil:
		return "this is a bare Ignition config; a MachineConfig holds one under spec.config"
	case root.Get("apiVersion").Text() == APIVersion:
		return "the object has no kind"
	}
	return ""
}

// withType lets an item of a MachineConfigList stand alone.
func withType(config *tree.Node) *tree.Node {
	if config.Get("kind") != nil {
		return config
	}
	return config.Set(tree.Str(APIVersion), "apiVersion").Set(tree.Str(Kind), "kind")
}

// A walker visits a file's MachineConfigs, always in the same order.
type walker struct {
	file   *File
	visit  func(config *tree.Node) *tree.Node // returns what takes the config's place
	reader *tree.Reader                       // nil once the file has been read
	depth  int                                // of strings within strings
	err    *tree.Error
}

func (w *walker) rewrite(documents []tree.Document) (text []byte, changed bool) {
	for _, d := range documents {
		root := w.walk(d.Root, false)
		changed = changed || root != d.Root
		text = append(text, d.With(root)...)
	}
	return text, changed
}

// walk takes a document, or an item of a list. If kindImplied, it may lack its kind.
func (w *walker) walk(n *tree.Node, kindImplied bool) *tree.Node {
	if n.Kind() == tree.List {
		return n.Map(func(item *tree.Node) *tree.Node { return w.walk(item, kindImplied) }, tree.Each)
	}
	if n.Kind() != tree.Object {
		return n
	}

	kind := n.Get("kind").Text()
	onlyMentioned := w.depth > 0 && n.Get("spec") == nil && n.Get("items") == nil

	switch {
	case !mayBeOurGroup(n), onlyMentioned:
	case isMachineConfig(n), kind == "" && kindImplied:
		return w.visit(n)
	case kind == "List", kind == Kind+"List":
		return n.Map(func(items *tree.Node) *tree.Node { return w.walk(items, kind != "List") }, "items")
	}

	return w.search(n)
}

// mayBeOurGroup lets a typing error in our own group pass, for validation to
// report. Another project's group has other kinds.
func mayBeOurGroup(object *tree.Node) bool {
	api := strings.ToLower(object.Get("apiVersion").Text())
	return !strings.Contains(api, "/") || strings.Contains(api, "openshift") || strings.HasPrefix(api, "machineconfiguration.")
}

func isMachineConfig(object *tree.Node) bool {
	if strings.EqualFold(object.Get("kind").Text(), Kind) {
		return true
	}

	// No other kind of the group has an Ignition config.
	ourAPI := strings.EqualFold(object.Get("apiVersion").Text(), APIVersion)
	return ourAPI && object.Get("spec", "config", "ignition") != nil
}

// search looks for MachineConfigs anywhere inside another object.
func (w *walker) search(n *tree.Node) *tree.Node {
	switch n.Kind() {
	case tree.String:
		return w.searchString(n)
	case tree.List:
		return n.Map(w.search, tree.Each)
	case tree.Object:
		return w.searchObject(n)
	}
	return n
}

func (w *walker) searchObject(object *tree.Node) *tree.Node {
	// Without a spec it is only a reference, as in a pool's list of sources.
	if mayBeOurGroup(object) && isMachineConfig(object) && object.Get("spec") != nil {
		return w.visit(object)
	}
	// A policy may name a config that must be absent, whose keys open no node.
	if strings.EqualFold(object.Get("complianceType").Text(), "mustnothave") {
		return object
	}

	isResource := object.Get("kind") != nil
	members := slices.Clone(object.Members())
	changed := false

	for i, m := range members {
		// These hold records of the object, and nothing that is applied.
		if isResource && (m.Name == "metadata" || m.Name == "status") {
			continue
		}
		members[i].Value = w.search(m.Value)
		changed = changed || members[i].Value != m.Value
	}

	if !changed {
		return object
	}

	return WithAnnotation(object.WithMembers(members), LastApplied, "")
}

var (
	kindInText = regexp.MustCompile(`(?i)\bkind["']?\s*:\s*["']?MachineConfig(List)?\b`)
	keysInText = regexp.MustCompile(`(?i)authorized_?keys`)
)

func (w *walker) searchString(s *tree.Node) *tree.Node {
	if w.reader != nil && w.err == nil && kindInText.MatchString(s.Text()) {
		w.readString(s)
	}

	documents := w.file.embedded[s]
	if documents == nil {
		return s
	}

	w.depth++
	text, changed := w.rewrite(documents)
	w.depth--

	if !changed {
		return s
	}

	return s.WithText(string(text))
}

func (w *walker) readString(s *tree.Node) {
	if w.depth == maxEmbedding {
		w.err = &tree.Error{Line: s.Line(), Message: "a MachineConfig is inside strings more than 3 deep", TooLarge: true}
		return
	}

	documents, err := w.reader.ReadString(s)
	switch {
	case err == nil:
		w.file.embedded[s] = documents
	case err.TooLarge:
		w.err = err
	case keysInText.MatchString(s.Text()):
		// Skipping it, as we do other templates, would hide its keys.
		w.err = &tree.Error{Line: s.Line(), Message: "this string holds a MachineConfig with SSH keys, and is not valid YAML; if it is a template, render it first"}
	}
}
