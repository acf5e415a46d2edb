package secgroups_test

import (
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/internal/testing/savedforms"
	"github.com/latchkey/latchkey/secgroups"
)

func wantInvalid(t *testing.T, input any, err error, cause string) {
	t.Helper()
	if !errors.Is(err, secgroups.ErrInvalid) || !strings.HasPrefix(err.Error(), "secgroups: ") || !strings.Contains(err.Error(), cause) {
		t.Errorf("%.80q: got %v, want ErrInvalid about %q", input, err, cause)
	}
}

func TestParseSource(t *testing.T) {
	for input, want := range map[string]string{
		"5.6.7.8": "5.6.7.8/32", " 10.0.0.0/8\t": "10.0.0.0/8", "\u00a010.0.0.5/24": "10.0.0.0/24", "0.0.0.0/0": "0.0.0.0/0",
		"2001:DB8:0:0::1": "2001:db8::1/128", "0::0/0": "::/0", "0.0.0.0/32": "0.0.0.0/32",
	} {
		if got, err := secgroups.ParseSource(input); err != nil || got.String() != want {
			t.Errorf("%q: got %v, %v; want %s", input, got, err, want)
		}
	}
	for input, cause := range map[string]string{
		"0.0.0.0": "0.0.0.0 is ambiguous", " :: ": "everyone is ::/0", "": "empty", "10/8": "in full", "10.1": "in full",
		"010.0.0.1": "leading zeros", "10.0.0.0/08": "0 to 32", "10.0.0.0/33": "0 to 32", "10.0.0.0/": "0 to 32", "10.0.0.0/+8": "0 to 32",
		"10.0.0.0/255.0.0.0": "netmask", "fe80::1%eth0": "zone", "::ffff:10.0.0.1": "IPv4-mapped", "10.0.0.1, 10.0.0.2": "one address",
		"example.com": "not an address", strings.Repeat("1", 9000): "longer than",
	} {
		_, err := secgroups.ParseSource(input)
		wantInvalid(t, input, err, cause)
	}
}

// Printed rules end up in Terraform state, so they have to stay as they are.
func goldenRules(tb testing.TB) (rows [][2]string) {
	data, err := os.ReadFile("testdata/rules.golden")
	if err != nil {
		tb.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		typed, printed, _ := strings.Cut(strings.TrimSpace(line), " => ")
		rows = append(rows, [2]string{typed, printed})
	}
	return rows
}

func TestGoldenRules(t *testing.T) {
	for _, row := range goldenRules(t) {
		for _, input := range row {
			if r, err := secgroups.ParseRule(input); err != nil || r.String() != row[1] {
				t.Errorf("%s: got %v, %v; want %s", input, r, err, row[1])
			}
		}
	}
}

func TestParseRuleRefusals(t *testing.T) {
	for input, cause := range map[string]string{
		"": "reads like", "tcp 22": "reads like", "ingress tcp 22 to ::/0": "reads like", "egress tcp 22 from ::/0": "reads like",
		"tcp from ::/0": "1-65535 is every port", "tcp 0 from ::/0": "no port 0", "tcp 22-0 from ::/0": "no port 0",
		"tcp 90-80 from ::/0": "rising", "tcp 65536 from ::/0": "within", "tcp 022 from ::/0": "decimal", "tcp 80,443 from ::/0": "decimal",
		"icmp 0-255 from ::/0": "type N", "icmp 8 from ::/0": "no ports", "icmp code 0 from ::/0": "needs a type",
		"icmp type 256 from ::/0": "0-255", "icmp type -1 from ::/0": "decimal", "tcp 1 type 8 from ::/0": "only ICMP",
		"any 22 from ::/0": "no ports", "256 from ::/0": "protocol", "06 1 from ::/0": "protocol", "ssh from ::/0": "protocol",
		"58 from 10.0.0.0/8": "IPv4", "any from 0.0.0.0": "ambiguous", "any from": "empty", "any from group g": "family",
		`any from group "" ipv4`: "no prefix or group", "any from ::/0 ipv4": "family", "any from ::/0 ::1": "may follow",
		`any from ::/0 "open`: "quote", `any from ::/0 "\xff"`: "UTF-8", "any from ::/0\nany from ::1": "may follow",
		`any from ::/0 "` + strings.Repeat("é", 256) + `"`: "255",
	} {
		_, err := secgroups.ParseRule(input)
		wantInvalid(t, input, err, cause)
	}
}

