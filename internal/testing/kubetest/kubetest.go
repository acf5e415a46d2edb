// Package kubetest is a stand-in for the part of a Kubernetes API server that
// holds MachineConfigs and their pools. Package cases has the tests that it and
// the real server both pass.
package kubetest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Base is the path under which both resources are served.
const Base = "/apis/machineconfiguration.openshift.io/v1/"

var kinds = map[string]string{"machineconfigs": "MachineConfig", "machineconfigpools": "MachineConfigPool"}

// A Server is an http.Handler. Its zero value is an empty cluster.
type Server struct {
	mu      sync.Mutex
	objects map[string]stored // by resource/name
	version int
}

type stored struct {
	fields              fields
	owners              map[string][]string // the managers of each field
	version, generation int
}

type status struct {
	code            int
	reason, message string
}

var (
	notFound = &status{http.StatusNotFound, "NotFound", "not found"}
	stale    = &status{http.StatusConflict, "Conflict", "the object has been modified"}
)

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body map[string]any
	_ = json.NewDecoder(r.Body).Decode(&body)
	s.mu.Lock()
	reply, failure := s.serve(r, body)
	s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if failure != nil {
		w.WriteHeader(failure.code)
		reply = map[string]any{
			"kind": "Status", "reason": failure.reason, "message": failure.message,
			"details": map[string]any{"causes": []map[string]string{{"reason": failure.reason}}},
		}
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func (s *Server) serve(r *http.Request, body map[string]any) (map[string]any, *status) {
	resource, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, Base), "/")
	name, toStatus := strings.CutSuffix(name, "/status")
	if kinds[resource] == "" {
		return nil, notFound
	}
	sent := flatten(body)
	if r.Method == http.MethodPost {
		name, _ = sent[at("metadata", "name")].(string)
	}
	key := resource + "/" + name
	old, exists := s.objects[key]
	switch version, _ := sent[at("metadata", "resourceVersion")].(string); {
	case name == "" && r.Method == http.MethodGet:
		return s.list(r, resource), nil
	case name == "" && r.Method == http.MethodDelete:
		maps.DeleteFunc(s.objects, func(k string, _ stored) bool { return strings.HasPrefix(k, key) })
		return nil, nil
	case exists && r.Method == http.MethodPost:
		return nil, &status{http.StatusConflict, "AlreadyExists", "already exists"}
	case !exists && r.Method != http.MethodPost && !isApply(r):
		return nil, notFound
	case r.Method == http.MethodGet:
		return old.object(), nil
	case r.Method == http.MethodDelete:
		if want, ok := sent[at("preconditions", "resourceVersion")]; ok && want != strconv.Itoa(old.version) {
			return nil, stale
		}
		if sent["dryRun"] == nil {
			delete(s.objects, key)
		}
		return nil, nil
	case exists && version != strconv.Itoa(old.version) && (version != "" || r.Method == http.MethodPut):
		return nil, stale
	}
	next, failure := old.write(r, sent, toStatus)
	if failure != nil {
		return nil, failure
	}
	if !reflect.DeepEqual(old.fields.under("spec"), next.fields.under("spec")) || !exists {
		next.generation++
	}
	if r.URL.Query().Get("dryRun") == "" && !reflect.DeepEqual(old, next) {
		s.version++
		next.version = s.version
		if s.objects == nil {
			s.objects = map[string]stored{}
		}
		s.objects[key] = next
	}
	return next.object(), nil
}

func isApply(r *http.Request) bool {
	return r.Header.Get("Content-Type") == "application/apply-patch+yaml"
}

func (s *Server) list(r *http.Request, resource string) map[string]any {
	limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
	items, last, next := []map[string]any{}, "", ""
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if !strings.HasPrefix(key, resource+"/") || key <= r.URL.Query().Get("continue") {
			continue
		}
		if limit > 0 && len(items) == limit {
			next = last
			break
		}
		items, last = append(items, s.objects[key].object()), key
	}
	return map[string]any{
		"apiVersion": "machineconfiguration.openshift.io/v1", "kind": kinds[resource] + "List",
		"metadata": map[string]string{"continue": next}, "items": items,
	}
}

func (o stored) object() map[string]any {
	all := maps.Clone(o.fields)
	all[at("metadata", "resourceVersion")] = strconv.Itoa(o.version)
	all[at("metadata", "generation")] = o.generation
	return all.nest()
}

// write is the object after a create, an update or a patch.
func (o stored) write(r *http.Request, sent fields, toStatus bool) (stored, *status) {
	manager := fmt.Sprint(r.URL.Query().Get("fieldManager"), isApply(r))
	delete(sent, at("metadata", "resourceVersion"))
	delete(sent, at("metadata", "generation"))
	inScope := func(field string) bool { return strings.HasPrefix(field, "status") == toStatus }
	next := stored{fields{}, map[string][]string{}, o.version, o.generation}
	maps.Copy(next.fields, o.fields)
	maps.Copy(next.owners, o.owners)
	for field := range o.fields {
		if _, kept := sent[field]; kept || !inScope(field) {
			continue
		}
		if r.Method == http.MethodPut || isApply(r) && slices.Equal(o.owners[field], []string{manager}) {
			delete(next.fields, field)
			delete(next.owners, field)
		}
	}
	for field, value := range sent {
		owners, same := o.owners[field], reflect.DeepEqual(value, o.fields[field])
		switch {
		case !inScope(field):
		case value == nil && isApply(r) && (field == at("spec", "extensions") || field == at("spec", "config")):
			return o, &status{http.StatusUnprocessableEntity, "Invalid", "invalid value: null"}
		case value == nil:
			delete(next.fields, field)
			delete(next.owners, field)
		case same && isApply(r) && !slices.Contains(owners, manager):
			next.owners[field] = append(slices.Clone(owners), manager)
		case same:
		case isApply(r) && len(owners) > 0 && !slices.Equal(owners, []string{manager}) && r.URL.Query().Get("force") != "true":
			return o, &status{http.StatusConflict, "FieldManagerConflict", "Apply failed with a conflict"}
		default:
			next.fields[field], next.owners[field] = value, []string{manager}
		}
	}
	return next, nil
}
