package secgroups_test

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/internal/testing/savedforms"
	"github.com/latchkey/latchkey/secgroups"
)

func saved(t *testing.T, data []byte) secgroups.LoginOptions {
	path := filepath.Join(t.TempDir(), "clouds.yaml")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return secgroups.LoginOptions{Cloud: neutrontest.CloudName, CloudsFile: path}
}

func wantLogin(t *testing.T, name string, o secgroups.LoginOptions) *secgroups.Client {
	t.Helper()
	c, err := secgroups.LoginFromEnv(t.Context(), o)
	if err == nil {
		_, err = c.Read(t.Context(), "default")
	}
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return c
}

func TestLoginFromCloudsYAML(t *testing.T) {
	cases.Openrc(t)
	s := startStandIn(t, neutrontest.Options{})
	for form, data := range savedforms.Of("# été\n" + string(s.CloudsYAML())) {
		wantLogin(t, form, saved(t, data))
	}
	// The dashboard's download has no password.
	o := saved(t, bytes.Replace(s.CloudsYAML(), []byte("password:"), []byte("#"), 1))
	cases.Openrc(t, "CLOUD="+o.Cloud, "CLIENT_CONFIG_FILE="+o.CloudsFile, "PASSWORD="+neutrontest.Password)
	c := wantLogin(t, "OS_CLOUD", secgroups.LoginOptions{})

	s.ExpireTokens()
	var calls sync.WaitGroup
	for i := range 6 {
		calls.Go(func() {
			if _, err := c.Ensure(t.Context(), secgroups.Group{Name: fmt.Sprint(i)}); err != nil {
				t.Errorf("with an expired token: %v", err)
			}
		})
	}
	calls.Wait()
}

func TestLoginFromOpenrc(t *testing.T) {
	s := startStandIn(t, neutrontest.Options{})
	for name, more := range map[string][]string{
		"ordinary":   {"PROJECT_NAME=demo", "USER_DOMAIN_NAME=Default", "PROJECT_DOMAIN_NAME=Default", "REGION_NAME=RegionOne"},
		"dashboard":  {"PROJECT_ID=" + neutrontest.ProjectID, "PROJECT_NAME=demo", "USER_DOMAIN_NAME=Default", "PROJECT_DOMAIN_ID=default", "INTERFACE=public"},
		"said twice": {"TENANT_NAME=demo", "USER_ID=demo", "USER_DOMAIN_ID=default", "USER_DOMAIN_NAME=Default", "TOKEN=stale"},
		"one domain": {"PROJECT_NAME=demo", "DOMAIN_NAME=Default"},
		"no domain":  {"PROJECT_NAME=demo", "AUTH_URL=" + s.URL},
		"CRLF":       {"PROJECT_NAME=demo\r", "PASSWORD=" + neutrontest.Password + "\r", "REGION_NAME=RegionOne\r", "AUTH_URL=" + s.AuthURL() + "\r"},
	} {
		cases.Openrc(t, append([]string{"AUTH_URL=" + s.AuthURL(), "USERNAME=demo", "PASSWORD=" + neutrontest.Password}, more...)...)
		wantLogin(t, name, secgroups.LoginOptions{})
	}
}

func TestLoginVerifiesTLS(t *testing.T) {
	front := httptest.NewUnstartedServer(cases.NewProxy(t, startStandIn(t, neutrontest.Options{}).URL).Config.Handler)
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.StartTLS()
	defer front.Close()
	openrc := []string{"AUTH_URL=" + front.URL, "USERNAME=demo", "PROJECT_NAME=demo", "PASSWORD=" + neutrontest.Password}
	cases.Openrc(t, openrc...)
	if _, err := secgroups.LoginFromEnv(t.Context(), secgroups.LoginOptions{}); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown authority: got %v", err)
	}
	ca := saved(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})).CloudsFile
	cases.Openrc(t, append(openrc, "CACERT="+ca)...)
	wantLogin(t, "OS_CACERT", secgroups.LoginOptions{})
}

