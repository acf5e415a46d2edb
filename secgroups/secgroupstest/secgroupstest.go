// Package secgroupstest is an OpenStack cloud for testing code that uses package
// secgroups. It plays Keystone and Neutron's security groups on loopback, with
// one project, and keeps its state in memory. It needs no program and no root.
//
// It passes the cases that latchkey also runs on real Neutron. It has no data
// plane and no policy, and answers what it does not know with 501.
package secgroupstest

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/secgroups"
)

// Options configures a [Server]. The zero value is a cloud with Neutron's defaults.
type Options struct {
	// GroupQuota and RuleQuota limit the project. Zero means 10 groups and 100
	// rules, and -1 no limit. The default group counts, with its 4 rules, and a
	// new group starts with 2.
	GroupQuota, RuleQuota int
}

// A Server is a running cloud. It is safe for concurrent use.
type Server struct {
	cloud     *neutrontest.Server
	transport *http.Transport
}

// Start starts a cloud on a free loopback port. Its project has only the group default.
func Start(o Options) (*Server, error) {
	cloud, err := neutrontest.Start(neutrontest.Options{})
	if err != nil {
		return nil, fmt.Errorf("secgroupstest: %w", err)
	}
	cloud.SetQuota(cmp.Or(o.GroupQuota, 10), cmp.Or(o.RuleQuota, 100))
	return &Server{cloud: cloud, transport: &http.Transport{}}, nil
}

// Close stops the cloud and closes its connections.
func (s *Server) Close() {
	s.cloud.Close()
	s.transport.CloseIdleConnections()
}

// Client returns a client for the project. Use it to seed groups, too.
func (s *Server) Client() *secgroups.Client {
	provider := &gophercloud.ProviderClient{HTTPClient: http.Client{Transport: s.transport}}
	return secgroups.New(&gophercloud.ServiceClient{ProviderClient: provider, Endpoint: s.cloud.URL}, secgroups.Options{ProjectID: neutrontest.ProjectID})
}

// Credentials are for code that calls [secgroups.Login]. Others are refused.
func (s *Server) Credentials() secgroups.Credentials {
	return secgroups.Credentials{
		AuthURL: s.cloud.AuthURL(), User: neutrontest.Username, Project: neutrontest.ProjectName,
		Password: func() (string, error) { return neutrontest.Password, nil },
	}
}

// CloudsYAML is for code that calls [secgroups.LoginFromEnv]. It returns the
// content of a clouds.yaml, and the name of its one entry.
func (s *Server) CloudsYAML() (content []byte, cloud string) {
	return s.cloud.CloudsYAML(), neutrontest.CloudName
}

// A Port is a server's network interface. Each field may be empty.
type Port struct {
	ServerID            string
	FixedIP, FloatingIP string
}

// AddPort adds a port that has the group default, and returns its ID.
func (s *Server) AddPort(p Port) string { return s.cloud.AddPort(p.ServerID, p.FixedIP, p.FloatingIP) }

// Groups returns the sorted names of a port's groups.
func (s *Server) Groups(portID string) []string { return s.cloud.PortGroups(portID) }

// Requests returns what Neutron was asked, in order, each like "GET /v2.0/ports".
func (s *Server) Requests() []string { return s.cloud.Requests() }

// Writes returns the requests other than GETs, refused ones too.
func (s *Server) Writes() []string { return s.cloud.Writes() }

// FailNext answers Neutron's next requests with these HTTP statuses, one each.
func (s *Server) FailNext(statuses ...int) { s.cloud.FailNext(statuses...) }

// ExpireTokens makes the token of every login so far get a 401.
func (s *Server) ExpireTokens() { s.cloud.ExpireTokens() }
