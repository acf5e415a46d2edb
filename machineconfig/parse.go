package machineconfig

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// Parse reads the MachineConfigs in YAML or JSON: single objects, several
// documents, and lists such as `oc get` prints. It also finds those inside other
// objects, such as a HyperShift ConfigMap, an ACM policy or a Template.
//
// It fails, with a [*ParseError], only on what it cannot decode. An invalid config
// can still be listed and repaired; [MachineConfig.Validate] says what is wrong.
func Parse(data []byte) ([]*MachineConfig, error) {
	f, err := ParseFile(data)
	return f.Configs(), err
}

// A File is a parsed file whose configs can be edited in place. Printing or
// logging it gives the configs' names alone.
type File struct {
	configs []*MachineConfig
	source  func() source // fmt cannot see into a func
}

type source struct {
	data     []byte
	encoding text.Encoding
	parsed   *manifest.File
}

// ParseFile is [Parse] for editing: [File.Bytes] writes the file back. A file whose
// encoding is damaged is refused, as it could not be written back.
func ParseFile(data []byte) (*File, error) {
	if len(data) > tree.MaxBytes {
		return nil, &ParseError{Message: "the file is larger than 64 MiB", tooLarge: true}
	}

	decoded, encoding, err := text.Open(data)
	if err != nil {
		return nil, &ParseError{Message: "the file cannot be read: " + err.Error()}
	}

	parsed, readErr := manifest.ReadFile(decoded)
	if readErr != nil {
		return nil, &ParseError{Line: readErr.Line, Message: readErr.Message, tooLarge: readErr.TooLarge}
	}

	s := source{data: slices.Clone(data), encoding: encoding, parsed: parsed}
	f := &File{source: func() source { return s }}
	for _, root := range parsed.Configs {
		f.configs = append(f.configs, newConfig(root))
	}

	return f, nil
}

// Configs returns the file's MachineConfigs, in order. Edits to them show in [File.Bytes].
func (f *File) Configs() []*MachineConfig {
	if f == nil {
		return nil
	}
	return slices.Clone(f.configs)
}

// Bytes returns the file with the edits made to its configs. Writing a file's entry
// anew can reboot a pool, so only the entries that changed are rewritten. Other
// documents, comments, layout, line ends and the encoding stay.
//
// A rewritten entry loses its own comments, and a list or map in brackets counts as
// one entry. Where an edit touches a "? " key, or a YAML anchor that is used elsewhere,
// that one document is written out in full, without its inner comments. Every edit
// drops kubectl's last-applied annotation, which is a second copy of the old keys.
func (f *File) Bytes() ([]byte, error) {
	if f == nil || f.source == nil {
		return nil, nil
	}

	roots := make([]*tree.Node, len(f.configs))
	for i, m := range f.configs {
		roots[i] = m.root()
	}

	if slices.Contains(roots, nil) {
		return nil, errNoManifest
	}

	s := f.source()
	if slices.Equal(roots, s.parsed.Configs) {
		return slices.Clone(s.data), nil
	}

	return s.encoding.Restore(s.parsed.Rewrite(roots)), nil
}

// String names the file's configs, and shows nothing of their content.
func (f File) String() string { return fmt.Sprint(f.configs) }

// LogValue is the same as String.
func (f File) LogValue() slog.Value { return slog.StringValue(f.String()) }

// MarshalText always fails, as [MachineConfig.MarshalText] does.
func (f File) MarshalText() ([]byte, error) {
	return nil, errors.New("machineconfig: a File may hold secrets, and is not marshalled implicitly; call its Bytes method")
}
