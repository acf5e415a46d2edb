package secgroups

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

// Options configures a [Client].
type Options struct {
	// ProjectID is the project to work in. Empty means the token's project,
	// which is known only if gophercloud did the login, with Keystone v3. A
	// client that was built by hand, with a token or without, needs it set.
	ProjectID string
}

// A Client manages the security groups of one project. It is safe for
// concurrent use, and printing it shows no credentials.
type Client struct {
	// fmt cannot see into a func, and the gophercloud client holds a token.
	network func() *gophercloud.ServiceClient
	options Options
	sleep   sleepFunc
}

// New returns a client that sends its requests as network would, and logs in
// again when its token expires if network can. It sends nothing itself.
//
// Requests go to network's ResourceBase, which ends in /v2.0/, or without one to
// /v2.0/ under its Endpoint.
//
// The provider's RetryFunc and RetryBackoffFunc are not used, since repeating
// a write without reading first makes duplicates.
func New(network *gophercloud.ServiceClient, o Options) *Client {
	return &Client{network: func() *gophercloud.ServiceClient { return network }, options: o, sleep: sleep}
}

// A session is a client during one call, with its project settled.
type session struct {
	network *gophercloud.ServiceClient
	base    string // Neutron's /v2.0/
	project string
	sleep   sleepFunc
}

func (c *Client) session() (*session, error) {
	if c.network == nil || c.network() == nil {
		return nil, invalid("there is no gophercloud network client; pass one to New")
	}
	s := &session{network: c.network(), project: c.options.ProjectID, sleep: c.sleep}
	if s.network.ProviderClient == nil {
		return nil, invalid("the network client has no ProviderClient; without logins, an empty one will do")
	}
	s.base = gophercloud.NormalizeURL(cmp.Or(s.network.ResourceBase, apiBase(s.network.Endpoint)))
	if u, err := url.Parse(s.base); err != nil || u.Scheme == "" || u.Host == "" {
		return nil, invalid("the network client has no URL; set its ResourceBase to one like https://HOST:9696/v2.0/")
	}
	if s.project != "" {
		return s, nil
	}
	if login, ok := s.network.GetAuthResult().(interface {
		ExtractProject() (*tokens.Project, error)
	}); ok {
		if p, err := login.ExtractProject(); err == nil && p != nil && p.ID != "" {
			s.project = p.ID
			return s, nil
		}
	}
	return nil, invalid("the token's project is not known; set Options.ProjectID, or log in to a project with Keystone v3")
}

// apiBase returns the /v2.0/ of an endpoint, which catalogs give with or without it.
func apiBase(endpoint string) string {
	return strings.TrimSuffix(gophercloud.NormalizeURL(endpoint), "v2.0/") + "v2.0/"
}
