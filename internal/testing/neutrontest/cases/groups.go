package cases

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/secgroups"
)

const noSuchID = "00000000-0000-4000-8000-000000000000"

func groupAttributes(e *Env) {
	g := secgroups.Group{Name: "a&b=c é/?#", Description: "first", Stateless: true, Tags: []string{"k8s.io/cluster=é.json", "a b"}}
	id := e.Ensure(g).GroupIDs[g.Name]
	have := e.Group(g.Name)
	if have.ID != id || have.Stateful || have.Description != "first" {
		e.Errorf("Neutron has %+v", have)
	}
	e.Same("tags", have.Tags, g.Tags...)
	e.Settled(g)
	e.Settled(secgroups.Group{ID: id})

	change := secgroups.Group{ID: id, Name: "b", Description: "second", Tags: []string{"more"}, Rules: Rules(e, "any from group b ipv4")}
	e.Prints(e.Ensure(change), `~ group b: renamed from "a&b=c é/?#", description "second"`, "+ b: tag more", "+ b: ingress any from group b ipv4")
	e.Settled(change)
	read, err := e.Client.Read(e.Context(), "b")
	if err != nil || read.ID != id || !read.Stateless || read.Description != "second" {
		e.Errorf("Read = %+v, %v", read, err)
	}
	e.Same("tags", read.Tags, append(g.Tags, "more")...)

	e.Proxy.Intercept(nil)
	for _, clash := range []secgroups.Group{{ID: id, Tags: []string{"More"}}, {ID: id, Tags: []string{"more "}}, {Name: "new", Tags: []string{"a", "A"}}} {
		_, err = e.Client.Ensure(e.Context(), clash)
		Is(e, err, secgroups.ErrInvalid)
	}
	e.Same("writes of tags that MariaDB takes for equal", e.Proxy.Writes())

	busy := e.AddGroup("busy")
	_, err = e.Client.Ensure(e.Context(), secgroups.Group{ID: id, Name: "busy"})
	e.Same("IDs", As[*secgroups.DuplicateError](e, err).IDs, id, busy)
	_, err = e.Client.Ensure(e.Context(), secgroups.Group{ID: busy}, secgroups.Group{Name: "busy"})
	Is(e, err, secgroups.ErrInvalid)

	port := e.AddPort("vm", Fields{"security_groups": []string{busy}})
	_, err = e.Client.Ensure(e.Context(), secgroups.Group{Name: "busy", Stateless: true})
	if got := As[*secgroups.APIError](e, err); got.Type != "SecurityGroupInUse" || got.StatusCode != http.StatusConflict {
		e.Errorf("got %v", err)
	}
	e.SetPortGroups(port)
	e.Prints(e.Ensure(secgroups.Group{Name: "busy", Stateless: true}), "~ group busy: stateless")
	if e.Group("busy").Stateful {
		e.Error("the group is still stateful")
	}
}

func exactNames(e *Env) {
	e.AddGroup("Web")
	e.AddGroup("web ")
	twins := []string{e.AddGroup("twin"), e.AddGroup("twin")}
	e.Prints(e.Ensure(e.group("web", ssh)), "+ group web", "+ web: ingress "+ssh)
	e.Same("rules of Web", e.Group("Web").Lines("ingress"))

	e.Proxy.Intercept(nil)
	_, ensureErr := e.Client.Ensure(e.Context(), e.group("new"), e.group("twin", ssh))
	_, remoteErr := e.Client.Ensure(e.Context(), e.group("new", "any from group twin ipv4"))
	_, readErr := e.Client.Read(e.Context(), "twin")
	_, deleteErr := e.Client.Delete(e.Context(), e.group("twin"))
	_, attachErr := e.Client.Attach(e.Context(), secgroups.Attachment{ServerID: "vm", GroupNames: []string{"twin"}})
	for _, err := range []error{ensureErr, remoteErr, readErr, deleteErr, attachErr} {
		e.Same("IDs", As[*secgroups.DuplicateError](e, err).IDs, twins...)
		if !strings.Contains(err.Error(), twins[0]) {
			e.Errorf("%v lacks the IDs", err)
		}
	}
	_, err := e.Client.Ensure(e.Context(), e.group("new", "any from group WEB ipv4"))
	Is(e, err, secgroups.ErrNotFound)
	_, err = e.Client.Ensure(e.Context(), secgroups.Group{ID: noSuchID, Name: "new"})
	Is(e, err, secgroups.ErrNotFound)
	_, err = e.Client.Read(e.Context(), noSuchID)
	Is(e, err, secgroups.ErrNotFound)
	e.Same("writes", e.Proxy.Writes())

	// An ID picks one twin, and a remote twin reads back by ID.
	e.Ensure(secgroups.Group{ID: twins[0], Rules: Rules(e, "any from group twin ipv4", "any from group-id "+twins[1]+" ipv4")})
	read, err := e.Client.Read(e.Context(), twins[0])
	if err != nil || len(read.Rules) != 4 || read.Rules[0].GroupID == "" || read.Rules[1].GroupID == "" {
		e.Errorf("Read = %v, %v", read, err)
	}
	read.Prune = true
	e.Settled(read)
}

