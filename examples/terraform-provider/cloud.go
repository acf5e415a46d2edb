package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/latchkey/latchkey/secgroups"
)

// inCloud runs one operation on OpenStack, within the provider's timeout. It does
// nothing if diags has an error already.
func (s *settings) inCloud(ctx context.Context, diags *diag.Diagnostics, summary string, work func(context.Context) error) bool {
	if diags.HasError() {
		return false
	}

	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()

	err := unset("openstack_auth_url, openstack_cloud or openstack_from_env")
	if s.groups != nil {
		err = work(ctx)
	}

	report(diags, summary, err)

	return err == nil
}

// createGroups returns the IDs of the groups that it has made, also with an error.
func (s *settings) createGroups(ctx context.Context, names ...string) (map[string]string, error) {
	var groups []secgroups.Group
	for _, name := range names {
		groups = append(groups, secgroups.Group{Name: name, MustBeNew: true})
	}

	changes, err := s.groups.Ensure(ctx, groups...)
	ids := map[string]string{}
	for _, change := range changes.List {
		ids[change.Group] = change.GroupID
	}

	for _, name := range names {
		if errors.Is(err, secgroups.ErrExists) && changes.GroupIDs[name] != ids[name] {
			return ids, nameTaken(name, changes.GroupIDs[name])
		}
	}

	return ids, err
}

func nameTaken(name, id string) error {
	return fmt.Errorf("the project has a group named %q; import it as %s, or choose another name", name, id)
}

// deleteAll deletes all the groups or, if any is in use, none.
func (s *settings) deleteAll(ctx context.Context, idsByName map[string]string) error {
	var groups []secgroups.Group
	for _, id := range slices.Sorted(maps.Values(idsByName)) {
		groups = append(groups, secgroups.Group{ID: id})
	}
	_, err := s.groups.Delete(ctx, groups...)

	return err
}
