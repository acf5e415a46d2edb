// Package neutron makes the requests for one project's security groups and
// ports. It follows pages, bounds replies, and repeats what is safe to repeat.
// What a rule means, and what should be written, is for its caller to decide.
//
// Neutron's filters only narrow a listing: they follow the database's
// collation, and some back ends ignore them. Each method says which filters it
// applies again.
package neutron

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/latchkey/latchkey/internal/backoff"
	"github.com/latchkey/latchkey/internal/logs"
)

// Config is what a Client needs.
type Config struct {
	Network *gophercloud.ServiceClient // with a ProviderClient
	Project string
	Logger  *slog.Logger
	// Pause waits between tries. Nil means a real wait.
	Pause func(context.Context, time.Duration) error
}

// A Client works in one project.
type Client struct {
	Project string

	network     *gophercloud.ServiceClient
	base, shown string // Neutron's /v2.0/
	log         *slog.Logger
	pause       func(context.Context, time.Duration) error
}

// New sends nothing.
func New(c Config) (*Client, error) {
	// Catalogs give an endpoint with or without its version.
	versioned := strings.TrimSuffix(gophercloud.NormalizeURL(c.Network.Endpoint), "v2.0/") + "v2.0/"
	base := gophercloud.NormalizeURL(cmp.Or(c.Network.ResourceBase, versioned))
	u, err := url.Parse(base)
	if err != nil || u.Scheme == "" || u.Host == "" {
		return nil, errors.New("the network client has no URL; set its ResourceBase to one like https://HOST:9696/v2.0/")
	}
	if c.Pause == nil {
		c.Pause = backoff.Sleep
	}

	u.User = nil
	return &Client{Project: c.Project, network: c.Network, base: base, shown: u.String(), log: logs.Or(c.Logger), pause: c.Pause}, nil
}

// Endpoint returns the URL under which requests go, without any password.
func (c *Client) Endpoint() string { return c.shown }

func (c *Client) scope() url.Values { return url.Values{"project_id": {c.Project}} }
