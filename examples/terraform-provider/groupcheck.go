package main

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

type groupCheck struct{ *settings }

type checkModel struct {
	Host         string       `tfsdk:"host"`
	Rules        []string     `tfsdk:"rules"`
	FailIfClosed types.Bool   `tfsdk:"fail_if_closed"`
	OK           types.Bool   `tfsdk:"ok"`
	Report       types.String `tfsdk:"report"`
}

func (*groupCheck) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_security_group_check"
}

func (d *groupCheck) Configure(_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	d.settings, _ = req.ProviderData.(*settings) // validation comes before there are any
}

func (*groupCheck) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema.Description = "Whether a host's security groups admit some traffic, and if not, why. It reads configuration, and sends no packets."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"host": schema.StringAttribute{Required: true, Description: "A server's ID, a port's ID, or a fixed or floating IP address."},
		"rules": schema.SetAttribute{
			Description: `The traffic to ask about, each like "tcp 22 from 192.0.2.0/24".`,
			Required:    true, ElementType: types.StringType, Validators: ruleTexts,
		},
		"fail_if_closed": schema.BoolAttribute{Optional: true, Description: "Makes a closed host an error, with the reason."},
		"ok":             schema.BoolAttribute{Computed: true, Description: "Whether every port admits all of the traffic."},
		"report":         schema.StringAttribute{Computed: true, Description: "A line for each port and rule, with the rule that admits it or the gap."},
	}
}

func (d *groupCheck) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var m checkModel
	if failed(&resp.Diagnostics, req.Config.Get(ctx, &m)) {
		return
	}

	const summary = "Cannot check the security groups"
	if d.pending && d.groups == nil {
		report(&resp.Diagnostics, summary, errors.New("the provider's OpenStack settings are not known yet; add depends_on for what they come from"))
		return
	}

	d.inCloud(ctx, &resp.Diagnostics, summary, func(ctx context.Context) error {
		wanted, err := parseRules(m.Rules)
		if err != nil {
			return at(root("rules"), err)
		}

		found, err := d.groups.Check(ctx, m.Host, wanted...)
		if err != nil {
			return at(root("host"), err)
		}
		if !found.OK() && m.FailIfClosed.ValueBool() {
			resp.Diagnostics.AddAttributeError(root("host"), "The host is not known to be open", found.String())
		}

		m.OK = types.BoolValue(found.OK())
		m.Report = types.StringValue(found.String())
		return asError(resp.State.Set(ctx, m))
	})
}
