package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
)

const (
	cannotWrite  = "Cannot change the MachineConfig"
	notRolled    = "The rollout did not finish"
	pollInterval = 5 * time.Second
)

func (r *clusterConfig[M]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	want := tfsdk.State(req.Plan)
	done, err := r.write(ctx, resp.State, &want)
	report(&resp.Diagnostics, cannotWrite, err)
	if err != nil {
		return
	}

	resp.State = want
	if err = r.wait(ctx, want, done, &resp.Diagnostics); err == nil {
		return
	}

	// An error taints the resource, and one that holds a pool's only keys could never be replaced.
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	if _, gone := r.cluster.Delete(ctx, done[0].Created[0], cluster.DeleteOptions{DryRun: true}); errors.Is(gone, machineconfig.ErrLastKey) {
		resp.Diagnostics.AddWarning(notRolled, err.Error())
	} else {
		report(&resp.Diagnostics, notRolled, err)
	}
}

// Update keeps the prior state until the nodes have the change, so that the next apply waits again.
func (r *clusterConfig[M]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	want := tfsdk.State(req.Plan)
	done, err := r.write(ctx, req.State, &want)
	report(&resp.Diagnostics, cannotWrite, err)
	if err != nil {
		return
	}

	err = r.wait(ctx, want, done, &resp.Diagnostics)
	report(&resp.Diagnostics, notRolled, err)
	if err == nil || len(done) > 1 { // the prior state's config is gone
		resp.State = want
	}
}

func (r *clusterConfig[M]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	nothing := tfsdk.State{Schema: req.State.Schema, Raw: tftypes.NewValue(req.State.Raw.Type(), nil)}
	done, err := r.write(ctx, req.State, &nothing)
	report(&resp.Diagnostics, cannotWrite, err)
	if err == nil {
		report(&resp.Diagnostics, notRolled, r.wait(ctx, req.State, done, &resp.Diagnostics))
	}
}

// write sets want's id too.
func (r *clusterConfig[M]) write(ctx context.Context, prior tfsdk.State, want *tfsdk.State) (done []cluster.Changes, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	defer func() { err = at(root(r.subject), err) }()

	store, remove, err := r.steps(ctx, prior, *want)
	if err != nil {
		return nil, err
	}
	if store != nil && store.exists && (prior.Raw.IsNull() || remove != nil) {
		return nil, fmt.Errorf("the cluster has a MachineConfig named %s; import it, or choose another name", store.name)
	}
	if err := r.preview(ctx, store, remove, new(diag.Diagnostics)); err != nil {
		return nil, err
	}

	if store != nil {
		changes, err := r.carryOut(ctx, store, false)
		if err != nil {
			return nil, err
		}
		if len(changes.Created) == 0 && !store.exists {
			return nil, fmt.Errorf("someone else has just made a MachineConfig named %s; import it", store.name)
		}

		done = append(done, changes)
		if err := asError(want.SetAttribute(ctx, root("id"), store.name)); err != nil {
			return nil, err
		}
	}

	if remove != nil {
		changes, err := r.carryOut(ctx, remove, false)
		if err != nil && store != nil {
			// The state goes on naming the old config, so the new one would be nobody's.
			_, undoErr := r.carryOut(ctx, &write{name: store.name}, false)
			err = errors.Join(err, undoErr)
		}
		return append(done, changes), err
	}

	return done, nil
}

func (r *clusterConfig[M]) wait(ctx context.Context, attributes tfsdk.State, done []cluster.Changes, warnings *diag.Diagnostics) error {
	var m M
	err := asError(attributes.Get(ctx, &m))
	if err != nil || !m.rollout().WaitForRollout.ValueBool() {
		return err
	}

	limit, _ := parseDuration(cmp.Or(m.rollout().RolloutTimeout.ValueString(), "60m")) // the schema has checked it
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	for _, changes := range done {
		if len(changes.Pools) == 0 && len(changes.Created)+len(changes.Updated) == 0 {
			continue // it was gone already, or reached no node
		}

		_, err := r.cluster.Wait(ctx, changes, cluster.WaitOptions{Interval: min(limit/20, pollInterval)})
		if errors.Is(err, cluster.ErrPaused) || errors.Is(err, cluster.ErrEmptyPool) {
			warnings.AddWarning("A pool's nodes get the change later", err.Error())
		} else if err != nil {
			return err
		}
	}

	return nil
}
