package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx"
)

// A connection is a resource's ssh attribute. Each field overrides the provider's.
type connection struct {
	User         types.String `tfsdk:"user"`
	PrivateKey   types.String `tfsdk:"private_key"`
	PrivateKeyWO types.String `tfsdk:"private_key_wo"`
	KnownHosts   types.String `tfsdk:"known_hosts"`

	BastionAddress      types.String `tfsdk:"bastion_address"`
	BastionUser         types.String `tfsdk:"bastion_user"`
	BastionPrivateKey   types.String `tfsdk:"bastion_private_key"`
	BastionPrivateKeyWO types.String `tfsdk:"bastion_private_key_wo"`
	BastionHostKey      types.String `tfsdk:"bastion_host_key"`
}

func connectionAttribute() schema.Attribute {
	plain := func(about string) schema.Attribute {
		return schema.StringAttribute{Optional: true, Description: about}
	}

	stored := func(about string) schema.Attribute {
		return schema.StringAttribute{Optional: true, Sensitive: true, Description: about}
	}

	writeOnly := func(other string) schema.Attribute {
		return schema.StringAttribute{
			Description: "As " + other + ", but in no plan and no state. A destroy therefore cannot use it.",
			Optional:    true, Sensitive: true, WriteOnly: true,
			Validators: []validator.String{stringvalidator.ConflictsWith(path.MatchRelative().AtParent().AtName(other))},
		}
	}

	return schema.SingleNestedAttribute{
		Description: "How to reach this host, in place of the provider's settings. The values may be unknown until apply.",
		Optional:    true,
		Attributes: map[string]schema.Attribute{
			"user":           plain("The login on the host."),
			"private_key":    stored("The key for the host. It is stored in the state, as a tls_private_key's is anyway."),
			"private_key_wo": writeOnly("private_key"),
			"known_hosts":    plain("known_hosts lines for the host and its bastion."),

			"bastion_address":        plain(`host or host:port. "" means no bastion, even if the provider has one.`),
			"bastion_user":           plain("The default is the provider's bastion_user, or else the host's user."),
			"bastion_private_key":    stored("The default is the provider's bastion_private_key, or else the host's key. It is stored in the state."),
			"bastion_private_key_wo": writeOnly("bastion_private_key"),
			"bastion_host_key": schema.StringAttribute{
				Description: "The bastion's key, as `TYPE BASE64`. Without it, accept_new_host_key also learns the key of bastion_address.",
				Optional:    true, Validators: []validator.String{parses(new(sshx.KnownHosts).PinKey)},
			},
		},
	}
}

// hasWriteOnlyKey reports whether a login needs the configuration, which a refresh and a destroy do not see.
func (c connection) hasWriteOnlyKey() bool {
	return !c.PrivateKeyWO.IsNull() || !c.BastionPrivateKeyWO.IsNull()
}

// hostConfig combines a resource's connection with the provider's settings. It has no route yet.
func (s *sshSettings) hostConfig(c connection) (sshx.Config, error) {
	config := s.given
	config.User = cmp.Or(c.User.ValueString(), config.User)

	var err error
	config.Signers, err = s.signers("private_key", c.PrivateKey, c.PrivateKeyWO, config.Signers)
	if err != nil || c.KnownHosts.IsNull() {
		return config, err
	}

	config.KnownHosts, err = sshx.ParseKnownHosts([]byte(c.KnownHosts.ValueString()))

	return config, at(root("ssh").AtName("known_hosts"), err)
}

func (s *sshSettings) signers(attribute string, stored, writeOnly types.String, otherwise []ssh.Signer) ([]ssh.Signer, error) {
	key := cmp.Or(stored.ValueString(), writeOnly.ValueString())
	if key == "" {
		return otherwise, nil
	}
	if stored.IsNull() {
		attribute += "_wo"
	}

	signer, err := sshx.ParseSigner([]byte(key), []byte(s.passphrase))
	if errors.Is(err, sshx.ErrPassphrase) {
		err = errors.New("the key is encrypted; give its passphrase as the provider's ssh_passphrase")
	}

	return []ssh.Signer{signer}, at(root("ssh").AtName(attribute), err)
}

// bastionFor returns nil if the host is dialled directly. The key of the provider's
// own bastion is never learned, since no one resource's state could hold it.
func (s *sshSettings) bastionFor(ctx context.Context, c connection, host sshx.Config, learnedKey string, acceptNew bool) (*bastion, error) {
	spec := bastionSpec{address: s.bastionAddress, pinnedKey: s.bastionHostKey, knownHosts: c.KnownHosts.ValueString()}
	if !c.BastionAddress.IsNull() && c.BastionAddress.ValueString() != s.bastionAddress {
		spec.address = c.BastionAddress.ValueString()
		spec.pinnedKey = ""
		spec.learnedKey = learnedKey
		spec.acceptNew = acceptNew
	}

	if spec.address == "" {
		return nil, nil
	}

	if !c.BastionHostKey.IsNull() {
		spec.pinnedKey = c.BastionHostKey.ValueString()
		spec.learnedKey = ""
		spec.acceptNew = false
	}

	config := host
	config.User = cmp.Or(c.BastionUser.ValueString(), s.bastionUser, host.User)
	if s.bastionSigners != nil {
		config.Signers = s.bastionSigners
	}

	var err error
	config.Signers, err = s.signers("bastion_private_key", c.BastionPrivateKey, c.BastionPrivateKeyWO, config.Signers)
	if err != nil {
		return nil, err
	}

	spec.config, err = s.complete(ctx, spec.address, config)
	if err != nil {
		return nil, err
	}

	return s.bastions.get(spec)
}
