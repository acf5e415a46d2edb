package secgroups_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/secgroups"
)

type transportFunc func(*http.Request) string

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(f(r))), Request: r}, nil
}

// scripted returns a client whose every request gets a 200 with the body that answer gives.
func scripted(answer transportFunc) *secgroups.Client {
	network := networkAt("http://neutron.invalid")
	network.HTTPClient.Transport = answer
	c := secgroups.New(network, secgroups.Options{ProjectID: "p"})
	c.SkipPauses(func(time.Duration) {})
	return c
}

func groupWith(rule string) string {
	return `{"security_groups": [{"id": "1", "name": "g", "tenant_id": "p", "created_at": "2021-07-05T10:00:00.123",
		"security_group_rules": [{"id": "r", "direction": "ingress", "ethertype": "IPv4", ` + rule + `}]}]}`
}

// storedForms maps a rule's fields to how it reads, or to "" if it is not understood.
var storedForms = map[string]string{
	`"protocol": "any", "port_range_min": 0, "port_range_max": 65535`:       "any from 0.0.0.0/0",
	`"protocol": "TCP", "port_range_min": 0, "port_range_max": 65535`:       "tcp 1-65535 from 0.0.0.0/0",
	`"protocol": "icmp", "port_range_min": 0, "port_range_max": 65535`:      "icmp from 0.0.0.0/0",
	`"protocol": "icmp", "port_range_min": 8, "port_range_max": -1`:         "icmp type 8 from 0.0.0.0/0",
	`"protocol": 6, "port_range_min": "22", "port_range_max": "22"`:         "tcp 22 from 0.0.0.0/0",
	`"protocol": "", "remote_ip_prefix": "", "remote_group_id": ""`:         "any from 0.0.0.0/0",
	`"direction": "INGRESS", "ethertype": null, "remote_ip_prefix": "::1"`:  "any from ::1/128",
	`"remote_group_id": "1", "remote_ip_prefix": "0.0.0.0/0"`:               "any from group g ipv4",
	`"action": "allow", "description": null, "ethertype": "ipv6"`:           "any from ::/0",
	`"remote_ip_prefix": "10.0.0.0\/8"`:                                     "any from 10.0.0.0/8",
	`"action": "deny"`:                                                      "",
	`"protocol": "quic"`:                                                    "",
	`"protocol": ["tcp", "udp"]`:                                            "",
	`"direction": "both"`:                                                   "",
	`"ethertype": "ARP"`:                                                    "",
	`"ethertype": null`:                                                     "",
	`"remote_ip_prefix": "::/0"`:                                            "",
	`"remote_ip_prefix": "office"`:                                          "",
	`"remote_group_id": "1", "remote_ip_prefix": "10.0.0.0/8"`:              "",
	`"protocol": "tcp", "port_range_min": 22`:                               "",
	`"protocol": "tcp", "port_range_min": 22, "port_range_max": 0`:          "",
	`"protocol": "tcp", "port_range_min": "22,80", "port_range_max": "443"`: "",
	`"protocol": "any", "port_range_min": 22, "port_range_max": 22`:         "",
}

func TestOtherBackEndsForms(t *testing.T) {
	for fields, want := range storedForms {
		c := scripted(func(r *http.Request) string {
			if r.Method != http.MethodGet {
				t.Errorf("%s: sent %s %s", fields, r.Method, r.URL)
			}
			if strings.HasSuffix(r.URL.Path, "ports") {
				return `{"ports": [{"id": "port", "device_id": "vm", "security_groups": ["1", "hidden"]}]}`
			}
			if strings.HasSuffix(r.URL.Path, "rbac-policies") {
				return `{"rbac_policies": []}`
			}
			return groupWith(fields)
		})
		read, err := c.Read(t.Context(), "g")
		if err != nil {
			t.Fatalf("%s: %v", fields, err)
		}
		if want == "" && (len(read.Rules) != 0 || len(read.UnknownRuleIDs) != 1) ||
			want != "" && (len(read.Rules) != 1 || read.Rules[0].String() != "ingress "+want) {
			t.Errorf("%s: read %+v, want %q", fields, read, want)
		}
		done, err := c.Ensure(t.Context(), secgroups.Group{Name: "g", Rules: read.Rules, Prune: true, PruneEgress: true})
		unprunable := want == "" && !strings.Contains(fields, "deny")
		if errors.Is(err, secgroups.ErrNotApplied) != unprunable || (err != nil) != unprunable || !done.Empty() || len(done.Notes) != len(read.UnknownRuleIDs) {
			t.Errorf("%s: Ensure = %v, %v", fields, done, err)
		}
		report, err := c.Check(t.Context(), "vm", secgroups.SSH(office))
		if err != nil || want == "" && report.OK() || len(report.Notes) != 1+len(read.UnknownRuleIDs) {
			t.Errorf("%s: Check = %v, %v", fields, report, err)
		}
	}
}

