package main

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/setplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/secgroups"
)

type attachment struct{ base }

type attachmentModel struct {
	ServerID types.String `tfsdk:"server_id"`
	PortIDs  []string     `tfsdk:"port_ids"`
	GroupIDs []string     `tfsdk:"security_group_ids"`
	Drifted  []string     `tfsdk:"drifted"`
}

func (m attachmentModel) of(groupIDs ...string) secgroups.Attachment {
	return secgroups.Attachment{ServerID: m.ServerID.ValueString(), PortIDs: m.PortIDs, GroupIDs: groupIDs}
}

func newAttachment() resource.Resource { return &attachment{base{name: "security_group_attachment"}} }

func (*attachment) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	some := []validator.Set{setvalidator.NoNullValues(), setvalidator.SizeAtLeast(1)}
	resp.Schema.Description = "Security groups on a server or on ports, beside those that they have. A destroy takes these groups off again."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"server_id": schema.StringAttribute{
			Description: "Stands for all of the server's ports.",
			Optional:    true, PlanModifiers: replaces, Validators: []validator.String{stringvalidator.AtLeastOneOf(path.MatchRoot("port_ids"))},
		},
		"port_ids": schema.SetAttribute{
			Description: "Chooses ports. With server_id, they have to be that server's.",
			Optional:    true, ElementType: types.StringType, Validators: some, PlanModifiers: []planmodifier.Set{setplanmodifier.RequiresReplace()},
		},
		"security_group_ids": schema.SetAttribute{Required: true, ElementType: types.StringType, Validators: some, Description: "The project's own groups, or shared ones."},
		"drifted":            driftedSet("The groups that a port lacks, until an apply attaches them again."),
	}
}

func (r *attachment) attach(ctx context.Context, m attachmentModel, diags *diag.Diagnostics) (secgroups.Changes, error) {
	changes, err := r.groups.Attach(ctx, m.of(m.GroupIDs...))
	for _, note := range changes.Notes {
		diags.AddWarning("Port left alone", note)
	}
	return changes, err
}

func (r *attachment) detach(ctx context.Context, m attachmentModel, groupIDs []string, diags *diag.Diagnostics) error {
	if len(groupIDs) == 0 {
		return nil
	}
	changes, err := r.groups.Detach(ctx, m.of(groupIDs...))
	for _, note := range changes.Notes {
		diags.AddWarning("While detaching the groups", note)
	}
	return err
}

func (r *attachment) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m attachmentModel
	if failed(&resp.Diagnostics, req.Plan.Get(ctx, &m)) {
		return
	}
	r.inCloud(ctx, &resp.Diagnostics, "Cannot attach the security groups", func(ctx context.Context) error {
		changes, err := r.attach(ctx, m, &resp.Diagnostics)
		if err == nil || !changes.Empty() {
			resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
		}
		return err
	})
}

// Update attaches before it detaches, so that access that is still wanted has no gap.
func (r *attachment) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var was, m attachmentModel
	if failed(&resp.Diagnostics, append(req.State.Get(ctx, &was), req.Plan.Get(ctx, &m)...)) {
		return
	}
	old := slices.DeleteFunc(slices.Clone(was.GroupIDs), func(id string) bool { return slices.Contains(m.GroupIDs, id) })
	r.inCloud(ctx, &resp.Diagnostics, "Cannot attach the security groups", func(ctx context.Context) error {
		_, err := r.attach(ctx, m, &resp.Diagnostics)
		if err == nil {
			err = r.detach(ctx, m, old, &resp.Diagnostics)
		}
		if err != nil {
			m.Drifted, m.GroupIDs = m.GroupIDs, slices.Concat(m.GroupIDs, old) // a port may have any of them
		}
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
		return err
	})
}

func (r *attachment) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m attachmentModel
	if r.pending || failed(&resp.Diagnostics, req.State.Get(ctx, &m)) {
		return
	}
	r.inCloud(ctx, &resp.Diagnostics, "Cannot read the attachment", func(ctx context.Context) error {
		m.Drifted = []string{}
		for _, id := range m.GroupIDs {
			a := m.of(id)
			a.DryRun = true
			missing, err := r.groups.Attach(ctx, a)
			if err != nil && !errors.Is(err, secgroups.ErrNotFound) && !errors.Is(err, secgroups.ErrPortSecurityOff) {
				return err
			}
			if err != nil || !missing.Empty() {
				m.Drifted = append(m.Drifted, id)
			}
		}
		return asError(resp.State.Set(ctx, m))
	})
}

func (r *attachment) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m attachmentModel
	if !failed(&resp.Diagnostics, req.State.Get(ctx, &m)) {
		r.inCloud(ctx, &resp.Diagnostics, "Cannot detach the security groups", func(ctx context.Context) error { return r.detach(ctx, m, m.GroupIDs, &resp.Diagnostics) })
	}
}
