package secgroups

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// Options configures a [Client].
type Options struct {
	// ProjectID is the project to work in. Empty means the token's project,
	// which is known only if gophercloud did the login, with Keystone v3. A
	// client that was built by hand, with a token or without, needs it set.
	ProjectID string
	// Logger gets each request at Debug, and each retry at Info. Nil is silent.
	Logger *slog.Logger `json:"-"`
}

// A Client manages the security groups of one project. It is safe for
// concurrent use, and printing it shows no credentials.
type Client struct {
	// fmt cannot see into a func, and the gophercloud client holds a token.
	network func() *gophercloud.ServiceClient
	options Options
	login   Scope // set if this package logged in
	sleep   func(context.Context, time.Duration) error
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
	return &Client{network: func() *gophercloud.ServiceClient { return network }, options: o}
}

// A Scope says where a [Client] works.
type Scope struct {
	ProjectID string
	// Project is the project's name. It is empty unless that is the token's project.
	Project string
	// Region is empty for a client from [New], and where an endpoint was given
	// with no region.
	Region string
	// Endpoint is Neutron's URL, ending in /v2.0/.
	Endpoint string
}

// String describes the scope in one line, to show before the first write.
func (s Scope) String() string {
	project := word(s.ProjectID)
	region := ""
	if s.Project != "" {
		project = fmt.Sprintf("%s (%s)", word(s.Project), project)
	}
	if s.Region != "" {
		region = " in region " + word(s.Region)
	}

	return fmt.Sprintf("project %s%s at %s", project, region, word(s.Endpoint))
}

// Scope returns the project, region and endpoint that the client works in. It
// sends nothing. An error is the one that every other call would give.
func (c *Client) Scope() (Scope, error) {
	s, err := c.session()
	if err != nil {
		return Scope{}, named(err)
	}

	scope := Scope{ProjectID: s.Project, Region: c.login.Region, Endpoint: s.Endpoint()}
	if id, name := c.tokenProject(); id == s.Project {
		scope.Project = name
	}

	return scope, nil
}

// A session is a client during one call, with its project settled.
type session struct{ *neutron.Client }

func (c *Client) session() (*session, error) {
	if c.network == nil || c.network() == nil {
		return nil, invalid("there is no gophercloud network client; pass one to New")
	}
	if c.network().ProviderClient == nil {
		return nil, invalid("the network client has no ProviderClient; without logins, an empty one will do")
	}

	project := c.options.ProjectID
	if project == "" {
		project, _ = c.tokenProject()
	}

	api, err := neutron.New(neutron.Config{Network: c.network(), Project: project, Logger: c.options.Logger, Pause: c.sleep})
	if err != nil || project == "" {
		return nil, cmp.Or(asInvalid(err), invalid("the token's project is not known; set Options.ProjectID, or log in to a project with Keystone v3"))
	}

	return &session{api}, nil
}

func (c *Client) tokenProject() (id, name string) {
	if login, ok := c.network().GetAuthResult().(interface {
		ExtractProject() (*tokens.Project, error)
	}); ok {
		if p, err := login.ExtractProject(); err == nil && p != nil {
			return p.ID, p.Name
		}
	}
	return c.login.ProjectID, c.login.Project
}
