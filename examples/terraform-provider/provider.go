package main

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
)

type latchkey struct{}

func (latchkey) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "latchkey"
	resp.Version = version
}

func (latchkey) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	plain := func(about string) schema.Attribute { return schema.StringAttribute{Optional: true, Description: about} }
	secret := func(about string) schema.Attribute {
		return schema.StringAttribute{Optional: true, Sensitive: true, Description: about}
	}

	flag := func(about string) schema.Attribute { return schema.BoolAttribute{Optional: true, Description: about} }
	resp.Schema.Description = "Takes a cluster through its first minutes. Set only what your resources need. " +
		"Keys are given as their contents. Nothing is read from the environment unless an attribute asks for it."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"timeout":           plain(`Limits each operation. The default is "5m".`),
		"eyaml_private_key": secret("The key of hiera values."),

		"ssh_user":        plain("The login on hosts."),
		"ssh_private_key": secret("The key for hosts."),
		"ssh_passphrase":  secret("Opens ssh_private_key, a resource's own keys, and those that ssh_config names."),
		"ssh_known_hosts": plain("known_hosts lines for the hosts and the bastion."),
		"ssh_agent":       flag("Also offers the keys of the agent at $SSH_AUTH_SOCK: to hosts, the bastion and Git servers."),
		"ssh_config":      flag("Reaches hosts and the bastion as your ssh does. The other attributes come before its settings."),
		"ssh_config_file": plain("As ssh_config, with this file in place of yours."),
		"sudo_password":   secret("Given to sudo if it asks."),

		"bastion_address":     plain("host or host:port. Without it, hosts are dialled directly."),
		"bastion_user":        plain("The default is the host's user."),
		"bastion_private_key": secret("The default is the host's key."),
		"bastion_passphrase":  secret("Opens bastion_private_key."),
		"bastion_host_key":    plain("The bastion's key as `TYPE BASE64`, in place of its line in ssh_known_hosts."),

		"git_private_key":         secret("The key for SSH URLs."),
		"git_passphrase":          secret("Opens git_private_key."),
		"git_known_hosts":         plain("known_hosts lines for SSH URLs."),
		"git_password":            secret("The password or access token of the user in an HTTPS URL."),
		"git_signing_private_key": secret("The SSH key that signs commits. The default is git_private_key."),
		"git_signing_passphrase":  secret("Opens git_signing_private_key."),

		"openstack_cloud":                     plain("An entry of clouds.yaml, in place of the other OpenStack attributes."),
		"openstack_clouds_file":               plain("The path of clouds.yaml, if it is not in a usual place."),
		"openstack_from_env":                  flag("Logs in with an openrc's variables or $OS_CLOUD, in place of the other OpenStack attributes."),
		"openstack_auth_url":                  plain("Keystone's URL."),
		"openstack_region":                    plain("Required if the cloud has several regions."),
		"openstack_interface":                 plain(`"public", "internal" or "admin". The default is public.`),
		"openstack_user":                      plain("The user's name."),
		"openstack_project":                   plain("The project's name."),
		"openstack_project_id":                plain("Takes the place of the project's name."),
		"openstack_domain":                    plain("The domain of both, if it is not the default one."),
		"openstack_project_domain":            plain("The project's domain, if it is not the user's."),
		"openstack_application_credential_id": plain("Takes the place of the user, project and domain."),
		"openstack_password":                  secret("The user's password, or the application credential's secret."),
		"openstack_ca_bundle":                 plain("PEM certificates to trust in place of the system's."),

		"kubernetes_config_path":            plain("The path of a kubeconfig. The other Kubernetes attributes come before its settings."),
		"kubernetes_config_context":         plain("A context of the kubeconfig, in place of its current one."),
		"kubernetes_host":                   plain("The API server's URL."),
		"kubernetes_cluster_ca_certificate": plain("PEM certificates to trust in place of the system's."),
		"kubernetes_token":                  secret("A bearer token."),
		"kubernetes_client_certificate":     plain("A PEM certificate to log in with."),
		"kubernetes_client_key":             secret("The PEM key of kubernetes_client_certificate."),
		"kubernetes_openshift_release":      plain(`The cluster's OpenShift version, such as "4.18". The provider reads the version from the cluster, and fails if this differs. It is needed only before 4.7.`),
	}
}

func (latchkey) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	b := block{diags: &resp.Diagnostics}
	if err := req.Config.Raw.As(&b.values); err != nil {
		report(b.diags, "Cannot read the provider block", err)
		return
	}

	s := newSettings(ctx, b)
	resp.ResourceData = s
	resp.DataSourceData = s
}

func (latchkey) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		newHieraValue, newSecurityGroup, newSecurityGroups, newAttachment, newHostFiles, newHostCommand, newGitFiles, newMachineConfig, newNodeKeys,
	}
}

func (latchkey) Functions(context.Context) []func() function.Function {
	return []func() function.Function{
		func() function.Function { return eyamlCertificate{} },
		func() function.Function { return sshMachineConfig{} },
	}
}

func (latchkey) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{func() datasource.DataSource { return new(groupCheck) }}
}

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
