package cases

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/testing/kubetest"
)

// This file plays the operator. It shares no code with package machineconfig, or it
// could not catch a difference.

const (
	group        = "machineconfiguration.openshift.io/"
	releaseImage = "example.com/rhcos@sha256:0"
)

type object = map[string]any

// A Merger merges Ignition configs, from first to last, as the operator of 4.19 does.
type Merger func(configs []json.RawMessage) json.RawMessage

// MergeSimple is a Merger for configs that have only keys for core, and distinct
// files and units.
func MergeSimple(configs []json.RawMessage) json.RawMessage {
	var keys []string
	var files, units []object

	for _, raw := range configs {
		var config struct {
			Passwd struct {
				Users []struct{ SSHAuthorizedKeys []string }
			}
			Storage struct{ Files []object }
			Systemd struct{ Units []object }
		}
		_ = json.Unmarshal(raw, &config) // a config of another shape adds nothing

		for _, user := range config.Passwd.Users {
			known := func(key string) bool { return slices.Contains(keys, key) }
			keys = append(keys, slices.DeleteFunc(user.SSHAuthorizedKeys, known)...)
		}
		files = append(files, config.Storage.Files...)
		units = append(units, config.Systemd.Units...)
	}

	merged := object{"ignition": object{"version": "3.5.0"}, "storage": object{"files": files}, "systemd": object{"units": units}}
	if keys != nil {
		merged["passwd"] = object{"users": []object{{"name": "core", "sshAuthorizedKeys": keys}}}
	}
	data, _ := json.Marshal(merged)
	return data
}

type storedConfig struct {
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Spec struct {
		Config          json.RawMessage
		FIPS            bool
		KernelArguments []string
		OSImageURL      string
	}
}

func (c storedConfig) role() string { return c.Metadata.Labels[group+"role"] }

// AddPool makes a pool that selects the configs of the roles, and has all of its
// machines run them.
func (e *Env) AddPool(name string, machines int, roles ...string) {
	e.Helper()
	e.poolRoles[name] = roles

	selector := object{"matchExpressions": []object{{"key": group + "role", "operator": "In", "values": roles}}}
	e.send(http.MethodPost, "machineconfigpools", e.json(object{
		"apiVersion": group + "v1", "kind": "MachineConfigPool", "metadata": object{"name": name},
		"spec": object{"machineConfigSelector": selector},
	}))

	e.Render(name)
	e.Finish(name, machines)
}

// sourcesOf returns a pool's configs: the workers' first, and then by name.
func (e *Env) sourcesOf(pool string, all []storedConfig) []storedConfig {
	var workers, others []storedConfig
	for _, config := range all {
		switch {
		case !slices.Contains(e.poolRoles[pool], config.role()):
		case config.role() == "worker":
			workers = append(workers, config)
		default:
			others = append(others, config)
		}
	}
	return slices.Concat(workers, others)
}

// Render plays the render controller for one pool.
func (e *Env) Render(pool string) {
	e.Helper()
	listing := e.send(http.MethodGet, "machineconfigs", "")
	var all struct{ Items []storedConfig }
	e.must(json.Unmarshal([]byte(listing), &all))

	var ignitions []json.RawMessage
	arguments := []string{}
	sources := []object{}
	image := releaseImage
	fips := false
	for _, config := range e.sourcesOf(pool, all.Items) {
		if config.Spec.Config != nil {
			ignitions = append(ignitions, config.Spec.Config)
		}
		arguments = append(arguments, config.Spec.KernelArguments...)
		sources = append(sources, object{"name": config.Metadata.Name})
		image = cmp.Or(config.Spec.OSImageURL, image)
		fips = fips || config.Spec.FIPS
	}

	spec := object{"config": e.Merge(ignitions), "fips": fips, "kernelArguments": arguments, "kernelType": "default", "osImageURL": image}
	annotations := object{group + "generated-by-controller-version": "1", group + "release-image-version": e.release}
	if image != releaseImage && !e.hideOverrides {
		annotations[group+"os-image-url-overridden"] = "true"
	}

	name := fmt.Sprintf("rendered-%s-%.8x", pool, sha256.Sum256([]byte(e.json(spec)+e.release)))
	if !strings.Contains(listing, name) {
		e.send(http.MethodPost, "machineconfigs", e.json(object{
			"apiVersion": group + "v1", "kind": "MachineConfig", "metadata": object{"name": name, "annotations": annotations}, "spec": spec,
		}))
	}
	e.send(http.MethodPatch, "machineconfigpools/"+pool, e.json(object{"spec": object{"configuration": object{"name": name, "source": sources}}}))
}

// Finish plays the node controller once every machine has the rendered config.
func (e *Env) Finish(pool string, machines int) {
	e.Helper()
	e.finishExcept(pool, machines, nil)
}

type status = map[string]any

func (e *Env) finishExcept(pool string, machines int, except status) {
	e.Helper()
	var p struct {
		Metadata struct{ Generation int }
		Spec     struct{ Configuration json.RawMessage }
	}
	e.must(json.Unmarshal([]byte(e.send(http.MethodGet, "machineconfigpools/"+pool, "")), &p))

	s := status{
		"observedGeneration": p.Metadata.Generation, "configuration": p.Spec.Configuration,
		"machineCount": machines, "updatedMachineCount": machines, "readyMachineCount": machines,
		"conditions": conditions("Updated", ""),
	}
	for name, value := range except {
		s[name] = value
	}
	e.send(http.MethodPatch, "machineconfigpools/"+pool+"/status", e.json(status{"status": s}))
}

// conditions takes the type and message of each condition that is true.
func conditions(pairs ...string) []status {
	out := []status{}
	for pair := range slices.Chunk(pairs, 2) {
		out = append(out, status{"type": pair[0], "status": "True", "message": pair[1]})
	}
	return out
}

const settingsPath = kubetest.OperatorBase + "machineconfigurations"

// SetPolicy publishes a node disruption policy, given as the JSON of clusterPolicies.
func (e *Env) SetPolicy(policy string) {
	e.Helper()
	e.send(http.MethodPost, settingsPath, `{"apiVersion":"operator.openshift.io/v1","kind":"MachineConfiguration","metadata":{"name":"cluster"}}`)
	e.send(http.MethodPatch, settingsPath+"/cluster/status", `{"status":{"observedGeneration":1,"nodeDisruptionPolicyStatus":{"clusterPolicies":`+policy+`}}}`)
}

// layer has the cluster build the image of a pool's nodes.
func (e *Env) layer(pool string) {
	e.Helper()
	e.send(http.MethodPost, "machineosconfigs", e.json(object{
		"apiVersion": group + "v1", "kind": "MachineOSConfig", "metadata": object{"name": pool},
		"spec": object{"machineConfigPool": object{"name": pool}},
	}))
}
