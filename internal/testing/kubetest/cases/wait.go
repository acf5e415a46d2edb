package cases

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/latchkey/latchkey/machineconfig/cluster"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// WaitThrough calls Wait, and runs one step between each two of its polls. It
// fails if Wait returns with steps left, or does not return after the last. It
// gives the states that Wait reported as progress.
func (e *Env) WaitThrough(changes cluster.Changes, grace time.Duration, steps ...func()) (states []string, report cluster.Report, err error) {
	e.Helper()
	ctx, cancel := context.WithCancel(e.Context())
	defer cancel()
	polls := 0
	client, err := cluster.New(&http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "pools") {
			if polls++; polls > len(steps)+1 {
				e.Error("Wait goes on after the last step")
				cancel()
			} else if polls > 1 {
				steps[polls-2]()
			}
		}
		return e.direct.Transport.RoundTrip(r)
	})}, e.url, cluster.Options{})
	e.must(err)
	report, err = client.Wait(ctx, changes, cluster.WaitOptions{
		Interval: time.Millisecond, Grace: grace,
		Progress: func(p cluster.PoolStatus) { states = append(states, string(p.State)) },
	})
	if polls <= len(steps) {
		e.Fatalf("Wait returned before step %d: %v, %v", polls, report, err)
	}
	return states, report, err
}

// changed is a settled pool of three workers, whose key has just been rotated.
func (e *Env) changed() cluster.Changes {
	e.create(workerSSH, "worker", "old")
	e.AddPool("worker", 3, "worker")
	return e.rotate("new", "old", "worker")
}

func (e *Env) render() { e.Render("worker") }
func (e *Env) finish() { e.Finish("worker", 3) }
func (e *Env) rollOut() {
	e.render()
	e.finish()
}

func (e *Env) except(s status) func() { return func() { e.finishExcept("worker", 3, s) } }

func idle() {}

