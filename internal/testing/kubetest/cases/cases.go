// Package cases holds the tests of machineconfig/cluster that run against both
// the stand-in and a real API server. No operator runs on either, so the tests
// play its part.
package cases

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/kubetest"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
)

// Run runs every case, emptying the server before each.
func Run(t *testing.T, client *http.Client, url string) {
	for _, c := range slices.Concat(applyCases, rotateCases, waitCases) {
		t.Run(c.name, func(t *testing.T) { c.run(NewEnv(t, client, url)) })
	}
}

type testCase struct {
	name string
	run  func(*Env)
}

// Key is a public key that depends only on its comment.
func Key(comment string) string {
	seed := sha256.Sum256([]byte(comment))
	public, _ := ssh.NewPublicKey(ed25519.NewKeyFromSeed(seed[:]).Public())
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))) + " " + comment
}

// An Env is an empty cluster for one test.
type Env struct {
	*testing.T
	// Client is the one under test.
	Client *cluster.Client

	direct *http.Client
	url    string

	mu     sync.Mutex
	writes []string // what Client stored, or tried to
	// before, if set, runs ahead of each of those writes.
	before func(write string)
}

// NewEnv empties the server.
func NewEnv(t *testing.T, client *http.Client, url string) *Env {
	e := &Env{T: t, direct: client, url: url}
	var err error
	e.Client, err = cluster.New(&http.Client{Transport: e}, url, cluster.Options{})
	e.must(err)
	e.send(http.MethodDelete, "machineconfigs", "")
	e.send(http.MethodDelete, "machineconfigpools", "")
	return e
}

// RoundTrip records Client's writes.
func (e *Env) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") {
		write := r.Method + " " + strings.TrimPrefix(r.URL.Path, kubetest.Base)
		e.mu.Lock()
		e.writes = append(e.writes, write)
		before := e.before
		e.mu.Unlock()
		if before != nil {
			before(write)
		}
	}
	return e.direct.Transport.RoundTrip(r)
}

// interpose runs f just ahead of Client's next write.
func (e *Env) interpose(f func()) {
	once := sync.OnceFunc(f)
	e.before = func(string) { once() }
}

func (e *Env) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func (e *Env) wantError(err, want error) {
	e.Helper()
	if !errors.Is(err, want) {
		e.Fatalf("got error %v, want %v", err, want)
	}
}

func (e *Env) want(what string, got []string, want ...string) {
	e.Helper()
	if !slices.Equal(got, want) {
		e.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

// send makes a request as someone else than Client.
func (e *Env) send(method, path, body string) string {
	e.Helper()
	r, err := http.NewRequest(method, e.url+kubetest.Base+path+"?fieldManager=other", strings.NewReader(body))
	e.must(err)
	r.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		r.Header.Set("Content-Type", "application/merge-patch+json")
	}
	reply, err := e.direct.Do(r)
	e.must(err)
	defer reply.Body.Close()
	out, err := io.ReadAll(reply.Body)
	e.must(err)
	if reply.StatusCode/100 != 2 {
		e.Fatalf("%s %s: %s", method, path, out)
	}
	return string(out)
}

func (e *Env) json(value any) string {
	data, err := json.Marshal(value)
	e.must(err)
	return string(data)
}

func keysOf(comments []string) []string {
	var keys []string
	for _, c := range comments {
		keys = append(keys, Key(c))
	}
	return keys
}

func (e *Env) build(name string, role machineconfig.Role, comments ...string) *machineconfig.MachineConfig {
	e.Helper()
	m, err := machineconfig.Builder{Name: name, Role: role, Keys: keysOf(comments)}.Build()
	e.must(err)
	return m
}

func (e *Env) create(name string, role machineconfig.Role, comments ...string) {
	e.Helper()
	data, err := e.build(name, role, comments...).JSON()
	e.must(err)
	e.send(http.MethodPost, "machineconfigs", string(data))
}

// setEntries overwrites a config's keys as someone else.
func (e *Env) setEntries(name string, entries ...string) {
	e.Helper()
	e.send(http.MethodPatch, "machineconfigs/"+name,
		`{"spec":{"config":{"passwd":{"users":[{"name":"core","sshAuthorizedKeys":`+e.json(entries)+`}]}}}}`)
}

// Comments is the comment of each key that the server has in a config.
func (e *Env) Comments(name string) []string {
	e.Helper()
	var stored struct {
		Spec struct {
			Config struct {
				Passwd struct {
					Users []struct{ SSHAuthorizedKeys []string }
				}
			}
		}
	}
	e.must(json.Unmarshal([]byte(e.send(http.MethodGet, "machineconfigs/"+name, "")), &stored))
	var comments []string
	for _, user := range stored.Spec.Config.Passwd.Users {
		for line := range strings.Lines(strings.Join(user.SSHAuthorizedKeys, "\n")) {
			if words := strings.Fields(line); len(words) > 0 {
				comments = append(comments, words[len(words)-1])
			}
		}
	}
	return comments
}

// AddPool makes a pool that selects the configs of the roles, and has all of its
// machines run them.
func (e *Env) AddPool(name string, machines int, roles ...string) {
	e.Helper()
	e.send(http.MethodPost, "machineconfigpools", fmt.Sprintf(`{
		"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfigPool", "metadata": {"name": %q},
		"spec": {"machineConfigSelector": {"matchExpressions": [
			{"key": "machineconfiguration.openshift.io/role", "operator": "In", "values": %s}]}}}`, name, e.json(roles)))
	e.Render(name)
	e.Finish(name, machines)
}

// Render plays the render controller for a pool that is named after its role.
func (e *Env) Render(pool string) {
	e.Helper()
	all := e.send(http.MethodGet, "machineconfigs", "")
	configs, err := machineconfig.Parse([]byte(all))
	e.must(err)
	merged, err := machineconfig.Merge(configs, machineconfig.Role(pool), machineconfig.Options{})
	e.must(err)
	data, err := merged.Rendered.JSON()
	e.must(err)
	name := fmt.Sprintf("rendered-%s-%.8x", pool, sha256.Sum256(data))
	if !strings.Contains(all, name) {
		e.send(http.MethodPost, "machineconfigs", string(bytes.Replace(data, []byte(merged.Rendered.Name()), []byte(name), 1)))
	}
	sources := []map[string]string{}
	for _, source := range merged.Configs {
		sources = append(sources, map[string]string{"name": source})
	}
	e.send(http.MethodPatch, "machineconfigpools/"+pool, fmt.Sprintf(`{"spec":{"configuration":{"name":%q,"source":%s}}}`, name, e.json(sources)))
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
