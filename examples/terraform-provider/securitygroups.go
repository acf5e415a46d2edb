package main

import (
	"context"
	"encoding/json"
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

	"github.com/latchkey/latchkey/secgroups"
)

type securityGroups struct{ base }

// In a groupsModel, IDs says what the resource owns. A name that is there and
// not in Groups is a group that was renamed outside, or that is yet to be deleted.
type groupsModel struct {
	Groups map[string]groupEntry `tfsdk:"groups"`
	IDs    map[string]string     `tfsdk:"ids"`
}

type groupEntry struct {
	Description types.String `tfsdk:"description"`
	Rules       []string     `tfsdk:"rules"`
}

func newSecurityGroups() resource.Resource { return &securityGroups{base{name: "security_groups"}} }

func (*securityGroups) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema.Description = "OpenStack security groups that may refer to each other by name. Import them by their names or IDs, with commas between."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"groups": schema.MapNestedAttribute{
			Description: "The groups, by name. No other group of the project may have one of these names.",
			Required:    true, Validators: []validator.Map{mapvalidator.NoNullValues(), mapvalidator.KeysAre(groupName)},
			NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
				"description": schema.StringAttribute{Optional: true, Validators: groupDescription, Description: "If left out, the group keeps the one that it has."},
				"rules":       allRules,
			}},
		},
		"ids": schema.MapAttribute{Computed: true, ElementType: types.StringType, Description: "The groups' IDs, by name."},
	}
}

// ModifyPlan keeps the IDs that are known, so that a change of rules is none to what uses them.
func (*securityGroups) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var groups, held types.Map
	if req.Plan.Raw.IsNull() || failed(&resp.Diagnostics, append(req.Plan.GetAttribute(ctx, root("groups"), &groups), req.State.GetAttribute(ctx, root("ids"), &held)...)) || groups.IsUnknown() {
		return
	}
	ids := map[string]attr.Value{}
	for name := range groups.Elements() {
		if ids[name] = held.Elements()[name]; ids[name] == nil {
			ids[name] = types.StringUnknown()
		}
	}
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, root("ids"), types.MapValueMust(types.StringType, ids))...)
}