var waitCases = []testCase{
	{"wait needs every part of the rule", func(e *Env) {
		states, report, err := e.WaitThrough(e.changed(), 0,
			idle, // Updated=True, with the right sources, and the old keys
			e.render,
			e.except(status{"observedGeneration": 1}),
			e.except(status{"configuration": status{"name": "rendered-worker-old"}}),
			e.except(status{"updatedMachineCount": 2}),
			e.except(status{"readyMachineCount": 2}),
			e.except(status{"conditions": conditions("Updating", "")}),
			e.finish)
		e.must(err)
		e.want("progress", states, "rendering", "updating", "updating", "updating", "updating", "updating", "done")
		if p := report.Pools[0]; !report.OK() || p.Updated != 3 || p.Ready != 3 || !strings.HasPrefix(p.Rendered, "rendered-worker-") {
			e.Fatalf("got %+v", report)
		}
	}},
	{"wait ends for a change with no net effect", func(e *Env) {
		e.create(workerSSH, "worker", "a")
		e.AddPool("worker", 3, "worker")
		changes := e.apply(e.build("50-same", "worker", "a"), cluster.ApplyOptions{})
		_, _, err := e.WaitThrough(changes, 0, idle, e.rollOut)
		e.must(err)
		changes, err = e.Client.Delete(e.Context(), "50-same", cluster.DeleteOptions{})
		e.must(err)
		_, _, err = e.WaitThrough(changes, 0, idle, e.rollOut)
		e.must(err)
		_, _, err = e.WaitThrough(cluster.Changes{Pools: []string{"worker"}}, 0)
		e.must(err)
	}},
	{"wait covers custom pools", func(e *Env) {
		e.AddPool("infra", 2, "worker", "infra")
		_, report, err := e.WaitThrough(e.changed(), 0, e.rollOut, func() { e.Render("infra") }, func() { e.Finish("infra", 2) })
		if err != nil || len(report.Pools) != 2 {
			e.Fatal(report, err)
		}
	}},
	{"a render failure ends the wait, with its message", func(e *Env) {
		_, report, err := e.WaitThrough(e.changed(), 0,
			e.except(status{"conditions": conditions("Updated", "", "Degraded", "", "RenderDegraded", "bad user $6$salt$hunter2")}))
		e.wantError(err, cluster.ErrDegraded)
		if report.OK() || report.Pools[0].State != cluster.Degraded || !strings.HasSuffix(err.Error(), "RenderDegraded: bad user (hidden)") {
			e.Fatal(report, err)
		}
	}},
	{"an old failure gets time to clear", func(e *Env) {
		changes := e.changed()
		e.except(status{"conditions": conditions("NodeDegraded", "node-1 is stuck")})()
		_, _, err := e.WaitThrough(changes, -1)
		e.wantError(err, cluster.ErrDegraded)
		_, _, err = e.WaitThrough(changes, time.Hour, idle, e.rollOut)
		e.must(err)
	}},
	{"a paused pool is an outcome", func(e *Env) {
		changes := e.changed()
		e.send(http.MethodPatch, "machineconfigpools/worker", `{"spec":{"paused":true}}`)
		states, _, err := e.WaitThrough(changes, 0)
		e.wantError(err, cluster.ErrPaused)
		e.want("progress", states, "paused")
		e.rollOut()
		_, _, err = e.WaitThrough(changes, 0)
		e.must(err)
	}},
	{"an empty pool is an outcome, once it is rendered", func(e *Env) {
		changes := e.changed()
		e.Finish("worker", 0)
		states, _, err := e.WaitThrough(changes, 0, e.render, func() { e.Finish("worker", 0) })
		e.wantError(err, cluster.ErrEmptyPool)
		e.want("last state", states[len(states)-1:], "empty")
	}},
	{"an empty pool beside one with machines is done, once it is rendered", func(e *Env) {
		e.create(workerSSH, "worker", "old")
		e.create("99-master-ssh", "master", "old")
		e.AddPool("worker", 0, "worker")
		e.AddPool("master", 3, "master")

		_, report, err := e.WaitThrough(e.rotate("new", "old", "worker", "master"), 0,
			func() { e.Render("master") }, func() { e.Finish("master", 3) }, e.render, func() { e.Finish("worker", 0) })
		if err != nil || !report.OK() {
			e.Fatal(report, err)
		}
	}},
	{"wait sees a repeated, dropped or moved kernel argument", func(e *Env) {
		e.apply(e.arguments("50-args", "a", "b"), cluster.ApplyOptions{})
		e.AddPool("worker", 3, "worker")

		for _, arguments := range []string{"a b a", "a b", "b a"} {
			changes := e.apply(e.arguments("50-args", strings.Fields(arguments)...), cluster.ApplyOptions{})
			_, _, err := e.WaitThrough(changes, 0, idle, e.rollOut)
			e.must(err)
		}
	}},
	{"wait sees a dropped OS image", func(e *Env) {
		dropImage := func(image string) cluster.Changes {
			e.reset()
			e.post(e.arguments("50-image", "a"))
			e.send(http.MethodPatch, "machineconfigs/50-image", e.json(object{"spec": object{"osImageURL": image}}))
			e.AddPool("worker", 3, "worker")
			e.AddPool("master", 3, "master")
			return e.apply(e.arguments("50-image", "a"), force)
		}

		// The rendered config tells, also if someone else made the change.
		_, _, err := e.WaitThrough(cluster.Changes{Pools: dropImage("example.com/custom").Pools}, 0, idle, e.rollOut)
		e.must(err)

		// Nothing is rendered anew for the release's own image.
		_, _, err = e.WaitThrough(dropImage(releaseImage), 0)
		e.must(err)

		e.hideOverrides = true
		_, _, err = e.WaitThrough(dropImage("example.com/custom"), 0, idle, e.rollOut)
		e.must(err)
	}},
	{"a change that is undone is not done", func(e *Env) {
		_, _, err := e.WaitThrough(e.changed(), 0, e.render, func() {
			e.setEntries(workerSSH, Key("old"), Key("new"))
			e.finish()
		})
		e.wantError(err, cluster.ErrConflict)
	}},
	{"a mistyped role is an error, also beside a right one", func(e *Env) {
		e.create(workerSSH, "worker", "old")
		e.AddPool("worker", 3, "worker")
		_, report, err := e.WaitThrough(e.rotate("new", "", "worker", "mastr"), 0, e.rollOut)
		if e.wantError(err, cluster.ErrNoPool); !strings.Contains(err.Error(), "mastr") || report.Pools[0].State != cluster.Done || report.OK() {
			e.Fatal(report, err)
		}
		_, err = e.Client.Wait(e.Context(), e.rotate("new", "", "mastr"), cluster.WaitOptions{})
		e.wantError(err, cluster.ErrNoPool)
	}},
	{"a config that no pool takes is an error", func(e *Env) {
		e.AddPool("worker", 1, "worker")
		report, err := e.Client.Wait(e.Context(), e.apply(e.build("99-typo", "wroker", "a"), cluster.ApplyOptions{}), cluster.WaitOptions{})
		if e.wantError(err, cluster.ErrNoPool); report.OK() {
			e.Fatal("the report of a failed wait is OK")
		}
		_, _, err = e.WaitThrough(cluster.Changes{Pools: []string{"wroker"}}, 0)
		e.wantError(err, cluster.ErrNotFound)
	}},
}
