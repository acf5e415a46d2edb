package secgroups_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/secgroups"
)

// exampleCloud starts a stand-in for Neutron that has the server "vm-1".
func exampleCloud() (cloudsFile string, stop func()) {
	cloud, err := neutrontest.Start(neutrontest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	cloud.AddServer("vm-1", 1)
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	cloudsFile = filepath.Join(dir, "clouds.yaml")
	if err := os.WriteFile(cloudsFile, cloud.CloudsYAML(), 0o600); err != nil {
		log.Fatal(err)
	}
	return cloudsFile, func() { cloud.Close(); os.RemoveAll(dir) }
}

func Example() {
	cloudsFile, stop := exampleCloud()
	defer stop()
	ctx := context.Background()

	// With empty options, it reads $OS_CLOUD or an openrc's variables.
	client, err := secgroups.LoginFromEnv(ctx, secgroups.LoginOptions{Cloud: "stand-in", CloudsFile: cloudsFile})
	if err != nil {
		log.Fatal(err)
	}
	rules, err := secgroups.AdminAccess(netip.MustParsePrefix("192.0.2.0/24"))
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		changes, err := client.Ensure(ctx, secgroups.Group{Name: "admin", Rules: rules})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(changes)
	}

	report, err := client.Check(ctx, "vm-1", rules...)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.OK(), report.Findings[0].Outcome, report.Findings[0].By[0].Group)

	if _, err := client.Attach(ctx, secgroups.Attachment{ServerID: "vm-1", GroupNames: []string{"admin"}}); err != nil {
		log.Fatal(err)
	}
	if report, err = client.Check(ctx, "vm-1", rules...); err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.OK(), report.Findings[0].Outcome)
	// Output:
	// + group admin
	// + admin: ingress tcp 22 from 192.0.2.0/24
	// + admin: ingress icmp type 8 from 192.0.2.0/24
	// no changes
	// false not attached admin
	// true admitted
}

func ExampleParseRule() {
	for _, text := range []string{"TCP 443 from 2001:DB8::1", "icmp type 0 to group nodes ipv4", "tcp 22 from 0.0.0.0"} {
		if rule, err := secgroups.ParseRule(text); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(rule)
		}
	}
	// Output:
	// ingress tcp 443 from 2001:db8::1/128
	// egress icmp type 0 to group nodes ipv4
	// secgroups: the bare address 0.0.0.0 is ambiguous, and Neutron would match no one; everyone is 0.0.0.0/0
}

func ExampleCluster() {
	office := []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
	cluster := secgroups.Cluster{Name: "prod", Admin: office, API: office, NodePorts: office, Bastion: true}
	groups, err := cluster.Groups()
	if err != nil {
		log.Fatal(err)
	}
	for _, g := range groups {
		for _, rule := range g.Rules {
			fmt.Printf("%s: %v\n", g.Name, rule)
		}
	}
	fmt.Println("a worker gets", cluster.GroupNames(secgroups.Worker))
	// Output:
	// prod-common: ingress any from group prod-common ipv4
	// prod-common: ingress tcp 22 from group prod-bastion ipv4
	// prod-common: ingress icmp type 8 from group prod-bastion ipv4
	// prod-common: ingress any from group prod-common ipv6
	// prod-common: ingress tcp 22 from group prod-bastion ipv6
	// prod-common: ingress icmp type 128 from group prod-bastion ipv6
	// prod-control-plane: ingress tcp 6443 from 192.0.2.0/24
	// prod-worker: ingress tcp 30000-32767 from 192.0.2.0/24
	// prod-worker: ingress udp 30000-32767 from 192.0.2.0/24
	// prod-bastion: ingress tcp 22 from 192.0.2.0/24
	// prod-bastion: ingress icmp type 8 from 192.0.2.0/24
	// a worker gets [prod-common prod-worker]
}
