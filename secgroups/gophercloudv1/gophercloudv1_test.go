package gophercloudv1_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/gophercloud/gophercloud"
	"github.com/gophercloud/gophercloud/openstack"
	"go.uber.org/goleak"

	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/secgroups"
	"github.com/latchkey/latchkey/secgroups/gophercloudv1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// logIn returns a stand-in for Neutron, and a v1 client of it.
func logIn() (*neutrontest.Server, *gophercloud.ServiceClient) {
	cloud, err := neutrontest.Start(neutrontest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	provider, err := openstack.AuthenticatedClient(gophercloud.AuthOptions{
		IdentityEndpoint: cloud.AuthURL(), Username: neutrontest.Username, Password: neutrontest.Password,
		TenantName: neutrontest.ProjectName, DomainName: "Default", AllowReauth: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	network, err := openstack.NewNetworkV2(provider, gophercloud.EndpointOpts{})
	if err != nil {
		log.Fatal(err)
	}
	return cloud, network
}

func ExampleNew() {
	cloud, network := logIn()
	defer cloud.Close()

	client := gophercloudv1.New(network, secgroups.Options{})
	changes, err := client.Ensure(context.Background(), secgroups.Group{Name: "admin"})
	fmt.Println(changes, err)
	// Output: + group admin <nil>
}

func TestLogsInAgainForBothClients(t *testing.T) {
	cloud, network := logIn()
	defer cloud.Close()
	client, before := gophercloudv1.New(network, secgroups.Options{}), network.Token()
	cloud.ExpireTokens()
	var calls sync.WaitGroup
	for i := range 6 {
		calls.Go(func() {
			if _, err := client.Ensure(t.Context(), secgroups.Group{Name: fmt.Sprint(i)}); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	if network.Token() == before {
		t.Error("the v1 client still has the old token")
	}

	// A token that the holder got is taken up without another login.
	cloud.ExpireTokens()
	if err := network.Reauthenticate(""); err != nil {
		t.Fatal(err)
	}
	refused := errors.New("refused")
	network.ReauthFunc = func() error { return refused }
	_, err := client.Ensure(t.Context(), secgroups.Group{Name: "g", Rules: cases.Rules(t, "any from group-id none ipv4")})
	if got := cases.As[*secgroups.APIError](t, err); got.Type != "SecurityGroupNotFound" {
		t.Errorf("got %v", err)
	}
	cloud.ExpireTokens()
	_, err = client.Read(t.Context(), "0")
	cases.Is(t, err, refused)
}

func TestContextEndsAStalledLogin(t *testing.T) {
	cloud, network := logIn()
	defer cloud.Close()
	ctx, cancel := context.WithCancel(t.Context())
	network.ReauthFunc = func() error {
		cancel()
		<-t.Context().Done()
		return nil
	}
	cloud.ExpireTokens()
	_, err := gophercloudv1.New(network, secgroups.Options{}).Read(ctx, "default")
	cases.Is(t, err, context.Canceled)
}

func TestRequestsCarryTheClientsSettingsAndTheCallsContext(t *testing.T) {
	cloud, network := logIn()
	defer cloud.Close()
	proxy := cases.NewProxy(t, cloud.URL)
	network.ResourceBase, network.MoreHeaders = proxy.URL+"/v2.0/", map[string]string{"X-Team": "blue"}
	network.UserAgent.Prepend("tool/1")
	ctx, cancel := context.WithCancel(t.Context())
	proxy.Intercept(func(_ int, _ http.ResponseWriter, r *http.Request, _ http.Handler) {
		if r.Header.Get("X-Team") != "blue" || !strings.HasPrefix(r.UserAgent(), "tool/1") || r.URL.Query().Get("project_id") != neutrontest.ProjectID {
			t.Errorf("got %s with %v", r.URL, r.Header)
		}
		cancel()
		<-r.Context().Done()
	})
	_, err := gophercloudv1.New(network, secgroups.Options{}).Read(ctx, "default")
	cases.Is(t, err, context.Canceled)
}

func TestClientThatHasNotLoggedIn(t *testing.T) {
	for _, network := range []*gophercloud.ServiceClient{nil, {}, {ProviderClient: &gophercloud.ProviderClient{}}} {
		_, err := gophercloudv1.New(network, secgroups.Options{}).Read(t.Context(), "default")
		cases.Is(t, err, secgroups.ErrInvalid)
	}
}

func TestHoldersTokenHasExpiredToo(t *testing.T) {
	cloud, network := logIn()
	defer cloud.Close()
	client := gophercloudv1.New(network, secgroups.Options{})
	if err := network.Reauthenticate(""); err != nil {
		t.Fatal(err)
	}
	cloud.ExpireTokens()
	if _, err := client.Read(t.Context(), "default"); err != nil {
		t.Error(err)
	}
}

func TestHandBuiltClient(t *testing.T) {
	cloud, _ := logIn()
	defer cloud.Close()
	network := &gophercloud.ServiceClient{Endpoint: cloud.URL}
	for _, missing := range []string{"ProviderClient", "Options.ProjectID"} {
		_, err := gophercloudv1.New(network, secgroups.Options{}).Read(t.Context(), "default")
		if err == nil || !strings.Contains(err.Error(), missing) {
			t.Errorf("got %v, want an error about %s", err, missing)
		}
		network.ProviderClient = &gophercloud.ProviderClient{}
	}
	if _, err := gophercloudv1.New(network, secgroups.Options{ProjectID: "p"}).Read(t.Context(), "default"); err != nil {
		t.Error(err)
	}
}
