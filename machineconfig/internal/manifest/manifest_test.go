package manifest_test

import (
	"fmt"
	"testing"

	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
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

func TestContentIgnoresWhatTheServerAddsAndDrops(t *testing.T) {
	written := parse(t, "spec: {extensions: null, config: {b: 420.0, a: []}}\nmetadata: {name: x, creationTimestamp: null, labels: {}}")
	stored := parse(t, "metadata: {name: x, uid: u, resourceVersion: '7'}\nspec: {config: {a: [], b: 420}}\nstatus: {}")

	if a, b := manifest.Content(written), manifest.Content(stored); !tree.Equal(a, b) {
		t.Errorf("%s differs from %s", tree.JSON(a), tree.JSON(b))
	}
}

func TestSameSpec(t *testing.T) {
	base := parse(t, "spec: {kernelArguments: [a, b]}")

	for spec, want := range map[string]bool{
		"{kernelArguments: [a, b], fips: false, osImageURL: '', extensions: [], config: {storage: {}}}": true,
		"{kernelArguments: [b, a]}":             false,
		"{kernelArguments: [a, b], fips: true}": false,
		"{}":                                    false,
	} {
		if manifest.SameSpec(base, parse(t, "spec: "+spec)) != want {
			t.Errorf("%s: want %v", spec, want)
		}
	}
}

const shared = `
metadata:
  labels: {ours: a, theirs: b}
  managedFields:
  - {manager: us, fieldsV1: {"f:metadata": {"f:labels": {"f:ours": {}}}, "f:spec": {"f:extensions": {}, "f:kernelType": {}}}}
  - {manager: them, fieldsV1: {"f:metadata": {"f:labels": {"f:theirs": {}}}, "f:spec": {"f:kernelType": {}, "f:config": {}}}}
spec: {extensions: [a], kernelType: realtime, config: {a: {b: c}}, osImageURL: untracked}`

func TestConflicts(t *testing.T) {
	live := parse(t, shared)
	result := manifest.Overlay(live, parse(t, "spec: {kernelArguments: [new]}"), "us")

	if got := fmt.Sprint(manifest.Labels(result)); got != "map[theirs:b]" {
		t.Errorf("the labels are %s", got)
	}
	const want = "[{spec.config.a.b [them]} {spec.kernelType [them]} {spec.osImageURL []}]"
	if got := fmt.Sprint(manifest.Conflicts(live, result, "us")); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTakeOwnershipLeavesOthersTheirLabels(t *testing.T) {
	live := parse(t, shared)
	want := parse(t, "spec: {kernelType: realtime}")
	taken := live.Set(manifest.TakeOwnership(live, want, "us"), "metadata", "managedFields")

	if manifest.OwnsAll(live, want, "us") || !manifest.OwnsAll(taken, want, "us") {
		t.Errorf("the spec has not become ours: %s", tree.JSON(taken))
	}
	if !manifest.OwnsAll(taken, parse(t, "metadata: {labels: {theirs: b}}"), "them") {
		t.Errorf("their label is no longer theirs: %s", tree.JSON(taken))
	}
}

func TestStringsWithinStringsHaveALimit(t *testing.T) {
	text := "kind: MachineConfig\nspec: {}\n"
	for depth := 1; depth <= 4; depth++ {
		text = string(tree.YAML(tree.StringMap(map[string]string{"kind": "ConfigMap", "data": text})))

		file, err := manifest.ReadFile([]byte(text))
		if depth <= 3 && (err != nil || len(file.Configs) != 1) || depth > 3 && (err == nil || !err.TooLarge) {
			t.Errorf("at depth %d: %v, %v", depth, file, err)
		}
	}
}
