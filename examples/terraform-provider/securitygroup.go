package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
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
	resp.Schema.Description = "An OpenStack security group with all its rules. Import it by name or ID."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"id": schema.StringAttribute{Computed: true, PlanModifiers: kept},
		"name": schema.StringAttribute{Required: true, Validators: []validator.String{
			check(func(s string) error { return secgroups.Group{Name: s}.Validate() }),
		}},
		"description": schema.StringAttribute{
			Description: "If left out, the group keeps the one that it has.",
			Optional:    true, Computed: true, PlanModifiers: kept,
			Validators: []validator.String{
				stringvalidator.LengthAtLeast(1),
				check(func(s string) error { return secgroups.Group{Name: "any", Description: s}.Validate() }),
			},
		},
		"rules": schema.SetAttribute{
			Description: `Every rule, egress too, each like "tcp 22 from 192.0.2.0/24".`,
			Required:    true, ElementType: types.StringType,
			Validators: []validator.Set{setvalidator.NoNullValues(), setvalidator.ValueStringsAre(parses(secgroups.ParseRule))},
		},
	}
}

// rulesOnly is the group with exactly m's rules, whatever its name.
func (m groupModel) rulesOnly() (secgroups.Group, error) {
	g := secgroups.Group{ID: m.ID.ValueString(), Prune: true, PruneEgress: true}
	for _, text := range m.Rules {
		rule, err := secgroups.ParseRule(text)
		if err != nil {
			return g, at(root("rules"), err)
		}
		g.Rules = append(g.Rules, rule)
	}
	return g, nil
}

// call runs one operation, within the provider's timeout.
func (r *securityGroup) call(ctx context.Context, diags *diag.Diagnostics, verb string, work func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	err := unset("openstack_auth_url")
	if r.groups != nil {
		err = work(ctx)
	}
	report(diags, "Cannot "+verb+" the security group", err)
	return err == nil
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
		return r.ensure(ctx, m, &resp.Diagnostics)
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
	g, err := m.rulesOnly()
	if err != nil {
		return err
	}
	g.Name, g.Description = m.Name.ValueString(), m.Description.ValueString()
	changes, err := r.groups.Ensure(ctx, g)
	for _, note := range changes.Notes {
		diags.AddAttributeWarning(root("rules"), "Rule left alone", note)
	}
	if twins, ok := errors.AsType[*secgroups.DuplicateError](err); ok && twins.Name == g.Name {
		return at(root("name"), err)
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
		m.ID, m.Name, m.Description = types.StringValue(g.ID), types.StringValue(g.Name), types.StringNull()
		if g.Description != "" {
			m.Description = types.StringValue(g.Description)
		}
		if m.Rules, err = r.rulesAsSpelled(ctx, m); err != nil {
			return err
		}
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
		return nil
	})
}

// rulesAsSpelled returns the rules that the group has now. Those that m holds
// keep the user's spelling, so that only real drift shows in a plan.
func (r *securityGroup) rulesAsSpelled(ctx context.Context, m groupModel) ([]string, error) {
	held, err := m.rulesOnly()
	if err != nil {
		return nil, err
	}
	drift, err := r.groups.Plan(ctx, held)
	if _, twins := errors.AsType[*secgroups.DuplicateError](err); twins || errors.Is(err, secgroups.ErrNotFound) {
		// A name in a rule no longer stands for one group, so the spelling is stale.
		held.Rules = nil
		drift, err = r.groups.Plan(ctx, held)
	}
	rules := []string{}
	for i, rule := range held.Rules {
		if !slices.ContainsFunc(drift.List, func(c secgroups.Change) bool { return c.Action == secgroups.AddRule && c.Rule.Equal(rule) }) {
			rules = append(rules, m.Rules[i])
		}
	}
	for _, change := range drift.List {
		if change.Action == secgroups.RemoveRule {
			rules = append(rules, change.Rule.String())
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules), err
}

func (r *securityGroup) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m groupModel
	if failed(&resp.Diagnostics, req.State.Get(ctx, &m)) {
		return
	}
	r.call(ctx, &resp.Diagnostics, "delete", func(ctx context.Context) error {
		_, err := r.groups.Delete(ctx, secgroups.Group{ID: m.ID.ValueString()})
		return err
	})
}

// ImportState takes a name too, which Read then replaces with the ID.
func (*securityGroup) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, root("id"), req, resp)
}
