package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"
)

// hostFiles adds to a fileSet what only a host has: its key, and write-only content.
type hostFiles struct{ fileSet[hostFile] }

type hostModel struct {
	fileSetModel
	hostLogin
}

func newHostFiles() resource.Resource {
	isBase64 := []validator.String{onElement{parses(parseBase64)}}
	return &hostFiles{fileSet[hostFile]{base: base{name: "host_files"}, open: openHost, schema: schema.Schema{
		Description: "Files on a host, written over SSH through the provider's bastion.",
		Attributes: withHostLogin(map[string]schema.Attribute{
			"files": schema.MapNestedAttribute{
				Description: "The files, by absolute path. Each has one of the four kinds of content.",
				Required:    true, Validators: []validator.Map{mapvalidator.NoNullValues(), mapvalidator.KeysAre(check(plainPath))},
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"content":           schema.StringAttribute{Optional: true, Description: "Text."},
					"content_base64":    schema.StringAttribute{Optional: true, Validators: isBase64, Description: "Any bytes."},
					"content_wo":        schema.StringAttribute{Optional: true, WriteOnly: true, Description: "Secret text, which is in no plan and no state."},
					"content_base64_wo": schema.StringAttribute{Optional: true, WriteOnly: true, Validators: isBase64, Description: "Secret bytes."},
					"content_hash":      schema.StringAttribute{Computed: true, Description: "A salted hash of secret content, by which a change of it shows."},
					"mode":              schema.StringAttribute{Optional: true, Validators: []validator.String{onElement{parses(parseMode)}}, Description: `The default is "0600".`},
					"owner":             schema.StringAttribute{Optional: true, Description: "user or user:group. It usually takes sudo. Without it, the owner is not managed."},
				}},
			},
		}),
	}}}
}

// knownFiles returns those of the files that are known as objects. Their attributes may still be unknown.
func knownFiles(ctx context.Context, attributes tfsdk.State, diags *diag.Diagnostics) map[string]hostFile {
	var all types.Map
	diags.Append(attributes.GetAttribute(ctx, root("files"), &all)...)
	files := map[string]hostFile{}
	for path, element := range all.Elements() {
		if object, ok := element.(types.Object); ok && !object.IsNull() && !object.IsUnknown() {
			var f hostFile
			diags.Append(object.As(ctx, &f, basetypes.ObjectAsOptions{})...)
			files[path] = f
		}
	}
	return files
}

func (*hostFiles) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	for path, f := range knownFiles(ctx, tfsdk.State(req.Config), &resp.Diagnostics) {
		set, unknown := 0, 0
		for _, content := range []types.String{f.Content, f.ContentBase64, f.ContentWO, f.ContentBase64WO} {
			if content.IsUnknown() {
				unknown++
			} else if !content.IsNull() {
				set++
			}
		}
		if set > 1 || set+unknown == 0 {
			report(&resp.Diagnostics, "Invalid file", atFile(path, errors.New("a file needs exactly one of content, content_base64, content_wo and content_base64_wo")))
		}
	}
}

// untrustedKey names the private state in which a refresh leaves a failed host key check.
const untrustedKey = "untrusted"

// Read leaves a key that is not trusted for the plan to report. Only the plan sees
// the configuration, which may by now name the rebuilt host's key.
func (r *hostFiles) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var left []byte
	if err := r.refresh(ctx, req.State, &resp.State); errors.Is(err, errHostKey) {
		left, _ = json.Marshal(err.Error()) // a string always encodes
		resp.Diagnostics.AddAttributeWarning(root("address"), "The files were not refreshed", "The host did not prove a trusted key.")
	} else {
		report(&resp.Diagnostics, cannotRead, err)
	}
	resp.Diagnostics.Append(resp.Private.SetKey(ctx, untrustedKey, left)...)
}

func (r *hostFiles) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	r.reportUntrusted(ctx, req, resp)
	if req.Plan.Raw.IsNull() {
		return
	}
	held := knownFiles(ctx, req.State, &resp.Diagnostics)
	for path, f := range knownFiles(ctx, tfsdk.State(req.Config), &resp.Diagnostics) {
		hash := types.StringUnknown() // the salt is random
		switch old := held[path]; {
		case !f.secret():
			hash = types.StringNull()
		case !f.ContentWO.IsUnknown() && !f.ContentBase64WO.IsUnknown() && !old.ContentHash.IsNull() && old.holds(f.sum()):
			hash = old.ContentHash
		}
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, root("files").AtMapKey(path).AtName("content_hash"), hash)...)
	}
	planHostKey(ctx, req, resp)
}

func (*hostFiles) reportUntrusted(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	left, _ := req.Private.GetKey(ctx, untrustedKey) // it fails only for a reserved name
	var message string
	var was, m hostModel
	if json.Unmarshal(left, &message) != nil || req.State.Raw.IsNull() || failed(&resp.Diagnostics, req.State.Get(ctx, &was)) {
		return
	}
	if !req.Plan.Raw.IsNull() && !failed(&resp.Diagnostics, req.Config.Get(ctx, &m)) {
		repinned := !m.HostKey.IsNull() && !m.HostKey.Equal(was.HostKey) || m.HostKey.IsNull() == was.HostKeyPinned.ValueBool()
		if repinned || was.HostKey.IsNull() && m.AcceptNewHostKey.ValueBool() && !was.AcceptNewHostKey.ValueBool() {
			resp.Diagnostics.Append(resp.Private.SetKey(ctx, untrustedKey, nil)...)
			return // the update checks the host again, under the new setting
		}
	}
	resp.Diagnostics.AddAttributeError(root("address"), cannotRead, message)
}

func (r *hostFiles) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	if want := withSecrets(ctx, req.Config, req.Plan, &resp.Diagnostics); !resp.Diagnostics.HasError() {
		r.change(ctx, want, &resp.State, &resp.Diagnostics)
	}
}

func (r *hostFiles) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	if want := withSecrets(ctx, req.Config, req.Plan, &resp.Diagnostics); !resp.Diagnostics.HasError() {
		r.change(ctx, want, &resp.State, &resp.Diagnostics)
	}
}

// withSecrets adds to a plan the write-only contents, and their hashes. The
// framework takes the contents out again before it stores a state.
func withSecrets(ctx context.Context, config tfsdk.Config, plan tfsdk.Plan, diags *diag.Diagnostics) tfsdk.State {
	want := tfsdk.State(plan)
	planned, files := knownFiles(ctx, want, diags), knownFiles(ctx, tfsdk.State(config), diags)
	for path, f := range files {
		if f.secret() {
			if f.ContentHash = planned[path].ContentHash; f.ContentHash.IsUnknown() {
				f.ContentHash = f.newHash()
			}
			files[path] = f
		}
	}
	diags.Append(want.SetAttribute(ctx, root("files"), files)...)
	return want
}
