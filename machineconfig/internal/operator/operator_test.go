package operator_test

import (
	"fmt"
	"testing"

	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/operator"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

func parse(t *testing.T, text string) *tree.Node {
	t.Helper()
	documents, err := new(tree.Reader).Read([]byte(text + "\n"))
	if err != nil {
		t.Fatal(err)
	}
	return documents[0].Root
}

func config(t *testing.T, name, spec string) *tree.Node {
	t.Helper()
	return manifest.New(name, map[string]string{manifest.RoleLabel: "worker"}, nil, parse(t, "spec: "+spec).Get("spec"))
}

func withIgnition(body string) string { return "{config: {ignition: {version: 3.5.0}, " + body + "}}" }

func withFile(path string) string {
	return withIgnition("storage: {files: [{path: " + path + ", contents: {source: 'data:,x'}}]}")
}

func TestParseRelease(t *testing.T) {
	for version, want := range map[string]operator.Release{
		"": operator.Newest, "4.16": 16, "v4.18.3": 18, "4.19.0-okd-scos.1": 19, "5.0": 23, "4.0": 0, "3.11": 0, "4": 0,
	} {
		if got, ok := operator.ParseRelease(version); got != want || ok != (want > 0) {
			t.Errorf("%q: got %d, %v", version, got, ok)
		}
	}
}

func TestProblemsCarryCodes(t *testing.T) {
	for spec, want := range map[string]problem.Code{
		withFile("/usr/bin/a"): problem.ReadOnlyPath,
		withFile("/etc"):       problem.Invalid,
		"{extensions: [wasm]}": problem.WrongRelease,
		withIgnition("passwd: {users: [{name: core, sshAuthorizedKeys: [typo]}]}"): problem.BadKey,
	} {
		problems := operator.Validate(config(t, "x", spec), operator.Options{Release: operator.Newest})
		if len(problems) != 1 || problems[0].Code != want {
			t.Errorf("%s: got %+v, want code %d", spec, problems, want)
		}
	}
}

func TestPending(t *testing.T) {
	const users = "passwd: {users: [{name: core, sshAuthorizedKeys: [%s]}]}"
	file := "storage: {files: [{path: /etc/a, user: {}, contents: {compression: '', verification: {}, source: 'data:,%s'}}]}"
	sources := manifest.Set{
		config(t, "a", withIgnition(fmt.Sprintf(users, "a, b"))), config(t, "b", withFile("/etc/a")), config(t, "c", "{kernelArguments: [a, a]}"),
	}

	for _, c := range []struct {
		release                  operator.Release
		keys, content, arguments string
		dropped                  []string
		want                     string
	}{
		{19, "b, a", "x", "a, a", nil, "[]"},
		{19, "a, b", "y", "a, a", nil, "[change file /etc/a (contents.source)]"},
		{19, "a, b, c", "x", "a, a", nil, "[remove key (a bad line)]"},
		{19, "a, b", "x", "a", nil, "[change kernel arguments (order or repeats)]"},
		{13, "a, b", "x", "a", nil, "[]"},
		{19, "a, b", "x", "a, a", []string{"stock"}, "[change OS image (stock to unset)]"},
	} {
		rendered := config(t, "rendered-worker-1", fmt.Sprintf(
			"{osImageURL: stock, kernelArguments: [%s], config: {ignition: {version: 3.2.0, proxy: {}}, "+users+", "+file+"}}", c.arguments, c.keys, c.content))

		pool := operator.Merge("worker", sources, operator.Options{Release: c.release})
		if got := fmt.Sprint(operator.Pending(pool, rendered, c.release, c.dropped)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestARepairIsNoRefusal(t *testing.T) {
	options := operator.Options{Release: 19}
	withFIPS := manifest.Set{config(t, "fips", "{fips: true}")}

	for running, refusals := range map[string]int{"{}": 0, "{fips: true}": 1} {
		report := operator.Preview(withFIPS, nil, options, operator.PoolFacts{Running: config(t, "rendered", running)})
		if len(report.NewRefusals) != refusals {
			t.Errorf("on nodes that run %s: %+v", running, report.NewRefusals)
		}
	}
}
