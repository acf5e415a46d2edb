package secgroups_test

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/internal/testing/neutrontest/logins"
	"github.com/latchkey/latchkey/secgroups"
)

func TestLoginsOfTheOpenstackCommand(t *testing.T) {
	recorder := logins.NewRecorder(t)
	for name, c := range logins.Table {
		t.Run(name, func(t *testing.T) {
			recorder.Install(t, c.Setup)
			recorder.Check(t, c)
		})
	}
}

func give(secret string) func() (string, error) { return func() (string, error) { return secret, nil } }

func TestCredentialsSayWhatFilesCan(t *testing.T) {
	recorder := logins.NewRecorder(t)
	recorder.Install(t, logins.Setup{})
	pair, err := os.ReadFile("../client.pem")
	if err != nil {
		t.Fatal(err)
	}
	for want, c := range map[string]secgroups.Credentials{
		"password(user(domain(name=UD) name=u password=pw)) project(domain(id=pd) name=p) -> /neutron/R2/internal": {
			User: "u", Project: "p", UserDomain: "UD", ProjectDomainID: "pd", Password: give("pw"), Interface: "internal"},
		"password(user(domain(id=ud) name=u password=pw)) project(domain(id=ud) name=p) -> /neutron/R2/public": {
			User: "u", Project: "p", UserDomainID: "ud", Password: give("pw")},
		"password(user(id=1 password=pw)) project(id=2) -> /neutron/given": {
			UserID: "1", User: "u", ProjectID: "2", Password: give("pw"), Endpoint: recorder.URL() + "/neutron/given"},
		"password(user(id=1 password=pw)) OS-TRUST:trust(id=t) -> /neutron/R2/public": {UserID: "1", TrustID: "t", Password: give("pw")},
		"application_credential(name=n secret=pw user(id=1)) -> /neutron/R2/public":   {UserID: "1", ApplicationCredentialName: "n", Password: give("pw")},
		"token(id=t) project(domain(name=PD) name=p) with a certificate -> /neutron/R2/public": {
			Token: give("t"), Project: "p", ProjectDomain: "PD", ClientCertificate: func() ([]byte, []byte, error) { return pair, pair, nil }},
		"/neutron/R2/public": {Token: give("t")},
	} {
		c.AuthURL, c.Region, c.CABundle = recorder.URL(), "R2", pair
		client, err := secgroups.Login(t.Context(), c, secgroups.Options{})
		if err == nil {
			_, err = client.Plan(t.Context(), sshGroup)
		}
		if got := recorder.Take(); err != nil || got != want {
			t.Errorf("sent %q (%v),\nwant %q", got, err, want)
		}
	}
	for cause, c := range map[string]secgroups.Credentials{
		"no token":         {Token: give("")},
		"have a token":     {Token: give("t"), User: "u"},
		"have a trust":     {Token: give("t"), TrustID: "t", ProjectID: "1"},
		"the interface":    {Token: give("t"), Interface: "private"},
		"(cert) and its k": {Token: give("t"), ClientCertificate: func() ([]byte, []byte, error) { return pair, nil, nil }},
	} {
		c.AuthURL = recorder.URL()
		_, err := secgroups.Login(t.Context(), c, secgroups.Options{})
		if !errors.Is(err, secgroups.ErrInvalid) || !strings.Contains(err.Error(), cause) || recorder.Take() != "" {
			t.Errorf("got %v, want an error about %q before any request", err, cause)
		}
	}
}

func TestScope(t *testing.T) {
	s := startStandIn(t, neutrontest.Options{})
	for want, o := range map[string]secgroups.Options{
		"project demo (" + neutrontest.ProjectID + ") in region RegionOne at " + s.URL + "/v2.0/": {},
		"project other in region RegionOne at " + s.URL + "/v2.0/":                                {ProjectID: "other"},
	} {
		c, err := secgroups.Login(t.Context(), credentials(s.AuthURL(), neutrontest.Password), o)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := c.Scope(); err != nil || got.String() != want {
			t.Errorf("got %v, %v; want %s", got, err, want)
		}
	}
	got, err := secgroups.New(networkAt("https://me:hunter2@neutron.invalid"), secgroups.Options{ProjectID: "p"}).Scope()
	if err != nil || got.String() != "project p at https://neutron.invalid/v2.0/" {
		t.Errorf("got %v, %v", got, err)
	}
	cases.Is(t, second(secgroups.New(nil, secgroups.Options{}).Scope()), secgroups.ErrInvalid)
}

func TestLogs(t *testing.T) {
	s := startStandIn(t, neutrontest.Options{})
	var log bytes.Buffer
	o := saved(t, s.CloudsYAML())
	o.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	cases.Openrc(t)
	c := wantLogin(t, "with a logger", o)
	c.SkipPauses(func(time.Duration) {})
	s.ExpireTokens()
	s.FailNext(http.StatusServiceUnavailable)
	cases.Is(t, second(c.Ensure(t.Context(), sshGroup)), nil)
	for _, line := range []string{
		`DEBUG .*login" url=\S+/v3/auth/tokens method=password status=201 took=`, `DEBUG .*logged in.*project demo`,
		`DEBUG .*method=POST url=\S+/v2.0/security-group-rules bytes=[1-9]\d* took=`, `INFO .*logging in again.*401`, `INFO .*trying again.*503`,
	} {
		if !regexp.MustCompile(line).Match(log.Bytes()) {
			t.Errorf("no line like %s in:\n%s", line, &log)
		}
	}
	// The stand-in's tokens have 26 characters of base32.
	if found := regexp.MustCompile(`[A-Z2-7]{26}|` + neutrontest.Password).Find(log.Bytes()); found != nil {
		t.Errorf("the log holds %s", found)
	}
}
