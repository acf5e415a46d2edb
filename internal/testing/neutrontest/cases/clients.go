package cases

import (
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/latchkey/latchkey/secgroups"
)

func handBuiltClient(e *Env) {
	e.AddGroup("g")
	read := func(endpoint, base string) error {
		network := &gophercloud.ServiceClient{ProviderClient: e.Network.ProviderClient, Endpoint: endpoint, ResourceBase: base}
		_, err := secgroups.New(network, secgroups.Options{ProjectID: e.ProjectID}).Read(e.Context(), "g")
		if network.Endpoint != endpoint || network.ResourceBase != base {
			e.Errorf("the caller's client now has %q and %q", network.Endpoint, network.ResourceBase)
		}
		return err
	}
	root := e.Proxy.URL
	for _, urls := range [][2]string{{root}, {root + "/"}, {root + "/v2.0"}, {root + "/v2.0/"}, {"", root + "/v2.0"}, {root, root + "/v2.0/"}} {
		if err := read(urls[0], urls[1]); err != nil {
			e.Errorf("Endpoint and ResourceBase %q: %v", urls, err)
		}
	}
	for _, urls := range [][2]string{{}, {strings.TrimPrefix(root, "http://")}, {"", "v2.0/"}, {root, root + "/"}, {root + "/other"}} {
		if err := read(urls[0], urls[1]); err == nil || !strings.Contains(err.Error(), "ResourceBase") {
			e.Errorf("Endpoint and ResourceBase %q: got %v, want an error that says what to set", urls, err)
		}
	}
}
