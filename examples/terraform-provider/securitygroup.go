package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/secgroups"
)

type securityGroup struct{ base }

type groupModel struct {
	ID   types.String `tfsdk:"id"`
	Name types.String `tfsdk:"name"`
	groupEntry
}

func groupClaim(id string) string {
	return "group " + id
}

func newSecurityGroup() resource.Resource {
	return &securityGroup{base{name: "security_group"}}
}

func (*securityGroup) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	kept := []planmodifier.String{stringplanmodifier.UseStateForUnknown()}

	resp.Schema.Description = "An OpenStack security group with its rules. Import it by name or ID, or take it over from an " +
		"openstack_networking_secgroup_v2 with a moved block. For groups that refer to each other, use latchkey_security_groups."
	resp.Schema.Attributes = withGroupEntry(map[string]schema.Attribute{
		"id":   schema.StringAttribute{Computed: true, PlanModifiers: kept, Description: "The group's ID."},
		"name": schema.StringAttribute{Required: true, Validators: []validator.String{groupName}, Description: "No other group of the project may have it."},
	})
}

func (r *securityGroup) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	was := decode[groupModel](ctx, req.State, &resp.Diagnostics)
	if req.Plan.Raw.IsNull() {
		r.claims.planDestroy(groupClaim(was.ID.ValueString()))
		return
	}

	configured := decode[groupModel](ctx, tfsdk.State(req.Config), &resp.Diagnostics)
	record := loadRecords(ctx, req.Private)[was.ID.ValueString()]
	r.planEntry(ctx, &resp.Plan, path.Empty(), was.groupEntry, configured.groupEntry, record, &resp.Diagnostics)
}

func (r *securityGroup) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m := decode[groupModel](ctx, tfsdk.State(req.Plan), &resp.Diagnostics)
	m.groupEntry = m.applied()
	name := m.Name.ValueString()

	r.inCloud(ctx, &resp.Diagnostics, "Cannot create the security group", func(ctx context.Context) error {
		ids, err := r.createGroups(ctx, name)
		if ids[name] == "" {
			return at(root("name"), err)
		}

		// From here on it is ours, and stays in the state whatever fails.
		m.ID = types.StringValue(ids[name])
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
		if err := errors.Join(err, r.restoreReferrers(ctx, name)); err != nil {
			return err
		}

		err = r.ensure(ctx, groupEntry{}, m, resp.Private, &resp.Diagnostics)
		if errors.Is(err, secgroups.ErrNotFound) {
			return errors.Join(err, r.markUnfinished(ctx, ids[name]))
		}

		return err
	})
}

func (r *securityGroup) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	was := decode[groupModel](ctx, req.State, &resp.Diagnostics)
	m := decode[groupModel](ctx, tfsdk.State(req.Plan), &resp.Diagnostics)
	m.groupEntry = m.applied()

	r.inCloud(ctx, &resp.Diagnostics, "Cannot update the security group", func(ctx context.Context) error {
		// Only a new group may be pruned, and a state without rules has yet to be refreshed.
		was.Rules = stringSet(knownStrings(was.Rules))
		if err := r.ensure(ctx, was.groupEntry, m, resp.Private, &resp.Diagnostics); err != nil {
			return err
		}

		return asError(resp.State.Set(ctx, m))
	})
}

func (r *securityGroup) ensure(ctx context.Context, was groupEntry, m groupModel, private privateState, diags *diag.Diagnostics) error {
	id := m.ID.ValueString()
	g, err := m.change(id, m.Name.ValueString(), was, loadRecords(ctx, private)[id])
	if err != nil {
		return at(root("rules"), err)
	}

	_, err = r.groups.Ensure(ctx, g)
	duplicate, _ := errors.AsType[*secgroups.DuplicateError](err)

	switch {
	case duplicate != nil && duplicate.Name == g.Name:
		return at(root("name"), err)
	case errors.Is(err, secgroups.ErrNotFound):
		return at(root("rules"), fmt.Errorf("%w\n\n%s", err, mutualAdvice))
	case err != nil:
		return at(root("rules"), err)
	}

	savePrivate(ctx, private, recordsKey, groupRecords{id: {Listed: knownStrings(m.Rules)}}, diags)

	return nil
}

func (r *securityGroup) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m := decode[groupModel](ctx, req.State, &resp.Diagnostics)
	cloudUnknown := r.groups == nil && r.pending
	if cloudUnknown || resp.Diagnostics.HasError() {
		return
	}

	r.inCloud(ctx, &resp.Diagnostics, "Cannot read the security group", func(ctx context.Context) error {
		g, err := r.groups.Read(ctx, m.ID.ValueString())
		if errors.Is(err, secgroups.ErrNotFound) {
			resp.State.RemoveResource(ctx)
			return nil
		}

		if err != nil {
			return err
		}

		records := loadRecords(ctx, req.Private)
		if err := r.refresh(ctx, &m.groupEntry, g, records, &resp.Diagnostics); err != nil {
			return err
		}

		savePrivate(ctx, resp.Private, recordsKey, records, &resp.Diagnostics)

		m.ID = types.StringValue(g.ID)
		m.Name = types.StringValue(g.Name)
		m.Description = orNull(g.Description)

		return asError(resp.State.Set(ctx, m))
	})
}

func (r *securityGroup) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	m := decode[groupModel](ctx, req.State, &resp.Diagnostics)

	r.inCloud(ctx, &resp.Diagnostics, "Cannot delete the security group", func(ctx context.Context) error {
		return r.deleteOne(ctx, m.ID.ValueString())
	})
}

// ImportState takes a name too, which Read then replaces with the ID.
func (*securityGroup) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, root("id"), req, resp)
}

// MoveState takes over a group of the OpenStack provider. Read then fills in the rest, as after an import.
func (*securityGroup) MoveState(context.Context) []resource.StateMover {
	move := func(ctx context.Context, req resource.MoveStateRequest, resp *resource.MoveStateResponse) {
		if req.SourceTypeName != "openstack_networking_secgroup_v2" || req.SourceRawState == nil {
			return
		}

		var source struct{ ID, Name string }
		report(&resp.Diagnostics, "Cannot move the security group", json.Unmarshal(req.SourceRawState.JSON, &source))
		resp.Diagnostics.Append(resp.TargetState.SetAttribute(ctx, root("id"), source.ID)...)
		resp.Diagnostics.Append(resp.TargetState.SetAttribute(ctx, root("name"), source.Name)...)
	}

	return []resource.StateMover{{StateMover: move}}
}
