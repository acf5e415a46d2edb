package clustertest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/latchkey/latchkey/internal/testing/kubetest/cases"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
	"github.com/latchkey/latchkey/machineconfig/cluster/clustertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var quickly = cluster.WaitOptions{Interval: time.Millisecond}

func start(t *testing.T, o clustertest.Options) *clustertest.Server {
	s := must(clustertest.Start(o))
	t.Cleanup(s.Close)
	return s
}

func addKey(t *testing.T, s *clustertest.Server, comment string) cluster.Changes {
	return must(s.Client().RotateKeys(t.Context(), machineconfig.RotateOptions{Add: []string{cases.Key(comment)}, Roles: []machineconfig.Role{machineconfig.Worker}}))
}

func wantKeys(t *testing.T, s *clustertest.Server, pool string, want ...string) {
	t.Helper()
	var got []string
	for _, k := range s.Running(pool).Keys() {
		got = append(got, k.Comment)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the nodes of %s have the keys %q, want %q", pool, got, want)
	}
}

func wantOutcome(t *testing.T, s *clustertest.Server, changes cluster.Changes, want error, words string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second) // less than Wait's grace
	defer cancel()
	if report, err := s.Client().Wait(ctx, changes, quickly); !errors.Is(err, want) || report.OK() != (want == nil) || !strings.Contains(fmt.Sprint(err), words) {
		t.Errorf("got %v, %v; want %v with %q", report, err, want, words)
	}
}

func TestZeroOptions(t *testing.T) {
	s := start(t, clustertest.Options{})
	names := fmt.Sprint(must(s.Client().List(t.Context())))
	if !regexp.MustCompile(`^\[00-master 00-worker rendered-master-\w{32} rendered-worker-\w{32}\]$`).MatchString(names) {
		t.Errorf("the cluster starts with %s", names)
	}
	// The rollout is over at the first poll, so the default interval costs nothing.
	if report, err := s.Client().Wait(t.Context(), addKey(t, s, "a"), cluster.WaitOptions{Interval: time.Hour}); err != nil || report.Pools[0].Ready != 3 {
		t.Error(report, err)
	}
	wantKeys(t, s, "worker", "a")
	wantKeys(t, s, "master")
}

func TestSeedAndRequests(t *testing.T) {
	for _, release := range []string{"4.5", "4.16"} {
		seed := must(machineconfig.Builder{Name: "99-worker-ssh", Role: "worker", IgnitionVersion: "2.2.0", Keys: []string{cases.Key("a")}}.Build())
		s := start(t, clustertest.Options{Configs: []*machineconfig.MachineConfig{seed}, Pools: []string{"infra"}, Release: release})
		wantKeys(t, s, "infra", "a")
		must(s.Client().Delete(t.Context(), seed.Name(), cluster.DeleteOptions{DryRun: true, AllowLockout: true}))
		want := []clustertest.Request{
			{Method: "GET", Resource: "machineconfigpools"}, {Method: "GET", Resource: "machineconfigs"},
			{Method: "DELETE", Resource: "machineconfigs", Name: seed.Name(), DryRun: true},
		}
		if release == "4.16" {
			want = slices.Insert(want, 2,
				clustertest.Request{Method: "GET", Resource: "machineconfigurations", Name: "cluster"}, clustertest.Request{Method: "GET", Resource: "machineosconfigs"})
		}
		if got := s.Requests(); !slices.Equal(got, want) {
			t.Errorf("got the requests %v", got)
		}
		wantOutcome(t, s, addKey(t, s, "b"), nil, "")
		wantKeys(t, s, "infra", "a", "b")
	}
}

func TestDegradeAndPause(t *testing.T) {
	s := start(t, clustertest.Options{})
	check := func(err error) { must(0, err) }
	check(s.Degrade("worker", "disk full"))
	for _, comment := range []string{"a", "b"} {
		wantOutcome(t, s, addKey(t, s, comment), cluster.ErrDegraded, "NodeDegraded: disk full")
	}
	wantKeys(t, s, "worker")
	check(s.Degrade("worker", ""))
	wantKeys(t, s, "worker", "a", "b")

	check(s.Pause("worker", true))
	changes := addKey(t, s, "c")
	wantOutcome(t, s, changes, cluster.ErrPaused, "")
	check(s.Pause("worker", false))
	wantOutcome(t, s, changes, nil, "")
	check(s.Degrade("worker", "stuck"))
	wantOutcome(t, s, changes, cluster.ErrDegraded, "stuck")
}

func TestARefusedChangeDegradesThePool(t *testing.T) {
	s := start(t, clustertest.Options{})
	fips := must(machineconfig.Builder{Name: "50-fips", Role: "worker", FIPS: true, Options: machineconfig.Options{AtInstall: true}}.Build())
	if _, err := s.Client().Apply(t.Context(), fips, cluster.ApplyOptions{AtInstall: true}); !strings.Contains(fmt.Sprint(err), "would refuse") {
		t.Fatalf("Apply gave %v", err)
	}

	// Another tool does not check.
	reply, err := http.Post(s.URL+"/apis/machineconfiguration.openshift.io/v1/machineconfigs", "application/json", bytes.NewReader(must(fips.JSON())))
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
	http.DefaultClient.CloseIdleConnections()
	wantOutcome(t, s, cluster.Changes{Pools: []string{"worker"}}, cluster.ErrDegraded, "RenderDegraded: spec.fips")
	wantOutcome(t, s, must(s.Client().Delete(t.Context(), fips.Name(), cluster.DeleteOptions{})), nil, "")
}

