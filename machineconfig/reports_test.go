package machineconfig_test

import (
	"strings"
	"testing"

	mc "github.com/latchkey/latchkey/machineconfig"
)

// Each test here is a failure that was reported against another tool.

// https://github.com/coreos/butane/issues/715
func TestNoVersionThatTheOperatorLacks(t *testing.T) {
	_, err := mc.Builder{Name: "x", Role: mc.Worker, Keys: []string{keyA}, IgnitionVersion: "3.6.0", Options: mc.Options{Release: "4.22"}}.Build()
	wantProblems(t, problems(t, err), "refused ignition.version: must be 2.2.0 or 3.0.0 to 3.5.0")
}

// https://github.com/openshift/machine-config-operator/pull/2103
func TestTwoOldConfigsGiveOneCore(t *testing.T) {
	pool := merged("", v2(core("$A")), v2(core("$B")))
	equal(t, specOf(pool.Rendered), specOf(config("x", "worker", v3(core("$A, $B")))))
	wantProblems(t, pool.Problems)
}

// https://github.com/kubermatic/operating-system-manager/pull/565
func TestAKeyGivenTwiceIsWrittenOnce(t *testing.T) {
	equal(t, must(must(mc.SSHKeys(mc.Worker, keyA+"\n", keyB, " "+keyA)).YAML()), must(must(mc.SSHKeys(mc.Worker, keyA, keyB)).YAML()))
}

// https://github.com/openshift/machine-config-operator/pull/3606
func TestDeletingTheOnlyKeyConfig(t *testing.T) {
	old := must(mc.Preview(workers(v3(core("$A"))), nil, mc.Worker, mc.Options{Release: "4.13"}))
	wantProblems(t, old.Refusals, "cannot become empty")
	later := must(mc.Preview(workers(v3(core("$A"))), nil, mc.Worker, mc.Options{Release: "4.14"}))
	wantProblems(t, later.Refusals)
	equal(t, []bool{later.Lockout, later.OK(), strings.Contains(later.String(), "lockout")}, []bool{true, false, true})
}

// https://github.com/openshift/openshift-docs/pull/93609
func TestDecimalMode(t *testing.T) {
	err := config("x", "worker", v3(fileWith("mode: 644, contents: {source: 'data:,x'}"))).Validate(mc.Options{})
	wantProblems(t, problems(t, err), "refused storage.files[0].mode: 644 is decimal, and means 01204; write 0644")
}

func oneFile(f mc.NodeFile) (*mc.MachineConfig, error) {
	return mc.Builder{Name: "z", Role: mc.Worker, Files: []mc.NodeFile{f}}.Build()
}

// https://github.com/openshift/machine-config-operator/pull/5006
func TestPlainFileOverridesGzip(t *testing.T) {
	configs := workers(v3(fileWith("contents: {compression: gzip, source: 'data:;base64," + gzipHello + "'}")))
	configs = append(configs, must(oneFile(mc.NodeFile{Path: "/etc/a", Contents: mc.Text("plain")})))
	pool := must(mc.Merge(configs, mc.Worker, mc.Options{Release: "4.18"}))
	wantProblems(t, pool.Problems)
	equal(t, strings.Contains(string(must(pool.Rendered.YAML())), `compression: ""`), true)
}

// https://github.com/coreos/butane/issues/417
func TestNothingIsCompressedUnasked(t *testing.T) {
	m := must(oneFile(mc.NodeFile{Path: "/etc/containers/registries.conf", Contents: mc.Text(strings.Repeat("aaa", 5000))}))
	equal(t, strings.Contains(string(must(m.YAML())), "source: data:;base64,"+strings.Repeat("YWFh", 5000)+"\n"), true)
}

// https://github.com/coreos/butane/issues/730
func TestFalseGzipClaim(t *testing.T) {
	_, err := oneFile(mc.NodeFile{Path: "/etc/a", Contents: mc.Text("plain"), Gzipped: true})
	wantProblems(t, problems(t, err), "says gzip")
}

// https://github.com/openshift/installer/pull/4156
func TestNoIgnitionPartIsLeftOut(t *testing.T) {
	m := must(mc.Builder{Name: "x", Role: mc.Worker, KernelType: mc.RealtimeKernel}.Build())
	_, spec, _ := strings.Cut(string(must(m.YAML())), "spec:\n")
	equal(t, spec, "  kernelType: realtime\n")
}
