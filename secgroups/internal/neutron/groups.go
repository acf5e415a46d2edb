package neutron

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

// Groups lists the project's groups. Callers check [Owned.In].
func (c *Client) Groups(ctx context.Context) ([]Group, error) {
	return list[Group](ctx, c, groupsPath, c.scope())
}

// GroupsWhere lists the project's groups whose field, "name" or "id", has one
// of the values. Others may come with them.
func (c *Client) GroupsWhere(ctx context.Context, field string, values []string) ([]Group, error) {
	return listWhere[Group](ctx, c, groupsPath, c.scope(), field, values)
}

// ForeignGroups lists the groups with these IDs, in whichever project.
func (c *Client) ForeignGroups(ctx context.Context, ids []string) ([]Group, error) {
	return listWhere[Group](ctx, c, groupsPath, nil, "id", ids)
}

type sharing struct {
	Owned
	ObjectID      string `json:"object_id"`
	Action        string `json:"action"`
	TargetTenant  string `json:"target_tenant"`
	TargetProject string `json:"target_project"`
}

// MayUse reports whether g is the project's own, or shared with it.
func (c *Client) MayUse(ctx context.Context, g Group) (bool, error) {
	if g.In(c.Project) || g.Shared {
		return true, nil
	}

	// An administrator who works for another project has to read who it is shared with.
	all, err := list[sharing](ctx, c, "rbac-policies", url.Values{"object_id": {g.ID}})
	if hidden(err) {
		return false, nil
	}

	return slices.ContainsFunc(all, func(s sharing) bool {
		targets := []string{s.TargetTenant, s.TargetProject}
		return s.ObjectID == g.ID && s.Action == "access_as_shared" && (slices.Contains(targets, c.Project) || slices.Contains(targets, "*"))
	}), err
}

// MayHaveHiddenMembers reports whether other projects, whose ports the caller
// need not see, can use the project's own group g.
func (c *Client) MayHaveHiddenMembers(ctx context.Context, g Group) (bool, error) {
	if g.Shared {
		return true, nil
	}

	all, err := list[sharing](ctx, c, "rbac-policies", url.Values{"object_id": {g.ID}})
	if hidden(err) {
		// A cloud without sharing answers 404.
		return Refused(err).StatusCode == http.StatusForbidden, nil
	}

	return slices.ContainsFunc(all, func(s sharing) bool { return s.ObjectID == g.ID }), err
}

// CreateGroups creates all the groups or none. They are stateful unless they say otherwise.
func (c *Client) CreateGroups(ctx context.Context, groups []GroupRequest) ([]Group, error) {
	create := func(groups []GroupRequest) ([]Group, error) {
		return fetch[[]Group](ctx, c, request{
			method: http.MethodPost, path: groupsPath, body: map[string][]GroupRequest{"security_groups": groups},
		}, "security_groups")
	}

	// A project's default may be stateless, and a cloud without the field refuses it.
	explicit := slices.Clone(groups)
	for i := range explicit {
		if explicit[i].Stateful == nil {
			explicit[i].Stateful = new(true)
		}
	}

	made, err := create(explicit)
	if Refused(err).StatusCode == http.StatusBadRequest && !slices.Equal(explicit, groups) {
		return create(groups)
	}

	return made, err
}

// UpdateGroup sets what g holds.
func (c *Client) UpdateGroup(ctx context.Context, id string, g GroupRequest) error {
	_, err := c.do(ctx, request{method: http.MethodPut, path: itemPath(groupsPath, id), body: map[string]GroupRequest{"security_group": g}})
	return err
}

// SetTags sends the whole list, as a tag in the URL cannot hold every character.
func (c *Client) SetTags(ctx context.Context, id string, tags []string) error {
	_, err := c.do(ctx, request{method: http.MethodPut, path: itemPath(groupsPath, id) + "/tags", body: map[string][]string{"tags": tags}})
	return err
}

// DeleteGroup reports whether Neutron found the group. Either answer needs reading back.
func (c *Client) DeleteGroup(ctx context.Context, id string) (bool, error) {
	return c.remove(ctx, groupsPath, id)
}

// CreateRules creates all the rules, which have to be of one group, or none.
func (c *Client) CreateRules(ctx context.Context, rules []RuleRequest) ([]Rule, error) {
	return fetch[[]Rule](ctx, c, request{
		method: http.MethodPost, path: rulesPath, body: map[string][]RuleRequest{"security_group_rules": rules},
	}, "security_group_rules")
}

// DeleteRule reports whether Neutron found the rule. Either answer needs reading back.
func (c *Client) DeleteRule(ctx context.Context, id string) (bool, error) {
	return c.remove(ctx, rulesPath, id)
}

// RulesFrom lists the rules whose remote end is one of the groups, in every
// project that the caller may see. Others may come with them.
func (c *Client) RulesFrom(ctx context.Context, groupIDs []string) ([]Rule, error) {
	return listWhere[Rule](ctx, c, rulesPath, nil, "remote_group_id", groupIDs)
}

// AddressGroup returns the addresses in an address group, or false if the
// caller cannot see one with that ID.
func (c *Client) AddressGroup(ctx context.Context, id string) ([]string, bool, error) {
	group, err := fetch[struct{ Addresses []string }](ctx, c, request{method: http.MethodGet, path: itemPath("address-groups", id)}, "address_group")
	if err != nil && !hidden(err) {
		return nil, false, fmt.Errorf("reading address group %q: %w", id, err)
	}
	return group.Addresses, err == nil, nil
}

// Quota returns the project's limit and use of a resource. Both are -1 if the
// cloud does not tell them, as some keep them from members.
func (c *Client) Quota(ctx context.Context, resource string) (limit, used int) {
	type usage struct{ Limit, Used, Reserved int }
	details, _ := fetch[map[string]usage](ctx, c, request{method: http.MethodGet, path: itemPath("quotas", c.Project) + "/details"}, "quota")
	if u, ok := details[resource]; ok {
		return u.Limit, u.Used + u.Reserved
	}
	return -1, -1
}
