// Package gophercloudv1 lets a program that holds a gophercloud v1 client use
// package secgroups. Start with [New]. It is a package apart so that programs
// on gophercloud v2 compile no v1.
package gophercloudv1

import (
	"context"
	"maps"

	v1 "github.com/gophercloud/gophercloud"
	"github.com/gophercloud/gophercloud/openstack/identity/v3/tokens"
	v2 "github.com/gophercloud/gophercloud/v2"

	"github.com/latchkey/latchkey/secgroups"
)

// New is [secgroups.New] for a v1 network client that has logged in. Requests
// use its endpoint, headers and HTTP client, and each call's own context in
// place of the provider's.
//
// When the token expires, the v1 provider logs in again, if it can, and both
// clients get the new token. v1 cannot cancel a login: a call whose context ends
// returns at once, but the login goes on until the provider's own Context or
// HTTP timeout ends it.
func New(network *v1.ServiceClient, o secgroups.Options) *secgroups.Client {
	// The client's first call says what is missing.
	if network == nil {
		return secgroups.New(nil, o)
	}
	if network.ProviderClient == nil {
		return secgroups.New(&v2.ServiceClient{}, o)
	}

	old := network.ProviderClient
	if o.ProjectID == "" {
		o.ProjectID = project(old)
	}

	provider := &v2.ProviderClient{HTTPClient: old.HTTPClient}
	provider.UserAgent.Prepend(old.UserAgent.Join())
	provider.UseTokenLock()
	provider.SetToken(old.Token())
	provider.ReauthFunc = func(ctx context.Context) error {
		// The holder may have logged in again, or set a token, in the meantime.
		if rejected := provider.Token(); old.Token() == rejected {
			done := make(chan error, 1)
			go func() { done <- old.Reauthenticate(rejected) }()
			select {
			case <-ctx.Done():
				return ctx.Err()
			case err := <-done:
				if err != nil {
					return err
				}
			}
		}

		provider.SetToken(old.Token())
		return nil
	}

	return secgroups.New(&v2.ServiceClient{
		ProviderClient: provider,
		Endpoint:       network.Endpoint,
		ResourceBase:   network.ResourceBase,
		Type:           network.Type,
		Microversion:   network.Microversion,
		MoreHeaders:    maps.Clone(network.MoreHeaders),
	}, o)
}

// project returns the token's project, or "" for secgroups to complain of.
func project(provider *v1.ProviderClient) string {
	if login, ok := provider.GetAuthResult().(interface {
		ExtractProject() (*tokens.Project, error)
	}); ok {
		if p, err := login.ExtractProject(); err == nil && p != nil {
			return p.ID
		}
	}
	return ""
}
