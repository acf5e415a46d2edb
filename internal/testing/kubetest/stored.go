package kubetest

import (
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A stored is one object, with the record of who set each field.
type stored struct {
	fields              fields
	owners              map[string][]manager
	version, generation int
	deleting            bool
}

// A manager has one entry in metadata.managedFields.
type manager struct {
	name, operation string
}

var (
	managedFieldsPath = at("metadata", "managedFields")
	serverFields      = []string{
		managedFieldsPath, at("metadata", "resourceVersion"), at("metadata", "generation"), at("metadata", "deletionTimestamp"),
	}
	unmanagedFields = []string{"apiVersion", "kind", at("metadata", "name")}
)

func (o stored) object() object {
	all := maps.Clone(o.fields)
	all[at("metadata", "resourceVersion")] = strconv.Itoa(o.version)
	all[at("metadata", "generation")] = o.generation
	all[managedFieldsPath] = o.managedFields()
	if o.deleting {
		all[at("metadata", "deletionTimestamp")] = "2026-01-01T00:00:00Z"
	}

	return all.nest()
}

func (o stored) managedFields() []object {
	owned := map[manager]fields{}
	for field, owners := range o.owners {
		if slices.Contains(unmanagedFields, field) {
			continue
		}
		for _, m := range owners {
			if owned[m] == nil {
				owned[m] = fields{}
			}
			owned[m]["f:"+strings.ReplaceAll(field, separator, separator+"f:")] = object{}
		}
	}

	byName := func(a, b manager) int { return strings.Compare(a.name+a.operation, b.name+b.operation) }
	entries := []object{}
	for _, m := range slices.SortedFunc(maps.Keys(owned), byName) {
		entries = append(entries, object{"manager": m.name, "operation": m.operation, "fieldsType": "FieldsV1", "fieldsV1": owned[m].nest()})
	}

	return entries
}

// ownersOf reads the managedFields that a client sent.
func ownersOf(entries []any) map[string][]manager {
	owners := map[string][]manager{}
	for _, entry := range entries {
		entry, _ := entry.(object)
		name, _ := entry["manager"].(string)
		operation, _ := entry["operation"].(string)
		set, _ := entry["fieldsV1"].(object)

		for path := range flatten(set) {
			field := strings.ReplaceAll(strings.TrimPrefix(path, "f:"), separator+"f:", separator)
			owners[field] = append(owners[field], manager{name, operation})
		}
	}

	return owners
}

// after returns the object after a create, an update or a patch.
func (o stored) after(c call) (stored, *status) {
	writer := manager{c.URL.Query().Get("fieldManager"), "Update"}
	if c.isApply() {
		writer.operation = "Apply"
	}

	inScope := func(field string) bool {
		return strings.HasPrefix(field, "status") == c.toStatus && !slices.Contains(serverFields, field)
	}

	next := o
	next.fields = fields{}
	next.owners = map[string][]manager{}
	maps.Copy(next.fields, o.fields)
	maps.Copy(next.owners, o.owners)
	if len(c.managedFields) > 0 {
		next.owners = ownersOf(c.managedFields)
	}

	for field := range o.fields {
		_, sent := c.body[field]
		appliedEarlier := c.isApply() && slices.Equal(o.owners[field], []manager{writer})
		if !sent && inScope(field) && (c.Method == http.MethodPut || appliedEarlier) {
			next.remove(field)
		}
	}

	for field, value := range c.body {
		if !inScope(field) {
			continue
		}
		if failure := next.set(c, field, value, writer); failure != nil {
			return o, failure
		}
	}

	return next, nil
}

func (o stored) remove(field string) {
	delete(o.fields, field)
	delete(o.owners, field)
}

func (o stored) set(c call, field string, value any, writer manager) *status {
	owners := o.owners[field]
	unchanged := reflect.DeepEqual(value, o.fields[field])
	heldByOthers := len(owners) > 0 && !slices.Equal(owners, []manager{writer})
	notNullable := field == at("spec", "extensions") || field == at("spec", "config")

	switch {
	case value == nil && c.isApply() && notNullable:
		return &status{http.StatusUnprocessableEntity, "Invalid", "invalid value: null"}
	case value == nil:
		o.remove(field)
	case unchanged:
		if c.isApply() && !slices.Contains(owners, writer) {
			o.owners[field] = append(slices.Clone(owners), writer)
		}
	case c.isApply() && heldByOthers && c.URL.Query().Get("force") != "true":
		return &status{http.StatusConflict, "Conflict", "Apply failed with a conflict"}
	default:
		o.fields[field] = value
		o.owners[field] = []manager{writer}
	}

	return nil
}
