package neutron

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	groupsPath = "security-groups"
	rulesPath  = "security-group-rules"
	portsPath  = "ports"

	maxPages = 1000
	// maxQueryBytes keeps a request line under the 8 KiB that Neutron accepts.
	maxQueryBytes = 7000
)

type identified interface{ id() string }

// list reads every page of a collection, and returns it sorted by ID.
func list[T identified](ctx context.Context, c *Client, path string, filter url.Values) (_ []T, err error) {
	name := strings.ReplaceAll(path, "-", "_")
	defer func() {
		if err != nil {
			err = fmt.Errorf("listing %s: %w", strings.ReplaceAll(path, "-", " "), err)
		}
	}()

	// When the marker's item is deleted, Neutron starts again from the top.
	byID := map[string]T{}
	query := maps.Clone(filter)
	var spent budget
	for range maxPages {
		body, err := c.do(ctx, request{method: http.MethodGet, path: path, query: query})
		if err == nil {
			err = spent.spend(body)
		} else if Refused(err).StatusCode == http.StatusNotFound && !query.Has("marker") {
			err = fmt.Errorf("%w; is the endpoint (the client's ResourceBase) Neutron's, ending in /v2.0/, with security groups on?", err)
		}

		if err != nil {
			return nil, err
		}

		page, reply, err := member[[]T](body, name)
		if err != nil {
			return nil, err
		}

		for _, item := range page {
			if item.id() == "" {
				return nil, fmt.Errorf("an item in the reply has no ID")
			}
			byID[item.id()] = item
		}

		next, err := nextPage(reply[name+"_links"])
		if err != nil {
			return nil, err
		}
		if next == nil {
			return sortedByID(byID), nil
		}

		// Only the position is taken from the link. Its host may be wrong
		// behind a proxy, and must not be sent the token.
		for _, k := range []string{"marker", "limit"} {
			if next.Has(k) {
				query[k] = next[k]
			}
		}
	}

	return nil, fmt.Errorf("the list is past the limit of %d pages", maxPages)
}

func sortedByID[T identified](byID map[string]T) []T {
	return slices.SortedFunc(maps.Values(byID), func(a, b T) int { return strings.Compare(a.id(), b.id()) })
}

func nextPage(raw json.RawMessage) (url.Values, error) {
	var links []struct{ Rel, Href string }
	if raw != nil && json.Unmarshal(raw, &links) != nil {
		return nil, fmt.Errorf("the links to further pages cannot be read")
	}

	for _, link := range links {
		if link.Rel == "next" {
			u, err := url.Parse(link.Href)
			if err != nil || !u.Query().Has("marker") {
				return nil, fmt.Errorf("the link to the next page has no marker")
			}
			return u.Query(), nil
		}
	}

	return nil, nil
}

// listWhere lists the items whose field has one of the values, in as few
// batches as fit a URL. No values means no request.
func listWhere[T identified](ctx context.Context, c *Client, path string, filter url.Values, field string, values []string) ([]T, error) {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	byID := map[string]T{}
	for len(values) > 0 {
		n := 0
		size := 0
		for ; n < len(values); n++ {
			size += len(field) + len(url.QueryEscape(values[n])) + 2
			if n > 0 && size > maxQueryBytes {
				break
			}
		}

		query := url.Values{field: values[:n]}
		maps.Copy(query, filter)
		items, err := list[T](ctx, c, path, query)
		if err != nil {
			return nil, err
		}

		for _, item := range items {
			byID[item.id()] = item
		}

		values = values[n:]
	}

	return sortedByID(byID), nil
}
