package cluster

import (
	"errors"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

func TestVerdict(t *testing.T) {
	type facts = poolFacts
	for name, c := range map[string]struct {
		edit    func(*facts)
		state   State
		updated int
		message string
	}{
		"all is well":            {func(*facts) {}, Done, 3, ""},
		"not rendered":           {func(f *facts) { f.verified, f.pending = false, "a key" }, Rendering, 0, "a key"},
		"an old status":          {func(f *facts) { f.observed = false }, Updating, 0, ""},
		"not settled":            {func(f *facts) { f.settled = false }, Updating, 3, ""},
		"a machine is behind":    {func(f *facts) { f.Updated = 2 }, Updating, 2, ""},
		"a machine is not ready": {func(f *facts) { f.Ready = 2 }, Updating, 3, ""},
		"no machines":            {func(f *facts) { f.Machines, f.Updated = 0, 0 }, Done, 0, ""},
		"no machines anywhere":   {func(f *facts) { f.Machines, f.Updated, f.noMachineAnywhere = 0, 0, true }, Empty, 0, ""},
		"no machines, not yet":   {func(f *facts) { f.Machines, f.verified = 0, false }, Rendering, 0, ""},
		"paused when done":       {func(f *facts) { f.paused = true }, Done, 3, ""},
		"paused before":          {func(f *facts) { f.paused, f.verified = true, false }, Paused, 0, ""},
		"degraded":               {func(f *facts) { f.failure, f.paused = "stuck", true }, Degraded, 3, "stuck"},
		"degraded before":        {func(f *facts) { f.failure, f.excused = "stuck", true }, Updating, 3, "may yet recover: stuck"},
	} {
		f := facts{PoolStatus: PoolStatus{Machines: 3, Updated: 3, Ready: 3}, verified: true, observed: true, settled: true}
		c.edit(&f)
		if got := f.verdict(); got.State != c.state || got.Updated != c.updated || !strings.HasSuffix(got.Message, c.message) || (got.Message == "") != (c.message == "") {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestOutcome(t *testing.T) {
	for _, c := range []struct {
		states []State
		over   bool
		err    error
	}{
		{[]State{Done, Done}, true, nil},
		{[]State{Done, Updating}, false, nil},
		{[]State{Rendering, Degraded}, true, ErrDegraded},
		{[]State{Paused, Updating}, false, ErrPaused},
		{[]State{Paused, Done}, true, ErrPaused},
		{[]State{Empty, Done}, true, ErrEmptyPool},
	} {
		var r Report
		for _, state := range c.states {
			r.Pools = append(r.Pools, PoolStatus{State: state})
		}
		if over, err := r.outcome(); over != c.over || !errors.Is(err, c.err) {
			t.Errorf("%v: got %v, %v", c.states, over, err)
		}
	}
}

func TestRollout(t *testing.T) {
	one := []string{"a"}
	for _, c := range []struct {
		changes     Changes
		wait, fails bool
	}{
		{Changes{}, false, false},
		{Changes{Deleted: one}, false, false},
		{Changes{Pools: one}, true, false},
		{Changes{Pools: one, DryRun: true}, false, true},
		{Changes{Unchanged: one}, false, true},
		{Changes{rolesWithoutPool: one}, false, true},
		{Changes{Pools: one, rolesWithoutPool: one}, true, true},
	} {
		if wait, err := c.changes.rollout(); wait != c.wait || (err != nil) != c.fails {
			t.Errorf("%+v: got %v, %v", c.changes, wait, err)
		}
	}
}

func TestPlanApply(t *testing.T) {
	version := func(resourceVersion, argument, manager string) *tree.Node {
		m := manifest.New("x", nil, nil, tree.ObjectOf(tree.Field("kernelArguments", tree.Strings([]string{argument}))))
		m = m.Set(tree.OptionalStr(resourceVersion), "metadata", "resourceVersion")
		return m.Set(manifest.TakeOwnership(nil, m, manager), "metadata", "managedFields")
	}

	for name, c := range map[string]struct {
		want, live *tree.Node
		plans      string // by default, with Force, and with Replace
	}{
		"built, new":             {version("", "a", ""), nil, "write write write"},
		"built, ours":            {version("", "a", ""), version("1", "a", "us"), "skip skip skip"},
		"built, ours, changed":   {version("", "b", ""), version("1", "a", "us"), "write write write"},
		"built, theirs":          {version("", "a", ""), version("1", "a", "them"), "skip write write"},
		"built, theirs, changed": {version("", "b", ""), version("1", "a", "them"), "conflict write write"},
		"export, the same":       {version("1", "a", ""), version("2", "a", "us"), "skip skip skip"},
		"export, edited":         {version("1", "b", ""), version("1", "a", "them"), "write write write"},
		"export, overtaken":      {version("1", "b", ""), version("2", "a", "us"), "conflict write write"},
		"export, now deleted":    {version("1", "b", ""), nil, "conflict write write"},
	} {
		var plans []string
		for _, o := range []ApplyOptions{{}, {Force: true}, {Replace: true}} {
			result, err := planApply(c.live, c.want, "us", o)
			switch {
			case errors.Is(err, ErrConflict):
				plans = append(plans, "conflict")
			case result == c.live:
				plans = append(plans, "skip")
			case manifest.SameSpec(result, c.want):
				plans = append(plans, "write")
			}
		}

		if got := strings.Join(plans, " "); got != c.plans {
			t.Errorf("%s: got %s, want %s", name, got, c.plans)
		}
	}
}
