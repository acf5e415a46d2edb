// Package cases holds the tests of machineconfig/cluster that run against both
// the stand-in and a real API server. No operator runs on either, so the tests
// play its part.
package cases

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"errors"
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

// Run runs every case, emptying the server before each. Pools are rendered with merge.
func Run(t *testing.T, client *http.Client, url string, merge Merger) {
	for _, c := range slices.Concat(applyCases, ownershipCases, previewCases, rotateCases, waitCases) {
		t.Run(c.name, func(t *testing.T) {
			e := NewEnv(t, client, url)
			e.Merge = merge
			c.run(e)
		})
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

	// Merge renders the pools' Ignition configs. It starts as [MergeSimple].
	Merge Merger

	direct    *http.Client
	url       string
	manager   string // of the requests that are not Client's
	forbidden string // a resource that Client may not read

	release       string // that the operator renders for
	poolRoles     map[string][]string
	hideOverrides bool // rendered configs do not say that their image is overridden

	mu     sync.Mutex
	writes []string // what Client stored, or tried to
	// before, if set, runs ahead of each of those writes.
	before func(write string)
}

// NewEnv empties the server.
func NewEnv(t *testing.T, client *http.Client, url string) *Env {
	e := &Env{T: t, Merge: MergeSimple, direct: client, url: url, manager: "other", release: "4.19.3"}

	var err error
	e.Client, err = cluster.New(&http.Client{Transport: e}, url, cluster.Options{})
	e.must(err)

	e.reset()
	return e
}

func (e *Env) reset() {
	for _, path := range []string{"machineconfigs", "machineconfigpools", "machineosconfigs", settingsPath} {
		e.send(http.MethodDelete, path, "")
	}
	e.poolRoles = map[string][]string{}
	e.writes = nil
}

// RoundTrip records Client's writes.
func (e *Env) RoundTrip(r *http.Request) (*http.Response, error) {
	if resource, _ := kubetest.SplitPath(r.URL.Path); resource == e.forbidden {
		return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
	}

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
	if method == http.MethodPatch {
		return e.sendAs(method, "application/merge-patch+json", path, body)
	}
	return e.sendAs(method, "application/json", path, body)
}

func (e *Env) sendAs(method, contentType, path, body string) string {
	e.Helper()
	if !strings.HasPrefix(path, "/") {
		path = kubetest.Base + path
	}
	r, err := http.NewRequest(method, e.url+path+"?fieldManager="+e.manager, strings.NewReader(body))
	e.must(err)
	r.Header.Set("Content-Type", contentType)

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
	e.post(e.build(name, role, comments...))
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
