package cases

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/gophercloud/gophercloud/v2"

	"github.com/latchkey/latchkey/secgroups"
)

// An Env is a case's project, and a client that reaches it through a proxy.
// Its other methods go to Neutron directly, without package secgroups.
type Env struct {
	*testing.T
	Cloud
	Proxy  *Proxy
	Client *secgroups.Client

	newCloud func(*testing.T) Cloud
}

// NewEnv sets up a new project.
func NewEnv(t *testing.T, newCloud func(*testing.T) Cloud) *Env {
	e := &Env{T: t, Cloud: newCloud(t), newCloud: newCloud}
	e.Proxy = NewProxy(t, e.Network.ResourceBase)
	proxied := *e.Network
	proxied.ResourceBase = e.Proxy.URL + "/v2.0/"
	e.Client = secgroups.New(&proxied, secgroups.Options{ProjectID: e.ProjectID})
	return e
}

// Fields is a JSON object.
type Fields = map[string]any

// send may run in a hook, where it must not end the test.
func (e *Env) send(c *gophercloud.ServiceClient, method, path string, body, reply any) {
	e.Helper()
	r, err := c.Request(context.Background(), method, c.ServiceURL(path),
		&gophercloud.RequestOpts{JSONBody: body, JSONResponse: reply, OkCodes: []int{200, 201, 204}})
	if err != nil {
		e.Error(err)
		return
	}
	r.Body.Close()
}

func (e *Env) create(c *gophercloud.ServiceClient, kind string, defaults, f Fields) string {
	e.Helper()
	defaults["project_id"] = e.ProjectID
	maps.Copy(defaults, f)
	var reply map[string]struct{ ID string }
	e.send(c, http.MethodPost, strings.NewReplacer("_", "-", "policy", "policie").Replace(kind)+"s", Fields{kind: defaults}, &reply)
	return reply[kind].ID
}

// AddGroup creates a group, and returns its ID.
func (e *Env) AddGroup(name string) string {
	e.Helper()
	return e.create(e.Network, "security_group", Fields{}, Fields{"name": name})
}

// AddRule creates a rule, for IPv4 ingress unless f says otherwise.
func (e *Env) AddRule(groupID string, f Fields) string {
	e.Helper()
	return e.create(e.Network, "security_group_rule", Fields{"security_group_id": groupID, "direction": "ingress"}, f)
}

// TCP returns the fields of a rule for one port.
func TCP(port int, prefix string) Fields {
	return Fields{"protocol": "tcp", "port_range_min": port, "port_range_max": port, "remote_ip_prefix": prefix}
}

// AddPort creates a port of the server.
func (e *Env) AddPort(serverID string, f Fields) string {
	e.Helper()
	defaults := Fields{"device_id": serverID, "device_owner": "compute:nova"}
	if e.NetworkID != nil {
		defaults["network_id"] = e.NetworkID(e)
	}
	return e.create(e.Network, "port", defaults, f)
}

// SetPortGroups replaces a port's groups.
func (e *Env) SetPortGroups(portID string, groupIDs ...string) {
	e.Helper()
	e.send(e.Network, http.MethodPut, "ports/"+portID, Fields{"port": Fields{"security_groups": append([]string{}, groupIDs...)}}, nil)
}

// PortGroups returns the IDs of a port's groups.
func (e *Env) PortGroups(portID string) []string {
	e.Helper()
	var reply struct {
		Port struct {
			Groups []string `json:"security_groups"`
		}
	}
	e.send(e.Network, http.MethodGet, "ports/"+portID, nil, &reply)
	return reply.Port.Groups
}

// SetQuota sets the project's quotas; -1 lifts one.
func (e *Env) SetQuota(groups, rules int) {
	e.Helper()
	e.send(e.Admin, http.MethodPut, "quotas/"+e.ProjectID, Fields{"quota": Fields{"security_group": groups, "security_group_rule": rules}}, nil)
}

// A Stored is a group as Neutron has it.
type Stored struct {
	ID, Name, Description string
	Stateful              bool
	Tags                  []string
	Rules                 []Fields `json:"security_group_rules"`
}

// Groups returns the project's groups that have exactly this name.
func (e *Env) Groups(name string) (all []Stored) {
	e.Helper()
	for marker := ""; ; {
		var reply struct {
			Groups []Stored `json:"security_groups"`
		}
		e.send(e.Network, http.MethodGet, "security-groups?project_id="+e.ProjectID+marker, nil, &reply)
		all = append(all, reply.Groups...)
		if len(reply.Groups) == 0 || !e.Paged {
			return slices.DeleteFunc(all, func(g Stored) bool { return g.Name != name })
		}
		marker = "&marker=" + all[len(all)-1].ID
	}
}

