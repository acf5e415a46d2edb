package main

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/latchkey/latchkey/secgroups"
)

func (j *job) openFirewall(ctx context.Context) (string, error) {
	s := j.SecurityGroup
	cloud, err := secgroups.LoginFromEnv(ctx, secgroups.LoginOptions{Cloud: s.Cloud, CloudsFile: s.CloudsFile, Logger: j.log})
	if err != nil {
		return "", err
	}
	scope, err := cloud.Scope()
	if err != nil {
		return "", err
	}
	j.say("cloud", scope.String())

	group := secgroups.Group{Name: s.Name}
	for _, network := range j.adminNetworks {
		group.Rules = append(group.Rules, secgroups.SSH(network), secgroups.ICMP(network))
	}
	ensured, err := cloud.Ensure(ctx, group)
	if err != nil {
		return "", err
	}
	attached, err := cloud.Attach(ctx, secgroups.Attachment{ServerID: s.ServerID, GroupNames: []string{s.Name}})
	if err != nil {
		return "", err
	}
	report, err := cloud.Check(ctx, s.ServerID, group.Rules...)
	if err != nil {
		return "", err
	}
	if !report.OK() {
		return "", fmt.Errorf("the server is still closed:\n%v", report)
	}
	others, err := j.otherNetworks(ctx, cloud)
	return fmt.Sprintf("group %s %s and %s; the server admits SSH and ICMP from %v%s", s.Name,
		j.did(!ensured.Empty(), "written", "unchanged"), j.did(!attached.Empty(), "attached", "already attached"), j.adminNetworks, others), err
}

// otherNetworks names the networks that an earlier run admitted and this one
// does not, and shuts them out if the config asks. The group's other rules stay.
func (j *job) otherNetworks(ctx context.Context, cloud *secgroups.Client) (string, error) {
	group, err := cloud.Read(ctx, j.SecurityGroup.Name)
	if err != nil {
		return "", err
	}
	var others []netip.Prefix
	group.Rules = slices.DeleteFunc(group.Rules, func(r secgroups.Rule) bool {
		old := !slices.Contains(j.adminNetworks, r.Prefix) && (r.Equal(secgroups.SSH(r.Prefix)) || r.Equal(secgroups.ICMP(r.Prefix)))
		if old && !slices.Contains(others, r.Prefix) {
			others = append(others, r.Prefix)
		}
		return old
	})
	switch {
	case others == nil:
		return "", nil
	case !j.SecurityGroup.RemoveOtherNetworks:
		return fmt.Sprintf(", and still from %v; set security_group.remove_other_networks to end that", others), nil
	}
	group.Prune, j.changed = true, true
	_, err = cloud.Ensure(ctx, group)
	return fmt.Sprintf("; the rules for %v are removed", others), err
}
