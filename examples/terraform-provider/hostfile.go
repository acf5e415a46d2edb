package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"
)

// A hostFile is an entry of files, with exactly one kind of content. In a state,
// hashes stand for write-only content and for a source.
type hostFile struct {
	Content         types.String `tfsdk:"content"`
	ContentBase64   types.String `tfsdk:"content_base64"`
	ContentWO       types.String `tfsdk:"content_wo"`
	ContentBase64WO types.String `tfsdk:"content_base64_wo"`
	ContentHash     types.String `tfsdk:"content_hash"`
	Source          types.String `tfsdk:"source"`
	SourceHashes    types.Map    `tfsdk:"source_hashes"`
	Mode            types.String `tfsdk:"mode"`
	Owner           types.String `tfsdk:"owner"`
}

func hostFilesAttribute(about string, checkPath check) schema.MapNestedAttribute {
	isBase64 := []validator.String{onElement{parses(parseBase64)}}

	return schema.MapNestedAttribute{
		Description: about + " Each has one kind of content, or a source.",
		Validators:  []validator.Map{mapvalidator.NoNullValues(), mapvalidator.KeysAre(checkPath)},
		NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
			"content":           schema.StringAttribute{Optional: true, Description: "Text."},
			"content_base64":    schema.StringAttribute{Optional: true, Validators: isBase64, Description: "Any bytes."},
			"content_wo":        schema.StringAttribute{Optional: true, WriteOnly: true, Description: "Secret text, which is in no plan and no state."},
			"content_base64_wo": schema.StringAttribute{Optional: true, WriteOnly: true, Validators: isBase64, Description: "Secret bytes."},
			"content_hash":      schema.StringAttribute{Computed: true, Description: "A salted hash of secret content, by which a change of it shows."},
			"source": schema.StringAttribute{
				Description: "A local file or folder, which is read at apply and need not exist before. Its content is in no plan and no state.",
				Optional:    true, Validators: []validator.String{stringvalidator.LengthAtLeast(1)},
			},
			"source_hashes": schema.MapAttribute{Computed: true, ElementType: types.StringType, Description: "The mode and a salted hash of each file from source."},
			"mode": schema.StringAttribute{
				Description: `The default is "0600", or "0700" for an executable file from source.`,
				Optional:    true, Validators: []validator.String{onElement{parses(parseMode)}},
			},
			"owner": schema.StringAttribute{Optional: true, Description: "user or user:group. It usually takes sudo. Without it, the owner is not managed."},
		}},
	}
}

func (f hostFile) secret() bool {
	return !f.ContentWO.IsNull() || !f.ContentBase64WO.IsNull()
}

// imported reports whether a state knows nothing of f's content.
func (f hostFile) imported() bool {
	return f.Content.IsNull() && f.ContentBase64.IsNull() && f.ContentHash.IsNull() && f.Source.IsNull()
}

func (f hostFile) content() []byte {
	binary, _ := parseBase64(cmp.Or(f.ContentBase64.ValueString(), f.ContentBase64WO.ValueString())) // the schema has checked it

	return append(binary, cmp.Or(f.Content.ValueString(), f.ContentWO.ValueString())...)
}

func (f hostFile) mode(executable bool) fs.FileMode {
	switch {
	case !f.Mode.IsNull():
		mode, _ := parseMode(f.Mode.ValueString()) // the schema has checked it
		return mode
	case executable:
		return 0o700
	}

	return 0o600
}

func parseBase64(s string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(s)
	if err != nil {
		return nil, errors.New("the content must be base64, as filebase64() gives it")
	}

	return data, nil
}

func parseMode(s string) (fs.FileMode, error) {
	mode, err := strconv.ParseUint(s, 8, 9)
	if err != nil || mode == 0 {
		return 0, errors.New(`a mode must be octal, from "0001" to "0777"`)
	}

	return fs.FileMode(mode), nil
}

// absolutePath refuses paths that could name one file twice, or another file once
// the user changes.
func absolutePath(p string) error {
	if !path.IsAbs(p) || path.Clean(p) != p {
		return errors.New(`a path must be absolute, without "..", "." or spare slashes`)
	}

	return nil
}

// cleanPath also takes a path under the user's home folder.
func cleanPath(p string) error {
	if absolutePath(p) != nil && (!fs.ValidPath(p) || strings.HasPrefix(p, "~")) {
		return errors.New(`a path must be absolute, or relative to the home folder, without "~", "..", "." or spare slashes`)
	}

	return nil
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

func validateFiles(ctx context.Context, config tfsdk.Config, diags *diag.Diagnostics) {
	for path, f := range knownFiles(ctx, tfsdk.State(config), diags) {
		var set, unknown int
		for _, content := range []types.String{f.Content, f.ContentBase64, f.ContentWO, f.ContentBase64WO, f.Source} {
			if content.IsUnknown() {
				unknown++
			} else if !content.IsNull() {
				set++
			}
		}

		if set > 1 || set+unknown == 0 {
			report(diags, "Invalid file", atFile(path, errors.New("a file needs exactly one of content, content_base64, content_wo, content_base64_wo and source")))
		}
	}
}

// planContentHashes makes a change of write-only content a change of the plan.
func planContentHashes(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	held := knownFiles(ctx, req.State, &resp.Diagnostics)
	for path, f := range knownFiles(ctx, tfsdk.State(req.Config), &resp.Diagnostics) {
		hash := types.StringUnknown() // the salt is random
		known := !f.ContentWO.IsUnknown() && !f.ContentBase64WO.IsUnknown()

		switch {
		case !f.secret():
			hash = types.StringNull()
		case known && hashMatches(held[path].ContentHash.ValueString(), sha256.Sum256(f.content())):
			hash = held[path].ContentHash
		}

		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, root("files").AtMapKey(path).AtName("content_hash"), hash)...)
	}
}

// planSources makes a change of a local source a change of the plan. The hashes are
// unknown in any change, since the apply may write the source before it is read.
func planSources(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	files := knownFiles(ctx, tfsdk.State(req.Config), &resp.Diagnostics)
	if resp.Plan.Raw.Equal(req.State.Raw) && !sourcesChanged(knownFiles(ctx, req.State, &resp.Diagnostics)) {
		return
	}

	for path, f := range files {
		hashes := types.MapUnknown(types.StringType)
		if f.Source.IsNull() {
			hashes = types.MapNull(types.StringType)
		}
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, root("files").AtMapKey(path).AtName("source_hashes"), hashes)...)
	}
}
