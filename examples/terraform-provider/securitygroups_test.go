package main_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/internal/testing/tofutest"
	"github.com/latchkey/latchkey/secgroups"
)

const (
	allGroups = "latchkey_security_groups.all"
	attached  = "latchkey_security_group_attachment.vm"
	mutual    = "a = { rules = [\"tcp 22 from group b ipv4\"] }\nb = { rules = [\"ANY from group a ipv6\"] }"
)

func groupSet(entries string) string {
	return "resource \"latchkey_security_groups\" \"all\" {\ngroups = {\n" + entries + "\n}\n}"
}

func attach(name string) string {
	return fmt.Sprintf("resource \"latchkey_security_group_attachment\" \"vm\" {\nserver_id = \"vm\"\nsecurity_group_ids = [%s.ids.%s]\n}", allGroups, name)
}

func wantMutual(t *testing.T, c *secgroups.Client) {
	t.Helper()
	wantRules(t, c, "a", "ingress tcp 22 from group b ipv4")
	wantRules(t, c, "b", "ingress any from group a ipv6")
}

func wantGone(t *testing.T, c *secgroups.Client, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := c.Read(t.Context(), name)
		equal(t, name+" is gone", errors.Is(err, secgroups.ErrNotFound), true)
	}
}

func TestSecurityGroups(t *testing.T) {
	w := workspace(t)
	cloud, c := startCloud(t)
	port := cloud.AddPort("vm", "", "")
	w.Configure(cloudProvider(cloud), groupSet(mutual+"\nc = { rules = [] }"), attach("c"))
	w.Run("apply", "-auto-approve", "-parallelism=1")
	w.Plan()
	wantMutual(t, c)
	equal(t, "the port", fmt.Sprint(cloud.PortGroups(port)), "[c default]")

	id := must(c.Read(t.Context(), "a")).ID
	for _, drift := range []secgroups.Group{{ID: id, Rules: cases.Rules(t, "tcp 23 from 0.0.0.0/0")}, {ID: id, Name: "renamed"}} {
		must(c.Ensure(t.Context(), drift))
		w.Apply("update " + allGroups)
		wantMutual(t, c)
	}
	must(c.Detach(t.Context(), secgroups.Attachment{ServerID: "vm", GroupNames: []string{"c"}}))
	must(c.Delete(t.Context(), secgroups.Group{Name: "c"}))
	w.Apply("update "+allGroups, "update "+attached)
	equal(t, "the port", fmt.Sprint(cloud.PortGroups(port)), "[c default]")

	// The group goes in the same run in which the port lets go of it.
	w.Configure(cloudProvider(cloud), groupSet(mutual), attach("a"))
	wantWarning(t, w.Run("apply", "-auto-approve"), "Group left for the next apply")
	equal(t, "the port", fmt.Sprint(cloud.PortGroups(port)), "[a default]")
	w.Apply("update " + allGroups)
	wantGone(t, c, "c")

	w.Destroy("-parallelism=1")
	wantGone(t, c, "a", "b")
	equal(t, "the port", fmt.Sprint(cloud.PortGroups(port)), "[default]")
}

func wantWarning(t *testing.T, r tofutest.Result, words string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(r.Warnings), words) {
		t.Fatalf("got the warnings %v, want %q", r.Warnings, words)
	}
}

func TestSecurityGroupsImportAndFailure(t *testing.T) {
	w := workspace(t)
	cloud, c := startCloud(t)
	w.Configure(cloudProvider(cloud), groupSet(mutual))
	cloud.SetQuota(10, 8) // room for the groups, and not for their rules
	w.Refuses(map[string]string{"groups = «": "quota"})
	cloud.SetQuota(10, 100)
	w.Apply("replace " + allGroups)
	wantMutual(t, c)

	w.Raw("state", "rm", allGroups)
	cloud.ForgetRequests()
	w.Refuses(map[string]string{"a = «": "import it as"})
	w.Configure(cloudProvider(cloud), groupSet(strings.NewReplacer("tcp", "ingress tcp", "ANY", "ingress any").Replace(mutual)),
		fmt.Sprintf("import {\nto = %s\nid = \"a, %s\"\n}", allGroups, must(c.Read(t.Context(), "b")).ID))
	w.Apply("import " + allGroups)
	equal(t, "writes", fmt.Sprint(cloud.Writes()), "[]")
}

func TestSingleGroupsThatReferToEachOtherConverge(t *testing.T) {
	w := workspace(t)
	cloud, c := startCloud(t)
	w.Configure(cloudProvider(cloud), group("a", "a", `["tcp 22 from group b ipv4"]`), group("b", "b", `["any from group a ipv6"]`))
	failsOnce := func(command string) {
		t.Helper()
		first := w.Try(command, "-auto-approve", "-parallelism=1").Errors
		if len(first) != 1 || !strings.Contains(first[0].Detail, "latchkey_security_groups") {
			t.Fatalf("the first %s gave %v", command, first)
		}
		w.Run(command, "-auto-approve", "-parallelism=1")
	}
	failsOnce("apply")
	w.Plan()
	wantMutual(t, c)
	failsOnce("destroy")
	wantGone(t, c, "a", "b")
}

func TestCheckSaysWhySSHIsClosed(t *testing.T) {
	w := workspace(t)
	cloud, c := startCloud(t)
	cloud.AddPort("vm", "10.0.0.5", "203.0.113.5")
	must(c.Ensure(t.Context(), secgroups.Group{Name: "admin", Rules: cases.Rules(t, "tcp 22 from 0.0.0.0/0")}))
	w.Write("clouds.yaml", string(cloud.CloudsYAML()))
	check := func(login, more string) {
		w.Configure("provider \"latchkey\" {\n"+login+"\n}", `output "ok" { value = tostring(data.latchkey_security_group_check.c.ok) }`,
			"data \"latchkey_security_group_check\" \"c\" {\nhost = \"203.0.113.5\"\nrules = [\"tcp 22 from 192.0.2.1\"]\n"+more+"\n}")
	}
	named := fmt.Sprintf("openstack_cloud = %q", neutrontest.CloudName)
	check(named, "fail_if_closed = true")
	w.Refuses(map[string]string{"host = «": "group admin (ingress tcp 22 from 0.0.0.0/0) would admit it, but is not attached"})
	check(named+"\nopenstack_region = \"other\"", "")
	w.Refuses(map[string]string{"openstack_region": "would be ignored"})

	w.Env = []string{"OS_AUTH_URL=" + cloud.AuthURL(), "OS_USERNAME=demo", "OS_PROJECT_NAME=demo", "OS_PASSWORD=" + neutrontest.Password}
	check("", "")
	w.Refuses(map[string]string{"": "openstack_from_env"})
	check("openstack_from_env = true", "")
	w.Apply()
	equal(t, "ok", w.Output("ok"), "false")
	cloud.FailNext(http.StatusForbidden)
	w.Refuses(map[string]string{"host = «": "403"})
	must(c.Attach(t.Context(), secgroups.Attachment{ServerID: "vm", GroupNames: []string{"admin"}}))
	check("openstack_from_env = true", "fail_if_closed = true")
	w.Apply()
	equal(t, "ok", w.Output("ok"), "true")
}
