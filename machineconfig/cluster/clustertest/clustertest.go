// Package clustertest is an OpenShift cluster for testing code that uses package
// cluster. It runs in the test's process, on loopback, and needs no program.
//
// [Start] gives a cluster with a worker and a master pool, and no config but the
// operator's. A stand-in for the operator renders each change and rolls it out at
// once. It degrades a pool over a change that [machineconfig.Preview] refuses.
//
// The API server's part passes the same cases as a real kube-apiserver, but checks
// no credentials and no field types. The operator's part is a model: no real one
// has been run beside it.
package clustertest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/latchkey/latchkey/internal/testing/kubetest"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
)

// Options configures a Server. The zero value works.
type Options struct {
	// Configs are on the cluster and its nodes from the start, as the installer's
	// are. Another field manager owns them, so overwriting one needs Force.
	Configs []*machineconfig.MachineConfig
	// Pools names custom pools, such as "infra". Each takes the workers' configs too.
	Pools []string
	// Release is the OpenShift version, as in [machineconfig.Options]. If it is empty,
	// the cluster behaves as the newest release, and does not tell its version.
	Release string
	// Policy is the cluster's own node disruption policy, on top of the release's default.
	Policy Policy
	// LayeredPools names the pools that have a MachineOSConfig.
	LayeredPools []string
	// Forbidden names the resources, such as "machineconfigurations", for which every
	// request gets status 403.
	Forbidden []string
}

// A Policy says what a change costs each node, in place of a reboot.
type Policy struct {
	// Files is by path. A directory covers what is below it.
	Files map[string]machineconfig.Disruption
	// Units is by name.
	Units map[string]machineconfig.Disruption
	// SSHKey is for any change to user core.
	SSHKey machineconfig.Disruption
}

// A Server is a running cluster. Every pool has three machines. It is safe for concurrent use.
type Server struct {
	// URL is the API server's address. It speaks plain HTTP, and takes any token or none.
	URL string

	http      *httptest.Server
	client    *cluster.Client
	forbidden []string

	mu       sync.Mutex
	operator fakeOperator
	requests []Request
	refusal  int
}

// A Request is one thing that the server was asked.
type Request struct {
	Method string
	// Resource is the plural in the path, such as "machineconfigs". Name is empty for a
	// listing, and for a POST.
	Resource, Name string
	DryRun         bool
}

// Start starts a cluster on loopback.
func Start(o Options) (*Server, error) {
	s := &Server{forbidden: slices.Clone(o.Forbidden)}
	if err := s.operator.install(o); err != nil {
		return nil, fmt.Errorf("clustertest: %w", err)
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("clustertest: %w", err)
	}

	s.http = &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(s.serve)}}
	s.http.Start()
	s.URL = s.http.URL

	s.client, err = cluster.New(s.http.Client(), s.URL, cluster.Options{Release: o.Release})
	if err != nil {
		s.Close()
		return nil, err
	}

	return s, nil
}

// Close stops the server.
func (s *Server) Close() { s.http.Close() }

// Client is a client of this cluster. For one with other options, give URL to [cluster.New].
func (s *Server) Client() *cluster.Client { return s.client }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}

	r.Body = io.NopCloser(bytes.NewReader(body))
	var options struct{ DryRun []string } // a deletion has them in its body
	_ = json.Unmarshal(body, &options)
	asked := Request{Method: r.Method, DryRun: r.URL.Query().Has("dryRun") || len(options.DryRun) > 0}
	asked.Resource, asked.Name = kubetest.SplitPath(r.URL.Path)

	// A slow reader must not hold the lock.
	reply := httptest.NewRecorder()
	s.answer(reply, r, asked)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request, asked Request) {
	s.mu.Lock()
	defer s.mu.Unlock()

	s.requests = append(s.requests, asked)

	status := s.refusal
	if status == 0 && slices.Contains(s.forbidden, asked.Resource) {
		status = http.StatusForbidden
	}

	if status != 0 {
		message := http.StatusText(status)
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"kind":"Status","reason":%q,"message":%q}`, strings.ReplaceAll(message, " ", ""), message)
		return
	}

	s.operator.api.ServeHTTP(w, r)
	if r.Method != http.MethodGet && !asked.DryRun {
		s.operator.sync()
	} else if asked.Resource == poolsPath {
		s.operator.countRead()
	}
}

// Requests is what the server was asked so far, in order.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Running is the rendered config that a pool's nodes run. It is nil if there is no such pool.
func (s *Server) Running(pool string) *machineconfig.MachineConfig {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.operator.pools[pool]; p != nil {
		return (*machineconfig.MachineConfig)(manifest.NewHandle(p.running.config))
	}
	return nil
}

// Degrade makes a pool's nodes fail with a message, and take no change. An empty
// message repairs them.
//
// As on a real cluster, a failure does not show at once: the pool reports it after
// it has been read twice. So give [cluster.Client.Wait] a short Interval.
func (s *Server) Degrade(pool, message string) error {
	return s.change(pool, func(p *poolState) {
		p.nodeFailure = message
		p.hiddenFor = readsBeforeFailure
	})
}

// Pause pauses or resumes a pool. A paused pool's nodes take no change.
func (s *Server) Pause(pool string, paused bool) error {
	return s.change(pool, func(p *poolState) { p.paused = paused })
}

func (s *Server) change(pool string, edit func(*poolState)) error {
	s.mu.Lock()
	defer s.mu.Unlock()

	p := s.operator.pools[pool]
	if p == nil {
		return fmt.Errorf("clustertest: pool %q: %w", pool, cluster.ErrNotFound)
	}

	edit(p)
	s.operator.sync()
	return nil
}

// Refuse makes the API server answer every request with an HTTP status, such as
// 403 for an account without rights, or 503 while it reboots. Zero ends that.
func (s *Server) Refuse(status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = status
}
