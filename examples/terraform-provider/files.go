package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/setdefault"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// A place is a host or a branch, with files of type F by path.
type place[F any] interface {
	// inspect compares what is at each of the paths with what held has for it.
	inspect(ctx context.Context, paths []string, held map[string]F) (map[string]condition, error)
	// carryOut keeps e.held true to what it has done, also when it fails.
	carryOut(ctx context.Context, e *edit[F]) error
	// record sets the computed attributes that the visit has shown.
	record(ctx context.Context, state *tfsdk.State) diag.Diagnostics
	// leave ends the visit.
	leave(s *settings)
}

type condition int

const (
	absent    condition = iota
	intact              // as this resource wrote it
	otherMode           // the same, but for its mode or owner
	foreign             // someone else's content
)

// An edit leads from the files that a resource has written to those it wants.
type edit[F any] struct {
	held, want map[string]F
	overwrite  bool

	remove []string // no longer wanted
	leave  []string // no longer wanted, and no longer ours to remove
}

func (e *edit[F]) paths() []string {
	all := maps.Clone(e.held)
	maps.Copy(all, e.want)
	return slices.Sorted(maps.Keys(all))
}

// decide refuses the whole edit if it would replace a file that was never ours.
func (e *edit[F]) decide(found map[string]condition) error {
	e.remove, e.leave = nil, nil
	for _, path := range e.paths() {
		_, held := e.held[path]
		_, wanted := e.want[path]
		switch {
		case found[path] == absent:
		case !held && !e.overwrite:
			return atFile(path, fmt.Errorf("%q exists, and this resource did not write it; set overwrite = true to take it over", path))
		case !wanted && found[path] == foreign:
			e.leave = append(e.leave, path)
		case !wanted:
			e.remove = append(e.remove, path)
		}
	}
	return nil
}

func atFile(path string, err error) error { return at(root("files").AtMapKey(path), err) }

// A fileSet is a resource whose state holds what it wrote, and never what it
// found: someone may have put a secret there. Drift shows as a list of paths.
type fileSet[F any] struct {
	base
	schema schema.Schema
	// open reaches the place that the attributes name. The prior state is null for a new resource.
	open func(ctx context.Context, s *settings, attributes, prior tfsdk.State) (place[F], error)
}

func (r *fileSet[F]) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = r.schema
	resp.Schema.Attributes["overwrite"] = schema.BoolAttribute{
		Description: "Takes over files that exist already. Destroying the resource then removes them.",
		Optional:    true,
	}
	resp.Schema.Attributes["drifted"] = driftedSet("The paths that were changed outside, until an apply repairs them.")
}

// driftedSet is filled by a refresh and planned as empty, which makes drift an update.
func driftedSet(about string) schema.Attribute {
	return schema.SetAttribute{
		Description: about, Computed: true, ElementType: types.StringType, Default: setdefault.StaticValue(types.SetValueMust(types.StringType, nil)),
	}
}

// call runs one operation at the place, within the provider's timeout.
func (r *fileSet[F]) call(ctx context.Context, attributes, prior tfsdk.State, work func(context.Context, place[F]) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	p, err := r.open(ctx, r.settings, attributes, prior)
	if err != nil {
		return err
	}
	defer p.leave(r.settings)
	return work(ctx, p)
}

func (r *fileSet[F]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	report(&resp.Diagnostics, cannotRead, r.refresh(ctx, req.State, &resp.State))
}

const cannotRead = "Cannot read the files"

func (r *fileSet[F]) refresh(ctx context.Context, prior tfsdk.State, state *tfsdk.State) error {
	var held map[string]F
	if err := asError(prior.GetAttribute(ctx, root("files"), &held)); err != nil || r.pending {
		return err
	}
	return r.call(ctx, prior, prior, func(ctx context.Context, p place[F]) error {
		paths, drifted := slices.Sorted(maps.Keys(held)), []string{}
		found, err := p.inspect(ctx, paths, held)
		if err != nil {
			return err
		}
		for _, path := range paths {
			if found[path] == absent {
				delete(held, path)
			} else if found[path] != intact {
				drifted = append(drifted, path)
			}
		}
		return asError(slices.Concat(state.SetAttribute(ctx, root("files"), held), state.SetAttribute(ctx, root("drifted"), drifted), p.record(ctx, state)))
	})
}

func (r *fileSet[F]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.change(ctx, tfsdk.State(req.Plan), &resp.State, &resp.Diagnostics)
}

func (r *fileSet[F]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r.change(ctx, tfsdk.State(req.Plan), &resp.State, &resp.Diagnostics)
}

func (r *fileSet[F]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if !failed(&resp.Diagnostics, req.State.SetAttribute(ctx, root("files"), map[string]F{})) {
		r.change(ctx, req.State, &resp.State, &resp.Diagnostics)
	}
}

// change takes state to want, or as far as it gets.
func (r *fileSet[F]) change(ctx context.Context, want tfsdk.State, state *tfsdk.State, diags *diag.Diagnostics) {
	e := &edit[F]{held: map[string]F{}}
	var overwrite types.Bool
	creating := state.Raw.IsNull()
	if !creating && failed(diags, state.GetAttribute(ctx, root("files"), &e.held)) ||
		failed(diags, want.GetAttribute(ctx, root("files"), &e.want)) ||
		failed(diags, want.GetAttribute(ctx, root("overwrite"), &overwrite)) {
		return
	}
	e.overwrite = overwrite.ValueBool()
	err := r.call(ctx, want, *state, func(ctx context.Context, p place[F]) error {
		err := p.carryOut(ctx, e)
		return cmp.Or(err, asError(p.record(ctx, &want)))
	})
	if err == nil {
		*state = want
		for _, path := range e.leave {
			diags.AddWarning("File left in place", fmt.Sprintf("%q was changed outside, so it was not removed.", path))
		}
		return
	}
	report(diags, "Cannot change the files", err)
	if creating {
		if len(e.held) == 0 {
			return
		}
		*state = want
	}
	diags.Append(state.SetAttribute(ctx, root("files"), e.held)...)
}

// decode reads attributes into a model.
func decode[M any](ctx context.Context, attributes tfsdk.State) (m M, err error) {
	err = asError(attributes.Get(ctx, &m))
	return m, err
}

// fileSetModel is the part of a model that fileSet looks after.
type fileSetModel struct {
	Files     types.Map  `tfsdk:"files"`
	Overwrite types.Bool `tfsdk:"overwrite"`
	Drifted   types.Set  `tfsdk:"drifted"`
}
