package secgroups_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/gophercloud/gophercloud"
	openstackv1 "github.com/gophercloud/gophercloud/openstack"

	"github.com/latchkey/latchkey/integration/internal/neutron"
	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/secgroups"
	"github.com/latchkey/latchkey/secgroups/gophercloudv1"
)

var office = netip.MustParsePrefix("192.0.2.0/24")

func sshGroup(name string) secgroups.Group {
	return secgroups.Group{Name: name, Rules: []secgroups.Rule{secgroups.SSH(office)}, Prune: true}
}

func TestLoginFromEnv(t *testing.T) {
	s := full.get(t)
	alice := s.Login(t, "alice")
	var made struct {
		Credential struct{ ID, Secret string } `json:"application_credential"`
	}
	neutron.Send(t, s.Keystone(alice), http.MethodPost, "users/"+alice.UserID+"/application_credentials",
		cases.Fields{"application_credential": cases.Fields{"name": t.Name()}}, &made)
	want, err := secgroups.New(alice.Network, secgroups.Options{}).Read(t.Context(), "default")
	if err != nil {
		t.Fatal(err)
	}
	horizon := filepath.Join(t.TempDir(), "clouds.yaml")
	if err := os.WriteFile(horizon, fmt.Appendf(nil, `clouds:
  openstack:
    auth: {auth_url: %q, username: alice, project_id: %q, project_name: alice, user_domain_name: Default}
    regions: [RegionOne, RegionTwo]
    interface: public
    identity_api_version: 3
`, s.AuthURL, alice.ID), 0o600); err != nil {
		t.Fatal(err)
	}
	url, password := "AUTH_URL="+s.AuthURL, "PASSWORD="+neutron.Password
	for name, settings := range map[string][]string{
		"clouds.yaml": {"CLOUD=alice", "CLIENT_CONFIG_FILE=" + s.CloudsFile},
		"openrc":      {url, password, "USERNAME=alice", "PROJECT_NAME=alice", "USER_DOMAIN_NAME=Default", "PROJECT_DOMAIN_NAME=Default", "REGION_NAME=RegionOne"},
		"the dashboard's openrc": {strings.TrimSuffix(url, "/v3"), password, "USERNAME=alice", "PROJECT_ID=" + alice.ID, "PROJECT_NAME=alice",
			"USER_DOMAIN_NAME=Default", "PROJECT_DOMAIN_ID=default", "INTERFACE=public"},
		"application credential": {url, "APPLICATION_CREDENTIAL_ID=" + made.Credential.ID, "APPLICATION_CREDENTIAL_SECRET=" + made.Credential.Secret},
		"named credential":       {url, "USERNAME=alice", "APPLICATION_CREDENTIAL_NAME=" + t.Name(), "APPLICATION_CREDENTIAL_SECRET=" + made.Credential.Secret},
		"token":                  {url, "TOKEN=" + alice.Network.Token()},
		"a password beside another project's credential": {url, password, "AUTH_TYPE=password", "USERNAME=alice", "PROJECT_NAME=alice", "IDENTITY_API_VERSION=3",
			"APPLICATION_CREDENTIAL_ID=bobs", "APPLICATION_CREDENTIAL_SECRET=bobs"},
		"Horizon's clouds.yaml": {"CLOUD=openstack", "CLIENT_CONFIG_FILE=" + horizon, password},
		"auth_type token":       {url, "AUTH_TYPE=token", "TOKEN=" + alice.Network.Token()},
		"token and project":     {url, "TOKEN=" + alice.Network.Token(), "USERNAME=alice", "PROJECT_NAME=alice"},
	} {
		t.Run(name, func(t *testing.T) {
			cases.Openrc(t, settings...)
			c, err := secgroups.LoginFromEnv(t.Context(), secgroups.LoginOptions{})
			if err != nil {
				t.Fatal(err)
			}
			if got, err := c.Read(t.Context(), "default"); err != nil || got.ID != want.ID {
				t.Errorf("read group %s, %v; want alice's %s", got.ID, err, want.ID)
			}
			wantScope := secgroups.Scope{ProjectID: alice.ID, Project: "alice", Region: "RegionOne", Endpoint: s.URL + "/v2.0/"}
			if got, err := c.Scope(); err != nil || got != wantScope {
				t.Errorf("the client works in %v, %v; want %v", got, err, wantScope)
			}
			if name == "clouds.yaml" || name == "openrc" || strings.Contains(name, "Horizon") || strings.Contains(name, "beside") {
				out, err := exec.CommandContext(t.Context(), "openstack", "security", "group", "list", "-f", "value", "-c", "ID").CombinedOutput()
				if err != nil || !strings.Contains(string(out), want.ID) {
					t.Errorf("openstack lists %s, %v; want %s", out, err, want.ID)
				}
			}
		})
	}
	give := func(secret string) func() (string, error) { return func() (string, error) { return secret, nil } }
	for _, credentials := range []secgroups.Credentials{
		{User: "alice", Project: "alice", UserDomain: "Default", Region: "RegionOne", Password: give(neutron.Password)},
		{UserID: alice.UserID, Project: "alice", ProjectDomainID: "default", Endpoint: s.URL, Password: give(neutron.Password)},
		{ApplicationCredentialID: made.Credential.ID, Password: give(made.Credential.Secret)},
		{ApplicationCredentialName: t.Name(), User: "alice", UserDomain: "Default", Password: give(made.Credential.Secret)},
		{Token: give(alice.Network.Token())},
		{Token: give(alice.Network.Token()), ProjectID: alice.ID},
	} {
		credentials.AuthURL = s.AuthURL
		c, err := secgroups.Login(t.Context(), credentials, secgroups.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := c.Read(t.Context(), "default"); err != nil || got.ID != want.ID {
			t.Errorf("with %v, read group %s, %v; want alice's %s", credentials, got.ID, err, want.ID)
		}
	}
	cases.Openrc(t, url, "USERNAME=alice", "PROJECT_NAME=alice", "PASSWORD=wrong")
	if _, err := secgroups.LoginFromEnv(t.Context(), secgroups.LoginOptions{}); err == nil || !strings.Contains(err.Error(), "refused") {
		t.Errorf("a wrong password: got %v", err)
	}
}

func TestLoginAgainAfterRevocation(t *testing.T) {
	s := full.get(t)
	member := s.NewProject(t)
	keystone := cases.NewProxy(t, s.AuthURL)
	tokens := make(chan string, 10)
	keystone.Intercept(func(_ int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		forward.ServeHTTP(w, r)
		tokens <- w.Header().Get("X-Subject-Token")
	})
	for name, logIn := range map[string]func() (*secgroups.Client, error){
		"v2": func() (*secgroups.Client, error) {
			cases.Openrc(t, "AUTH_URL="+keystone.URL, "USERNAME="+member.Name, "PROJECT_NAME="+member.Name, "PASSWORD="+neutron.Password)
			return secgroups.LoginFromEnv(t.Context(), secgroups.LoginOptions{})
		},
		"v1": func() (*secgroups.Client, error) {
			provider, err := openstackv1.AuthenticatedClient(v1.AuthOptions{IdentityEndpoint: keystone.URL + "/v3",
				Username: member.Name, TenantName: member.Name, Password: neutron.Password, DomainID: "default", AllowReauth: true})
			if err != nil {
				return nil, err
			}
			network, err := openstackv1.NewNetworkV2(provider, v1.EndpointOpts{})
			return gophercloudv1.New(network, secgroups.Options{}), err
		},
	} {
		c, err := logIn()
		if err != nil {
			t.Fatal(err)
		}
		// Neutron caches a token that it has seen, so revoke this one before its first use.
		revoke := s.Keystone(member)
		revoke.MoreHeaders = map[string]string{"X-Subject-Token": <-tokens}
		neutron.Send(t, revoke, http.MethodDelete, "auth/tokens", nil, nil)

		logins, writes := len(keystone.Writes()), len(s.Writes(t))
		g := secgroups.Group{Name: name, Rules: cases.Rules(t, "icmp type 0 code 0 from 192.0.2.0/24")}
		for range 2 {
			if _, err := c.Ensure(t.Context(), g); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		if got := len(keystone.Writes()) - logins; got != 1 {
			t.Fatalf("%s logged in %d more times, want 1", name, got)
		}
		<-tokens
		if got := s.Writes(t)[writes:]; len(got) != 2 {
			t.Errorf("%s: Neutron logged %v, want a group and its rules", name, got)
		}
	}
}

func TestAdminStaysInOneProject(t *testing.T) {
	t.Parallel()
	e := cases.NewEnv(t, full.newCloud)
	theirs := e.Ensure(secgroups.Group{Name: "g"}).GroupIDs["g"]

	own := e.Must(secgroups.New(e.Admin, secgroups.Options{}).Ensure(t.Context(), sshGroup("g")))
	if own.GroupIDs["g"] == theirs || len(e.Group("g").Lines("ingress")) != 0 {
		t.Errorf("the admin changed the member's group: %v", own)
	}
	// A rule that the admin adds for the member is the member's to remove.
	e.Prints(e.Must(secgroups.New(e.Admin, secgroups.Options{ProjectID: e.ProjectID}).Ensure(t.Context(), sshGroup("g"))),
		"+ g: ingress tcp 22 from 192.0.2.0/24")
	e.Prints(e.Ensure(secgroups.Group{Name: "g", Prune: true}), "- g: ingress tcp 22 from 192.0.2.0/24")
}

func TestSharedGroup(t *testing.T) {
	t.Parallel()
	owner, e := cases.NewEnv(t, full.newCloud), cases.NewEnv(t, full.newCloud)
	shared := owner.Ensure(sshGroup("g")).GroupIDs["g"]
	neutron.Create(t, owner.Network, "rbac-policies", "rbac_policy",
		cases.Fields{"object_type": "security_group", "object_id": shared, "action": "access_as_shared", "target_tenant": e.ProjectID})

	e.Prints(e.Ensure(secgroups.Group{Name: "g"}), "+ group g")
	e.AddPort("vm", nil)
	e.Must(e.Client.Attach(t.Context(), secgroups.Attachment{ServerID: "vm", GroupIDs: []string{shared}}))
	if by := e.Finds("vm", "tcp 22 from 192.0.2.1", secgroups.Admitted, "g").Findings[0].By[0]; by.GroupID != shared {
		t.Errorf("admitted by %v, want the shared group", by)
	}
	_, err := owner.Client.Delete(t.Context(), secgroups.Group{Name: "g"})
	if got := cases.As[*secgroups.InUseError](t, err); got.ID != shared {
		t.Errorf("got %v", got)
	}
}

func TestPruneNamesAnAdministratorsRule(t *testing.T) {
	t.Parallel()
	cases.AdministratorsRule(cases.NewEnv(t, full.newCloud))
}

func TestCheckCannotSeeTheMembersOfASharedGroup(t *testing.T) {
	t.Parallel()
	owner, e := cases.NewEnv(t, full.newCloud), cases.NewEnv(t, full.newCloud)
	jump := owner.AddGroup("jump")
	neutron.Create(t, owner.Network, "rbac-policies", "rbac_policy",
		cases.Fields{"object_type": "security_group", "object_id": jump, "action": "access_as_shared", "target_tenant": e.ProjectID})
	owner.AddPort("jump", cases.Fields{"security_groups": []string{jump}, "fixed_ips": []cases.Fields{{"ip_address": "10.9.0.7"}}})

	g := secgroups.Group{Name: "g", Rules: cases.Rules(t, "tcp 22 from group-id "+jump+" ipv4")}
	e.AddPort("vm", cases.Fields{"security_groups": []string{e.Ensure(g).GroupIDs["g"]}})
	e.Finds("vm", "tcp 22 from 10.9.0.7", secgroups.Unknown, "g")
}
