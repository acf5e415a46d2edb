package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/sshx"
)

// A hostCommand runs again by an update and not a replacement, which would forget the host's key.
type hostCommand struct{ base }

type commandModel struct {
	hostLogin
	Command       types.String `tfsdk:"command"`
	Triggers      types.Map    `tfsdk:"triggers"`
	Environment   types.Map    `tfsdk:"environment"`
	EnvironmentWO types.Map    `tfsdk:"environment_wo"`
}

func newHostCommand() resource.Resource { return &hostCommand{base{name: "host_command"}} }

func (*hostCommand) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	noNulls := []validator.Map{mapvalidator.NoNullValues()}
	resp.Schema.Description = "A command that runs on a host once, and again when command, environment or triggers change. " +
		"A failure shows the end of stderr, and the next apply tries again. Nothing runs on destroy, and there is no drift."
	resp.Schema.Attributes = withHostLogin(map[string]schema.Attribute{
		"command": schema.StringAttribute{
			Description: "A line for the user's shell or, with sudo or variables, for sh. Its output is discarded.",
			Required:    true, Validators: []validator.String{stringvalidator.LengthAtLeast(1)},
		},
		"triggers":    schema.MapAttribute{Optional: true, ElementType: types.StringType, Description: "Any values whose change should run the command again."},
		"environment": schema.MapAttribute{Optional: true, ElementType: types.StringType, Validators: noNulls, Description: "Variables for the command."},
		"environment_wo": schema.MapAttribute{
			Description: "Secret variables. They are in no plan, no state and no process's arguments. A change of one runs nothing.",
			Optional:    true, WriteOnly: true, Sensitive: true, ElementType: types.StringType, Validators: noNulls,
		},
	})
}

func (*hostCommand) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if !req.Plan.Raw.IsNull() {
		planHostKey(ctx, req, resp)
	}
}

func (r *hostCommand) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	report(&resp.Diagnostics, cannotRun, r.run(ctx, req.Config, tfsdk.State(req.Plan), &resp.State))
}

const cannotRun = "Cannot run the command"

func (r *hostCommand) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var was, m commandModel
	if failed(&resp.Diagnostics, append(req.State.Get(ctx, &was), req.Plan.Get(ctx, &m)...)) {
		return
	}
	if !m.Command.Equal(was.Command) || !m.Triggers.Equal(was.Triggers) || !m.Environment.Equal(was.Environment) {
		report(&resp.Diagnostics, cannotRun, r.run(ctx, req.Config, tfsdk.State(req.Plan), &resp.State))
		return
	}
	if m.HostKey.IsUnknown() {
		m.HostKey = was.HostKey
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

// run changes state only if the command succeeds, so that a failure is planned again.
func (r *hostCommand) run(ctx context.Context, config tfsdk.Config, want tfsdk.State, state *tfsdk.State) error {
	m, err := decode[commandModel](ctx, want)
	if err != nil {
		return err
	}
	command := sshx.Command{Line: m.Command.ValueString(), Sudo: m.Sudo.ValueBool()}
	for _, attribute := range []string{"environment", "environment_wo"} {
		var variables map[string]string
		if err := asError(config.GetAttribute(ctx, root(attribute), &variables)); err != nil {
			return err
		}
		if len(variables) > 0 {
			command = command.WithEnv(variables)
		}
	}

	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	client, err := r.logIn(ctx, m.hostLogin, *state)
	if err != nil {
		return err
	}
	defer r.release(client)
	if err := client.Run(ctx, command); err != nil {
		return at(root("command"), withoutSecrets(ctx, config, err))
	}
	*state = want
	return asError(m.recordKey(ctx, client, state))
}

// withoutSecrets keeps a script that traces itself from showing environment_wo through its stderr.
func withoutSecrets(ctx context.Context, config tfsdk.Config, err error) error {
	var secrets map[string]string
	config.GetAttribute(ctx, root("environment_wo"), &secrets) // run has read it once
	var lines []string
	for _, secret := range secrets {
		lines = slices.AppendSeq(lines, strings.FieldsFuncSeq(secret, func(r rune) bool { return r == '\n' || r == '\r' }))
	}
	slices.SortFunc(lines, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, line := range lines {
		pairs = append(pairs, line, "[secret]")
	}
	return errors.New(strings.NewReplacer(pairs...).Replace(err.Error()))
}

func (*hostCommand) Read(context.Context, resource.ReadRequest, *resource.ReadResponse)       {}
func (*hostCommand) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}
