package secgroupstest_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/secgroups"
	"github.com/latchkey/latchkey/secgroups/secgroupstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var admin = secgroups.Group{Name: "admin", Rules: []secgroups.Rule{secgroups.SSH(netip.MustParsePrefix("192.0.2.0/24"))}}

func Example() {
	cloud, err := secgroupstest.Start(secgroupstest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer cloud.Close()
	port := cloud.AddPort(secgroupstest.Port{ServerID: "node1", FixedIP: "10.0.0.5", FloatingIP: "203.0.113.5"})

	ctx, client := context.Background(), cloud.Client()
	if _, err := client.Ensure(ctx, admin); err != nil {
		log.Fatal(err)
	}
	if _, err := client.Attach(ctx, secgroups.Attachment{ServerID: "node1", GroupNames: []string{"admin"}}); err != nil {
		log.Fatal(err)
	}
	report, err := client.Check(ctx, "203.0.113.5", admin.Rules...)
	fmt.Println(report.OK(), err, cloud.Groups(port), len(cloud.Writes()))
	// Output: true <nil> [admin default] 3
}

func TestFailures(t *testing.T) {
	cloud, err := secgroupstest.Start(secgroupstest.Options{RuleQuota: 6})
	if err != nil {
		t.Fatal(err)
	}
	defer cloud.Close()
	content, name := cloud.CloudsYAML()
	file := filepath.Join(t.TempDir(), "clouds.yaml")
	cases.Is(t, os.WriteFile(file, content, 0o600), nil)
	cases.Openrc(t)
	client, err := secgroups.LoginFromEnv(t.Context(), secgroups.LoginOptions{Cloud: name, CloudsFile: file})
	if err != nil {
		t.Fatal(err)
	}

	cloud.ExpireTokens()
	cloud.FailNext(http.StatusForbidden)
	_, err = client.Ensure(t.Context(), admin)
	if got := cases.As[*secgroups.APIError](t, err); got.StatusCode != http.StatusForbidden || len(cloud.Requests()) != 2 {
		t.Errorf("got %v after %v, want a 401 and then the 403", err, cloud.Requests())
	}
	_, err = client.Ensure(t.Context(), admin)
	if got := cases.As[*secgroups.QuotaError](t, err); got.Limit != 6 || got.Used != 6 {
		t.Errorf("got %v", err)
	}
	wrong := cloud.Credentials()
	wrong.User = "other"
	_, err = secgroups.Login(t.Context(), wrong, secgroups.Options{})
	cases.Is(t, err, secgroups.ErrAuth)
}
