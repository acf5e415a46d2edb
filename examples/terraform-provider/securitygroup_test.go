package main_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/internal/testing/tofutest/example"
	"github.com/latchkey/latchkey/secgroups"
)

const groupA, groupB = "latchkey_security_group.a", "latchkey_security_group.b"

func openstack(authURL, password string) string {
	return fmt.Sprintf("openstack_auth_url = %q\nopenstack_user = %q\nopenstack_project = %q\nopenstack_password = %q",
		authURL, neutrontest.Username, neutrontest.ProjectName, password)
}

func cloudProvider(s *neutrontest.Server) string {
	return "provider \"latchkey\" {\n" + openstack(s.AuthURL(), neutrontest.Password) + "\n}"
}

func group(label, name, rules string, more ...string) string {
	return fmt.Sprintf("resource \"latchkey_security_group\" %q {\nname = %q\nrules = %s\n%s\n}", label, name, rules, strings.Join(more, "\n"))
}

func wantRules(t *testing.T, c *secgroups.Client, name string, want ...string) {
	t.Helper()
	equal(t, "the rules of "+name, strings.Join(example.Rules(t, c, name), "; "), strings.Join(want, "; "))
}

func TestSecurityGroup(t *testing.T) {
	w := workspace(t)
	cloud, c := startCloud(t)
	spelled := `["TCP 22 FROM 192.0.2.77/24", "ingress 6 22-22 from 192.0.2.0/24", "icmp from 2001:DB8::1", "any from group nodes ipv4"]`
	canonical := []string{"ingress any from group nodes ipv4", "ingress icmp from 2001:db8::1/128", "ingress tcp 22 from 192.0.2.0/24"}
	byID := group("b", "db", `["tcp 5432 from group-id ${`+groupA+`.id} ipv4"]`)
	w.Configure(cloudProvider(cloud), group("a", "nodes", spelled), byID)
	w.Apply("create "+groupA, "create "+groupB)
	wantRules(t, c, "nodes", canonical...)
	wantRules(t, c, "db", "ingress tcp 5432 from group nodes ipv4")
	id := must(c.Read(t.Context(), "nodes")).ID

	for _, drift := range []secgroups.Group{
		{ID: id, Rules: cases.Rules(t, "tcp 23 from 0.0.0.0/0", "udp 53 to ::/0")},
		{ID: id, Prune: true, Rules: cases.Rules(t, canonical[:2]...)},
		{ID: id, Name: "renamed"},
	} {
		must(c.Ensure(t.Context(), drift))
		w.Apply("update " + groupA)
		wantRules(t, c, "nodes", canonical...)
	}

	must(c.Delete(t.Context(), secgroups.Group{Name: "db"}))
	w.Configure(cloudProvider(cloud), group("a", "workers", `["tcp 443 to ::/0"]`, `description = "the workers"`), byID)
	w.Apply("update "+groupA, "create "+groupB)
	renamed := must(c.Read(t.Context(), id))
	equal(t, "the same group", renamed.Name+": "+renamed.Description, "workers: the workers")
	wantRules(t, c, id, "egress tcp 443 to ::/0")

	// A destroy goes by ID, and so spares another's group of the same name.
	must(c.Ensure(t.Context(), secgroups.Group{ID: id, Name: "moved"}))
	must(c.Ensure(t.Context(), secgroups.Group{Name: "workers"}))
	w.Destroy("-refresh=false")
	for _, gone := range []string{id, "db"} {
		_, err := c.Read(t.Context(), gone)
		equal(t, gone+" is gone", errors.Is(err, secgroups.ErrNotFound), true)
	}
	wantRules(t, c, "workers", "egress any to 0.0.0.0/0", "egress any to ::/0")
}

func TestSecurityGroupImport(t *testing.T) {
	w := workspace(t)
	cloud, c := startCloud(t)
	const rule = `ingress tcp 22 from 192.0.2.0/24 "the office"`
	ids := must(c.Ensure(t.Context(),
		secgroups.Group{Name: "one", Description: "by hand", Rules: cases.Rules(t, rule), PruneEgress: true},
		secgroups.Group{Name: "two"})).GroupIDs
	cloud.ForgetRequests()

	w.Configure(cloudProvider(cloud), group("a", "one", "[]"))
	w.Refuses(map[string]string{"name = «": "import it as " + ids["one"]})
	w.Destroy()

	imports := func(to, id string) string { return fmt.Sprintf("import {\nto = %s\nid = %q\n}", to, id) }
	w.Configure(cloudProvider(cloud),
		group("a", "one", fmt.Sprintf("[%q]", rule)), imports(groupA, "one"), `output "id" { value = `+groupA+`.id }`,
		group("b", "two", `["ANY to 0.0.0.0/0", "any to ::/0"]`), imports(groupB, ids["two"]))
	w.Apply("import "+groupA, "import "+groupB)
	equal(t, "the ID", w.Output("id"), ids["one"])
	equal(t, "writes", fmt.Sprint(cloud.Writes()), "[]")
}

func TestSecurityGroupErrors(t *testing.T) {
	w := workspace(t)
	cloud, c := startCloud(t)
	w.Configure(cloudProvider(cloud),
		group("a", "spaced ", `["tcp 22 from 10/8"]`, fmt.Sprintf("description = %q", strings.Repeat("x", 256))), group("b", "b", `[null]`))
	w.Refuses(map[string]string{"name = «": "space", "description = «": "255", `rules = «["tcp`: "secgroups:", "rules = «[null": "null"})
	equal(t, "writes", fmt.Sprint(cloud.Writes()), "[]")

	// The group of a failed create is in the state, so the next apply can go on.
	w.Configure(cloudProvider(cloud), group("a", "a", `["any from group absent ipv4"]`))
	w.Refuses(map[string]string{"rules = «": `no group named "absent"`})
	w.Configure(cloudProvider(cloud), group("a", "a", `[]`))
	w.Apply("replace " + groupA)

	must(c.Ensure(t.Context(), secgroups.Group{Name: "theirs", Rules: cases.Rules(t, "any from group a ipv4")}))
	w.Configure(cloudProvider(cloud), group("a", "theirs", `[]`))
	w.Refuses(map[string]string{"name = «": "2 groups are named"})
	w.Configure(cloudProvider(cloud))
	w.Refuses(map[string]string{"": "in use"})
}
