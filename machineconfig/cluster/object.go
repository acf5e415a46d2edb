package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"

	"github.com/latchkey/latchkey/machineconfig"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// An object is a config less what the server sets, as plain JSON values.
type object struct {
	fields          map[string]any
	resourceVersion string
	hasLastApplied  bool
}

// objectOf is empty for nil. It cannot fail otherwise: the package wrote the JSON.
func objectOf(m *machineconfig.MachineConfig) object {
	var whole struct {
		Metadata struct {
			ResourceVersion string
			Annotations     map[string]string
		}
	}
	data, _ := m.JSON()
	_ = json.Unmarshal(data, &whole)
	o := object{resourceVersion: whole.Metadata.ResourceVersion}
	_, o.hasLastApplied = whole.Metadata.Annotations[lastApplied]

	m = m.Clone()
	m.DropServerMetadata()
	data, _ = m.JSON()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&o.fields)
	// The installer writes "extensions: null", which server-side apply refuses.
	isNull := func(_ string, value any) bool { return value == nil }
	spec, _ := o.fields["spec"].(map[string]any)
	maps.DeleteFunc(spec, isNull)
	maps.DeleteFunc(o.fields, isNull)
	delete(o.fields, "status")
	delete(o.metadata(), "namespace")
	return o
}

func (o object) metadata() map[string]any {
	metadata, _ := o.fields["metadata"].(map[string]any)
	return metadata
}

// keepLifecycle takes over what other controllers rely on to clean up after live.
func (o object) keepLifecycle(live object) {
	for _, name := range []string{"finalizers", "ownerReferences"} {
		if value, ok := live.metadata()[name]; ok {
			o.metadata()[name] = value
		}
	}
}

func (o object) same(other object) bool { return reflect.DeepEqual(o.fields, other.fields) }

var yamlUnsafe = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

func (o object) body(resourceVersion string) []byte {
	fields, metadata := maps.Clone(o.fields), maps.Clone(o.metadata())
	if resourceVersion != "" {
		metadata["resourceVersion"] = resourceVersion
	}
	fields["metadata"] = metadata
	data, _ := json.Marshal(fields)
	// Server-side apply reads the body as YAML, which folds or refuses some
	// characters that encoding/json leaves unescaped.
	return yamlUnsafe.ReplaceAllFunc(data, func(char []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0])
	})
}
