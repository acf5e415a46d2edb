package clustertest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"

	"github.com/latchkey/latchkey/internal/testing/kubetest"
	"github.com/latchkey/latchkey/machineconfig"
)

const (
	configsPath = "machineconfigs"
	poolsPath   = "machineconfigpools"
	group       = "machineconfiguration.openshift.io/"
	machines    = 3
	// Wait gives a failure that it finds at its first poll a minute to clear. A
	// rotation reads the pools once more after its last write.
	readsBeforeFailure = 2
)

// An operator plays the render controller, the node controller and the nodes.
type operator struct {
	api     kubetest.Server
	options machineconfig.Options
	pools   map[string]*poolState
}

type poolState struct {
	rendered, running          rendering
	paused                     bool
	renderFailure, nodeFailure string
	hiddenFor                  int // how many more reads of the pool show no failure
}

// A rendering is a rendered config, and the configs that it was made of.
type rendering struct {
	config  *machineconfig.MachineConfig
	sources []*machineconfig.MachineConfig
}

type object = map[string]any

func (o *operator) call(method, path string, body any) (reply []byte, ok bool) {
	data, _ := json.Marshal(body) // plain values alone
	r := httptest.NewRequest(method, kubetest.Base+path+"?fieldManager=machine-config-operator", bytes.NewReader(data))
	w := httptest.NewRecorder()
	o.api.ServeHTTP(w, r)
	return w.Body.Bytes(), w.Code == http.StatusOK
}

func (o *operator) install(options Options) error {
	o.options, o.pools = machineconfig.Options{Release: options.Release}, map[string]*poolState{}
	for _, name := range slices.Concat([]string{"master", "worker"}, options.Pools) {
		if _, err := machineconfig.Merge(nil, machineconfig.Role(name), o.options); err != nil {
			return err
		}
		roles := []string{name}
		if name != "master" && name != "worker" && name != "arbiter" {
			roles = append(roles, "worker")
		}
		o.pools[name] = &poolState{}
		o.call(http.MethodPost, poolsPath, object{
			"apiVersion": group + "v1", "kind": "MachineConfigPool", "metadata": object{"name": name},
			"spec": object{"machineConfigSelector": object{"matchExpressions": []object{{"key": group + "role", "operator": "In", "values": roles}}}},
		})
	}
	configs := slices.Clone(options.Configs)
	for _, role := range []machineconfig.Role{machineconfig.Master, machineconfig.Worker} {
		b := machineconfig.Builder{
			Name: "00-" + string(role), Role: role, Options: o.options,
			Annotations: map[string]string{group + "generated-by-controller-version": "clustertest"},
			Units:       []machineconfig.Unit{{Name: "kubelet.service", Enabled: new(true)}},
		}
		m, err := b.Build()
		if err != nil { // a release from before Ignition 3.2.0
			b.IgnitionVersion = "2.2.0"
			m, _ = b.Build()
		}
		configs = append(configs, m)
	}
	for _, m := range configs {
		m = m.Clone()
		m.DropServerMetadata()
		data, err := m.JSON()
		if err != nil {
			return err
		}
		if _, ok := o.call(http.MethodPost, configsPath, json.RawMessage(data)); !ok {
			return fmt.Errorf("two configs are named %q", m.Name())
		}
	}
	o.sync()
	return nil
}

// sync brings every pool as far as it can go.
func (o *operator) sync() {
	list, _ := o.call(http.MethodGet, configsPath, nil)
	configs, _ := machineconfig.Parse(list)
	for name, p := range o.pools {
		o.render(name, p, configs)
		if !p.paused && p.nodeFailure == "" {
			p.running = p.rendered
		}
		o.publish(name, p)
	}
}

func (o *operator) render(name string, p *poolState, configs []*machineconfig.MachineConfig) {
	role, was := machineconfig.Role(name), p.renderFailure
	p.renderFailure = ""
	// What is there at the start counts as installed, valid or not.
	if report, _ := machineconfig.Preview(p.running.sources, configs, role, o.options); p.running.config != nil && len(report.Refusals) > 0 {
		if p.renderFailure = report.Refusals[0].String(); p.renderFailure != was {
			p.hiddenFor = readsBeforeFailure
		}
		return
	}
	merged, _ := machineconfig.Merge(configs, role, o.options) // the role is checked, and names are unique
	data, _ := merged.Rendered.JSON()
	hashed := fmt.Appendf(nil, "%s-%.16x", merged.Rendered.Name(), sha256.Sum256(data))
	data = bytes.Replace(data, []byte(merged.Rendered.Name()), hashed, 1)
	o.call(http.MethodPost, configsPath, json.RawMessage(data)) // it may exist
	parsed, _ := machineconfig.Parse(data)
	if p.rendered.config.Name() != string(hashed) {
		p.hiddenFor = readsBeforeFailure
	}
	p.rendered = rendering{parsed[0], slices.DeleteFunc(slices.Clone(configs), func(m *machineconfig.MachineConfig) bool {
		return !slices.Contains(merged.Configs, m.Name())
	})}
}

// observed counts a read of the pools.
func (o *operator) observed() {
	for name, p := range o.pools {
		p.hiddenFor = max(0, p.hiddenFor-1)
		o.publish(name, p)
	}
}

func (r rendering) reference() object {
	sources := []object{}
	for _, m := range r.sources {
		sources = append(sources, object{"name": m.Name()})
	}
	return object{"name": r.config.Name(), "source": sources}
}

func (o *operator) publish(name string, p *poolState) {
	reply, _ := o.call(http.MethodPatch, poolsPath+"/"+name, object{"spec": object{"paused": p.paused, "configuration": p.rendered.reference()}})
	var stored struct{ Metadata struct{ Generation int } }
	_ = json.Unmarshal(reply, &stored)
	updated, ready := 0, 0
	if p.running.config.Name() == p.rendered.config.Name() {
		updated, ready = machines, machines
	}
	if p.nodeFailure != "" {
		ready = 0
	}
	renderFailure, nodeFailure := p.renderFailure, p.nodeFailure
	if p.hiddenFor > 0 {
		renderFailure, nodeFailure = "", ""
	}
	condition := func(kind string, holds bool, message string) object {
		return object{"type": kind, "status": map[bool]string{true: "True", false: "False"}[holds], "message": message}
	}
	o.call(http.MethodPatch, poolsPath+"/"+name+"/status", object{"status": object{
		"observedGeneration": stored.Metadata.Generation, "configuration": p.running.reference(),
		"machineCount": machines, "updatedMachineCount": updated, "readyMachineCount": ready,
		"conditions": []object{
			condition("Updated", ready == machines, ""), condition("Updating", ready < machines && !p.paused, ""),
			condition("RenderDegraded", renderFailure != "", renderFailure), condition("NodeDegraded", nodeFailure != "", nodeFailure),
			condition("Degraded", renderFailure+nodeFailure != "", ""),
		},
	}})
}