func TestSavedForms(t *testing.T) {
	const rule = `ingress tcp 22 from 192.0.2.0/24 "été"`
	for form, data := range savedforms.Of(rule + "\n") {
		if r, err := secgroups.ParseRule(string(data)); err != nil || r.String() != rule {
			t.Errorf("%s: got %v, %v", form, r, err)
		}
	}
	for form, data := range savedforms.Of("192.0.2.0/24\n") {
		if p, err := secgroups.ParseSource(string(data)); err != nil || p != office {
			t.Errorf("%s: got %v, %v", form, p, err)
		}
	}
}

func TestEqual(t *testing.T) {
	// Rules are equal within a row, and to none in another.
	rows := [][]secgroups.Rule{
		append(cases.Rules(t, `6 22-22 from 192.0.2.9/24 "x"`), secgroups.SSH(office), secgroups.SSH(netip.MustParsePrefix("192.0.2.1/24")),
			secgroups.Rule{Protocol: "TCP", Port: 22, Prefix: office, Family: secgroups.IPv4}),
		{secgroups.UDP(office, 22, 22)},
		{secgroups.TCP(office, 22, 23)},
		{secgroups.ICMP(office)},
		append(cases.Rules(t, "1 type 8 from 192.0.2.0/24"), secgroups.Ping(office)),
		append(cases.Rules(t, "icmpv6 type 128 from ::/0", "1 type 128 from ::/0"), secgroups.Ping(netip.MustParsePrefix("::/0"))),
		cases.Rules(t, "ip from ::/0", "0 from ::/0"),
	}
	for _, r := range cases.Rules(t, "tcp 22 to 192.0.2.0/24", "icmp type 0 from 192.0.2.0/24", "icmp type 0 code 0 from 192.0.2.0/24",
		"icmp type 8 code 0 from 192.0.2.0/24", "any from ::/0", "hopopt from ::/0", "any from 0.0.0.0/0",
		"any from group x ipv4", "any from group x ipv6", "any from group-id x ipv4", "any from address-group x ipv4") {
		rows = append(rows, []secgroups.Rule{r})
	}
	for i, row := range rows {
		for j, other := range rows {
			for _, r := range row {
				if r.Equal(other[0]) != (i == j) {
					t.Errorf("(%v).Equal(%v) = %v", r, other[0], i != j)
				}
			}
		}
	}
	if secgroups.SSH(netip.Prefix{}).Equal(secgroups.SSH(netip.MustParsePrefix("0.0.0.0/0"))) {
		t.Error("a zero prefix equals everyone")
	}
}

func TestRuleAsJSON(t *testing.T) {
	var rules []secgroups.Rule
	if err := json.Unmarshal([]byte(`["TCP 22 from 192.0.2.1/24"]`), &rules); err != nil {
		t.Fatal(err)
	}
	if got, err := json.Marshal(rules); err != nil || string(got) != `["ingress tcp 22 from 192.0.2.0/24"]` {
		t.Errorf("got %s, %v", got, err)
	}
	cases.Is(t, json.Unmarshal([]byte(`["tcp 22"]`), &rules), secgroups.ErrInvalid)
	_, err := json.Marshal(secgroups.Rule{})
	cases.Is(t, err, secgroups.ErrInvalid)
	if _, err := json.Marshal(secgroups.Change{Action: secgroups.CreateGroup}); err != nil {
		t.Errorf("a change without a rule: %v", err)
	}
}