func TestRepliesThatAreNotNeutrons(t *testing.T) {
	for _, body := range []string{"", "<html>", "{}", `{"security_groups": null}`, `{"security_groups": 1}`, `{"security_groups": [`, `{"security_groups": [{}]}`,
		`{"security_groups": [], "security_groups_links": 1}`, `{"security_groups": [], "security_groups_links": [{"rel": "next", "href": "?page=2"}]}`} {
		c := scripted(func(r *http.Request) string {
			if r.Method != http.MethodGet {
				t.Errorf("%q led to %s %s", body, r.Method, r.URL)
			}
			return body
		})
		if _, err := c.Ensure(t.Context(), sshGroup); err == nil {
			t.Errorf("%q was accepted", body)
		}
	}
}

func TestIgnoredFilters(t *testing.T) {
	c := scripted(func(*http.Request) string {
		return `{"security_groups": [{"id": "1", "name": "g", "project_id": "theirs"}, {"id": "2", "name": "G", "project_id": "p"}],
			"ports": [{"id": "a", "device_id": "other", "project_id": "p"}, {"id": "b", "device_id": "vm", "project_id": "theirs"}]}`
	})
	cases.Is(t, second(c.Read(t.Context(), "g")), secgroups.ErrNotFound)
	cases.Is(t, second(c.Attach(t.Context(), secgroups.Attachment{ServerID: "vm", GroupNames: []string{"G"}})), secgroups.ErrNotFound)
}

func TestCloudThatStoresSomethingElse(t *testing.T) {
	writes := 0
	c := scripted(func(r *http.Request) string {
		if r.Method == http.MethodGet {
			return groupWith(`"protocol": "tcp"`)
		}
		writes++
		return `{"security_group_rules": [{"id": "new", "direction": "ingress", "ethertype": "IPv4", "protocol": "udp"}],
			"security_groups": [{"id": "2", "name": "other"}]}`
	})
	for i, g := range []secgroups.Group{sshGroup, {Name: "new"}} {
		if _, err := c.Ensure(t.Context(), g); err == nil || writes != i+1 {
			t.Errorf("%s: got %v after %d writes, want an error and no further write", g.Name, err, writes)
		}
	}
}

// The cloud's new groups start with SSH and no egress, and its lists lag.
func TestOtherStartingRules(t *testing.T) {
	const ssh = `"protocol": "tcp", "port_range_min": 22, "port_range_max": 22, "remote_ip_prefix": "192.0.2.0/24"`
	var writes []string
	reads := 0
	c := scripted(func(r *http.Request) string {
		if r.Method == http.MethodGet {
			reads++
			if reads <= 4 {
				return `{"security_groups": []}`
			}
			return groupWith(ssh + `}, {"id": "e", "direction": "egress", "ethertype": "IPv6"`)
		}
		writes = append(writes, r.URL.Path)
		if strings.HasSuffix(r.URL.Path, "rules") {
			return `{"security_group_rules": [{"id": "e", "direction": "egress", "ethertype": "IPv6"}]}`
		}
		return groupWith(ssh)
	})
	done, err := c.Ensure(t.Context(), secgroups.Group{Name: "g", Rules: cases.Rules(t, "tcp 22 from 192.0.2.0/24", "any to ::/0")})
	if err != nil || done.String() != "+ group g\n+ g: egress any to ::/0" || len(writes) != 2 {
		t.Errorf("got %v, %v after %v", done, err, writes)
	}
}

func page(id, next string) string {
	return fmt.Sprintf(`{"security_groups": [{"id": %q, "name": %[1]q}], "security_groups_links": [{"rel": "previous", "href": "?marker=0"}%s]}`, id, next)
}

const nextLink = `, {"rel": "next", "href": "http://elsewhere.invalid/?marker=m&limit=1"}`

func TestPagesThatStartAgain(t *testing.T) {
	pages := []string{page("a", nextLink), page("a", nextLink), page("b", "")}
	c := scripted(func(r *http.Request) (body string) {
		if q := r.URL.Query(); r.URL.Host != "neutron.invalid" || q.Get("project_id") != "p" || q.Has("marker") != (len(pages) < 3) {
			t.Errorf("asked for %s", r.URL)
		}
		body, pages = pages[0], pages[1:]
		return body
	})
	if plan, err := c.Plan(t.Context(), secgroups.Group{Name: "a"}, secgroups.Group{Name: "b"}); err != nil || !plan.Empty() {
		t.Errorf("got %v, %v", plan, err)
	}
}

