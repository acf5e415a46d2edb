package main

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/secgroups"
)

type attachment struct{ base }

type attachmentModel struct {
	ServerID types.String `tfsdk:"server_id"`
	PortIDs  types.Set    `tfsdk:"port_ids"`
	GroupIDs types.Set    `tfsdk:"security_group_ids"`
	Drifted  types.Set    `tfsdk:"drifted"`
}

func (m attachmentModel) attachment() secgroups.Attachment {
	return secgroups.Attachment{ServerID: m.ServerID.ValueString(), PortIDs: knownStrings(m.PortIDs), GroupIDs: knownStrings(m.GroupIDs)}
}

// claims has a key for each group on each port or, if no ports are chosen, on the server.
func (m attachmentModel) claims() []string {
	targets := knownStrings(m.PortIDs)
	if m.PortIDs.IsNull() {
		targets = []string{m.ServerID.ValueString()}
	}

	var keys []string
	for _, target := range targets {
		for _, group := range knownStrings(m.GroupIDs) {
			keys = append(keys, membership{Port: target, Group: group}.claim())
		}
	}

	return keys
}

func newAttachment() resource.Resource {
	return &attachment{base{name: "security_group_attachment"}}
}

func (*attachment) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	some := []validator.Set{setvalidator.NoNullValues(), setvalidator.SizeAtLeast(1)}

	resp.Schema.Description = "Security groups on a server or on ports, beside those that they have. A change attaches before it detaches. " +
		"A destroy takes the groups off again, but leaves one that a port had before."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"server_id": schema.StringAttribute{
			Description: "Stands for all of the server's ports.",
			Optional:    true, Validators: []validator.String{stringvalidator.AtLeastOneOf(path.MatchRoot("port_ids"))},
		},
		"port_ids": schema.SetAttribute{
			Description: "Chooses ports. With server_id, they have to be that server's.",
			Optional:    true, ElementType: types.StringType, Validators: some,
		},
		"security_group_ids": schema.SetAttribute{Required: true, ElementType: types.StringType, Validators: some, Description: "The project's own groups, or shared ones."},
		"drifted":            driftedSet("The groups that a port lacks, until an apply attaches them again."),
	}
}

func (r *attachment) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	was := decode[attachmentModel](ctx, req.State, &resp.Diagnostics)
	m := decode[attachmentModel](ctx, tfsdk.State(req.Plan), &resp.Diagnostics)
	ledger := loadPrivate[ledger](ctx, req.Private, ledgerKey)
	r.claims.plan(ctx, req, resp, ledger.Token, was.claims(), m.claims())
	if req.Plan.Raw.IsNull() || req.State.Raw.IsNull() {
		return
	}

	// Terraform destroys a group before it updates what depends on it, and the group would
	// still be in use. A replacement's destroy comes first, and it takes off only that group.
	var leaving []string
	for _, id := range knownStrings(was.GroupIDs) {
		if r.claims.isDestroyed(groupClaim(id)) && !slices.Contains(knownStrings(m.GroupIDs), id) {
			leaving = append(leaving, id)
		}
	}

	if leaving != nil {
		resp.RequiresReplace.Append(root("security_group_ids"))
		savePrivate(ctx, resp.Private, leavingKey, leaving, &resp.Diagnostics)
	}
}

func (r *attachment) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m := decode[attachmentModel](ctx, req.State, &resp.Diagnostics)
	if r.pending || resp.Diagnostics.HasError() {
		return
	}

	r.inCloud(ctx, &resp.Diagnostics, "Cannot read the attachment", func(ctx context.Context) error {
		drifted := []string{}
		for _, id := range knownStrings(m.GroupIDs) {
			a := m.attachment()
			a.GroupIDs = []string{id}
			a.DryRun = true

			missing, err := r.groups.Attach(ctx, a)
			impossible := errors.Is(err, secgroups.ErrNotFound) || errors.Is(err, secgroups.ErrPortSecurityOff) || errors.Is(err, secgroups.ErrInvalid)
			if err != nil && !impossible {
				return err
			}
			if impossible || !missing.Empty() {
				drifted = append(drifted, id)
			}
		}

		return asError(resp.State.SetAttribute(ctx, root("drifted"), drifted))
	})
}

func (r *attachment) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m := decode[attachmentModel](ctx, tfsdk.State(req.Plan), &resp.Diagnostics)
	l := ledger{Token: rand.Text()}

	ok := r.inCloud(ctx, &resp.Diagnostics, cannotAttach, func(ctx context.Context) error {
		return r.attach(ctx, m, nil, &l, &resp.Diagnostics)
	})
	if ok || l.Unfinished != nil {
		if ok {
			l.Unfinished = nil
		}
		m.Drifted = noDrift
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
		savePrivate(ctx, resp.Private, ledgerKey, l, &resp.Diagnostics)
	}
}

// Update attaches before it detaches, so that access that is still wanted has no gap.
func (r *attachment) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	was := decode[attachmentModel](ctx, req.State, &resp.Diagnostics)
	m := decode[attachmentModel](ctx, tfsdk.State(req.Plan), &resp.Diagnostics)
	l := loadPrivate[ledger](ctx, req.Private, ledgerKey)

	ok := r.inCloud(ctx, &resp.Diagnostics, cannotAttach, func(ctx context.Context) error {
		owned, err := r.owned(ctx, was, &l)
		if err != nil {
			return err
		}
		if err := r.attach(ctx, m, owned, &l, &resp.Diagnostics); err != nil {
			return err
		}

		unwanted := slices.DeleteFunc(owned, func(ms membership) bool {
			_, claimed := r.claims.claimant(ms.claim())
			return claimed
		})

		return r.detach(ctx, unwanted, &resp.Diagnostics)
	})

	if ok {
		l.Unfinished = nil
		m.Drifted = noDrift
	} else {
		m = was
		m.Drifted = was.GroupIDs
	}

	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	savePrivate(ctx, resp.Private, ledgerKey, l, &resp.Diagnostics)
}

func (r *attachment) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	m := decode[attachmentModel](ctx, req.State, &resp.Diagnostics)
	l := loadPrivate[ledger](ctx, req.Private, ledgerKey)
	leaving := loadPrivate[[]string](ctx, req.Private, leavingKey)
	takenOver := r.claims.takenOver(ctx, req.Private)

	r.inCloud(ctx, &resp.Diagnostics, "Cannot detach the security groups", func(ctx context.Context) error {
		owned, err := r.owned(ctx, m, &l)
		if err != nil {
			return err
		}

		var unwanted []membership
		for _, ms := range owned {
			onServer := membership{Port: m.ServerID.ValueString(), Group: ms.Group}

			serverTakenOver := m.PortIDs.IsNull() && takenOver(onServer.claim())
			switch {
			case takenOver(ms.claim()) || serverTakenOver:
				r.handOver(ctx, ms, l)
			case leaving != nil && !slices.Contains(leaving, ms.Group):
				r.claims.claim("", ms.bequest())
			default:
				unwanted = append(unwanted, ms)
			}
		}

		return r.detach(ctx, unwanted, &resp.Diagnostics)
	})
}
