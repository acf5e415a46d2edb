package cases

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/latchkey/latchkey/secgroups"
)

// These cases start from a project that others write to as well.

func (e *Env) says(text string, parts ...string) {
	e.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			e.Errorf("got %q, want %q in it", text, part)
		}
	}
}

// AdministratorsRule needs a client that is only a member. Neutron answers its
// removal of the rule with 404, and keeps the rule.
func AdministratorsRule(e *Env) {
	id := e.Ensure(e.group("g", ssh, "tcp 80 from 0.0.0.0/0")).GroupIDs["g"]
	theirs := e.create(e.Admin, "security_group_rule", TCP(22, "0.0.0.0/0"),
		Fields{"security_group_id": id, "direction": "ingress", "project_id": "the-administrators"})

	done, err := e.Client.Ensure(e.Context(), e.pruned("g", ssh))
	Is(e, err, secgroups.ErrNotApplied)
	e.says(fmt.Sprint(err), theirs, "tcp 22 from 0.0.0.0/0", "the removal had no effect")
	e.Prints(done, "- g: ingress tcp 80 from 0.0.0.0/0")
	e.Same("rules", e.Group("g").Lines("ingress"), "IPv4 tcp 22 22 0.0.0.0/0", "IPv4 tcp 22 22 192.0.2.0/24")
}

// answerWrites makes the proxy answer each write by itself, so that none takes effect.
func (e *Env) answerWrites(status int, errorType string) {
	e.Proxy.Intercept(func(_ int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodGet {
			forward.ServeHTTP(w, r)
			return
		}

		w.WriteHeader(status)
		fmt.Fprintf(w, `{"NeutronError": {"type": %q}}`, errorType)
	})
}

func ineffectiveWrites(e *Env) {
	ids := e.Ensure(e.group("g", ssh), e.group("idle")).GroupIDs
	port := e.AddPort("vm", Fields{"security_groups": []string{ids["g"]}})
	refused := func(done secgroups.Changes, err error) {
		e.Helper()
		Is(e, err, secgroups.ErrNotApplied)
		if !done.Empty() {
			e.Errorf("reported %v", done)
		}
	}

	e.answerWrites(http.StatusOK, "")
	for _, g := range []secgroups.Group{e.pruned("g"), {Name: "g", Description: "d"}, {Name: "g", Tags: []string{"t"}}} {
		refused(e.Client.Ensure(e.Context(), g))
	}
	refused(e.Client.Delete(e.Context(), e.group("idle")))

	e.answerWrites(http.StatusForbidden, "PolicyNotAuthorized")
	refused(e.Client.Ensure(e.Context(), e.pruned("g")))

	e.answerWrites(http.StatusNotFound, "SecurityGroupNotFound")
	refused(e.Client.Delete(e.Context(), e.group("idle")))

	e.answerWrites(http.StatusNotFound, "PortNotFound")
	refused(e.Client.Detach(e.Context(), secgroups.Attachment{ServerID: "vm", GroupNames: []string{"g"}}))

	e.Proxy.Intercept(nil)
	refused(e.Client.Detach(e.Context(), secgroups.Attachment{ServerID: "another", PortIDs: []string{port}, GroupNames: []string{"g"}}))
}

func undoneMeanwhile(e *Env) {
	id := e.AddGroup("g")
	e.Proxy.Before("POST security-group-rules", func() { e.AddRule(id, TCP(23, "0.0.0.0/0")) })

	e.Prints(e.Ensure(e.pruned("g", ssh)), "+ g: ingress "+ssh, "- g: ingress tcp 23 from 0.0.0.0/0")
	e.Same("rules", e.Group("g").Lines("ingress"), "IPv4 tcp 22 22 192.0.2.0/24")
}

