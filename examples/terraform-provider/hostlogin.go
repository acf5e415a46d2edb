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
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/sshx"
)

// hostLogin is the part of a model that says how to get into a host.
type hostLogin struct {
	Address          types.String `tfsdk:"address"`
	Sudo             types.Bool   `tfsdk:"sudo"`
	WaitForBoot      types.Bool   `tfsdk:"wait_for_boot"`
	AcceptNewHostKey types.Bool   `tfsdk:"accept_new_host_key"`
	HostKey          types.String `tfsdk:"host_key"`
	// A refresh and a destroy see no configuration, and need this to tell a given key from a learned one.
	HostKeyPinned types.Bool `tfsdk:"host_key_pinned"`
}

var replaces = []planmodifier.String{stringplanmodifier.RequiresReplace()}

func withHostLogin(attributes map[string]schema.Attribute) map[string]schema.Attribute {
	attributes["address"] = schema.StringAttribute{Required: true, PlanModifiers: replaces, Description: "host or host:port, as the bastion sees it."}
	attributes["sudo"] = schema.BoolAttribute{Optional: true, Description: "Works as root."}
	attributes["wait_for_boot"] = schema.BoolAttribute{Optional: true, Description: "Retries the first login until the provider's timeout."}
	attributes["accept_new_host_key"] = schema.BoolAttribute{
		Optional: true, Description: "Trusts the host's own word for its key at the first login, if ssh_known_hosts has no line for it. A changed key is still refused.",
	}
	attributes["host_key"] = schema.StringAttribute{
		Description: "The host's key, as `TYPE BASE64`. If given, no other is trusted. If not, it is learned at the first login, " +
			"and decides while ssh_known_hosts has no line for the host.",
		Optional: true, Computed: true, Validators: []validator.String{parses(new(sshx.KnownHosts).PinKey)},
	}
	attributes["host_key_pinned"] = schema.BoolAttribute{Computed: true, Description: "True if host_key was given, and null if it was learned."}
	return attributes
}

// planHostKey comes last in a plan. A learned key is unknown in any change,
// since a line in ssh_known_hosts may replace it during the apply.
func planHostKey(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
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
	if given.IsNull() && !resp.Plan.Raw.Equal(req.State.Raw) {
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, root("host_key"), types.StringUnknown())...)
	}
}

// trust narrows or widens the provider's known hosts for one resource.
func (m hostLogin) trust(known *sshx.KnownHosts, learned string) (*sshx.KnownHosts, error) {
	switch {
	case m.HostKeyPinned.ValueBool():
		return known.PinKey(m.HostKey.ValueString())
	case learned != "":
		return known.OrKey(learned)
	case m.AcceptNewHostKey.ValueBool():
		return known.AcceptNew(func(string) error { return nil }), nil // the state keeps it
	}
	return known, nil
}

// errHostKey marks a key that the host itself, and not its bastion, failed to prove.
var errHostKey = errors.New("the host's key is not trusted")

// logIn takes the prior state, which is null for a new resource.
func (s *settings) logIn(ctx context.Context, m hostLogin, prior tfsdk.State) (*sshx.Client, error) {
	address := m.Address.ValueString()
	c, err := s.host(ctx, address)
	if err != nil {
		return nil, at(root("address"), err)
	}
	if c.User == "" || len(c.Signers) == 0 && c.Resolve == nil {
		return nil, unset("ssh_user and ssh_private_key or ssh_agent, or else ssh_config,")
	}
	var learned types.String
	if err := asError(prior.GetAttribute(ctx, root("host_key"), &learned)); err != nil {
		return nil, err
	}
	if c.KnownHosts, err = m.trust(c.KnownHosts, learned.ValueString()); err != nil {
		return nil, at(root("host_key"), err)
	}
	var client *sshx.Client
	if prior.Raw.IsNull() && m.WaitForBoot.ValueBool() {
		client, err = sshx.Wait(ctx, address, c, sshx.WaitOptions{})
	} else {
		client, err = sshx.Dial(ctx, address, c)
	}
	return client, at(root("address"), m.advise(err, s.bastion != nil))
}

func (m hostLogin) advise(err error, bastion bool) error {
	dial, ok := errors.AsType[*sshx.DialError](err)
	switch {
	case ok && bastion && dial.Via == "":
		return fmt.Errorf("at the provider's bastion_address: %w", err)
	case errors.Is(err, sshx.ErrHostKeyRevoked):
		return err
	case errors.Is(err, sshx.ErrHostKeyMismatch) && m.HostKeyPinned.ValueBool():
		return fmt.Errorf("%w: %w\n\nIf the host was rebuilt, set host_key to its new key", errHostKey, err)
	case errors.Is(err, sshx.ErrHostKeyMismatch):
		return fmt.Errorf("%w: %w\n\nIf the host was rebuilt, put its new line in the provider's ssh_known_hosts, or set host_key to its new key", errHostKey, err)
	case errors.Is(err, sshx.ErrUnknownHost):
		return fmt.Errorf("%w: %w\n\nAdd its line to the provider's ssh_known_hosts, or set host_key or accept_new_host_key", errHostKey, err)
	}
	return err
}

// recordKey stores the key that the host has just proved, unless one was given.
func (m hostLogin) recordKey(ctx context.Context, client *sshx.Client, state *tfsdk.State) diag.Diagnostics {
	if m.HostKeyPinned.ValueBool() {
		return nil
	}
	return state.SetAttribute(ctx, root("host_key"), client.Negotiated().HostKeyText())
}
