package main_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/secgroups"
)

const onPorts = "latchkey_security_group_attachment.p"

func attachToPorts(groups, more string, ports ...string) string {
	return fmt.Sprintf("resource \"latchkey_security_group_attachment\" \"p\" {\nport_ids = [\"%s\"]\nsecurity_group_ids = %s\n%s\n}", strings.Join(ports, `", "`), groups, more)
}

func TestPortsComeAndGoInPlace(t *testing.T) {
	w := workspace(t)
	cloud, c := startCloud(t)
	ports := cloud.AddServer("vm", 3)
	id := must(c.Ensure(t.Context(), secgroups.Group{Name: "g"})).GroupIDs["g"]
	must(c.Attach(t.Context(), secgroups.Attachment{PortIDs: ports[2:], GroupIDs: []string{id}}))
	has := func(want string) {
		t.Helper()
		equal(t, "the ports", fmt.Sprint(cloud.PortGroups(ports[0]), cloud.PortGroups(ports[1]), cloud.PortGroups(ports[2])), want)
	}
	configure := func(ports ...string) {
		w.Configure(cloudProvider(cloud), attachToPorts(`["`+id+`"]`, createFirst, ports...))
	}

	configure(ports[0])
	w.Apply("create " + onPorts)
	w.Run("apply", "-auto-approve", "-replace="+onPorts)
	has("[default g] [default] [default g]")

	cloud.ForgetRequests()
	configure(ports...)
	w.Apply("update " + onPorts)
	has("[default g] [default g] [default g]")
	equal(t, "a running port was written", slices.Contains(cloud.Writes(), "PUT /v2.0/ports/"+ports[0]), false)

	configure(ports[0], ports[2])
	w.Apply("update " + onPorts)
	has("[default g] [default] [default g]")

	w.Destroy()
	has("[default] [default] [default g]")
	equal(t, "tags left", len(must(c.Read(t.Context(), id)).Tags), 0)
}

func TestOneOfSeveralGroupsGoes(t *testing.T) {
	for _, lifecycle := range []string{"", createFirst} {
		t.Run(lifecycle, func(t *testing.T) {
			w := workspace(t)
			cloud, c := startCloud(t)
			port := cloud.AddPort("vm", "", "")
			configure := func(names string) {
				w.Configure(cloudProvider(cloud), attachToPorts("[for g in latchkey_security_group.each : g.id]", lifecycle, port),
					"resource \"latchkey_security_group\" \"each\" {\nfor_each = toset("+names+")\nname = each.key\nrules = []\n}")
			}
			configure(`["a", "b"]`)
			w.Run("apply", "-auto-approve")

			cloud.ForgetRequests()
			configure(`["a"]`)
			w.Run("apply", "-auto-approve")
			w.Plan()
			wantGone(t, c, "b")
			equal(t, "the port", fmt.Sprint(cloud.PortGroups(port)), "[a default]")
			equal(t, "writes to the port", strings.Count(fmt.Sprint(cloud.Writes()), "ports/"), 1)

			w.Destroy()
			equal(t, "the port", fmt.Sprint(cloud.PortGroups(port)), "[default]")
		})
	}
}

func TestAnApplyRemovesOnlyWhatItsPlanShowed(t *testing.T) {
	w := workspace(t)
	cloud, c := startCloud(t)
	configure := func(description string) {
		w.Configure(cloudProvider(cloud), group("a", "a", "[]", description), groupSet("b = {\nrules = []\n"+description+"\n}"))
	}
	configure("")
	w.Apply("create "+groupA, "create "+allGroups)

	configure(`description = "new"`)
	w.Plan("update "+groupA, "update "+allGroups)
	late := cases.Rules(t, "tcp 23 from 0.0.0.0/0")
	must(c.Ensure(t.Context(), secgroups.Group{Name: "a", Rules: late}, secgroups.Group{Name: "b", Rules: late}))
	w.Run("apply", "saved.plan")
	wantRules(t, c, "a", "ingress tcp 23 from 0.0.0.0/0")
	wantRules(t, c, "b", "ingress tcp 23 from 0.0.0.0/0")

	w.Apply("update "+groupA, "update "+allGroups)
	wantRules(t, c, "a")
	wantRules(t, c, "b")
}

