package kubetest

import (
	"maps"
	"strings"
)

// fields is a JSON object by the paths of its leaves. A list is a leaf, as it is
// for server-side apply on these resources.
type fields map[string]any

const separator = "\x00"

func at(path ...string) string { return strings.Join(path, separator) }

func flatten(object map[string]any) fields {
	out := fields{}
	for name, value := range object {
		inner, _ := value.(map[string]any)
		if len(inner) == 0 {
			out[name] = value
		}
		for path, leaf := range flatten(inner) {
			out[at(name, path)] = leaf
		}
	}

	return out
}

func (f fields) nest() map[string]any {
	out := map[string]any{}
	inner := map[string]fields{}
	for path, value := range f {
		name, rest, nested := strings.Cut(path, separator)
		if !nested {
			out[name] = value
			continue
		}

		if inner[name] == nil {
			inner[name] = fields{}
		}

		inner[name][rest] = value
	}

	for name, part := range inner {
		out[name] = part.nest()
	}

	return out
}

func (f fields) under(name string) fields {
	out := fields{}
	maps.Copy(out, f)
	maps.DeleteFunc(out, func(path string, _ any) bool { return !strings.HasPrefix(path, name+separator) })
	return out
}
