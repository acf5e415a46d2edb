package neutrontest

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

// page filters and paginates items, whose filterable values fields returns.
func page[T any](s *Server, r *http.Request, name string, items map[string]T, fields func(T) map[string][]string) *reply {
	query := r.URL.Query()
	marker := query.Get("marker")
	if _, ok := items[marker]; !ok {
		marker = "" // Neutron starts again from the top
	}
	query.Del("marker")
	query.Del("limit")
	found, last := []T{}, ""
	for _, id := range slices.Sorted(maps.Keys(items)) {
		have, match := fields(items[id]), id > marker
		have["id"] = []string{id}
		for key, wanted := range query {
			values, known := have[key]
			if !known {
				return badRequest("[%q] is invalid attribute for filtering", key)
			}
			match = match && slices.ContainsFunc(wanted, func(w string) bool {
				// MariaDB's collation ignores case and final spaces.
				return slices.ContainsFunc(values, func(v string) bool {
					return strings.EqualFold(strings.TrimRight(v, " "), strings.TrimRight(w, " "))
				})
			})
		}
		if match && (s.options.PageLimit == 0 || len(found) < s.options.PageLimit) {
			found, last = append(found, items[id]), id
		}
	}
	body := map[string]any{name: found}
	if len(found) > 0 && len(found) == s.options.PageLimit {
		query.Set("marker", last)
		body[name+"_links"] = []map[string]string{{"rel": "next", "href": s.URL + r.URL.Path + "?" + query.Encode()}}
	}
	return &reply{http.StatusOK, body}
}
