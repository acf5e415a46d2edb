// Package neutrontest is a stand-in for the parts of Neutron and Keystone that
// package secgroups uses. It keeps its state in memory and listens on loopback.
// Package cases holds it to the behaviour of the real servers.
//
// Every caller is an administrator, and a request without a token is served, as
// in Neutron's noauth mode. It does not import testing, so programs can embed it.
package neutrontest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// The one login that the stand-in accepts, and the project that it is for.
const (
	Username    = "demo"
	Password    = "stand-in-password"
	ProjectName = "demo"
	ProjectID   = "0123456789abcdef0123456789abcdef"
)

// Options configures a stand-in.
type Options struct {
	PageLimit int // caps the pages of a list; 0 means no cap
	// StatelessByDefault is a setting of newer Neutrons, for groups that do not say.
	StatelessByDefault bool
	// NoStatefulField refuses that field, as a cloud without the extension does.
	NoStatefulField bool
}

// A Server is a running stand-in. It is safe for concurrent use.
type Server struct {
	// URL is the root, without a final slash. Neutron is under /v2.0/, and Keystone under /v3/.
	URL string

	options Options
	http    *http.Server
	served  chan struct{}

	mu            sync.Mutex
	requests      []string
	tokens        map[string]bool
	groups        map[string]*group
	ports         map[string]*port
	addressGroups map[string]*addressGroup
	quotas        map[string]map[string]int
	floatingIPs   map[string]*floating
	sharings      map[string]*sharing
	failures      []int
}

// Start starts a stand-in on a free loopback port.
func Start(o Options) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{
		URL: "http://" + listener.Addr().String(), options: o, served: make(chan struct{}),
		tokens: map[string]bool{}, groups: map[string]*group{}, ports: map[string]*port{},
		addressGroups: map[string]*addressGroup{}, quotas: map[string]map[string]int{},
		floatingIPs: map[string]*floating{}, sharings: map[string]*sharing{},
	}
	s.http = &http.Server{Handler: s.routes()}
	go func() {
		defer close(s.served)
		_ = s.http.Serve(listener) // it ends with Close
	}()
	return s, nil
}

// Close stops the stand-in and closes its connections.
func (s *Server) Close() {
	s.http.Close()
	<-s.served
}

// Requests returns what Neutron has received, each like "GET /v2.0/ports".
// Logins are not listed.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Writes returns the requests other than GETs, refused ones too.
func (s *Server) Writes() []string {
	return slices.DeleteFunc(s.Requests(), func(r string) bool { return strings.HasPrefix(r, "GET ") })
}

// ForgetRequests empties the list of requests.
func (s *Server) ForgetRequests() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
}

// FailNext answers Neutron's next requests with these statuses, one each.
func (s *Server) FailNext(statuses ...int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, statuses...)
}

// A reply is a status and a body for json.Marshal.
type reply struct {
	status int
	body   any
}

func wrapped[T any](status int, name string, value T) *reply {
	return &reply{status, map[string]T{name: value}}
}

func refuse(status int, kind, format string, args ...any) *reply {
	return wrapped(status, "NeutronError", map[string]string{"type": kind, "message": fmt.Sprintf(format, args...), "detail": ""})
}

func badRequest(format string, args ...any) *reply {
	return refuse(http.StatusBadRequest, "HTTPBadRequest", format, args...)
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v3/auth/tokens", s.login)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		send(w, wrapped(http.StatusOK, "versions", []map[string]string{{"id": "v2.0", "status": "CURRENT"}}))
	})
	for pattern, handle := range map[string]func(*http.Request) *reply{
		"GET /v2.0/security-groups":              s.listGroups,
		"POST /v2.0/security-groups":             s.createGroups,
		"PUT /v2.0/security-groups/{id}":         s.updateGroup,
		"PUT /v2.0/security-groups/{id}/tags":    s.setTags,
		"DELETE /v2.0/security-groups/{id}":      s.deleteGroup,
		"GET /v2.0/security-group-rules":         s.listRules,
		"POST /v2.0/security-group-rules":        s.createRules,
		"DELETE /v2.0/security-group-rules/{id}": s.deleteRule,
		"POST /v2.0/address-groups":              s.createAddressGroup,
		"GET /v2.0/address-groups/{id}":          s.showAddressGroup,
		"GET /v2.0/ports":                        s.listPorts,
		"POST /v2.0/ports":                       s.createPort,
		"GET /v2.0/ports/{id}":                   s.showPort,
		"PUT /v2.0/ports/{id}":                   s.updatePort,
		"DELETE /v2.0/ports/{id}":                s.deletePort,
		"GET /v2.0/floatingips":                  s.listFloatingIPs,
		"POST /v2.0/floatingips":                 s.createFloatingIP,
		"GET /v2.0/rbac-policies":                s.listSharings,
		"POST /v2.0/rbac-policies":               s.createSharing,
		"PUT /v2.0/quotas/{id}":                  s.setQuota,
		"GET /v2.0/quotas/{id}/details":          s.showQuota,
		"/v2.0/": func(*http.Request) *reply {
			return refuse(http.StatusNotImplemented, "NotImplemented", "The stand-in does not serve this.")
		},
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.requests = append(s.requests, r.Method+" "+r.URL.Path)
			switch token := r.Header.Get("X-Auth-Token"); {
			case token != "" && !s.tokens[token]:
				send(w, unauthorized())
			case len(s.failures) > 0:
				send(w, refuse(s.failures[0], "", "The test asked for this failure."))
				s.failures = s.failures[1:]
			case len(r.RequestURI) > 8192:
				w.WriteHeader(http.StatusRequestURITooLong)
			default:
				send(w, handle(r))
			}
		})
	}
	return mux
}

func send(w http.ResponseWriter, r *reply) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	if r.body != nil {
		_ = json.NewEncoder(w).Encode(r.body) // the caller may have hung up
	}
}

// readItems reads a body that holds one item under name, or several under its plural.
func readItems[T any](r *http.Request, name string) (items []T, bulk bool, refusal *reply) {
	var body map[string]json.RawMessage
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return nil, false, badRequest("%v", err)
	}
	raw, bulk := body[name+"s"]
	if !bulk {
		raw = slices.Concat([]byte("["), body[name], []byte("]"))
	}
	if err := json.Unmarshal(raw, &items); err != nil || len(items) == 0 {
		return nil, false, badRequest("Unable to find '%s' in request body.", name)
	}
	return items, bulk, nil
}

func created[T any](name string, items []T, bulk bool) *reply {
	if bulk {
		return wrapped(http.StatusCreated, name+"s", items)
	}
	return wrapped(http.StatusCreated, name, items[0])
}

func newID() string {
	var b [16]byte
	rand.Read(b[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