func TestARefusedDestroyChangesNothing(t *testing.T) {
	w := workspace(t)
	cloud, c := startCloud(t)
	must(c.Ensure(t.Context(), secgroups.Group{Name: "jump"}))
	w.Configure(cloudProvider(cloud), group("a", "a", `["tcp 22 from group jump ipv4"]`))
	w.Apply("create " + groupA)
	must(c.Ensure(t.Context(), secgroups.Group{Name: "theirs", Rules: cases.Rules(t, "any from group a ipv4")}))

	cloud.ForgetRequests()
	w.Configure(cloudProvider(cloud))
	w.Refuses(map[string]string{"": "in use"})
	equal(t, "writes", fmt.Sprint(cloud.Writes()), "[]")
}

func TestAGroupThatOthersAlsoWrite(t *testing.T) {
	w := workspace(t)
	cloud, c := startCloud(t)
	const theirs, ssh, web = "tcp 23 from 0.0.0.0/0", "tcp 22 from 10.0.0.0/8", "tcp 80 from 10.0.0.0/8"
	configure := func(rule string, more ...string) {
		w.Configure(cloudProvider(cloud), group("a", "a", `["`+rule+`"]`, more...))
	}
	tags := func(want string) {
		t.Helper()
		equal(t, "the tags", fmt.Sprint(must(c.Read(t.Context(), "a")).Tags), want)
	}

	configure(ssh, `tags = ["old"]`)
	w.Apply("create " + groupA)
	must(c.Ensure(t.Context(), secgroups.Group{Name: "a", Rules: cases.Rules(t, theirs), Tags: []string{"theirs"}}))

	configure(web, "exclusive = false", `tags = ["new"]`)
	w.Apply("update " + groupA)
	wantRules(t, c, "a", "ingress "+theirs, "ingress "+web)
	tags("[new theirs]")

	must(c.Ensure(t.Context(), secgroups.Group{Name: "a", Remove: cases.Rules(t, web), RemoveTags: []string{"new"}}))
	w.Apply("update " + groupA)
	tags("[new theirs]")
	configure(ssh, "exclusive = false")
	w.Apply("update " + groupA)
	wantRules(t, c, "a", "ingress "+ssh, "ingress "+theirs)

	configure(ssh)
	w.Apply("update " + groupA)
	wantRules(t, c, "a", "ingress "+ssh)
}

func TestAnImportShowsOnlyRealDifferences(t *testing.T) {
	w := workspace(t)
	cloud, c := startCloud(t)
	rules := cases.Rules(t, "tcp 22 from 192.0.2.0/24", "any from group jump ipv4")
	ids := must(c.Ensure(t.Context(), secgroups.Group{Name: "jump"},
		secgroups.Group{Name: "a", Rules: rules, PruneEgress: true, Tags: []string{"t"}},
		secgroups.Group{Name: "b", Rules: rules, PruneEgress: true, Description: "by hand"},
		secgroups.Group{Name: "c", Rules: rules, PruneEgress: true})).GroupIDs
	imports := func(to, id string) string { return fmt.Sprintf("import {\nto = %s\nid = %q\n}", to, id) }

	w.Configure(cloudProvider(cloud), imports(groupA, "a"), imports(allGroups, "b"), imports(groupB, "c"),
		group("a", "a", `["TCP 22 from 192.0.2.7/24", "ingress any from group-id `+ids["jump"]+` ipv4"]`, `tags = ["t"]`),
		groupSet(`b = { rules = ["tcp 22 from 192.0.2.0/24", "ingress any from group jump ipv4"] }`),
		group("b", "c", `["tcp 22 from 192.0.2.0/24", "udp 53 from 192.0.2.0/24"]`))
	w.Plan("import "+groupA, "import "+allGroups, "update "+groupB)

	var changed []string
	for line := range strings.Lines(string(w.Raw("show", "-no-color", "saved.plan"))) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, `+ "`) || strings.HasPrefix(line, `- "`) {
			changed = append(changed, line)
		}
	}
	equal(t, "the changed rules", strings.Join(changed, " "), `- "any from group jump ipv4", + "udp 53 from 192.0.2.0/24",`)
}

func TestARuleErrorNamesItsGroup(t *testing.T) {
	w := workspace(t)
	cloud, _ := startCloud(t)
	w.Configure(cloudProvider(cloud), groupSet(`web = { rules = ["tcp 80 from 10/8"] }`), group("a", "db", `["tcp from ::/0"]`))
	w.Refuses(map[string]string{`"all"`: `group "web": rule "tcp 80 from 10/8"`, "::/0": `group "db": rule "tcp from ::/0"`})

	w.Configure(cloudProvider(cloud), groupSet(`web = { rules = ["any from group absent ipv4"] }`))
	w.Refuses(map[string]string{"groups": "group web: rule 1 (ingress any from group absent ipv4)"})
}
