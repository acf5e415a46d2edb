package keystone_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/secgroups/internal/keystone"
)

func TestTokensURL(t *testing.T) {
	for given, want := range map[string]string{
		"https://k:5000":               "https://k:5000/v3/auth/tokens",
		"https://k/v3/":                "https://k/v3/auth/tokens",
		"https://k/v3.0":               "https://k/v3/auth/tokens",
		"https://k/v3/auth/tokens":     "https://k/v3/auth/tokens",
		"https://k/dev2/identity/v3":   "https://k/dev2/identity/v3/auth/tokens",
		"https://v3.example/v2/dev3//": "https://v3.example/v2/dev3/v3/auth/tokens",
		"https://k/v2.0/":              "",
		"k:5000":                       "",
		"":                             "",
	} {
		if got, err := keystone.TokensURL(given); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q, %v; want %q", given, got, err, want)
		}
	}
}

func TestPick(t *testing.T) {
	token := keystone.Token{User: keystone.Ref{ID: "u"}, Catalog: []keystone.Service{
		{Type: "compute", Endpoints: []keystone.Endpoint{{Interface: "admin", Region: "A", URL: "nova"}}},
		{Type: "network", Endpoints: []keystone.Endpoint{
			{Interface: "public", Region: "A", URL: "a"}, {Interface: "public", RegionID: "B", URL: "b"},
			{Interface: "internal", Region: "B"}, {Interface: "internal", Region: "A", URL: "inner"},
		}},
	}}
	for want, c := range map[string]keystone.Choice{
		"b in B":              {Region: "B", Interfaces: []string{"internal", "public"}},
		"inner in A":          {Interfaces: []string{"internal", "public"}},
		"nova in A":           {Interfaces: []string{"admin"}, ServiceType: "compute"},
		"given/u in C":        {URL: "given/%(user_id)s", Region: "C"},
		`one of ["A" "B"]`:    {Interfaces: []string{"public"}},
		"no admin network en": {Interfaces: []string{"admin"}},
	} {
		address, region, err := c.Pick(token)
		if got := fmt.Sprint(address, " in ", region, " ", err); !strings.Contains(got, want) {
			t.Errorf("%+v gave %s, want %s", c, got, want)
		}
	}
}

func TestAPageThatIsNotKeystones(t *testing.T) {
	for _, body := range []string{"<html>", "{}", `{"token": {}}`} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
		c := keystone.Client{HTTP: server.Client(), Log: logs.Or(nil), Login: keystone.Login{URL: server.URL, Method: keystone.Password}}
		if _, err := c.First(t.Context()); err == nil || !strings.Contains(err.Error(), "holds no token") {
			t.Errorf("%s: got %v", body, err)
		}
		server.Close()
	}
}
