package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"

	"github.com/latchkey/latchkey/sshx"
)

// briefLogin limits the login of a refresh or destroy, so that a dead host holds up neither.
const briefLogin = 15 * time.Second

// hostLogin is the part of a model that says how to get into a host.
type hostLogin struct {
	Address          types.String `tfsdk:"address"`
	SSH              types.Object `tfsdk:"ssh"`
	Sudo             types.Bool   `tfsdk:"sudo"`
	WaitForBoot      types.Bool   `tfsdk:"wait_for_boot"`
	AcceptNewHostKey types.Bool   `tfsdk:"accept_new_host_key"`
	HostKey          types.String `tfsdk:"host_key"`
	// A refresh and a destroy see no configuration, and need this to tell a given key from a learned one.
	HostKeyPinned     types.Bool   `tfsdk:"host_key_pinned"`
	LearnedBastionKey types.String `tfsdk:"learned_bastion_host_key"`
}

var replaces = []planmodifier.String{stringplanmodifier.RequiresReplace()}

func withHostLogin(onNewAddress []planmodifier.String, attributes map[string]schema.Attribute) map[string]schema.Attribute {
	attributes["address"] = schema.StringAttribute{Required: true, PlanModifiers: onNewAddress, Description: "host or host:port, as the bastion sees it."}
	attributes["ssh"] = connectionAttribute()
	attributes["sudo"] = schema.BoolAttribute{Optional: true, Description: "Works as root."}
	attributes["wait_for_boot"] = schema.BoolAttribute{Optional: true, Description: "Retries the login of a create or update until the provider's timeout."}
	attributes["accept_new_host_key"] = schema.BoolAttribute{
		Description: "Trusts the key that the host shows at the first login, if ssh_known_hosts has no line for it. " +
			"The same goes for ssh.bastion_address. A changed key is still refused.",
		Optional: true,
	}
	attributes["host_key"] = schema.StringAttribute{
		Description: "The host's key, as `TYPE BASE64`. If given, no other is trusted. If not, it is learned at the first login, " +
			"and decides while ssh_known_hosts has no line for the host.",
		Optional: true, Computed: true, Validators: []validator.String{parses(new(sshx.KnownHosts).PinKey)},
	}
	attributes["host_key_pinned"] = schema.BoolAttribute{Computed: true, Description: "True if host_key was given, and null if it was learned."}
	attributes["learned_bastion_host_key"] = schema.StringAttribute{Computed: true, Description: "The bastion's key, if accept_new_host_key learned it."}

	return attributes
}

func (m hostLogin) connection(ctx context.Context) connection {
	var c connection
	m.SSH.As(ctx, &c, basetypes.ObjectAsOptions{UnhandledNullAsEmpty: true, UnhandledUnknownAsEmpty: true}) // the schema fixes its type

	return c
}

// planHostKeys comes last in a plan. A learned key is unknown in any change,
// since a line in ssh_known_hosts may replace it during the apply.
func planHostKeys(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var given types.String
	if failed(&resp.Diagnostics, req.Config.GetAttribute(ctx, root("host_key"), &given)) {
		return
	}

	pinned := types.BoolNull()
	if given.IsUnknown() {
		pinned = types.BoolUnknown() // it may yet turn out to be null
	} else if !given.IsNull() {
		pinned = types.BoolValue(true)
	}

	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, root("host_key_pinned"), pinned)...)

	if resp.Plan.Raw.Equal(req.State.Raw) {
		return
	}

	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, root("learned_bastion_host_key"), types.StringUnknown())...)
	if given.IsNull() {
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, root("host_key"), types.StringUnknown())...)
	}
}

// inherit fills in what a plan leaves open: the keys that the prior state has learned.
func (m *hostLogin) inherit(ctx context.Context, prior hostLogin) {
	if !m.HostKeyPinned.ValueBool() {
		m.HostKey = prior.HostKey
	}

	m.LearnedBastionKey = types.StringNull()
	if m.connection(ctx).BastionAddress.Equal(prior.connection(ctx).BastionAddress) {
		m.LearnedBastionKey = prior.LearnedBastionKey
	}
}

