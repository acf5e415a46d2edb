package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

type hostFiles struct{ base }

type hostFilesModel struct {
	hostLogin
	Files     types.Map  `tfsdk:"files"`
	Triggers  types.Map  `tfsdk:"triggers"`
	Overwrite types.Bool `tfsdk:"overwrite"`
	InPlace   types.Bool `tfsdk:"in_place"`
	Drifted   types.Set  `tfsdk:"drifted"`
}

// place names the host among claims. Private addresses repeat behind different bastions.
func (m hostFilesModel) place(ctx context.Context) string {
	return m.Address.ValueString() + " via " + m.connection(ctx).BastionAddress.ValueString()
}

// writeOnlyLoginKey names the private state which says that a refresh has no key to log in with.
const writeOnlyLoginKey = "writeOnlyLogin"

func newHostFiles() resource.Resource {
	return &hostFiles{base{name: "host_files"}}
}

func (*hostFiles) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	files := hostFilesAttribute("The files, by absolute path.", absolutePath)
	files.Required = true

	resp.Schema.Description = "Files on a host, written over SSH. A host that cannot be reached is a warning at refresh and destroy. " +
		"Import it by the host's address and the files' paths, with commas between."
	resp.Schema.Attributes = withHostLogin(nil, map[string]schema.Attribute{
		"files":     files,
		"overwrite": overwriteAttribute,
		"drifted":   driftedPaths,
		"in_place": schema.BoolAttribute{
			Description: "Writes into each file itself, which is not atomic. A bind mount needs it, and so does a file whose ACL cannot be seen or copied.",
			Optional:    true,
		},
		"triggers": schema.MapAttribute{
			Description: "Values whose change means a new host, such as the server's ID. The files are then written again, " +
				"and accept_new_host_key learns the keys anew.",
			Optional: true, ElementType: types.StringType,
		},
	})
}

func (*hostFiles) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	validateFiles(ctx, req.Config, &resp.Diagnostics)
}

func (r *hostFiles) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	diags := &resp.Diagnostics
	was := decode[hostFilesModel](ctx, req.State, diags)
	configured := decode[hostFilesModel](ctx, tfsdk.State(req.Config), diags)
	entries := knownFiles(ctx, req.State, diags)
	held := heldFiles(entries)

	staying := map[string]remoteFile{}
	for path, f := range held {
		if configured.Files.Elements()[f.key] != nil {
			staying[path] = f
		}
	}

	r.claims.plan(ctx, req, resp, "", fileClaims(was.place(ctx), held), fileClaims(configured.place(ctx), staying))
	if req.Plan.Raw.IsNull() {
		return
	}

	planContentHashes(ctx, req, resp)
	planSources(ctx, req, resp)

	// Only a plan sees a write-only key, so it does the work of the refresh.
	if configured.SSH.IsUnknown() || configured.connection(ctx).hasWriteOnlyKey() {
		was.SSH = configured.SSH
		changed := !resp.Plan.Raw.Equal(req.State.Raw)
		if !changed && req.Config.Raw.IsFullyKnown() {
			changed = r.hasDrift(ctx, was, held, diags)
		}
		if changed {
			planUpdate(ctx, resp)
			planSources(ctx, req, resp)
		}
	}

	planHostKeys(ctx, req, resp)
}

func (r *hostFiles) hasDrift(ctx context.Context, m hostFilesModel, held remoteFiles, diags *diag.Diagnostics) bool {
	found, ok := r.refresh(ctx, &m, held, diags)

	return ok && slices.ContainsFunc(held.paths(), func(path string) bool { return found[path] != intact })
}

// refresh only warns if it fails, so that one host cannot stop the plan of all the others.
func (r *hostFiles) refresh(ctx context.Context, m *hostFilesModel, held remoteFiles, diags *diag.Diagnostics) (found map[string]condition, ok bool) {
	if r.pending || len(held) == 0 {
		return nil, false
	}

	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	h, err := r.logInBriefly(ctx, &m.hostLogin)
	if err == nil {
		defer h.release()
		found, err = h.inspect(ctx, &edit[remoteFile]{held: held}, m.Sudo.ValueBool())
	}

	if err != nil {
		diags.AddAttributeWarning(root("address"), "The files were not refreshed", "The state is kept as it is.\n\n"+explain(err))
	}

	return found, err == nil
}

func (r *hostFiles) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	diags := &resp.Diagnostics
	m := decode[hostFilesModel](ctx, req.State, diags)
	held := heldFiles(knownFiles(ctx, req.State, diags))

	// After an import, the state does not yet say how to log in.
	imported := slices.ContainsFunc(held.paths(), func(path string) bool { return held[path].entry.imported() })
	if diags.HasError() || imported || loadPrivate[bool](ctx, req.Private, writeOnlyLoginKey) {
		return
	}

	found, ok := r.refresh(ctx, &m, held, diags)
	if !ok {
		return
	}

	drifted := []string{}
	for _, path := range held.paths() {
		switch {
		case found[path] == absent && held[path].name == ".":
			delete(held, path)
		case found[path] != intact:
			drifted = append(drifted, path)
		}
	}

	diags.Append(resp.State.SetAttribute(ctx, root("files"), held.entries())...)
	diags.Append(resp.State.SetAttribute(ctx, root("drifted"), drifted)...)
	m.saveKeys(ctx, &resp.State, diags)
}

// ImportState reads nothing, as a file may hold a secret. The first apply compares
// the files with the configuration, and writes those that differ.
func (*hostFiles) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	parts := strings.Split(strings.Replace(req.ID, ":/", ",/", 1), ",")
	files := map[string]hostFile{}

	for _, path := range parts[1:] {
		path = strings.TrimSpace(path)
		if err := absolutePath(path); err != nil {
			report(&resp.Diagnostics, "Cannot import the files", errors.Join(err, errors.New(`the ID reads like "10.0.0.5,/etc/motd,/etc/issue"`)))
			return
		}
		files[path] = hostFile{SourceHashes: types.MapNull(types.StringType)}
	}

	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, root("address"), strings.TrimSpace(parts[0]))...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, root("files"), files)...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, root("drifted"), noDrift)...)
}
