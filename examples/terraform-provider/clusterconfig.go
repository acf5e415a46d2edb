package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
)

// A configModel is a resource that owns one MachineConfig, or a part of one.
type configModel interface {
	name() (string, error)
	// wanted returns what to store in place of live, which may be nil.
	wanted(live *machineconfig.MachineConfig) (*machineconfig.MachineConfig, error)
	// remainder returns what a destroy leaves of live, or nil for nothing.
	remainder(live *machineconfig.MachineConfig) (*machineconfig.MachineConfig, error)
	// refreshed returns the model with the drift that live shows.
	refreshed(live *machineconfig.MachineConfig) (configModel, error)
	rollout() rolloutModel
}

type rolloutModel struct {
	ID             types.String `tfsdk:"id"`
	WaitForRollout types.Bool   `tfsdk:"wait_for_rollout"`
	RolloutTimeout types.String `tfsdk:"rollout_timeout"`
}

func (m rolloutModel) rollout() rolloutModel { return m }

// A clusterConfig previews each change while planning, and again before it writes.
type clusterConfig[M configModel] struct {
	base
	schema  schema.Schema
	subject string // the attribute on which a verdict shows
}

func (r *clusterConfig[M]) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = r.schema
	resp.Schema.Description += " The plan shows a refusal as an error, and a reboot as a warning. " +
		"Taking a pool's last key is refused, on destroy too. Import it by the MachineConfig's name."
	resp.Schema.Attributes["id"] = schema.StringAttribute{Computed: true, Description: "The MachineConfig's name."}
	resp.Schema.Attributes["wait_for_rollout"] = schema.BoolAttribute{Optional: true, Description: "Waits until every node has the change, on destroy too."}
	resp.Schema.Attributes["rollout_timeout"] = schema.StringAttribute{
		Optional: true, Validators: []validator.String{parses(parseDuration)}, Description: `Limits that wait. The default is "60m".`,
	}
}

// live returns nil for a config that the cluster does not have.
func (s *settings) live(ctx context.Context, name string) (*machineconfig.MachineConfig, error) {
	if s.cluster == nil {
		return nil, unset("kubernetes_config_path or kubernetes_host")
	}

	config, err := s.cluster.Get(ctx, name)
	if errors.Is(err, cluster.ErrNotFound) {
		return nil, nil
	}

	return config, err
}

// A write is one step of a change. It stores config or, without one, deletes name.
type write struct {
	name   string
	config *machineconfig.MachineConfig
	exists bool
}

// steps returns the writes that lead from the prior state to the wanted one.
// Either may be null. A config that moves to another name is stored there first.
func (r *clusterConfig[M]) steps(ctx context.Context, prior, want tfsdk.State) (store, remove *write, err error) {
	step := func(attributes tfsdk.State, outcome func(M, *machineconfig.MachineConfig) (*machineconfig.MachineConfig, error)) (*write, error) {
		if attributes.Raw.IsNull() {
			return nil, nil
		}

		var m M
		err := asError(attributes.Get(ctx, &m))
		if err != nil {
			return nil, err
		}

		w := new(write)
		w.name, err = m.name()
		sameName := store != nil && store.name == w.name
		if err != nil || sameName {
			return nil, err
		}

		live, err := r.live(ctx, w.name)
		w.exists = live != nil
		if err == nil {
			w.config, err = outcome(m, live)
		}

		return w, err
	}

	store, err = step(want, M.wanted)
	if err == nil {
		remove, err = step(prior, M.remainder)
	}

	return store, remove, err
}

func (s *settings) carryOut(ctx context.Context, w *write, dryRun bool) (cluster.Changes, error) {
	if w.config == nil {
		return s.cluster.Delete(ctx, w.name, cluster.DeleteOptions{DryRun: dryRun})
	}
	// An edit of the live config carries its version, and must fail if that has moved.
	return s.cluster.Apply(ctx, w.config, cluster.ApplyOptions{DryRun: dryRun, Replace: !w.config.Clone().DropServerMetadata()})
}

