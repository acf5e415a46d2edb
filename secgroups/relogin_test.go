package secgroups_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/secgroups"
)

// onlyToken is a Neutron without groups that accepts one token.
type onlyToken string

func (token onlyToken) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"security_groups": []}`)), Request: r}
	if r.Header.Get("X-Auth-Token") != string(token) {
		reply.StatusCode = http.StatusUnauthorized
	}
	return reply, nil
}

// gophercloud lets calls share one login, which runs under the first one's context.
func TestCancelledCallDoesNotFailAnotherCallsLogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := networkAt("http://neutron.invalid")
		network.HTTPClient.Transport = onlyToken("new")
		network.UseTokenLock()
		network.SetToken("old")
		var logins atomic.Int32
		network.ReauthFunc = func(ctx context.Context) error {
			if logins.Add(1) == 1 {
				<-ctx.Done()
				return ctx.Err()
			}
			network.SetToken("new")
			return nil
		}
		c := secgroups.New(network, secgroups.Options{ProjectID: "p"})
		ctx, cancel := context.WithCancel(t.Context())
		go func() { cases.Is(t, second(c.Plan(ctx, sshGroup)), context.Canceled) }()
		synctest.Wait()
		go func() { cases.Is(t, second(c.Plan(t.Context(), sshGroup)), nil) }()
		synctest.Wait()
		cancel()
		synctest.Wait()
	})
}

func TestLoggingInAgainEnds(t *testing.T) {
	for _, failure := range []error{nil, context.DeadlineExceeded} {
		network, logins := networkAt("http://neutron.invalid"), 0
		network.HTTPClient.Transport = onlyToken("never")
		network.ReauthFunc = func(context.Context) error { logins++; return failure }
		_, err := secgroups.New(network, secgroups.Options{ProjectID: "p"}).Plan(t.Context(), sshGroup)
		if failure != nil {
			cases.Is(t, err, failure)
		} else if got := cases.As[*secgroups.APIError](t, err); got.StatusCode != http.StatusUnauthorized {
			t.Errorf("got %v", err)
		}
		if logins != 2 {
			t.Errorf("logged in %d times, want 2", logins)
		}
	}
}
