package main

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/eyamlkeys"
)

// A hieraValue lives in the state alone, and only as ciphertext. Each plan opens
// it to see whether it still holds the plaintext, so there is no hash of the
// secret to store and no version number for users to remember.
type hieraValue struct{ base }

type hieraModel struct {
	Plaintext   types.String `tfsdk:"plaintext_wo"`
	Certificate types.String `tfsdk:"certificate"`
	Value       types.String `tfsdk:"value"`
}

func newHieraValue() resource.Resource { return &hieraValue{base{name: "hiera_value"}} }

func (*hieraValue) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema.Description = "A secret, encrypted for hiera-eyaml with the provider's eyaml_private_key."
	resp.Schema.Attributes = map[string]schema.Attribute{
		"plaintext_wo": schema.StringAttribute{Required: true, WriteOnly: true, Sensitive: true, Description: "What a Puppet lookup will return."},
		"certificate":  schema.StringAttribute{Optional: true, Description: "The Puppet server's certificate, if it is not the derived one."},
		"value":        schema.StringAttribute{Computed: true, Description: "ENC[PKCS7,…]"},
	}
}

// encrypt returns existing if that is still right for m, or else a new value.
func (r *hieraValue) encrypt(m hieraModel, existing string) (string, error) {
	if r.eyaml == nil {
		return "", unset("eyaml_private_key")
	}

	certificate := r.eyaml.Certificate()
	if !m.Certificate.IsNull() {
		var err error
		certificate, err = eyamlkeys.ParseCertificate([]byte(m.Certificate.ValueString()))
		if err != nil {
			return "", at(root("certificate"), err)
		}
		if !r.eyaml.Matches(certificate) {
			return "", at(root("certificate"), errors.New("it is not a certificate of the provider's eyaml_private_key"))
		}
	}

	value, err := certificate.EncryptWith([]byte(m.Plaintext.ValueString()), eyamlkeys.EncryptOptions{Existing: existing, Key: r.eyaml, Verbatim: true})
	return value, at(root("plaintext_wo"), err)
}

func (r *hieraValue) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var m hieraModel
	var existing types.String
	if req.Plan.Raw.IsNull() || failed(&resp.Diagnostics, req.Config.Get(ctx, &m)) ||
		failed(&resp.Diagnostics, req.State.GetAttribute(ctx, root("value"), &existing)) {
		return
	}

	// A new value is random, so the plan cannot name it.
	planned := types.StringUnknown()
	if !r.pending && req.Config.Raw.IsFullyKnown() {
		value, err := r.encrypt(m, existing.ValueString())
		report(&resp.Diagnostics, "Cannot encrypt the value", err)
		if value == existing.ValueString() {
			planned = existing
		}
	}

	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, root("value"), planned)...)
}

func (r *hieraValue) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.store(ctx, req.Config, "", &resp.State, &resp.Diagnostics)
}

func (r *hieraValue) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var existing string
	if !failed(&resp.Diagnostics, req.State.GetAttribute(ctx, root("value"), &existing)) {
		r.store(ctx, req.Config, existing, &resp.State, &resp.Diagnostics)
	}
}

// store reads the configuration, since the plan holds no write-only value.
func (r *hieraValue) store(ctx context.Context, config tfsdk.Config, existing string, state *tfsdk.State, diags *diag.Diagnostics) {
	var m hieraModel
	if failed(diags, config.Get(ctx, &m)) {
		return
	}

	value, err := r.encrypt(m, existing)
	report(diags, "Cannot encrypt the value", err)
	if err == nil {
		diags.Append(state.Set(ctx, hieraModel{Certificate: m.Certificate, Value: types.StringValue(value)})...)
	}
}

func (*hieraValue) Read(context.Context, resource.ReadRequest, *resource.ReadResponse)       {}
func (*hieraValue) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}