func manyNames(e *Env) {
	var groups []secgroups.Group
	for i := range 60 {
		groups = append(groups, e.group(fmt.Sprintf("%03d%s", i, strings.Repeat("n", 200))))
	}
	e.AddGroup(groups[0].Name)
	e.AddGroup(groups[59].Name)
	if c := e.Must(e.Client.Plan(e.Context(), groups...)); len(c.List) != 58 || len(c.GroupIDs) != 2 {
		e.Errorf("planned %d changes and found %d groups, want 58 and 2", len(c.List), len(c.GroupIDs))
	}
	if got := e.Proxy.Requests(); !e.Paged && len(got) != 2 {
		e.Errorf("sent %v, want 2 batches", got)
	}
}

func (e *Env) otherProject() *Env {
	return NewEnv(e.T, func(*testing.T) Cloud {
		return Cloud{Network: e.Admin, ProjectID: "x" + e.ProjectID, Paged: e.Paged}
	})
}

// Only an administrator sees another project's rules.
func foreignReferrer(e *Env) {
	other := e.otherProject()
	theirs := other.AddGroup("theirs")
	other.AddRule(theirs, Fields{"remote_group_id": e.AddGroup("g")})
	_, err := e.Client.Delete(e.Context(), e.group("g"))
	e.Same("groups", As[*secgroups.InUseError](e, err).Groups, theirs)
}

func otherProjects(e *Env) {
	other := e.otherProject()
	theirs := other.AddGroup("g")
	other.AddRule(theirs, TCP(80, "0.0.0.0/0"))

	e.Prints(e.Ensure(e.pruned("g", ssh)), "+ group g", "+ g: ingress "+ssh)
	_, err := e.Client.Ensure(e.Context(), secgroups.Group{ID: theirs, Prune: true})
	Is(e, err, secgroups.ErrNotFound)
	_, err = e.Client.Read(e.Context(), theirs)
	Is(e, err, secgroups.ErrNotFound)
	e.AddPort("vm", nil)
	_, err = e.Client.Attach(e.Context(), secgroups.Attachment{ServerID: "vm", GroupIDs: []string{theirs}})
	Is(e, err, secgroups.ErrNotFound)
	other.Finds("vm", ssh, secgroups.NoPorts)
	for _, r := range e.Group("g").Rules {
		if r["project_id"] != e.ProjectID {
			e.Errorf("rule %v is not the project's", r)
		}
	}
	e.Prints(e.Must(e.Client.Delete(e.Context(), secgroups.Group{ID: theirs}, e.group("g"))), "- group g")
	e.Same("their rules", other.Group("g").Lines("ingress"), "IPv4 tcp 80 80 0.0.0.0/0")
}

func deleteGroups(e *Env) {
	a, b := e.group("a", "any from group a ipv4", "any from group b ipv4"), e.group("b", "any from group a ipv4")
	ids := e.Ensure(a, b, e.group("free")).GroupIDs
	port := e.AddPort("vm", Fields{"name": "eth0", "security_groups": []string{ids["a"]}})

	e.Proxy.Intercept(nil)
	_, err := e.Client.Delete(e.Context(), e.group("free"), a)
	inUse := As[*secgroups.InUseError](e, err)
	e.Same("ports", inUse.Ports, port+` "eth0" of server vm`)
	e.Same("groups", inUse.Groups, "b")
	if !strings.Contains(err.Error(), port) || !strings.Contains(err.Error(), "in group b") {
		e.Errorf("%v lacks the names", err)
	}
	if _, err := e.Client.Delete(e.Context(), e.group("default")); err == nil {
		e.Error("the default group was deleted")
	}
	e.Same("writes", e.Proxy.Writes())

	e.Proxy.Before("DELETE", func() { e.SetPortGroups(port, ids["free"]) })
	_, err = e.Client.Delete(e.Context(), e.group("free"))
	if got := As[*secgroups.InUseError](e, err); got.ID != ids["free"] {
		e.Errorf("got %v", got)
	}

	e.Prints(e.Must(e.Client.Delete(e.Context(), a, secgroups.Group{ID: ids["b"]}, b)), "- group a", "- group b")
	if left := append(e.Groups("a"), e.Groups("b")...); len(left) != 0 {
		e.Errorf("%v are left", left)
	}
	e.Proxy.Intercept(nil)
	e.Prints(e.Must(e.Client.Delete(e.Context(), a, secgroups.Group{ID: ids["b"]})), "no changes")
	e.Same("writes", e.Proxy.Writes())
}

func twinGroup(e *Env) {
	e.Proxy.Before("POST security-groups", func() { e.AddGroup("g") })
	done := e.Ensure(e.group("g", ssh))
	e.Prints(done, "+ g: ingress "+ssh)
	have := e.Group("g")
	e.Same("rules", have.Lines("ingress"), "IPv4 tcp 22 22 192.0.2.0/24")
	e.Same("ID", []string{done.GroupIDs["g"]}, have.ID)
}
