package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"

	"github.com/latchkey/latchkey/secgroups"
)

type securityGroups struct{ base }

// In a groupsModel, IDs says what the resource owns. A name that is there and
// not in Groups is a group that was renamed outside, or that is yet to be deleted.
type groupsModel struct {
	Groups map[string]groupEntry `tfsdk:"groups"`
	IDs    map[string]string     `tfsdk:"ids"`
}

// leftoverKey names the private state that holds the groups which an update could not yet delete.
const leftoverKey = "leftover"

func newSecurityGroups() resource.Resource {
	return &securityGroups{base{name: "security_groups"}}
}

func (*securityGroups) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema.Description = "OpenStack security groups that may refer to each other by name. Import them by their names or IDs, with commas between."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"groups": schema.MapNestedAttribute{
			Description: "The groups, by name. No other group of the project may have one of these names.",
			Required:    true, Validators: []validator.Map{mapvalidator.NoNullValues(), mapvalidator.KeysAre(groupName)},
			NestedObject: schema.NestedAttributeObject{Attributes: withGroupEntry(map[string]schema.Attribute{})},
		},
		"ids": schema.MapAttribute{Computed: true, ElementType: types.StringType, Description: "The groups' IDs, by name."},
	}
}

// ModifyPlan keeps the IDs that are known, so that a change of rules is none to what uses them.
func (r *securityGroups) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	diags := &resp.Diagnostics
	var groups types.Map
	if req.Plan.Raw.IsNull() || failed(diags, req.Config.GetAttribute(ctx, root("groups"), &groups)) || groups.IsUnknown() {
		return
	}

	was := decode[groupsModel](ctx, req.State, diags)
	records := loadRecords(ctx, req.Private)
	ids := map[string]attr.Value{}

	for name, element := range groups.Elements() {
		ids[name] = types.StringUnknown()
		if id := was.IDs[name]; id != "" {
			ids[name] = types.StringValue(id)
		}

		if object, ok := element.(types.Object); ok && !object.IsUnknown() {
			var configured groupEntry
			diags.Append(object.As(ctx, &configured, basetypes.ObjectAsOptions{})...)
			r.planEntry(ctx, &resp.Plan, root("groups").AtMapKey(name), was.Groups[name], configured, records[was.IDs[name]], diags)
		}
	}

	diags.Append(resp.Plan.SetAttribute(ctx, root("ids"), types.MapValueMust(types.StringType, ids))...)
}