func TestReleasePolicyAndLayers(t *testing.T) {
	keys := must(machineconfig.SSHKeys("worker", cases.Key("a")))
	file := func(path string) *machineconfig.MachineConfig {
		return must(machineconfig.Builder{Name: "50-file", Role: "worker", Files: []machineconfig.NodeFile{{Path: path}}}.Build())
	}
	provider := file("/etc/kubernetes/credential-providers/a")
	restartsApp := clustertest.Policy{Files: map[string]machineconfig.Disruption{"/etc/app": machineconfig.Restart}}

	for _, c := range []struct {
		options clustertest.Options
		config  *machineconfig.MachineConfig
		want    machineconfig.Disruption
	}{
		{clustertest.Options{}, keys, machineconfig.NoDisruption},
		{clustertest.Options{}, provider, machineconfig.Restart},
		{clustertest.Options{Release: "4.21"}, provider, machineconfig.Reboot},
		{clustertest.Options{Policy: clustertest.Policy{SSHKey: machineconfig.Reboot}}, keys, machineconfig.Reboot},
		{clustertest.Options{Policy: restartsApp}, file("/etc/app/conf"), machineconfig.Restart},
		{clustertest.Options{Release: "4.18", LayeredPools: []string{"worker"}}, keys, machineconfig.Reboot},
		{clustertest.Options{Forbidden: []string{"machineconfigurations"}}, keys, machineconfig.MayReboot},
	} {
		client := must(cluster.New(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, start(t, c.options).URL, cluster.Options{}))
		report := must(client.Apply(t.Context(), c.config, cluster.ApplyOptions{})).Previews[0]
		if report.Changes[0].Disruption != c.want {
			t.Errorf("%+v: got %v, want %q", c.options, report, c.want)
		}
	}
}

func TestRefuse(t *testing.T) {
	s := start(t, clustertest.Options{})
	s.Refuse(http.StatusForbidden)
	_, err := s.Client().List(t.Context())
	if e, ok := errors.AsType[*cluster.StatusError](err); !ok || e.Reason != "Forbidden" {
		t.Errorf("got %v", err)
	}
	s.Refuse(0)
	must(s.Client().List(t.Context()))
}

func TestMistakes(t *testing.T) {
	m := must(machineconfig.SSHKeys("worker", cases.Key("a")))
	for _, o := range []clustertest.Options{
		{Release: "latest"}, {Pools: []string{"No Pool"}}, {LayeredPools: []string{"infra"}},
		{Configs: []*machineconfig.MachineConfig{nil}}, {Configs: []*machineconfig.MachineConfig{m, m}},
	} {
		if _, err := clustertest.Start(o); err == nil {
			t.Errorf("took %+v", o)
		}
	}
	if s := start(t, clustertest.Options{}); !errors.Is(s.Pause("wroker", true), cluster.ErrNotFound) || s.Running("wroker") != nil {
		t.Error("took a pool that does not exist")
	}
}

func Example() {
	s, err := clustertest.Start(clustertest.Options{})
	if err != nil {
		panic(err)
	}
	defer s.Close()
	if err := s.Degrade("worker", "node-1 is out of disk"); err != nil {
		panic(err)
	}

	ctx := context.Background()
	_, err = s.Client().Wait(ctx, cluster.Changes{Pools: []string{"worker"}}, cluster.WaitOptions{Interval: time.Millisecond})
	fmt.Println(err)
	// Output: cluster: pool worker is degraded: NodeDegraded: node-1 is out of disk
}

func TestNodesThatHaveAReadOnlyPathTakeChanges(t *testing.T) {
	data := func(name, path, content string) *machineconfig.MachineConfig {
		return must(machineconfig.Parse(fmt.Appendf(nil, `
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: %s, labels: {machineconfiguration.openshift.io/role: worker}}
spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: %s, contents: {source: "data:,%s"}}]}}}`, name, path, content)))[0]
	}
	s := start(t, clustertest.Options{Configs: []*machineconfig.MachineConfig{data("50-data", "/data/x", "a")}})
	wantOutcome(t, s, addKey(t, s, "a"), nil, "")
	wantKeys(t, s, "worker", "a")

	force := cluster.ApplyOptions{Force: true}
	for _, m := range []*machineconfig.MachineConfig{data("50-data", "/other/x", "a"), data("60-new", "/other/x", "a")} {
		if changes, err := s.Client().Apply(t.Context(), m, force); !strings.Contains(fmt.Sprint(err), "is read-only") || !changes.Empty() {
			t.Errorf("%s: got %v, %v", m, changes, err)
		}
	}
	changes := must(s.Client().Apply(t.Context(), data("50-data", "/data/x", "b"), force))
	if len(changes.Updated) != 1 || !changes.Previews[0].OK() {
		t.Errorf("got %v", changes)
	}
	wantOutcome(t, s, changes, nil, "")
}