func TestLimits(t *testing.T) {
	for name, body := range map[string]string{
		"endless pages":       page("a", nextLink),
		"endless large pages": page("a", nextLink) + strings.Repeat(" ", 17<<20),
		"size":                strings.Repeat(" ", 33<<20),
		"objects":             `{"security_groups": [` + strings.Repeat("{},", 1<<20) + "{}]}",
		"nulls":               `{"security_groups": [` + strings.Repeat("null,", 1<<20) + "{}]}",
	} {
		var err error
		c := scripted(func(*http.Request) string { return body })
		if mb := allocated(func() { _, err = c.Plan(t.Context(), sshGroup) }); mb > 200 || err == nil || !strings.Contains(err.Error(), "past the limit") {
			t.Errorf("%s: got %v, using %d MB", name, err, mb)
		}
	}
	long := strings.Repeat("x", 16<<20)
	if mb := allocated(func() { cases.Is(t, second(secgroups.ParseRule(long)), secgroups.ErrInvalid) }); mb > 1 {
		t.Errorf("a long rule used %d MB", mb)
	}

	e := newEnv(t)
	e.Proxy.Intercept(func(_ int, w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, `{"NeutronError": {"message": "`)
		_, _ = io.WriteString(w, long)
	})
	var err error
	if mb := allocated(func() { _, err = e.Client.Plan(t.Context(), sshGroup) }); mb > 4 || len(err.Error()) > 200 {
		t.Errorf("a long error used %d MB: %.300v", mb, err)
	}
}

func FuzzReplies(f *testing.F) {
	for fields := range storedForms {
		f.Add(strings.TrimSuffix(groupWith(fields), "}") + `, "ports": [{"id": "a", "device_id": "vm", "security_groups": ["1"]}]}`)
	}
	f.Fuzz(func(t *testing.T, body string) {
		requests := 0
		c := scripted(func(*http.Request) string {
			if requests++; requests > 20 {
				return ""
			}
			return body
		})
		if report, err := c.Check(t.Context(), "vm", cases.Rules(t, "tcp 22 from 10.0.0.1")...); err != nil && report.OK() {
			t.Errorf("OK despite %v", err)
		}
		g, err := c.Read(t.Context(), "g")
		if err != nil {
			return
		}
		// What was read is valid, and would be left alone.
		plan, err := c.Plan(t.Context(), secgroups.Group{ID: g.ID, Rules: g.Rules, Prune: true, PruneEgress: true})
		for _, change := range plan.List {
			if change.Action != secgroups.RemoveCopy {
				t.Errorf("%+v would change: %v, %v", g, plan, err)
			}
		}
	})
}

func TestCheckBesideRulesThatAreNotUnderstood(t *testing.T) {
	const ssh = `"protocol": "tcp", "port_range_min": 22, "port_range_max": 22`
	const open = ssh + `}, {"id": "s", "direction": "ingress", "ethertype": "IPv4", `
	for rules, want := range map[string]secgroups.Outcome{
		open + `"action": "deny"`:                                             secgroups.Unknown,
		open + `"action": "deny", "remote_ip_prefix": "192.0.2.7/32"`:         secgroups.Unknown,
		open + `"action": "deny", "remote_group_id": "1"`:                     secgroups.Unknown,
		open + `"action": "deny", "remote_ip_prefix": "10.0.0.0/8"`:           secgroups.Admitted,
		open + `"action": "deny", "protocol": "udp"`:                          secgroups.Admitted,
		open + `"protocol": "quic"`:                                           secgroups.Admitted,
		`"action": "deny"`:                                                    secgroups.NoRule,
		`"protocol": "tcp", "port_range_min": "22,80"`:                        secgroups.Unknown,
		`"protocol": "tcp", "port_range_min": "22,80", "direction": "egress"`: secgroups.NoRule,
	} {
		c := scripted(func(r *http.Request) string {
			if strings.HasSuffix(r.URL.Path, "ports") {
				return `{"ports": [{"id": "port", "device_id": "vm", "security_groups": ["1"]}]}`
			}
			return groupWith(rules)
		})

		report, err := c.Check(t.Context(), "vm", secgroups.SSH(office))
		if err != nil || report.Findings[0].Outcome != want {
			t.Errorf("%s: got %v, %v; want %s", rules, report, err, want)
		}
	}
}