func (r *securityGroups) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m := groupsModel{Groups: map[string]groupEntry{}, IDs: map[string]string{}}
	if r.converge(ctx, req.Plan, &m, resp.Private, &resp.Diagnostics) || len(m.IDs) > 0 {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (r *securityGroups) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	m := decode[groupsModel](ctx, req.State, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}

	if r.converge(ctx, req.Plan, &m, resp.Private, &resp.Diagnostics) {
		r.inCloud(ctx, &resp.Diagnostics, "Cannot delete the security groups", func(ctx context.Context) error {
			return r.deleteSpare(ctx, &m, resp.Private, &resp.Diagnostics)
		})
	}

	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

// deleteSpare deletes the groups that m owns and no longer lists.
func (r *securityGroups) deleteSpare(ctx context.Context, m *groupsModel, private privateState, diags *diag.Diagnostics) error {
	spare := maps.Clone(m.IDs)
	for name := range m.Groups {
		delete(spare, name)
	}

	var leftover map[string]string
	err := r.deleteAll(ctx, spare)
	if inUse, ok := errors.AsType[*secgroups.InUseError](err); ok && len(inUse.Ports) > 0 {
		// What attaches the group is updated after this resource, and only if this one succeeds.
		diags.AddWarning("Group left for the next apply to delete", err.Error())
		leftover = spare
	} else if err != nil {
		return err
	}

	for name := range spare {
		delete(m.IDs, name)
	}

	savePrivate(ctx, private, leftoverKey, leftover, diags)

	return nil
}

// converge creates and changes groups, and keeps m.IDs true to what it has made.
func (r *securityGroups) converge(ctx context.Context, plan tfsdk.Plan, m *groupsModel, private privateState, diags *diag.Diagnostics) bool {
	var want map[string]groupEntry
	if failed(diags, plan.GetAttribute(ctx, root("groups"), &want)) {
		return false
	}

	records := loadRecords(ctx, private)

	return r.inCloud(ctx, diags, "Cannot change the security groups", func(ctx context.Context) error {
		var all []secgroups.Group
		var fresh []string
		for _, name := range slices.Sorted(maps.Keys(want)) {
			id := m.IDs[name]
			was := m.Groups[name]
			if id == "" {
				fresh = append(fresh, name)
			} else {
				was.Rules = stringSet(knownStrings(was.Rules)) // only a new group may be pruned
			}

			g, err := want[name].change(id, name, was, records[id])
			if err != nil {
				return at(root("groups").AtMapKey(name), err)
			}

			all = append(all, g)
		}

		if err := r.create(ctx, all, fresh, m); err != nil {
			return err
		}

		for i := range all {
			all[i].ID = m.IDs[all[i].Name]
		}

		if _, err := r.groups.Ensure(ctx, all...); err != nil {
			return at(root("groups"), err)
		}

		m.Groups = map[string]groupEntry{}
		applied := groupRecords{}
		for name, entry := range want {
			m.Groups[name] = entry.applied()
			applied[m.IDs[name]] = groupRecord{Listed: knownStrings(entry.Rules)}
		}

		savePrivate(ctx, private, recordsKey, applied, diags)

		return nil
	})
}

// create makes the fresh groups, once a plan has shown that all the changes can be made.
func (r *securityGroups) create(ctx context.Context, all []secgroups.Group, fresh []string, m *groupsModel) error {
	planned, err := r.groups.Plan(ctx, all...)
	if err != nil {
		return at(root("groups"), err)
	}

	for _, name := range fresh {
		if id := planned.GroupIDs[name]; id != "" {
			return at(root("groups").AtMapKey(name), nameTaken(name, id))
		}
	}

	ids, err := r.createGroups(ctx, fresh...)
	maps.Copy(m.IDs, ids)

	return at(root("groups"), err)
}

func (r *securityGroups) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m := decode[groupsModel](ctx, req.State, &resp.Diagnostics)
	cloudUnknown := r.groups == nil && r.pending
	if cloudUnknown || resp.Diagnostics.HasError() {
		return
	}

	maps.Copy(m.IDs, loadPrivate[map[string]string](ctx, req.Private, leftoverKey))
	records := loadRecords(ctx, req.Private)

	r.inCloud(ctx, &resp.Diagnostics, "Cannot read the security groups", func(ctx context.Context) error {
		for name, id := range m.IDs {
			g, err := r.groups.Read(ctx, id)
			entry, wanted := m.Groups[name]

			switch {
			case errors.Is(err, secgroups.ErrNotFound):
				delete(m.IDs, name)
				delete(m.Groups, name)
			case err != nil:
				return err
			case !wanted || g.Name != name:
				delete(m.Groups, name)
			default:
				if err := r.refresh(ctx, &entry, g, records, &resp.Diagnostics); err != nil {
					return err
				}
				m.Groups[name] = entry
			}
		}

		savePrivate(ctx, resp.Private, recordsKey, records, &resp.Diagnostics)

		return asError(resp.State.Set(ctx, m))
	})
}

func (r *securityGroups) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	m := decode[groupsModel](ctx, req.State, &resp.Diagnostics)

	r.inCloud(ctx, &resp.Diagnostics, "Cannot delete the security groups", func(ctx context.Context) error {
		return r.deleteAll(ctx, m.IDs)
	})
}

func (r *securityGroups) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	r.inCloud(ctx, &resp.Diagnostics, "Cannot import the security groups", func(ctx context.Context) error {
		m := groupsModel{Groups: map[string]groupEntry{}, IDs: map[string]string{}}
		null := types.SetNull(types.StringType)

		for nameOrID := range strings.SplitSeq(req.ID, ",") {
			g, err := r.groups.Read(ctx, strings.TrimSpace(nameOrID))
			if err != nil {
				return err
			}
			if other := m.IDs[g.Name]; other != "" && other != g.ID {
				return fmt.Errorf("two of the groups are named %q; rename one", g.Name)
			}

			m.IDs[g.Name] = g.ID
			m.Groups[g.Name] = groupEntry{Rules: null, OtherRules: null, Tags: null} // Read fills them in
		}

		return asError(resp.State.Set(ctx, m))
	})
}