// preview returns what the operator would refuse, and adds what a user should know to warnings.
func (r *clusterConfig[M]) preview(ctx context.Context, store, remove *write, warnings *diag.Diagnostics) error {
	var keyed []string // the pools that get a key from store
	for _, w := range []*write{store, remove} {
		if w == nil {
			continue
		}

		changes, err := r.carryOut(ctx, w, true)
		if err != nil && !errors.Is(err, machineconfig.ErrLastKey) {
			return err
		}
		if w == store && slices.ContainsFunc(w.config.Keys(), machineconfig.Key.Usable) {
			keyed = changes.Pools
		}

		for _, p := range changes.Previews {
			switch {
			case len(p.Refusals) > 0:
				return fmt.Errorf("pool %s would not take the change:\n%v", p.Role, p)
			case p.Lockout && (w == store || !slices.Contains(keyed, string(p.Role))):
				return fmt.Errorf("pool %s: %w; add another key in an apply of its own, or let go of this config with `tofu state rm`", p.Role, machineconfig.ErrLastKey)
			case p.RebootUnknown != "":
				warnings.AddAttributeWarning(root(r.subject), fmt.Sprintf("Pool %s may reboot", p.Role), p.String())
			case p.Reboot:
				warnings.AddAttributeWarning(root(r.subject), fmt.Sprintf("Pool %s will reboot", p.Role), p.String())
			case len(p.Warnings) > 0:
				warnings.AddAttributeWarning(root(r.subject), fmt.Sprintf("Pool %s may not get what you meant", p.Role), p.String())
			}
		}
	}

	return nil
}

func (r *clusterConfig[M]) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	clusterUnknown := r.pending && r.cluster == nil
	// What is unknown now is previewed during the apply.
	if req.Plan.Raw.Equal(req.State.Raw) || !req.Config.Raw.IsFullyKnown() || clusterUnknown {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	store, remove, err := r.steps(ctx, req.State, tfsdk.State(req.Plan))
	if err == nil {
		err = cmp.Or(r.preview(ctx, store, remove, &resp.Diagnostics), r.warnOfOtherCopies(ctx, store, remove, &resp.Diagnostics))
	}

	report(&resp.Diagnostics, "The change is refused", at(root(r.subject), err))
	if err == nil && store != nil {
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, root("id"), store.name)...)
	}
}

// warnOfOtherCopies names the keys that leave this config, and still open nodes through another.
func (r *clusterConfig[M]) warnOfOtherCopies(ctx context.Context, store, remove *write, warnings *diag.Diagnostics) error {
	configs, err := r.cluster.List(ctx)
	leaving := map[string]bool{}
	ours := map[string]bool{}
	for _, w := range []*write{remove, store} {
		if w == nil {
			continue
		}

		ours[w.name] = true
		if i := slices.IndexFunc(configs, func(c *machineconfig.MachineConfig) bool { return c.Name() == w.name }); i >= 0 {
			for _, key := range configs[i].Keys() {
				leaving[key.Fingerprint] = key.Fingerprint != ""
			}
		}

		if w.config != nil {
			for _, key := range w.config.Keys() {
				delete(leaving, key.Fingerprint)
			}
		}
	}

	for _, config := range configs {
		for _, key := range config.Keys() {
			// The operator's rendered configs have no role.
			if leaving[key.Fingerprint] && !ours[config.Name()] && config.Role() != "" {
				warnings.AddAttributeWarning(root(r.subject), "A removed key still opens nodes",
					fmt.Sprintf("%s is also in %s, for role %s. This resource changes only its own config.", key.Fingerprint, config.Name(), config.Role()))
			}
		}
	}

	return err
}

func (r *clusterConfig[M]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m M
	if r.pending || failed(&resp.Diagnostics, req.State.Get(ctx, &m)) {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	live, err := r.live(ctx, m.rollout().ID.ValueString())
	if err == nil && live == nil {
		resp.State.RemoveResource(ctx)
		return
	}

	var now configModel
	if err == nil {
		now, err = m.refreshed(live)
	}

	report(&resp.Diagnostics, "Cannot read the MachineConfig", err)
	if err == nil {
		resp.Diagnostics.Append(resp.State.Set(ctx, now)...)
	}
}

func (*clusterConfig[M]) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, root("id"), req, resp)
}
