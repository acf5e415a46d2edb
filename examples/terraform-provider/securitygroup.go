package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/secgroups"
)

type securityGroup struct{ base }

type groupModel struct {
	ID          types.String `tfsdk:"id"`
	Name        types.String `tfsdk:"name"`
	Description types.String `tfsdk:"description"`
	Rules       []string     `tfsdk:"rules"`
}

func newSecurityGroup() resource.Resource { return &securityGroup{base{name: "security_group"}} }

func (*securityGroup) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	kept := []planmodifier.String{stringplanmodifier.UseStateForUnknown()}
	resp.Schema.Description = "An OpenStack security group with all its rules. Import it by name or ID. " +
		"For groups that refer to each other, use latchkey_security_groups."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"id":   schema.StringAttribute{Computed: true, PlanModifiers: kept, Description: "The group's ID."},
		"name": schema.StringAttribute{Required: true, Validators: []validator.String{groupName}, Description: "No other group of the project may have it."},
		"description": schema.StringAttribute{
			Description: "If left out, the group keeps the one that it has.",
			Optional:    true, Computed: true, PlanModifiers: kept, Validators: groupDescription,
		},
		"rules": allRules,
	}
}

func (r *securityGroup) call(ctx context.Context, diags *diag.Diagnostics, verb string, work func(context.Context) error) bool {
	return r.inCloud(ctx, diags, "Cannot "+verb+" the security group", work)
}

func (r *securityGroup) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m groupModel
	if failed(&resp.Diagnostics, req.Plan.Get(ctx, &m)) {
		return
	}
	if m.Description.IsUnknown() {
		m.Description = types.StringNull()
	}
	r.call(ctx, &resp.Diagnostics, "create", func(ctx context.Context) error {
		// The name alone changes nothing in a group that someone else has made.
		name := m.Name.ValueString()
		changes, err := r.groups.Ensure(ctx, secgroups.Group{Name: name})
		if changes.Empty() {
			if err == nil {
				err = fmt.Errorf("the project has a group named %q; import it as %s, or choose another name", name, changes.GroupIDs[name])
			}
			return at(root("name"), err)
		}
		// From here on it is ours, and stays in the state whatever fails.
		m.ID = types.StringValue(changes.List[0].GroupID)
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
		if err := r.restoreReferrers(ctx, name); err != nil {
			return err
		}
		err = r.ensure(ctx, m, &resp.Diagnostics)
		if errors.Is(err, secgroups.ErrNotFound) {
			return errors.Join(err, r.markUnfinished(ctx, m.ID.ValueString()))
		}
		return err
	})
}

func (r *securityGroup) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var m groupModel
	if failed(&resp.Diagnostics, req.Plan.Get(ctx, &m)) {
		return
	}
	if r.call(ctx, &resp.Diagnostics, "update", func(ctx context.Context) error { return r.ensure(ctx, m, &resp.Diagnostics) }) {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (r *securityGroup) ensure(ctx context.Context, m groupModel, diags *diag.Diagnostics) error {
	g, err := exactly(m.ID.ValueString(), m.Rules)
	if err != nil {
		return at(root("rules"), err)
	}
	g.Name, g.Description = m.Name.ValueString(), m.Description.ValueString()
	changes, err := r.groups.Ensure(ctx, g)
	for _, note := range changes.Notes {
		diags.AddAttributeWarning(root("rules"), "Rule left alone", note)
	}
	if twins, ok := errors.AsType[*secgroups.DuplicateError](err); ok && twins.Name == g.Name {
		return at(root("name"), err)
	}
	if errors.Is(err, secgroups.ErrNotFound) {
		err = fmt.Errorf("%w\n\n%s", err, mutualAdvice)
	}
	return at(root("rules"), err)
}

func (r *securityGroup) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m groupModel
	if r.pending || failed(&resp.Diagnostics, req.State.Get(ctx, &m)) {
		return
	}
	r.call(ctx, &resp.Diagnostics, "read", func(ctx context.Context) error {
		g, err := r.groups.Read(ctx, m.ID.ValueString())
		if errors.Is(err, secgroups.ErrNotFound) {
			resp.State.RemoveResource(ctx)
			return nil
		} else if err != nil {
			return err
		}
		m.ID, m.Name, m.Description = types.StringValue(g.ID), types.StringValue(g.Name), orNull(g.Description)
		if m.Rules, err = r.rulesAsSpelled(ctx, g.ID, m.Rules); err != nil {
			return err
		}
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
		return nil
	})
}

func (r *securityGroup) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m groupModel
	if failed(&resp.Diagnostics, req.State.Get(ctx, &m)) {
		return
	}
	r.call(ctx, &resp.Diagnostics, "delete", func(ctx context.Context) error {
		return r.deleteOne(ctx, m.ID.ValueString())
	})
}

// ImportState takes a name too, which Read then replaces with the ID.
func (*securityGroup) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, root("id"), req, resp)
}