// trust narrows or widens the known hosts for one resource.
func (m hostLogin) trust(known *sshx.KnownHosts) (*sshx.KnownHosts, error) {
	switch {
	case m.HostKeyPinned.ValueBool():
		return known.PinKey(m.HostKey.ValueString())
	case m.HostKey.ValueString() != "":
		return known.OrKey(m.HostKey.ValueString())
	case m.AcceptNewHostKey.ValueBool():
		return known.AcceptNew(func(string) error { return nil }), nil // the state keeps it
	}

	return known, nil
}

// A host is a login to a host.
type host struct {
	*sshx.Client
	bastion *bastion // nil without one
}

func (h *host) release() {
	h.bastion.release(h.Client)
}

// logIn updates m with the keys that it has learned.
func (s *settings) logIn(ctx context.Context, m *hostLogin, wait bool) (*host, error) {
	own := m.connection(ctx)
	given, err := s.ssh.hostConfig(own)
	if err != nil {
		return nil, err
	}

	address := m.Address.ValueString()
	config, err := s.ssh.complete(ctx, address, given)
	if err != nil {
		return nil, at(root("address"), err)
	}
	noKey := len(config.Signers) == 0 && !s.ssh.usesConfig
	if config.User == "" || noKey {
		return nil, errors.New("this resource needs ssh_user and ssh_private_key or ssh_agent, or else ssh_config, in its provider block; or a user and a key in its own ssh attribute")
	}

	config.KnownHosts, err = m.trust(config.KnownHosts)
	if err != nil {
		return nil, at(root("host_key"), err)
	}

	h := new(host)
	h.bastion, err = s.ssh.bastionFor(ctx, own, given, m.LearnedBastionKey.ValueString(), m.AcceptNewHostKey.ValueBool())
	if err != nil {
		return nil, err
	}
	if h.bastion != nil {
		config.DialContext = h.bastion.dial
	}

	if wait {
		h.Client, err = sshx.Wait(ctx, address, config, sshx.WaitOptions{})
	} else {
		h.Client, err = sshx.Dial(ctx, address, config)
	}

	if err != nil {
		return nil, at(root("address"), m.advise(err, own, h.bastion != nil))
	}

	m.LearnedBastionKey = orNull(h.bastion.reached())
	if !m.HostKeyPinned.ValueBool() {
		m.HostKey = types.StringValue(h.Negotiated().HostKeyText())
	}

	return h, nil
}

func (s *settings) logInBriefly(ctx context.Context, m *hostLogin) (*host, error) {
	ctx, cancel := context.WithTimeout(ctx, briefLogin)
	defer cancel()

	return s.logIn(ctx, m, false)
}

func (m hostLogin) advise(err error, own connection, viaBastion bool) error {
	dial, ok := errors.AsType[*sshx.DialError](err)
	atBastion := ok && viaBastion && dial.Via == ""
	untrusted := errors.Is(err, sshx.ErrHostKeyMismatch) || errors.Is(err, sshx.ErrUnknownHost)

	switch {
	case atBastion && own.BastionAddress.IsNull():
		return fmt.Errorf("at the provider's bastion_address: %w", err)
	case atBastion && untrusted:
		return fmt.Errorf("at ssh.bastion_address: %w\n\nSet ssh.bastion_host_key to the bastion's key. accept_new_host_key learns it only once", err)
	case atBastion:
		return fmt.Errorf("at ssh.bastion_address: %w", err)
	case errors.Is(err, sshx.ErrHostKeyRevoked):
		return err
	case errors.Is(err, sshx.ErrHostKeyMismatch) && m.HostKeyPinned.ValueBool():
		return fmt.Errorf("%w\n\nIf the host was rebuilt, set host_key to its new key", err)
	case errors.Is(err, sshx.ErrHostKeyMismatch):
		return fmt.Errorf("%w\n\nIf the host was rebuilt, put its new line in the provider's ssh_known_hosts, set host_key to its new key, or apply with -replace", err)
	case errors.Is(err, sshx.ErrUnknownHost):
		return fmt.Errorf("%w\n\nAdd its line to the provider's ssh_known_hosts, or set host_key or accept_new_host_key", err)
	}

	return err
}

// saveKeys stores the keys that m has learned.
func (m hostLogin) saveKeys(ctx context.Context, state *tfsdk.State, diags *diag.Diagnostics) {
	diags.Append(state.SetAttribute(ctx, root("host_key"), m.HostKey)...)
	diags.Append(state.SetAttribute(ctx, root("learned_bastion_host_key"), m.LearnedBastionKey)...)
}
