package neutron

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/latchkey/latchkey/internal/testing/neutrontest"
)

func TestWorthRetrying(t *testing.T) {
	for _, c := range []struct {
		cause error
		tries int
	}{
		{Refusal{StatusCode: http.StatusTooManyRequests}, 8},
		{Refusal{StatusCode: http.StatusServiceUnavailable, RetryAfter: time.Minute}, 8},
		{Refusal{StatusCode: http.StatusServiceUnavailable, RetryAfter: time.Hour}, 1},
		{Refusal{StatusCode: http.StatusConflict}, 8},
		{fmt.Errorf("wrapped: %w", Refusal{StatusCode: http.StatusBadGateway}), 4},
		{lostError{errors.New("cut")}, 4},
	} {
		tries := 1
		for worthRetrying(c.cause, tries) {
			tries++
		}
		if tries != c.tries {
			t.Errorf("%v is tried %d times, want %d", c.cause, tries, c.tries)
		}
	}
}

func TestListingSpansPagesAndBatches(t *testing.T) {
	server, err := neutrontest.Start(neutrontest.Options{PageLimit: 7})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	server.SetQuota(-1, -1)
	c, err := New(Config{Network: &gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{}, Endpoint: server.URL}, Project: neutrontest.ProjectID})
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	var requests []GroupRequest
	for i := range 50 {
		names = append(names, fmt.Sprint(i, strings.Repeat("n", 250)))
		requests = append(requests, GroupRequest{Name: names[i]})
	}
	if _, err := c.CreateGroups(t.Context(), requests); err != nil {
		t.Fatal(err)
	}
	if groups, err := c.GroupsWhere(t.Context(), "name", append(names, names[0])); err != nil || len(groups) != len(names) {
		t.Errorf("got %d groups, %v", len(groups), err)
	}
	if there, err := c.DeleteGroup(t.Context(), "none"); there || err != nil {
		t.Errorf("deleting a missing group gave %v, %v", there, err)
	}
}
