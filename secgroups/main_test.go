package secgroups_test

import (
	"net/http"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"go.uber.org/goleak"

	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var office = netip.MustParsePrefix("192.0.2.0/24")

func startStandIn(t *testing.T, o neutrontest.Options) *neutrontest.Server {
	t.Helper()
	s, err := neutrontest.Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// networkAt has its own transport, since closing an httptest server closes the
// default transport's connections under other tests' feet.
func networkAt(url string) *gophercloud.ServiceClient {
	return &gophercloud.ServiceClient{
		ProviderClient: &gophercloud.ProviderClient{HTTPClient: http.Client{Transport: &http.Transport{}}},
		ResourceBase:   url + "/v2.0/",
	}
}

func standIn(o neutrontest.Options) func(*testing.T) cases.Cloud {
	return func(t *testing.T) cases.Cloud {
		network := networkAt(startStandIn(t, o).URL)
		return cases.Cloud{Network: network, Admin: network, ProjectID: "ours", Paged: o.PageLimit > 0}
	}
}

func TestCases(t *testing.T) {
	t.Parallel()
	cases.Run(t, standIn(neutrontest.Options{}))
}

func TestCasesWithPageLimit(t *testing.T) {
	t.Parallel()
	cases.Run(t, standIn(neutrontest.Options{PageLimit: 3}))
}

// newEnv returns a stand-in and a client that does not pause between tries.
func newEnv(t *testing.T) *cases.Env {
	e := cases.NewEnv(t, standIn(neutrontest.Options{}))
	e.Client.SkipPauses(func(time.Duration) {})
	return e
}

// allocated returns the megabytes that f allocates. Its tests cannot be parallel.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return (after.TotalAlloc - before.TotalAlloc) >> 20
}

func TestPruneNamesAnAdministratorsRule(t *testing.T) {
	cases.AdministratorsRule(newEnv(t))
}
