package secgroups_test

import (
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/internal/testing/savedforms"
	"github.com/latchkey/latchkey/secgroups"
)

func credentials(authURL, password string) secgroups.Credentials {
	return secgroups.Credentials{
		AuthURL: authURL, User: neutrontest.Username, Project: neutrontest.ProjectName,
		Password: func() (string, error) { return password, nil },
	}
}

func TestLoginIgnoresTheEnvironment(t *testing.T) {
	cases.Openrc(t, "CLOUD=other", "REGION_NAME=Two", "INTERFACE=admin", "CACERT=/absent", "PASSWORD=other")
	s := startStandIn(t, neutrontest.Options{})
	given := credentials(s.AuthURL(), neutrontest.Password)
	c, err := secgroups.Login(t.Context(), given, secgroups.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s.ExpireTokens()
	if _, err := c.Read(t.Context(), "default"); err != nil {
		t.Errorf("with an expired token: %v", err)
	}
	wantHidden(t, neutrontest.Password, given)
	wantHidden(t, neutrontest.Password, c)
}

func TestLoginWithACABundle(t *testing.T) {
	front := httptest.NewUnstartedServer(cases.NewProxy(t, startStandIn(t, neutrontest.Options{}).URL).Config.Handler)
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.StartTLS()
	defer front.Close()
	c := credentials(front.URL, neutrontest.Password)
	if _, err := secgroups.Login(t.Context(), c, secgroups.Options{}); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown authority: got %v", err)
	}
	for form, data := range savedforms.Of(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}))) {
		c.CABundle = data
		if _, err := secgroups.Login(t.Context(), c, secgroups.Options{}); err != nil {
			t.Errorf("%s: %v", form, err)
		}
	}
}

func TestCredentialRefusals(t *testing.T) {
	cases.Openrc(t, "PASSWORD="+neutrontest.Password)
	s := startStandIn(t, neutrontest.Options{})
	locked := errors.New("the vault is locked")
	for _, tc := range []struct {
		want  error
		cause string
		edit  func(*secgroups.Credentials)
	}{
		{secgroups.ErrAuth, "were refused", func(*secgroups.Credentials) {}},
		{secgroups.ErrInvalid, "no password", func(c *secgroups.Credentials) { c.Password = nil }},
		{secgroups.ErrInvalid, "no auth_url", func(c *secgroups.Credentials) { c.AuthURL = "" }},
		{secgroups.ErrInvalid, "a user and a project", func(c *secgroups.Credentials) { c.Project = "" }},
		{secgroups.ErrInvalid, "credential alone", func(c *secgroups.Credentials) { c.ApplicationCredentialID = "id" }},
		{secgroups.ErrInvalid, "no PEM", func(c *secgroups.Credentials) { c.CABundle = []byte("ca.pem") }},
		{secgroups.ErrNotFound, `region "Two"`, func(c *secgroups.Credentials) {
			*c = credentials(c.AuthURL, neutrontest.Password)
			c.Region = "Two"
		}},
		{locked, "the password", func(c *secgroups.Credentials) { c.Password = func() (string, error) { return "", locked } }},
	} {
		c := credentials(s.AuthURL(), "hunter2")
		tc.edit(&c)
		_, err := secgroups.Login(t.Context(), c, secgroups.Options{})
		if !errors.Is(err, tc.want) || !strings.Contains(err.Error(), tc.cause) {
			t.Fatalf("got %v, want %v about %q", err, tc.want, tc.cause)
		}
		wantHidden(t, "hunter2", err)
	}
}

// The catalog's order is arbitrary, so its first region may be the wrong one.
func TestLoginDoesNotGuessAmongRegions(t *testing.T) {
	s := startStandIn(t, neutrontest.Options{})
	keystone := cases.NewProxy(t, s.URL)
	keystone.Intercept(func(_ int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		reply := httptest.NewRecorder()
		forward.ServeHTTP(reply, r)
		w.Header().Set("X-Subject-Token", reply.Header().Get("X-Subject-Token"))
		w.WriteHeader(reply.Code)
		other := `"endpoints":[{"interface":"public","region_id":"Two","url":"` + s.URL + `/two"},`
		_, _ = io.WriteString(w, strings.Replace(reply.Body.String(), `"endpoints":[`, other, 1))
	})
	given := credentials(keystone.URL, neutrontest.Password)
	_, err := secgroups.Login(t.Context(), given, secgroups.Options{})
	if !errors.Is(err, secgroups.ErrNotFound) || !strings.Contains(err.Error(), `["RegionOne" "Two"]`) {
		t.Errorf("got %v, want an error that lists the regions", err)
	}
	given.Region = "RegionOne"
	c, err := secgroups.Login(t.Context(), given, secgroups.Options{})
	if err == nil {
		_, err = c.Read(t.Context(), "default")
	}
	if err != nil {
		t.Error(err)
	}
}

func TestSecretsDoNotFollowARedirect(t *testing.T) {
	other := cases.NewProxy(t, startStandIn(t, neutrontest.Options{}).URL)
	front := httptest.NewServer(http.RedirectHandler(other.URL+"/v3/auth/tokens", http.StatusTemporaryRedirect))
	defer front.Close()

	_, loginErr := secgroups.Login(t.Context(), credentials(front.URL, neutrontest.Password), secgroups.Options{})
	_, readErr := secgroups.New(networkAt(front.URL), secgroups.Options{ProjectID: "p"}).Read(t.Context(), "g")
	for _, err := range []error{loginErr, readErr} {
		if err == nil || !strings.Contains(err.Error(), "another server") {
			t.Errorf("got %v, want an error about the redirect", err)
		}
	}
	if got := other.Requests(); len(got) != 0 {
		t.Errorf("the other server got %v", got)
	}
}
