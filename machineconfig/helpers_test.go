package machineconfig_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/latchkey/latchkey/internal/testing/kubetest/cases"
	mc "github.com/latchkey/latchkey/machineconfig"
)

var keyA, keyB, keyC, keyD = cases.Key("a"), cases.Key("b"), cases.Key("c"), cases.Key("d")

// expand writes out $A to $D as those keys, and @A to @D as the same without comments.
var expand = strings.NewReplacer("$A", keyA, "$B", keyB, "$C", keyC, "$D", keyD,
	"@A", bare(keyA), "@B", bare(keyB), "@C", bare(keyC), "@D", bare(keyD)).Replace

func bare(key string) string { return "ssh-ed25519 " + blob(key) }
func blob(key string) string { return strings.Fields(key)[1] }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fixture(name string) string { return string(must(os.ReadFile("testdata/" + name))) }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(mc.Problem{})); diff != "" {
		t.Errorf("want (-), got (+):\n%s", diff)
	}
}

// manifest is five lines, the last of which starts the spec.
func manifest(name, role, spec string) string {
	return fmt.Sprintf("apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig\n"+
		"metadata: {name: %s, labels: {machineconfiguration.openshift.io/role: %s}}\n\nspec: %s\n", name, role, expand(spec))
}

func config(name, role, spec string) *mc.MachineConfig {
	return must(mc.Parse([]byte(manifest(name, role, spec))))[0]
}

// workers makes a config of each spec, named in order.
func workers(specs ...string) []*mc.MachineConfig {
	var configs []*mc.MachineConfig
	for i, spec := range specs {
		configs = append(configs, config(fmt.Sprint("c", i), "worker", spec))
	}
	return configs
}

func ignition(version, body string) string {
	return "{config: {ignition: {version: " + version + "}, " + body + "}}"
}

func v3(body string) string       { return ignition("3.2.0", body) }
func v2(body string) string       { return ignition("2.2.0", body) }
func users(list string) string    { return "passwd: {users: [" + list + "]}" }
func core(keys string) string     { return users("{name: core, sshAuthorizedKeys: [" + keys + "]}") }
func files(list string) string    { return "storage: {files: [" + list + "]}" }
func units(list string) string    { return "systemd: {units: [" + list + "]}" }
func file(path string) string     { return files("{path: " + path + ", contents: {source: 'data:,x'}}") }
func fileWith(more string) string { return files("{path: /etc/a, " + more + "}") }

func comments(keys []mc.Key) string {
	var out []string
	for _, k := range keys {
		out = append(out, k.Comment)
	}
	return strings.Join(out, " ")
}

func problems(t *testing.T, err error) []mc.Problem {
	t.Helper()
	if e, ok := errors.AsType[*mc.ValidationError](err); ok {
		return e.Problems
	} else if err != nil {
		t.Fatalf("got %v, want a ValidationError", err)
	}
	return nil
}

// wantProblems takes a part of "severity field: message" for each problem, in any order.
func wantProblems(t *testing.T, got []mc.Problem, want ...string) {
	t.Helper()
	var lines []string
	for _, p := range got {
		lines = append(lines, fmt.Sprintf("%s %s: %s", p.Severity, strings.TrimPrefix(p.Field, "spec.config."), p.Message))
	}
	ok := len(got) == len(want)
	for _, part := range want {
		ok = ok && slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, part) })
	}
	if !ok {
		t.Errorf("got problems %q,\nwant %q", lines, want)
	}
}