// Group returns the one group of this name.
func (e *Env) Group(name string) Stored {
	e.Helper()
	groups := e.Groups(name)
	if len(groups) != 1 {
		e.Fatalf("%d groups are named %q, want 1", len(groups), name)
	}
	return groups[0]
}

// Lines prints the rules of one direction as Neutron stores them: family,
// protocol, both port fields and the remote end, with "-" for null.
func (g Stored) Lines(direction string) (lines []string) {
	for _, r := range g.Rules {
		if r["direction"] == direction {
			var remote any
			for _, k := range []string{"remote_ip_prefix", "remote_group_id", "remote_address_group_id"} {
				if r[k] != nil {
					remote = r[k]
				}
			}
			line := fmt.Sprintf("%v %v %v %v %v", r["ethertype"], r["protocol"], r["port_range_min"], r["port_range_max"], remote)
			lines = append(lines, strings.ReplaceAll(line, "<nil>", "-"))
		}
	}
	return lines
}

// Same compares two lists, in any order.
func (e *Env) Same(what string, got []string, want ...string) {
	e.Helper()
	if diff := cmp.Diff(want, got, cmpopts.SortSlices(strings.Compare), cmpopts.EquateEmpty()); diff != "" {
		e.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Prints compares what v prints with the wanted lines.
func (e *Env) Prints(v fmt.Stringer, want ...string) {
	e.Helper()
	if diff := cmp.Diff(want, strings.Split(v.String(), "\n")); diff != "" {
		e.Errorf("printed (-want +got):\n%s", diff)
	}
}

// Rules parses rules.
func Rules(tb testing.TB, texts ...string) (rules []secgroups.Rule) {
	tb.Helper()
	for _, text := range texts {
		r, err := secgroups.ParseRule(text)
		if err != nil {
			tb.Fatalf("%s: %v", text, err)
		}
		rules = append(rules, r)
	}
	return rules
}

// Must ends the test if a call failed.
func (e *Env) Must(c secgroups.Changes, err error) secgroups.Changes {
	e.Helper()
	if err != nil {
		e.Fatalf("%v\nafter: %v", err, c)
	}
	return c
}

// Ensure has to succeed.
func (e *Env) Ensure(groups ...secgroups.Group) secgroups.Changes {
	e.Helper()
	return e.Must(e.Client.Ensure(e.Context(), groups...))
}

// Settled checks that Ensure writes nothing, and says so.
func (e *Env) Settled(groups ...secgroups.Group) {
	e.Helper()
	e.Proxy.Intercept(nil)
	if c := e.Ensure(groups...); !c.Empty() || len(e.Proxy.Writes()) > 0 {
		e.Errorf("Ensure sent %v and reported:\n%v\nwant no changes", e.Proxy.Writes(), c)
	}
}

// Attach has to succeed.
func (e *Env) Attach(serverID string, names ...string) secgroups.Changes {
	e.Helper()
	return e.Must(e.Client.Attach(e.Context(), secgroups.Attachment{ServerID: serverID, GroupNames: names}))
}

// Finds checks one rule on a server with one port: the outcome, and the groups named.
func (e *Env) Finds(serverID, rule string, want secgroups.Outcome, groups ...string) secgroups.Report {
	e.Helper()
	report, err := e.Client.Check(e.Context(), serverID, Rules(e, rule)...)
	if err != nil || len(report.Findings) != 1 || report.Findings[0].Outcome != want {
		e.Fatalf("Check(%s, %s) = %v, %v; want %s", serverID, rule, report, err, want)
	}
	if ok := want == secgroups.Admitted || want == secgroups.Unfiltered; report.OK() != ok {
		e.Errorf("OK() = %v for %v", !ok, report)
	}
	var by []string
	for _, m := range report.Findings[0].By {
		by = append(by, m.Group)
	}
	e.Same("groups named for "+rule, by, groups...)
	return report
}

// As ends the test unless err holds an E.
func As[E error](tb testing.TB, err error) E {
	tb.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		tb.Fatalf("got error %v, want a %T", err, found)
	}
	return found
}

// Is checks that err matches target.
func Is(tb testing.TB, err, target error) {
	tb.Helper()
	if !errors.Is(err, target) {
		tb.Errorf("got error %v, want %v", err, target)
	}
}

func (e *Env) group(name string, rules ...string) secgroups.Group {
	e.Helper()
	return secgroups.Group{Name: name, Rules: Rules(e, rules...)}
}

func (e *Env) pruned(name string, rules ...string) secgroups.Group {
	e.Helper()
	return secgroups.Group{Name: name, Rules: Rules(e, rules...), Prune: true}
}
