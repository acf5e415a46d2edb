// Package kubetest is a stand-in for the part of a Kubernetes API server that
// holds MachineConfigs, their pools and the operator's settings. Package cases has
// the tests that it and the real server both pass.
package kubetest

import (
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The paths under which resources are served.
const (
	Base         = "/apis/machineconfiguration.openshift.io/v1/"
	OperatorBase = "/apis/operator.openshift.io/v1/"
)

var kinds = map[string]string{
	Base + "machineconfigs":                "MachineConfig",
	Base + "machineconfigpools":            "MachineConfigPool",
	Base + "machineosconfigs":              "MachineOSConfig",
	OperatorBase + "machineconfigurations": "MachineConfiguration",
}

// A Server is an http.Handler. Its zero value is an empty cluster.
type Server struct {
	mu      sync.Mutex
	objects map[string]stored // by path
	version int
}

type object = map[string]any

type status struct {
	code            int
	reason, message string
}

var (
	notFound      = &status{http.StatusNotFound, "NotFound", "not found"}
	alreadyExists = &status{http.StatusConflict, "AlreadyExists", "already exists"}
	stale         = &status{http.StatusConflict, "Conflict", "the object has been modified"}
)

// A call is one decoded request.
type call struct {
	*http.Request
	collection, name string
	toStatus         bool
	body             fields
	managedFields    []any // if the body has them
}

func (c call) key() string { return c.collection + "/" + c.name }

func (c call) isApply() bool { return c.Header.Get("Content-Type") == "application/apply-patch+yaml" }

// SplitPath returns the resource, such as "machineconfigs", and the rest of a request's path.
func SplitPath(path string) (resource, name string) {
	_, rest, _ := strings.Cut(path, ".openshift.io/")
	_, rest, _ = strings.Cut(rest, "/") // the version
	resource, name, _ = strings.Cut(rest, "/")
	return resource, name
}

func decodeCall(r *http.Request) call {
	var body object
	_ = json.NewDecoder(r.Body).Decode(&body) // a read has none

	c := call{Request: r, body: flatten(body)}
	c.managedFields, _ = c.body[managedFieldsPath].([]any)

	_, name := SplitPath(r.URL.Path)
	c.collection = strings.TrimSuffix(r.URL.Path, "/"+name)
	c.name, c.toStatus = strings.CutSuffix(name, "/status")
	if r.Method == http.MethodPost {
		c.name, _ = c.body[at("metadata", "name")].(string)
	}

	return c
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := decodeCall(r)

	s.mu.Lock()
	reply, failure := s.serve(c)
	s.mu.Unlock()

	w.Header().Set("Content-Type", "application/json")
	if failure != nil {
		w.WriteHeader(failure.code)
		reply = object{"kind": "Status", "reason": failure.reason, "message": failure.message}
	}

	_ = json.NewEncoder(w).Encode(reply)
}

func (s *Server) serve(c call) (object, *status) {
	old, exists := s.objects[c.key()]
	creates := c.Method == http.MethodPost || c.isApply()

	switch {
	case kinds[c.collection] == "":
		return nil, notFound
	case c.name == "" && c.Method == http.MethodGet:
		return s.list(c), nil
	case c.name == "" && c.Method == http.MethodDelete:
		maps.DeleteFunc(s.objects, func(key string, _ stored) bool { return strings.HasPrefix(key, c.key()) })
		return nil, nil
	case exists && c.Method == http.MethodPost:
		return nil, alreadyExists
	case !exists && !creates:
		return nil, notFound
	case c.Method == http.MethodGet:
		return old.object(), nil
	case c.Method == http.MethodDelete:
		return nil, s.delete(c, old)
	}

	return s.write(c, old, exists)
}

func (s *Server) list(c call) object {
	limit, _ := strconv.Atoi(c.URL.Query().Get("limit"))
	after := c.URL.Query().Get("continue")

	items := []object{}
	last := ""
	next := ""
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if !strings.HasPrefix(key, c.key()) || key <= after {
			continue
		}

		if limit > 0 && len(items) == limit {
			next = last
			break
		}

		items = append(items, s.objects[key].object())
		last = key
	}

	return object{
		"apiVersion": "machineconfiguration.openshift.io/v1",
		"kind":       kinds[c.collection] + "List",
		"metadata":   object{"continue": next},
		"items":      items,
	}
}

func (s *Server) delete(c call, old stored) *status {
	version, hasPrecondition := c.body[at("preconditions", "resourceVersion")]
	if hasPrecondition && version != strconv.Itoa(old.version) {
		return stale
	}

	if c.body["dryRun"] == nil {
		old.deleting = true
		s.save(c.key(), old)
	}

	return nil
}

func (s *Server) write(c call, old stored, exists bool) (object, *status) {
	version, _ := c.body[at("metadata", "resourceVersion")].(string)
	needsVersion := version != "" || c.Method == http.MethodPut
	if exists && needsVersion && version != strconv.Itoa(old.version) {
		return nil, stale
	}

	next, failure := old.after(c)
	if failure != nil {
		return nil, failure
	}
	if !exists || !reflect.DeepEqual(old.fields.under("spec"), next.fields.under("spec")) {
		next.generation++
	}

	if c.URL.Query().Get("dryRun") == "" && !reflect.DeepEqual(old, next) {
		next = s.save(c.key(), next)
	}

	return next.object(), nil
}

// save stores a new version of an object, or drops one that no finalizer holds any longer.
func (s *Server) save(key string, o stored) stored {
	s.version++
	o.version = s.version

	if s.objects == nil {
		s.objects = map[string]stored{}
	}

	s.objects[key] = o

	if o.deleting && o.fields[at("metadata", "finalizers")] == nil {
		delete(s.objects, key)
	}

	return o
}
