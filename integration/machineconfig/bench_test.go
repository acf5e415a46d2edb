package machineconfig_test

import (
	"fmt"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_5/types"

	"github.com/latchkey/latchkey/integration/internal/sidebyside"
	"github.com/latchkey/latchkey/internal/testing/kubetest/cases"
	"github.com/latchkey/latchkey/machineconfig"
)

// manifests is one YAML file of configs that each add a key, a file and a unit,
// and override a file that they all share.
func manifests(count int) []byte {
	var all []byte
	for i := range count {
		m := must(machineconfig.Builder{
			Name: fmt.Sprintf("%04d-config", i), Role: "worker", Keys: []string{cases.Key(fmt.Sprint("user-", i))},
			Files: []machineconfig.NodeFile{
				{Path: fmt.Sprint("/etc/file-", i), Contents: machineconfig.Bytes(make([]byte, 200))},
				{Path: "/etc/shared", Contents: machineconfig.Text(fmt.Sprint(i))},
			},
			Units:           []machineconfig.Unit{{Name: fmt.Sprintf("u%d.service", i), Contents: machineconfig.Text("[Service]\nExecStart=/bin/true\n")}},
			KernelArguments: []string{fmt.Sprint("arg", i)},
		}.Build())
		all = append(append(all, "---\n"...), must(m.YAML())...)
	}
	return all
}

func BenchmarkScaling(b *testing.B) {
	job := func(count int) func() {
		data := manifests(count)
		return func() {
			configs := must(machineconfig.Parse(data))
			pool := must(machineconfig.Merge(configs, "worker", machineconfig.Options{}))
			report := must(machineconfig.Preview(configs[:count-1], configs, "worker", machineconfig.Options{}))
			if len(pool.Keys) != count || !report.OK() || len(report.Changes) != 5 {
				b.Fatal(len(pool.Keys), report)
			}
		}
	}
	sidebyside.Run(b, sidebyside.Job{
		Name: "machineconfig: parse, merge and preview 1,000 configs, against 100", Rounds: 21,
		Ours: job(1000), Peer: job(100), Time: 12, Memory: 12,
	})
}

// Both sides start from bytes and validate each config, as the operator does.
func BenchmarkMerge(b *testing.B) {
	for _, count := range []int{100, 1000} {
		var whole, ignitions [][]byte
		for _, m := range must(machineconfig.Parse(manifests(count))) {
			whole, ignitions = append(whole, must(m.JSON())), append(ignitions, rawIgnition(m))
		}
		sidebyside.Run(b, sidebyside.Job{
			Name: fmt.Sprintf("machineconfig: parse and merge %d configs, against Ignition's own", count), Rounds: 3,
			Ours: func() {
				var configs []*machineconfig.MachineConfig
				for _, data := range whole {
					configs = append(configs, must(machineconfig.Parse(data))...)
				}
				if pool := must(machineconfig.Merge(configs, "worker", machineconfig.Options{})); len(pool.Keys) != count {
					b.Fatal(len(pool.Keys))
				}
			},
			Peer: func() {
				var configs []types.Config
				for _, raw := range ignitions {
					configs = append(configs, parseIgnition(b, raw))
				}
				if merged := fold(configs); len(merged.Passwd.Users[0].SSHAuthorizedKeys) != count {
					b.Fatal(merged.Passwd)
				}
			},
		})
	}
}
