package clustertest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/latchkey/latchkey/internal/testing/kubetest"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/operator"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const (
	configsPath = "machineconfigs"
	poolsPath   = "machineconfigpools"
	machines    = 3
	// Wait gives a failure that it finds at its first poll a minute to clear. A
	// write reads the pools once more after it is done.
	readsBeforeFailure = 2
)

// A fakeOperator plays the render controller, the node controller and the nodes.
type fakeOperator struct {
	api     kubetest.Server
	release operator.Release
	version string // of the release, if the cluster tells it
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
	config  *tree.Node
	sources manifest.Set
}

type object = map[string]any

func (o *fakeOperator) call(method, path string, body any) (reply []byte, ok bool) {
	data, _ := json.Marshal(body) // it holds only plain values
	r := httptest.NewRequest(method, path+"?fieldManager=machine-config-operator", bytes.NewReader(data))
	w := httptest.NewRecorder()

	o.api.ServeHTTP(w, r)
	return w.Body.Bytes(), w.Code == http.StatusOK
}

// store creates a config, unless its name is taken.
func (o *fakeOperator) store(config *tree.Node) (created bool) {
	_, created = o.call(http.MethodPost, kubetest.Base+configsPath, json.RawMessage(tree.JSON(config)))
	return created
}

// sync brings every pool as far as it can go.
func (o *fakeOperator) sync() {
	list, _ := o.call(http.MethodGet, kubetest.Base+configsPath, nil)
	file, err := manifest.ReadFile(list)
	if err != nil {
		return // past a size limit; the client meets the same error
	}

	for name, p := range o.pools {
		o.render(name, p, manifest.Set(file.Configs).ForPool(name))
		if !p.paused && p.nodeFailure == "" {
			p.running = p.rendered
		}
		o.publish(name, p)
	}
}

func (o *fakeOperator) render(name string, p *poolState, sources manifest.Set) {
	failure := o.refusal(p, sources)
	if failure != "" && failure != p.renderFailure {
		p.hiddenFor = readsBeforeFailure
	}

	p.renderFailure = failure
	if failure != "" {
		return
	}

	spec := operator.Merge(name, sources, operator.Options{Release: o.release}).Rendered.Get("spec")
	annotations := map[string]string{manifest.GeneratedBy: "clustertest"}
	if o.version != "" && o.release >= 7 {
		annotations[manifest.ReleaseVersion] = o.version
	}
	if spec.Get("osImageURL") != nil {
		annotations[manifest.ImageOverridden] = "true"
	}

	renderedName := fmt.Sprintf("rendered-%s-%.16x", name, sha256.Sum256(tree.JSON(spec)))
	config := manifest.New(renderedName, nil, annotations, spec)
	o.store(config) // an earlier rendering may have the name

	if renderedName != manifest.Name(p.rendered.config) {
		p.hiddenFor = readsBeforeFailure
	}

	p.rendered = rendering{config, sources}
}

// refusal says why a pool cannot move to the sources, or is empty.
func (o *fakeOperator) refusal(p *poolState, sources manifest.Set) string {
	if p.running.config == nil { // what is there at the start counts as installed, valid or not
		return ""
	}

	report := operator.Preview(p.running.sources, sources, operator.Options{Release: o.release}, operator.PoolFacts{})
	if len(report.Refusals) == 0 {
		return ""
	}

	first := report.Refusals[0]
	return machineconfig.Problem{Config: first.Config, Field: first.Field, Message: first.Message}.String()
}

// countRead brings a hidden failure one read closer to showing.
func (o *fakeOperator) countRead() {
	for name, p := range o.pools {
		p.hiddenFor = max(0, p.hiddenFor-1)
		o.publish(name, p)
	}
}

// reference is a rendering as a pool's spec and status name it.
func (r rendering) reference() object {
	sources := []object{}
	for _, m := range r.sources {
		sources = append(sources, object{"name": manifest.Name(m)})
	}
	return object{"name": manifest.Name(r.config), "source": sources}
}

func (o *fakeOperator) publish(name string, p *poolState) {
	path := kubetest.Base + poolsPath + "/" + name
	reply, _ := o.call(http.MethodPatch, path, object{"spec": object{"paused": p.paused, "configuration": p.rendered.reference()}})

	var stored struct{ Metadata struct{ Generation int } }
	_ = json.Unmarshal(reply, &stored) // the stand-in wrote it
	o.call(http.MethodPatch, path+"/status", object{"status": p.status(stored.Metadata.Generation)})
}

func (p *poolState) status(generation int) object {
	updated := 0
	if manifest.Name(p.running.config) == manifest.Name(p.rendered.config) {
		updated = machines
	}

	ready := updated
	if p.nodeFailure != "" {
		ready = 0
	}

	var renderFailure, nodeFailure string
	if p.hiddenFor == 0 {
		renderFailure = p.renderFailure
		nodeFailure = p.nodeFailure
	}

	return object{
		"observedGeneration":  generation,
		"configuration":       p.running.reference(),
		"machineCount":        machines,
		"updatedMachineCount": updated,
		"readyMachineCount":   ready,
		"conditions": []object{
			condition("Updated", ready == machines, ""),
			condition("Updating", ready < machines && !p.paused, ""),
			condition("RenderDegraded", renderFailure != "", renderFailure),
			condition("NodeDegraded", nodeFailure != "", nodeFailure),
			condition("Degraded", renderFailure != "" || nodeFailure != "", ""),
		},
	}
}

func condition(conditionType string, isTrue bool, message string) object {
	status := "False"
	if isTrue {
		status = "True"
	}
	return object{"type": conditionType, "status": status, "message": message}
}
