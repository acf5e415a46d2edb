package main

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

type latchkey struct{}

func (latchkey) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "latchkey"
}

func (latchkey) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	plain := func(about string) schema.Attribute { return schema.StringAttribute{Optional: true, Description: about} }
	secret := func(about string) schema.Attribute {
		return schema.StringAttribute{Optional: true, Sensitive: true, Description: about}
	}
	resp.Schema.Attributes = map[string]schema.Attribute{
		"timeout":           plain(`Limits each operation. The default is "5m".`),
		"eyaml_private_key": secret("The key of hiera values."),

		"ssh_user":        plain("The login on hosts."),
		"ssh_private_key": secret("The key for hosts."),
		"ssh_passphrase":  secret("Opens ssh_private_key."),
		"ssh_known_hosts": plain("known_hosts lines for the hosts and the bastion."),

		"bastion_address":     plain("host or host:port. Without it, hosts are dialled directly."),
		"bastion_user":        plain("The default is ssh_user."),
		"bastion_private_key": secret("The default is ssh_private_key."),
		"bastion_passphrase":  secret("Opens bastion_private_key."),

		"git_private_key": secret("The key for SSH URLs."),
		"git_passphrase":  secret("Opens git_private_key."),
		"git_known_hosts": plain("known_hosts lines for SSH URLs."),
		"git_password":    secret("The password or access token of the user in an HTTPS URL."),

		"openstack_auth_url":                  plain("Keystone's URL."),
		"openstack_region":                    plain("Required if the cloud has several regions."),
		"openstack_user":                      plain("The user's name."),
		"openstack_project":                   plain("The project's name."),
		"openstack_domain":                    plain("The domain of both, if it is not the default one."),
		"openstack_application_credential_id": plain("Takes the place of the user, project and domain."),
		"openstack_password":                  secret("The user's password, or the application credential's secret."),
		"openstack_ca_bundle":                 plain("PEM certificates to trust in place of the system's."),
	}
}

func (latchkey) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	if !req.Config.Raw.IsFullyKnown() {
		resp.ResourceData = &settings{pending: true}
		return
	}
	resp.ResourceData = newSettings(ctx, &resp.Diagnostics, func(name string) string {
		var value types.String
		resp.Diagnostics.Append(req.Config.GetAttribute(ctx, root(name), &value)...)
		return value.ValueString()
	})
}

func (latchkey) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{newHieraValue, newSecurityGroup, newHostFiles, newGitFiles}
}

func (latchkey) Functions(context.Context) []func() function.Function {
	return []func() function.Function{
		func() function.Function { return eyamlCertificate{} },
		func() function.Function { return sshMachineConfig{} },
	}
}

func (latchkey) DataSources(context.Context) []func() datasource.DataSource { return nil }

// base is what every resource has: a name, and its provider's settings.
type base struct {
	name string
	*settings
}

func (b *base) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + b.name
}

func (b *base) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	b.settings, _ = req.ProviderData.(*settings) // validation comes before there are any
}