func removeListed(e *Env) {
	g := e.group("g", ssh, "tcp 80 from 0.0.0.0/0", "any from group g ipv4")
	g.Tags = []string{"old", "theirs"}
	e.AddRule(e.Ensure(g).GroupIDs["g"], TCP(443, "0.0.0.0/0"))

	g = e.group("g", ssh)
	g.Remove = Rules(e, ssh, "6 80 from 0.0.0.0/0", "any from group g ipv4", "any from group gone ipv4")
	g.Tags = []string{"new"}
	g.RemoveTags = []string{"old", "new", "absent"}
	e.Prints(e.Ensure(g), "- g: tag old", "+ g: tag new", "- g: ingress any from group g ipv4", "- g: ingress tcp 80 from 0.0.0.0/0")
	e.Same("rules", e.Group("g").Lines("ingress"), "IPv4 tcp 22 22 192.0.2.0/24", "IPv4 tcp 443 443 0.0.0.0/0")
	e.Same("tags", e.Group("g").Tags, "new", "theirs")
	e.Settled(g)

	e.Ensure(secgroups.Group{Name: "g", RemoveTags: []string{"new", "theirs"}})
	e.Same("tags", e.Group("g").Tags)

	narrow := secgroups.Group{Name: "g", Remove: Rules(e, "tcp 443 from 192.0.2.7/32")}
	if notes := e.Ensure(narrow).Notes; len(notes) != 1 || !strings.Contains(notes[0], "tcp 443 from 0.0.0.0/0") {
		e.Errorf("the notes are %q", notes)
	}

	narrow.Name = "mistyped"
	if _, err := e.Client.Ensure(e.Context(), narrow); !errors.Is(err, secgroups.ErrNotFound) {
		e.Errorf("removing from a group that does not exist gave %v", err)
	}
}

func mustBeNew(e *Env) {
	fresh := func(name string) secgroups.Group {
		g := e.pruned(name, ssh)
		g.MustBeNew = true
		return g
	}
	e.Prints(e.Ensure(fresh("g")), "+ group g", "+ g: ingress "+ssh)

	e.Proxy.Intercept(nil)
	_, err := e.Client.Plan(e.Context(), fresh("other"), fresh("g"))
	Is(e, err, secgroups.ErrExists)
	_, err = e.Client.Ensure(e.Context(), fresh("other"), fresh("g"))
	Is(e, err, secgroups.ErrExists)
	e.Same("writes", e.Proxy.Writes())

	e.Proxy.Before("POST", func() { e.AddGroup("raced") })
	_, err = e.Client.Ensure(e.Context(), fresh("raced"))
	Is(e, err, secgroups.ErrExists)
	e.Same("the rival's rules", e.Group("raced").Lines("ingress"))
}

func checkUnfilteredPorts(e *Env) {
	e.AddPort("sriov", Fields{"binding:vnic_type": "direct"})
	e.AddPort("router", Fields{"device_owner": "network:test"})
	e.AddPort("metal", Fields{"binding:vnic_type": "baremetal"})

	e.says(e.Finds("sriov", ssh, secgroups.Unfiltered).String(), "SR-IOV")
	e.Finds("router", ssh, secgroups.Unfiltered)
	e.says(e.Finds("metal", ssh, secgroups.Unknown).String(), "baremetal")
}

func checkUnknown(e *Env) {
	ids := e.Ensure(e.group("jump"), e.group("g", "tcp 22 from group jump ipv4", "0 from 198.51.100.0/24")).GroupIDs
	e.AddPort("jump", Fields{"security_groups": []string{ids["jump"]}, "fixed_ips": fixedIP("10.9.0.7")})
	e.AddPort("vm", Fields{"security_groups": []string{ids["g"]}, "fixed_ips": fixedIP("10.9.0.8")})

	e.says(e.Finds("vm", "tcp 22 from 198.51.100.1", secgroups.Unknown, "g").String(), "protocol 0")
	e.says(e.Finds("vm", "icmp type 135 from 2001:db8::1", secgroups.Unknown).String(), "neighbour discovery")
	e.Finds("vm", "tcp 22 from 10.9.0.9", secgroups.NoRule)

	e.create(e.Network, "rbac_policy", Fields{"object_type": "security_group", "object_id": ids["jump"], "action": "access_as_shared", "target_tenant": "another"}, nil)
	e.says(e.Finds("vm", "tcp 22 from 10.9.0.9", secgroups.Unknown, "g").String(), "shared")
	e.Finds("vm", "tcp 22 from 10.9.0.7", secgroups.Admitted, "g")
	e.Finds("vm", "tcp 23 from 10.9.0.9", secgroups.NoRule)
}

func statelessOnStatefulPort(e *Env) {
	g := e.group("stateless", ssh)
	g.Stateless = true
	e.Ensure(g)
	e.AddPort("vm", nil)
	e.AddPort("bare", Fields{"security_groups": []string{}})

	_, err := e.Client.Attach(e.Context(), secgroups.Attachment{ServerID: "vm", GroupNames: []string{"stateless"}, DryRun: true})
	Is(e, err, secgroups.ErrInvalid)
	e.Finds("vm", ssh, secgroups.NoRule)

	e.Must(e.Client.Attach(e.Context(), secgroups.Attachment{ServerID: "bare", GroupNames: []string{"stateless"}, DryRun: true}))
	e.Finds("bare", ssh, secgroups.NotAttached, "stateless")
}