func (r *securityGroups) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m := groupsModel{Groups: map[string]groupEntry{}, IDs: map[string]string{}}
	if r.converge(ctx, req.Plan, &m, &resp.Diagnostics) || len(m.IDs) > 0 {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

// leftoverKey names the private state that holds the groups which an update could not yet delete.
const leftoverKey = "leftover"

func (r *securityGroups) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var m groupsModel
	if failed(&resp.Diagnostics, req.State.Get(ctx, &m)) {
		return
	}
	if r.converge(ctx, req.Plan, &m, &resp.Diagnostics) {
		spare := maps.Clone(m.IDs)
		maps.DeleteFunc(spare, func(name, _ string) bool { _, wanted := m.Groups[name]; return wanted })
		r.inCloud(ctx, &resp.Diagnostics, "Cannot delete the security groups", func(ctx context.Context) error {
			err := r.deleteAll(ctx, spare)
			var left []byte
			if inUse, ok := errors.AsType[*secgroups.InUseError](err); ok && len(inUse.Ports) > 0 {
				// What attaches the group is updated after this resource, and only if this one succeeds.
				resp.Diagnostics.AddWarning("Group left for the next apply to delete", err.Error())
				left, err = json.Marshal(spare)
			}
			if err == nil {
				maps.DeleteFunc(m.IDs, func(name, _ string) bool { return spare[name] != "" })
				resp.Diagnostics.Append(resp.Private.SetKey(ctx, leftoverKey, left)...)
			}
			return err
		})
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

// converge creates and changes groups, and keeps m.IDs true to what it has made.
func (r *securityGroups) converge(ctx context.Context, plan tfsdk.Plan, m *groupsModel, diags *diag.Diagnostics) bool {
	var want map[string]groupEntry
	if failed(diags, plan.GetAttribute(ctx, root("groups"), &want)) {
		return false
	}
	return r.inCloud(ctx, diags, "Cannot change the security groups", func(ctx context.Context) error {
		var all, fresh []secgroups.Group
		for _, name := range slices.Sorted(maps.Keys(want)) {
			g, err := exactly(m.IDs[name], want[name].Rules)
			if err != nil {
				return at(root("groups").AtMapKey(name), err)
			}
			g.Name, g.Description = name, want[name].Description.ValueString()
			if all = append(all, g); g.ID == "" {
				fresh = append(fresh, secgroups.Group{Name: name})
			}
		}
		planned, err := r.groups.Plan(ctx, all...)
		if err != nil {
			return at(root("groups"), err)
		}
		for _, g := range fresh {
			if id := planned.GroupIDs[g.Name]; id != "" {
				return at(root("groups").AtMapKey(g.Name), fmt.Errorf("the project has a group named %q; import it as %s, or choose another name", g.Name, id))
			}
		}
		// The names alone change nothing in a group that someone else has made since.
		made, err := r.groups.Ensure(ctx, fresh...)
		for _, change := range made.List {
			m.IDs[change.Group] = change.GroupID
		}
		for i := range all {
			if all[i].ID = m.IDs[all[i].Name]; err == nil && all[i].ID == "" {
				err = fmt.Errorf("someone else has just made a group named %q", all[i].Name)
			}
		}
		if err != nil {
			return at(root("groups"), err)
		}
		changes, err := r.groups.Ensure(ctx, all...)
		for _, note := range changes.Notes {
			diags.AddAttributeWarning(root("groups"), "Rule left alone", note)
		}
		if err == nil {
			m.Groups = want
		}
		return at(root("groups"), err)
	})
}

func (r *securityGroups) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m groupsModel
	if r.pending || failed(&resp.Diagnostics, req.State.Get(ctx, &m)) {
		return
	}
	left, _ := req.Private.GetKey(ctx, leftoverKey) // it fails only for a reserved name
	_ = json.Unmarshal(left, &m.IDs)                // nearly always there is none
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
				if !entry.Description.IsNull() {
					entry.Description = orNull(g.Description)
				}
				if entry.Rules, err = r.rulesAsSpelled(ctx, id, entry.Rules); err != nil {
					return err
				}
				m.Groups[name] = entry
			}
		}
		return asError(resp.State.Set(ctx, m))
	})
}

func (r *securityGroups) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m groupsModel
	if !failed(&resp.Diagnostics, req.State.Get(ctx, &m)) {
		r.inCloud(ctx, &resp.Diagnostics, "Cannot delete the security groups", func(ctx context.Context) error { return r.deleteAll(ctx, m.IDs) })
	}
}

func (r *securityGroups) deleteAll(ctx context.Context, ids map[string]string) error {
	var groups []secgroups.Group
	for _, id := range slices.Sorted(maps.Values(ids)) {
		groups = append(groups, secgroups.Group{ID: id})
	}
	_, err := r.groups.Delete(ctx, groups...)
	return err
}

func (r *securityGroups) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	r.inCloud(ctx, &resp.Diagnostics, "Cannot import the security groups", func(ctx context.Context) error {
		m := groupsModel{Groups: map[string]groupEntry{}, IDs: map[string]string{}}
		for nameOrID := range strings.SplitSeq(req.ID, ",") {
			g, err := r.groups.Read(ctx, strings.TrimSpace(nameOrID))
			if err != nil {
				return err
			}
			if other := m.IDs[g.Name]; other != "" && other != g.ID {
				return fmt.Errorf("two of the groups are named %q; rename one", g.Name)
			}
			entry := groupEntry{Description: orNull(g.Description), Rules: []string{}}
			for _, rule := range g.Rules {
				entry.Rules = append(entry.Rules, rule.String())
			}
			m.IDs[g.Name], m.Groups[g.Name] = g.ID, entry
		}
		return asError(resp.State.Set(ctx, m))
	})
}
