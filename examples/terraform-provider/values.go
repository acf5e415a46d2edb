package main

import (
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// orNull is null for the empty string.
func orNull(s string) types.String {
	if s == "" {
		return types.StringNull()
	}

	return types.StringValue(s)
}

// orNullSet gives the zero Set its element type.
func orNullSet(set types.Set) types.Set {
	if set.IsNull() {
		return types.SetNull(types.StringType)
	}

	return set
}

func stringSet(values []string) types.Set {
	var elements []attr.Value
	for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
		elements = append(elements, types.StringValue(value))
	}

	return types.SetValueMust(types.StringType, elements)
}

func knownStrings(set types.Set) []string {
	var values []string
	for _, element := range set.Elements() {
		if value, ok := element.(types.String); ok && !value.IsUnknown() && !value.IsNull() {
			values = append(values, value.ValueString())
		}
	}

	return values
}

func stringMap(m types.Map) map[string]string {
	values := map[string]string{}
	for key, element := range m.Elements() {
		value, _ := element.(types.String)
		values[key] = value.ValueString()
	}

	return values
}

func stringsOf(m types.Map) []string {
	return slices.Collect(maps.Values(stringMap(m)))
}

func isKnownSet(set types.Set) bool {
	return !set.IsUnknown() && len(knownStrings(set)) == len(set.Elements())
}
