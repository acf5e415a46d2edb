package secgroups

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/internal/stall"
	"github.com/latchkey/latchkey/secgroups/internal/keystone"
)

type silentServer struct{}

func (silentServer) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestSilentServersAreGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent := http.Client{Transport: silentServer{}}
		network := &gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{HTTPClient: silent}, Endpoint: "http://neutron.invalid"}
		identity := keystone.Client{HTTP: &silent, Log: logs.Or(nil), Login: keystone.Login{URL: "http://keystone.invalid", Method: keystone.Password}}
		start := time.Now()

		_, neutronErr := New(network, Options{ProjectID: "p"}).Ensure(t.Context(), Group{Name: "g"})
		_, keystoneErr := identity.First(t.Context())
		if !errors.Is(neutronErr, stall.ErrSilent) || !errors.Is(keystoneErr, stall.ErrSilent) || time.Since(start) != 2*stall.Limit {
			t.Errorf("got %v and %v after %v", neutronErr, keystoneErr, time.Since(start))
		}
	})
}
