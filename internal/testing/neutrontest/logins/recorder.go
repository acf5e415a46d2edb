// Package logins holds users' files and variables with the login that each
// should lead to, and a cloud that records logins. The quick tests hold package
// secgroups to the table, and the integration tests the openstack command too.
package logins

import (
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A Recorder is a Keystone and its Neutrons, under any path. It admits every
// login that is well formed, unless the secret is "wrong".
type Recorder struct {
	plain, secure *httptest.Server

	mu   sync.Mutex
	seen []string
}

// NewRecorder serves until the test ends.
func NewRecorder(tb testing.TB) *Recorder {
	r := &Recorder{}
	r.plain, r.secure = httptest.NewServer(r), httptest.NewUnstartedServer(r)
	r.secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	r.secure.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	r.secure.StartTLS()
	tb.Cleanup(r.plain.Close)
	tb.Cleanup(r.secure.Close)
	return r
}

// Take returns the logins and the Neutrons that were reached since the last
// call, each once, joined by " -> ".
func (r *Recorder) Take() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := r.seen
	r.seen = nil
	return strings.Join(seen, " -> ")
}

func (r *Recorder) record(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.seen, what) {
		r.seen = append(r.seen, what)
	}
}

func (r *Recorder) authority() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.secure.Certificate().Raw}))
}

func (r *Recorder) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	root, path := r.plain.URL, strings.TrimSuffix(req.URL.Path, "/")
	if req.TLS != nil {
		root = r.secure.URL
	}
	w.Header().Set("Content-Type", "application/json")
	if prefix, ok := strings.CutSuffix(path, "/v3/auth/tokens"); ok {
		r.login(w, req, root, prefix)
	} else if prefix, ok := strings.CutSuffix(path, "/v2.0/security-groups"); ok {
		r.record(prefix)
		fmt.Fprint(w, `{"security_groups": []}`)
	} else if strings.HasPrefix(path, "/neutron") {
		fmt.Fprintf(w, `{"versions": [{"id": "v2.0", "status": "CURRENT", "links": [{"rel": "self", "href": "%s/v2.0/"}]}]}`, root+strings.TrimSuffix(path, "/v2.0"))
	} else {
		fmt.Fprintf(w, `{"version": {"id": "v3.14", "status": "stable", "links": [{"rel": "self", "href": "%s/v3/"}]}}`, root+strings.TrimSuffix(path, "/v3"))
	}
}

// An object is JSON whose members are objects or text.
type object map[string]json.RawMessage

func (o object) at(name string) (member object) {
	_ = json.Unmarshal(o[name], &member) // text, and what is absent, give nil
	return member
}

// String prints every member, in a fixed order, as name=text or name(members).
func (o object) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(o)) {
		text := string(o[name])
		if member := o.at(name); member != nil {
			parts = append(parts, fmt.Sprintf("%s(%v)", name, member))
		} else if _ = json.Unmarshal(o[name], &text); name != "methods" {
			parts = append(parts, name+"="+text)
		}
	}
	return strings.Join(parts, " ")
}

func (r *Recorder) login(w http.ResponseWriter, req *http.Request, root, prefix string) {
	var body object
	_ = json.NewDecoder(req.Body).Decode(&body) // a GET has none
	identity, scope := body.at("auth").at("identity"), body.at("auth").at("scope")
	said := fmt.Sprint(prefix, " ", identity, " ", scope)
	if req.TLS != nil && len(req.TLS.PeerCertificates) > 0 {
		said += " with a certificate"
	}
	if req.Method == http.MethodPost {
		r.record(strings.TrimSpace(said))
	}
	for _, named := range []object{identity.at("password").at("user"), identity.at("application_credential").at("user"), scope.at("project")} {
		if named != nil && named["id"] == nil && named["domain"] == nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
	}
	if strings.Contains(said, "=wrong") || identity["application_credential"] != nil && scope != nil {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	var endpoints []string
	for _, region := range []string{"R1", "R2"} {
		for _, via := range []string{"admin", "internal", "public"} {
			endpoints = append(endpoints, fmt.Sprintf(`{"interface": %q, "region_id": %q, "url": "%s/neutron/%[2]s/%[1]s"}`, via, region, root))
		}
	}
	project := "the-project"
	if req.Header.Get("X-Subject-Token") == "of-another-project" {
		project = "another"
	}
	w.Header().Set("X-Subject-Token", "the-token")
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, `{"token": {"expires_at": "2999-01-01T00:00:00Z", "methods": [], "user": {"id": "the-user"}, "project": {"id": %q, "name": "p"},
		"catalog": [{"type": "network", "name": "neutron", "endpoints": [%s]},
		{"type": "network", "name": "second", "endpoints": [{"interface": "public", "region_id": "R1", "url": "%s/neutron/second"}]}]}}`,
		project, strings.Join(endpoints, ","), root)
}
