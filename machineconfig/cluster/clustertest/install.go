package clustertest

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/latchkey/latchkey/internal/testing/kubetest"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/operator"
)

// install creates what a new cluster has, and rolls it out.
func (o *fakeOperator) install(options Options) error {
	release, ok := operator.ParseRelease(options.Release)
	if !ok {
		return errors.New(`the Release is not an OpenShift version from 4.1 on; write it like "4.16"`)
	}

	o.release = release
	o.version = options.Release
	o.pools = map[string]*poolState{}

	for _, name := range slices.Concat([]string{"master", "worker"}, options.Pools) {
		if err := o.createPool(name); err != nil {
			return err
		}
	}

	for _, name := range options.LayeredPools {
		if o.pools[name] == nil {
			return fmt.Errorf("there is no pool %q to layer", name)
		}
		o.create(kubetest.Base+"machineosconfigs", "MachineOSConfig", name, object{"machineConfigPool": object{"name": name}})
	}

	if release.HasDisruptionPolicy() {
		o.publishPolicy(options.Policy)
	}

	for _, m := range slices.Concat(options.Configs, o.templates()) {
		root := (*manifest.Handle)(m).Root()
		if root == nil {
			return errors.New("a config is empty; get one from Build or Parse")
		}
		if !o.store(manifest.WithoutServerMetadata(root)) {
			return fmt.Errorf("two configs are named %q", m.Name())
		}
	}

	o.sync()
	return nil
}

func (o *fakeOperator) create(path, kind, name string, spec object) {
	o.call(http.MethodPost, path, object{"apiVersion": manifest.APIVersion, "kind": kind, "metadata": object{"name": name}, "spec": spec})
}

func (o *fakeOperator) createPool(name string) error {
	if !manifest.ValidRole(name) {
		return fmt.Errorf("%q is not a pool's name, which has only %s", name, manifest.NameAdvice)
	}

	roles := []string{name}
	if name != "worker" && manifest.PoolTakes(name, "worker") {
		roles = append(roles, "worker")
	}

	selector := object{"matchExpressions": []object{{"key": manifest.RoleLabel, "operator": "In", "values": roles}}}

	o.create(kubetest.Base+poolsPath, "MachineConfigPool", name, object{"machineConfigSelector": selector})
	o.pools[name] = &poolState{}
	return nil
}

// templates returns the operator's own configs.
func (o *fakeOperator) templates() []*machineconfig.MachineConfig {
	version := "3.2.0"
	if o.release < 7 {
		version = "2.2.0"
	}

	var configs []*machineconfig.MachineConfig
	for _, role := range []machineconfig.Role{machineconfig.Master, machineconfig.Worker} {
		m, _ := machineconfig.Builder{ // nothing here can be invalid
			Name:            "00-" + string(role),
			Role:            role,
			IgnitionVersion: version,
			Annotations:     map[string]string{manifest.GeneratedBy: "clustertest"},
			Units:           []machineconfig.Unit{{Name: "kubelet.service", Enabled: new(true)}},
		}.Build()
		configs = append(configs, m)
	}

	return configs
}

var actionTypes = map[operator.Disruption]string{
	operator.NoDisruption: "None",
	operator.Reload:       "Reload",
	operator.Restart:      "Restart",
	operator.Drain:        "Drain",
}

func actions(d operator.Disruption) []object {
	if actionType, ok := actionTypes[d]; ok {
		return []object{{"type": actionType}}
	}
	return []object{{"type": "Reboot"}}
}

// publishPolicy merges the administrator's policy into the default one, as the operator does.
func (o *fakeOperator) publishPolicy(own Policy) {
	rules := func(field string, defaults map[string]operator.Disruption, overrides map[string]machineconfig.Disruption) []object {
		for name, d := range overrides {
			defaults[name] = operator.Disruption(d)
		}

		var list []object
		for _, name := range slices.Sorted(maps.Keys(defaults)) {
			list = append(list, object{field: name, "actions": actions(defaults[name])})
		}

		return list
	}

	defaults := operator.DefaultPolicy(o.release)
	policies := object{
		"files":  rules("path", defaults.Files, own.Files),
		"units":  rules("name", defaults.Units, own.Units),
		"sshkey": object{"actions": actions(operator.Disruption(own.SSHKey))},
	}

	const path = kubetest.OperatorBase + "machineconfigurations"
	o.call(http.MethodPost, path, object{"apiVersion": "operator.openshift.io/v1", "kind": "MachineConfiguration", "metadata": object{"name": "cluster"}})
	o.call(http.MethodPatch, path+"/cluster/status", object{"status": object{"nodeDisruptionPolicyStatus": object{"clusterPolicies": policies}}})
}
