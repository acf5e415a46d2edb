package machineconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// Parse reads the MachineConfigs in YAML or JSON: single objects, several
// documents, and lists such as `oc get` prints. It passes over other kinds.
//
// It fails, with a [*ParseError], only on what it cannot decode. An invalid config
// can still be listed and repaired; [MachineConfig.Validate] says what is wrong.
func Parse(data []byte) ([]*MachineConfig, error) {
	f, err := ParseFile(data)
	return f.Configs(), err
}

// A File is a parsed file whose configs can be edited in place.
type File struct {
	configs []*MachineConfig
	// fmt cannot see into a func.
	source func() source
}

type source struct {
	data      []byte
	encoding  text.Encoding
	documents []tree.Document
	parsed    []*tree.Node // what each config was at first
}

// ParseFile is [Parse] for editing: [File.Bytes] writes the file back.
func ParseFile(data []byte) (*File, error) {
	if len(data) > tree.MaxBytes {
		return nil, &ParseError{Message: "the file is larger than 64 MiB", tooLarge: true}
	}
	decoded, encoding, damage := text.Open(data)
	if damage != nil {
		return nil, &ParseError{Message: "the file cannot be read: " + damage.Error()}
	}
	documents, err := tree.Read(decoded)
	if err != nil {
		return nil, &ParseError{err.Line, err.Message, err.TooLarge}
	}
	s := source{data: slices.Clone(data), encoding: encoding, documents: documents}
	f := &File{}
	for _, d := range documents {
		if err := checkDocument(d.Root); err != nil {
			return nil, err
		}
		mapConfigs(d.Root, false, func(object *tree.Node) *tree.Node {
			s.parsed = append(s.parsed, typed(object))
			f.configs = append(f.configs, newConfig(s.parsed[len(s.parsed)-1]))
			return object
		})
	}
	f.source = func() source { return s }
	return f, nil
}

// checkDocument stops at the wrong sort of file, which must not pass for one without keys.
func checkDocument(root *tree.Node) error {
	message := ""
	switch {
	case root.Kind() == tree.String:
		message = "this is plain text, not a Kubernetes manifest"
	case len(root.All("kind")) > 1 && len(root.All("apiVersion")) > 1:
		message = `several objects are run together; put a "---" line between them`
	case root.Get("kind") != nil:
	case root.Get("variant") != nil && root.Get("version") != nil:
		message = "this is a Butane config; run butane on it and read the result"
	case root.Get("ignition", "version") != nil:
		message = "this is a bare Ignition config; a MachineConfig holds one under spec.config"
	case root.Get("apiVersion").Text() == apiVersion:
		message = "the object has no kind"
	}
	if message == "" {
		return nil
	}
	return &ParseError{Line: root.Line(), Message: message}
}

// mapConfigs edits each MachineConfig in n. If implied, an object may lack its kind.
func mapConfigs(n *tree.Node, implied bool, f func(*tree.Node) *tree.Node) *tree.Node {
	if n.Kind() == tree.List {
		return n.Map(func(item *tree.Node) *tree.Node { return mapConfigs(item, implied, f) }, tree.Each)
	}
	// A slip in our own group is for Validate to report; another project's group is another kind.
	api := strings.ToLower(n.Get("apiVersion").Text())
	ours := !strings.Contains(api, "/") || strings.Contains(api, "openshift") || strings.HasPrefix(api, "machineconfiguration.")
	switch k := n.Get("kind").Text(); {
	case !ours || n.Kind() != tree.Object:
	case strings.EqualFold(k, kind) || k == "" && implied:
		return f(n)
	case api == apiVersion && n.Get("spec", "config", "ignition") != nil: // no other kind of the group has this
		return f(n)
	case k == "List" || k == kind+"List":
		return n.Map(func(items *tree.Node) *tree.Node { return mapConfigs(items, k != "List", f) }, "items")
	}
	return n
}

// typed lets an item of a MachineConfigList stand alone.
func typed(object *tree.Node) *tree.Node {
	if object.Get("kind") != nil {
		return object
	}
	return object.Set(tree.Str(apiVersion), "apiVersion").Set(tree.Str(kind), "kind")
}

// Configs is the file's MachineConfigs, in order. Edits to them show in [File.Bytes].
func (f *File) Configs() []*MachineConfig {
	if f == nil {
		return nil
	}
	return slices.Clone(f.configs)
}

// Bytes is the file with the edits made to its configs. Only the entries that
// changed are written anew: other documents, comments, layout, line ends and the
// encoding stay. Where an edit touches a YAML anchor that is used elsewhere, that
// one document is written out in full, without its inner comments.
func (f *File) Bytes() ([]byte, error) {
	if f == nil || f.source == nil {
		return nil, nil
	}
	if slices.ContainsFunc(f.configs, func(m *MachineConfig) bool { return m.root() == nil }) {
		return nil, errNoManifest
	}
	s := f.source()
	var out []byte
	i, changed := -1, false
	for _, d := range s.documents {
		out = append(out, d.With(mapConfigs(d.Root, false, func(object *tree.Node) *tree.Node {
			if i++; f.configs[i].root() == s.parsed[i] {
				return object
			}
			changed = true
			return f.configs[i].root()
		}))...)
	}
	if !changed {
		return slices.Clone(s.data), nil
	}
	return s.encoding.Restore(out), nil
}

// String names the file's configs, and shows nothing of their content.
func (f File) String() string { return fmt.Sprint(f.configs) }
