package secgroups

import (
	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

// Options configures a [Client].
type Options struct {
	// ProjectID is the project to work in. Empty means the token's project,
	// which is known only if gophercloud did the login, with Keystone v3.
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
// The provider's RetryFunc and RetryBackoffFunc are not used, since repeating
// a write without reading first makes duplicates.
func New(network *gophercloud.ServiceClient, o Options) *Client {
	return &Client{network: func() *gophercloud.ServiceClient { return network }, options: o, sleep: sleep}
}

// A session is a client during one call, with its project settled.
type session struct {
	network *gophercloud.ServiceClient
	project string
	sleep   sleepFunc
}

func (c *Client) session() (*session, error) {
	if c.network == nil || c.network() == nil || c.network().ProviderClient == nil {
		return nil, invalid("there is no gophercloud network client; pass one to New")
	}
	s := &session{network: c.network(), project: c.options.ProjectID, sleep: c.sleep}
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
	return nil, invalid("the token's project is not known; log in to a project, or set ProjectID in the options")
}