func TestInvalidInputSendsNothing(t *testing.T) {
	e := newEnv(t)
	for cause, r := range map[string]secgroups.Rule{
		"no prefix or group": secgroups.SSH(netip.Prefix{}),
		"not valid":          secgroups.ICMP(netip.PrefixFrom(office.Addr(), 33)),
		"needs a port":       secgroups.TCP(office, 0, 0),
		"protocol":           {Prefix: office},
		"one remote end":     {Protocol: "any", Prefix: office, Group: "g"},
		"0-255":              {Protocol: "icmp", ICMPType: new(-1), Prefix: office},
		"remote group":       {Protocol: "any", Group: "\xff", Family: secgroups.IPv4},
	} {
		g := secgroups.Group{Name: "g", Rules: []secgroups.Rule{secgroups.SSH(office), r}}
		_, err := e.Client.Ensure(t.Context(), secgroups.Group{Name: "fine"}, g)
		wantInvalid(t, r, err, cause)
		_, err = e.Client.Plan(t.Context(), g)
		wantInvalid(t, r, err, "group g: rule 2: ")
		_, err = e.Client.Check(t.Context(), "vm", r)
		wantInvalid(t, r, err, cause)
	}
	long := strings.Repeat("x", 256)
	for cause, groups := range map[string][]secgroups.Group{
		"name or an ID": {{}}, "twice": {{Name: "a"}, {Name: "a"}}, "space": {{Name: "a "}}, "the name": {{Name: long}},
		"description": {{Name: "a", Description: long}}, "tag is empty": {{Name: "a", Tags: []string{""}}}, "tag is longer": {{Name: "a", Tags: []string{long}}},
	} {
		_, err := e.Client.Ensure(t.Context(), groups...)
		wantInvalid(t, cause, err, cause)
	}
	for cause, a := range map[string]secgroups.Attachment{
		"server or ports": {GroupNames: []string{"g"}}, "no group": {ServerID: "vm"}, "empty": {PortIDs: []string{""}, GroupNames: []string{"g"}},
	} {
		_, err := e.Client.Attach(t.Context(), a)
		wantInvalid(t, cause, err, cause)
	}
	_, err := e.Client.Check(t.Context(), "", secgroups.SSH(office))
	wantInvalid(t, "Check", err, "server's ID")
	_, err = e.Client.Check(t.Context(), "vm")
	wantInvalid(t, "Check", err, "at least one rule")
	_, err = e.Client.Read(t.Context(), "")
	wantInvalid(t, "Read", err, "name or an ID")
	_, err = e.Client.Delete(t.Context(), secgroups.Group{})
	wantInvalid(t, "Delete", err, "name or an ID")
	for cause, c := range map[string]*secgroups.Client{
		"ProjectID": secgroups.New(networkAt(e.Proxy.URL), secgroups.Options{}), "network client": secgroups.New(nil, secgroups.Options{}), "New": {},
	} {
		_, err = c.Ensure(t.Context(), secgroups.Group{Name: "g"})
		wantInvalid(t, cause, err, cause)
	}
	e.Same("requests", e.Proxy.Requests())
}

func TestRuleSetsNeedExplicitSources(t *testing.T) {
	admin := []netip.Prefix{office}
	for cause, c := range map[string]secgroups.Cluster{
		"no name": {Admin: admin}, "at least one network": {Name: "c"}, "admin network 2": {Name: "c", Admin: []netip.Prefix{office, {}}},
		"c-control-plane": {Name: "c", Admin: admin, API: []netip.Prefix{{}}},
	} {
		_, err := c.Groups()
		wantInvalid(t, cause, err, cause)
	}
}

func FuzzParseRule(f *testing.F) {
	for _, row := range goldenRules(f) {
		f.Add(row[0])
	}
	f.Fuzz(func(t *testing.T, input string) {
		r, err := secgroups.ParseRule(input)
		if err != nil {
			cases.Is(t, err, secgroups.ErrInvalid)
			return
		}
		back, err := secgroups.ParseRule(r.String())
		if err != nil || !back.Equal(r) || back.Description != r.Description || back.String() != r.String() {
			t.Errorf("%v parses back as %v, %v", r, back, err)
		}
	})
}

func FuzzParseSource(f *testing.F) {
	for _, seed := range []string{" 10.0.0.5/24", "2001:DB8::1", "0.0.0.0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		p, err := secgroups.ParseSource(input)
		if err != nil {
			cases.Is(t, err, secgroups.ErrInvalid)
			return
		}
		if back, err := secgroups.ParseSource(p.String()); err != nil || back != p || secgroups.SSH(p).Validate() != nil {
			t.Errorf("%v parses back as %v, %v", p, back, err)
		}
	})
}
