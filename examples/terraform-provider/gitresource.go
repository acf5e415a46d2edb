package main

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func (m gitModel) place() string {
	return m.URL.ValueString() + " " + m.Branch.ValueString()
}

func (r *gitFiles) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	was := decode[gitModel](ctx, req.State, &resp.Diagnostics)
	m := decode[gitModel](ctx, tfsdk.State(req.Plan), &resp.Diagnostics)
	r.claims.plan(ctx, req, resp, "", fileClaims(was.place(), was.Files.Elements()), fileClaims(m.place(), m.Files.Elements()))
}

func (r *gitFiles) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m := decode[gitModel](ctx, req.State, &resp.Diagnostics)
	if r.pending || resp.Diagnostics.HasError() {
		return
	}

	held := stringMap(m.Files)
	paths := slices.Sorted(maps.Keys(held))
	var found map[string]condition
	err := r.onBranch(ctx, &m, func(ctx context.Context, b *branch) (err error) {
		found, err = b.inspect(ctx, paths, held)
		return err
	})
	report(&resp.Diagnostics, cannotRead, err)
	if err != nil {
		return
	}

	drifted := []string{}
	for _, path := range paths {
		if found[path] == absent {
			delete(held, path)
		} else if found[path] != intact {
			drifted = append(drifted, path)
		}
	}

	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, root("files"), held)...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, root("drifted"), drifted)...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, root("commit"), m.Hash)...)
}

func (r *gitFiles) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.write(ctx, req.Plan, &resp.State, &resp.Diagnostics)
}

func (r *gitFiles) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r.write(ctx, req.Plan, &resp.State, &resp.Diagnostics)
}

// write makes one commit or none, so a failure leaves the state as it is.
func (r *gitFiles) write(ctx context.Context, plan tfsdk.Plan, state *tfsdk.State, diags *diag.Diagnostics) {
	was := decode[gitModel](ctx, *state, diags)
	m := decode[gitModel](ctx, tfsdk.State(plan), diags)
	if diags.HasError() {
		return
	}
	defer r.claims.lock(m.place())()

	e := &edit[string]{held: stringMap(was.Files), want: stringMap(m.Files), overwrite: m.Overwrite.ValueBool()}
	if r.commit(ctx, &m, e, diags) {
		r.claims.claim("", fileClaims(m.place(), e.want)...)
		m.Drifted = noDrift
		diags.Append(state.Set(ctx, m)...)
	}
}

func (r *gitFiles) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	m := decode[gitModel](ctx, req.State, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	defer r.claims.lock(m.place())()

	held := stringMap(m.Files)
	takenOver := r.claims.takenOver(ctx, req.Private)
	maps.DeleteFunc(held, func(path, _ string) bool { return takenOver(fileClaim(m.place(), path)) })

	r.commit(ctx, &m, &edit[string]{held: held}, &resp.Diagnostics)
}

func (r *gitFiles) commit(ctx context.Context, m *gitModel, e *edit[string], diags *diag.Diagnostics) bool {
	err := r.onBranch(ctx, m, func(ctx context.Context, b *branch) error { return b.carryOut(ctx, e) })
	report(diags, cannotChange, err)
	if err == nil {
		e.warnOfLeftFiles(diags)
	}

	return err == nil
}

// onBranch runs one operation within the provider's timeout, and fills in m's commit.
// It leaves a known hash alone, so that others' commits are no change to what depends on it.
func (r *gitFiles) onBranch(ctx context.Context, m *gitModel, work func(context.Context, *branch) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	b, err := r.openBranch(ctx, *m)
	if err != nil {
		return err
	}
	defer b.bastion.release(b.Remote)

	err = work(ctx, b)
	if m.Hash.ValueString() == "" {
		m.Hash = types.StringNull()
		if !b.tip.IsZero() {
			m.Hash = types.StringValue(b.tip.String())
		}
	}

	return err
}
