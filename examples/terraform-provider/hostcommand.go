package main

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// A hostCommand runs again by an update and not a replacement, which would forget the host's key.
type hostCommand struct{ base }

type commandModel struct {
	hostLogin
	Command       types.String `tfsdk:"command"`
	Triggers      types.Map    `tfsdk:"triggers"`
	Environment   types.Map    `tfsdk:"environment"`
	EnvironmentWO types.Map    `tfsdk:"environment_wo"`
	Input         types.String `tfsdk:"input"`
	InputWO       types.String `tfsdk:"input_wo"`
	Files         types.Map    `tfsdk:"files"`
	Overwrite     types.Bool   `tfsdk:"overwrite"`
	Timeout       types.String `tfsdk:"timeout"`
	Output        types.String `tfsdk:"output"`
}

// sameCommand compares all that decides whether to run again, but for the files.
func (m commandModel) sameCommand(was commandModel) bool {
	return m.Command.Equal(was.Command) && m.Triggers.Equal(was.Triggers) && m.Environment.Equal(was.Environment) && m.Input.Equal(was.Input)
}

const cannotRun = "Cannot run the command"

func newHostCommand() resource.Resource {
	return &hostCommand{base{name: "host_command"}}
}

func (*hostCommand) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	noNulls := []validator.Map{mapvalidator.NoNullValues()}
	files := hostFilesAttribute("Files to upload as the login user before the command, and to remove after it, also if it fails. "+
		"A relative path is under the user's home folder.", cleanPath)
	files.Optional = true

	resp.Schema.Description = "A command that runs on a host once, and again when command, environment, input, files or triggers change. " +
		"A failure shows the end of both streams, and the next apply tries again. A refresh or destroy never logs in."
	resp.Schema.Attributes = withHostLogin(replaces, map[string]schema.Attribute{
		"command": schema.StringAttribute{
			Description: "A line for the user's shell or, with sudo or variables, for sh. Its words are masked in errors, as any may be a secret. " +
				"Where sudoers allows just one script, leave sudo off and start the line with `sudo`.",
			Required: true, Validators: []validator.String{stringvalidator.LengthAtLeast(1)},
		},
		"triggers":    schema.MapAttribute{Optional: true, ElementType: types.StringType, Description: "Any values whose change should run the command again."},
		"environment": schema.MapAttribute{Optional: true, ElementType: types.StringType, Validators: noNulls, Description: "Variables for the command."},
		"environment_wo": schema.MapAttribute{
			Description: "Secret variables. They are in no plan, no state and no process's arguments. A change of one runs nothing.",
			Optional:    true, WriteOnly: true, Sensitive: true, ElementType: types.StringType, Validators: noNulls,
		},
		"input": schema.StringAttribute{Optional: true, Description: "The command's standard input."},
		"input_wo": schema.StringAttribute{
			Description: "Secret input, which is in no plan and no state. A change of it runs nothing.",
			// Sensitive would add nothing, and would show as a change in the plan of an older state.
			Optional: true, WriteOnly: true, Validators: []validator.String{stringvalidator.ConflictsWith(path.MatchRoot("input"))},
		},
		"files":     files,
		"overwrite": schema.BoolAttribute{Optional: true, Description: "Replaces, and then removes, files that exist with other content."},
		"timeout": schema.StringAttribute{
			Description: `Stops the command after this time, such as "30m". The default is the provider's timeout.`,
			Optional:    true, Validators: []validator.String{parses(parseDuration)},
		},
		"output": schema.StringAttribute{
			Description: "The last 16 KiB of stdout. Write-only values, and the command's words in lines that `set -x` prints, are masked.",
			Computed:    true,
		},
	})
}

func (*hostCommand) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	validateFiles(ctx, req.Config, &resp.Diagnostics)
}

func (*hostCommand) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}

	planContentHashes(ctx, req, resp)
	planSources(ctx, req, resp)

	was := decode[commandModel](ctx, req.State, &resp.Diagnostics)
	m := decode[commandModel](ctx, tfsdk.State(resp.Plan), &resp.Diagnostics)
	output := types.StringUnknown()
	if !req.State.Raw.IsNull() && m.sameCommand(was) && m.Address.Equal(was.Address) && m.Files.Equal(was.Files) {
		output = was.Output
	}

	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, root("output"), output)...)

	planHostKeys(ctx, req, resp)
}

func (r *hostCommand) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.apply(ctx, req.Config, req.Plan, &resp.State, &resp.Diagnostics)
}

func (r *hostCommand) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r.apply(ctx, req.Config, req.Plan, &resp.State, &resp.Diagnostics)
}

// apply changes state only if the command succeeds, so that a failure is planned again.
func (r *hostCommand) apply(ctx context.Context, config tfsdk.Config, plan tfsdk.Plan, state *tfsdk.State, diags *diag.Diagnostics) {
	was := decode[commandModel](ctx, *state, diags)
	m := decode[commandModel](ctx, tfsdk.State(config), diags)
	m.HostKeyPinned = decode[commandModel](ctx, tfsdk.State(plan), diags).HostKeyPinned
	m.inherit(ctx, was.hostLogin)

	entries := knownFiles(ctx, tfsdk.State(config), diags)
	held := heldFiles(knownFiles(ctx, *state, diags))
	files, err := wantedFiles(entries, held)
	defer files.close()

	report(diags, cannotRun, err)
	if diags.HasError() {
		return
	}

	output := was.Output
	if state.Raw.IsNull() || !m.sameCommand(was) || !files.equal(held) {
		stdout, err := r.run(ctx, &m, entries, files, diags)
		report(diags, cannotRun, err)
		if err != nil {
			return
		}
		output = types.StringValue(stdout)
	}

	*state = tfsdk.State(plan)
	m.saveKeys(ctx, state, diags)
	diags.Append(state.SetAttribute(ctx, root("output"), output)...)
	if !m.Files.IsNull() {
		diags.Append(state.SetAttribute(ctx, root("files"), files.entries())...)
	}
}

func (*hostCommand) Read(context.Context, resource.ReadRequest, *resource.ReadResponse) {}

func (*hostCommand) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}
