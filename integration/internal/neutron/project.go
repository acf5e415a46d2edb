package neutron

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

// A Project is a user's way into one project.
type Project struct {
	ID      string
	Name    string // also the user's
	UserID  string
	Network *gophercloud.ServiceClient

	networkID, subnetID, externalID string
}

// Login logs in as "admin", "alice" or "bob". It needs Options.Keystone.
func (s *Server) Login(tb testing.TB, user string) *Project {
	tb.Helper()
	provider, err := openstack.AuthenticatedClient(context.Background(), gophercloud.AuthOptions{
		IdentityEndpoint: s.AuthURL, Username: user, Password: Password, TenantName: user, DomainID: "default", AllowReauth: true,
	})
	if err != nil {
		tb.Fatal(err)
	}
	var token struct{ Project, User struct{ ID string } }
	if err := provider.GetAuthResult().(tokens.CreateResult).ExtractInto(&token); err != nil {
		tb.Fatal(err)
	}
	return &Project{ID: token.Project.ID, Name: user, UserID: token.User.ID, Network: s.network(provider)}
}

func (s *Server) network(provider *gophercloud.ProviderClient) *gophercloud.ServiceClient {
	return &gophercloud.ServiceClient{ProviderClient: provider, Type: "network", Endpoint: s.URL + "/", ResourceBase: s.URL + "/v2.0/"}
}

// NewProject returns an empty project: with Keystone as a new member, and
// without it as an administrator.
func (s *Server) NewProject(tb testing.TB) *Project {
	tb.Helper()
	tb.Cleanup(func() { s.logErrors(tb) })
	name := strings.ToLower(rand.Text())
	if s.AuthURL == "" {
		return &Project{ID: name, Network: s.network(&gophercloud.ProviderClient{})}
	}
	keystone := s.Keystone(s.Login(tb, "admin"))
	project := Create(tb, keystone, "projects", "project", map[string]any{"name": name})
	user := Create(tb, keystone, "users", "user", map[string]any{"name": name, "password": Password})
	var found struct{ Roles []struct{ ID string } }
	Send(tb, keystone, http.MethodGet, "roles?name=member", nil, &found)
	Send(tb, keystone, http.MethodPut, "projects/"+project+"/users/"+user+"/roles/"+found.Roles[0].ID, nil, nil)
	return s.Login(tb, name)
}

// Keystone returns an identity client with the project's login.
func (s *Server) Keystone(p *Project) *gophercloud.ServiceClient {
	return &gophercloud.ServiceClient{ProviderClient: p.Network.ProviderClient, Endpoint: s.AuthURL + "/"}
}

// NetworkID returns the project's network, which it creates on first use, with
// the subnet 10.9.0.0/24.
func (p *Project) NetworkID(tb testing.TB) string {
	tb.Helper()
	if p.networkID == "" {
		p.networkID = Create(tb, p.Network, "networks", "network", map[string]any{"project_id": p.ID})
		p.subnetID = Create(tb, p.Network, "subnets", "subnet", map[string]any{
			"project_id": p.ID, "network_id": p.networkID, "ip_version": 4, "cidr": "10.9.0.0/24", "enable_dhcp": false,
		})
	}
	return p.networkID
}

// FloatingIP gives the port, if any, a new floating IP, and returns the address.
// The admin makes an external network for it, and a router from there to the project's.
func (p *Project) FloatingIP(tb testing.TB, admin *gophercloud.ServiceClient, portID string) string {
	tb.Helper()
	if p.externalID == "" {
		p.externalID = Create(tb, admin, "networks", "network", map[string]any{"project_id": p.ID, "router:external": true})
		Create(tb, admin, "subnets", "subnet", map[string]any{
			"project_id": p.ID, "network_id": p.externalID, "ip_version": 4, "cidr": "203.0.113.0/24", "enable_dhcp": false,
		})
		router := Create(tb, admin, "routers", "router", map[string]any{
			"project_id": p.ID, "external_gateway_info": map[string]string{"network_id": p.externalID},
		})
		Send(tb, admin, http.MethodPut, "routers/"+router+"/add_router_interface", map[string]string{"subnet_id": p.subnetID}, nil)
	}
	fields := map[string]string{"project_id": p.ID, "floating_network_id": p.externalID}
	if portID != "" {
		fields["port_id"] = portID
	}
	var reply map[string]struct {
		Address string `json:"floating_ip_address"`
	}
	Send(tb, p.Network, http.MethodPost, "floatingips", map[string]any{"floatingip": fields}, &reply)
	return reply["floatingip"].Address
}

// AddServer gives the server that many new ports, each with the default group,
// and returns their IDs.
func (p *Project) AddServer(tb testing.TB, serverID string, ports int) []string {
	tb.Helper()
	var ids []string
	for range ports {
		ids = append(ids, Create(tb, p.Network, "ports", "port", map[string]any{
			"project_id": p.ID, "network_id": p.NetworkID(tb), "device_id": serverID, "device_owner": "compute:nova",
		}))
	}
	return ids
}

// Create posts an object of the given kind, and returns its ID.
func Create(tb testing.TB, c *gophercloud.ServiceClient, path, kind string, fields map[string]any) string {
	tb.Helper()
	var reply map[string]struct{ ID string }
	Send(tb, c, http.MethodPost, path, map[string]any{kind: fields}, &reply)
	return reply[kind].ID
}

// Send makes a request that has to succeed. Body and reply are for JSON, or nil.
func Send(tb testing.TB, c *gophercloud.ServiceClient, method, path string, body, reply any) {
	tb.Helper()
	r, err := c.Request(context.Background(), method, cmp.Or(c.ResourceBase, c.Endpoint)+path,
		&gophercloud.RequestOpts{JSONBody: body, JSONResponse: reply, OkCodes: []int{200, 201, 204}})
	if err != nil {
		tb.Fatal(err)
	}
	r.Body.Close()
}