func TestLoginRefusals(t *testing.T) {
	cases.Openrc(t)
	s := startStandIn(t, neutrontest.Options{})
	edited := func(from, to string) secgroups.LoginOptions {
		return saved(t, bytes.Replace(s.CloudsYAML(), []byte(from), []byte(to), 1))
	}
	for cause, o := range map[string]secgroups.LoginOptions{
		"source an openrc":   {},
		"name the cloud":     {CloudsFile: "clouds.yaml"},
		"reading clouds":     {Cloud: "c", CloudsFile: filepath.Join(t.TempDir(), "none")},
		"not found":          edited(neutrontest.CloudName+":", "other:"),
		"no auth section":    edited("auth:", "other:"),
		"no auth_url":        edited("auth_url", "url"),
		"not a URL":          edited("http://", "http://hunter2%"),
		"set OS_PASSWORD":    edited("password:", "#"),
		"no username":        edited("username:", "#"),
		"were refused":       edited(neutrontest.Password, "hunter2"),
		"quote any password": edited(neutrontest.Password, "*hunter2"),
		"at line 5":          edited("auth:", "auth:\n      hunter2\n    other:"),
		`region "Two"`:       edited("RegionOne", "Two"),
		"1 MiB":              saved(t, make([]byte, 2<<20)),
		"is empty":           saved(t, []byte("# nothing yet\n")),
		"is a folder":        {Cloud: "c", CloudsFile: t.TempDir()},
	} {
		_, err := secgroups.LoginFromEnv(t.Context(), o)
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Fatalf("got %v, want an error about %q", err, cause)
		}
		wantHidden(t, "hunter2", err)
	}
}

func TestLoginWithABrokenKeystone(t *testing.T) {
	p := cases.NewProxy(t, startStandIn(t, neutrontest.Options{}).URL)
	cases.Openrc(t, "AUTH_URL="+p.URL, "USERNAME=demo", "PASSWORD=hunter2")
	for _, cause := range []string{"canceled", "EOF", "too large", "400"} {
		ctx, cancel := context.WithCancel(t.Context())
		p.Intercept(func(_ int, w http.ResponseWriter, r *http.Request, _ http.Handler) {
			request, _ := io.ReadAll(r.Body)
			if cause == "400" {
				http.Error(w, string(request), http.StatusBadRequest)
				return
			}
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, `{"token": "`)
			w.(http.Flusher).Flush()
			switch cause {
			case "canceled":
				cancel()
				<-r.Context().Done()
			case "too large":
				_, _ = w.Write(bytes.Repeat([]byte("x"), 9<<20))
			}
			cases.HangUp()
		})
		_, err := secgroups.LoginFromEnv(ctx, secgroups.LoginOptions{})
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Fatalf("got %v, want an error about %q", err, cause)
		}
		wantHidden(t, "hunter2", err)
		cancel()
	}
}

func wantHidden[T any](t *testing.T, secret string, v T) {
	t.Helper()
	var out bytes.Buffer
	for _, holder := range []any{v, &v, struct{ hidden, Shown T }{v, v}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
			fmt.Fprintf(&out, verb, holder)
		}
		_ = json.NewEncoder(&out).Encode(holder) // what cannot be encoded shows nothing
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", holder)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", holder)
	}
	if s := out.String(); strings.Contains(s, secret) || strings.Contains(s, fmt.Sprintf("%x", secret)) {
		t.Errorf("%T shows the secret: %s", v, s)
	}
}

func TestTokenStaysHidden(t *testing.T) {
	const token = "gAAAAA-the-token"
	e := newEnv(t)
	e.Network.SetToken(token)
	e.Proxy.Intercept(func(_ int, w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, `{"NeutronError": {"type": "Refused", "message": "token %s"}}`, r.Header.Get("X-Auth-Token"))
	})
	_, err := e.Client.Plan(t.Context(), sshGroup)
	if refusal := cases.As[*secgroups.APIError](t, err); refusal.Message != "token [token]" {
		t.Errorf("got %+v", *refusal)
	}
	wantHidden(t, token, err)
	wantHidden(t, token, e.Client)
	wantHidden(t, token, *e.Client)
}
