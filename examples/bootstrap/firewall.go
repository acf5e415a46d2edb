package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/latchkey/latchkey/secgroups"
)

// ruleDelay is how long a cloud gets to carry a rule's removal to its hypervisors.
const ruleDelay = 3 * time.Second

// A firewall is what the plan has found in the cloud.
type firewall struct {
	cloud     *secgroups.Client
	group     secgroups.Group
	additions []secgroups.Change
	// oldRules admit SSH or ICMP from networks that the config does not list.
	oldRules []secgroups.Rule
}

func (j *job) inspectCloud(ctx context.Context) (string, error) {
	section := j.SecurityGroup
	f := &j.firewall

	var err error
	f.cloud, err = secgroups.LoginFromEnv(ctx, secgroups.LoginOptions{Cloud: section.Cloud, CloudsFile: section.CloudsFile, Logger: j.log})
	if err != nil {
		return "", err
	}

	f.group = secgroups.Group{Name: section.Name}
	for _, network := range j.adminNetworks {
		f.group.Rules = append(f.group.Rules, secgroups.SSH(network), secgroups.ICMP(network))
	}

	// Planning a prune shows the old rules. The group's other rules are someone else's.
	pruned := f.group
	pruned.Prune = true
	plan, err := f.cloud.Plan(ctx, pruned)
	if err != nil {
		return "", err
	}

	for _, change := range plan.List {
		rule := change.Rule
		adminRule := rule.Equal(secgroups.SSH(rule.Prefix)) || rule.Equal(secgroups.ICMP(rule.Prefix))
		if change.Action == secgroups.RemoveRule && adminRule {
			f.oldRules = append(f.oldRules, rule)
		} else if change.Action == secgroups.CreateGroup || change.Action == secgroups.AddRule {
			f.additions = append(f.additions, change)
		}
	}

	for _, server := range section.servers() {
		attachments, err := f.planAttachment(ctx, server, plan.GroupIDs[section.Name] != "")
		if err != nil {
			return "", err
		}
		f.additions = append(f.additions, attachments...)
	}

	scope, err := f.cloud.Scope()

	return scope.String(), err
}

func (f *firewall) planAttachment(ctx context.Context, server string, groupExists bool) ([]secgroups.Change, error) {
	if groupExists {
		plan, err := f.cloud.Attach(ctx, secgroups.Attachment{ServerID: server, GroupNames: []string{f.group.Name}, DryRun: true})
		return plan.List, err
	}

	// Without the group there is no dry run, but a check finds the server's ports.
	report, err := f.cloud.Check(ctx, server, f.group.Rules[0])
	if err != nil {
		return nil, err
	}

	var changes []secgroups.Change
	for _, finding := range report.Findings {
		if finding.Outcome == secgroups.NoPorts || finding.PortID == server {
			return nil, fmt.Errorf("the project has no server with the ID %q", server)
		}
		changes = append(changes, secgroups.Change{Action: secgroups.AttachGroup, Group: f.group.Name, PortID: finding.PortID})
	}

	return changes, nil
}

func (j *job) planRemovals() []string {
	var lines []string
	if j.SecurityGroup != nil && j.SecurityGroup.RemoveOtherNetworks {
		for _, rule := range j.firewall.oldRules {
			lines = append(lines, secgroups.Change{Action: secgroups.RemoveRule, Group: j.SecurityGroup.Name, Rule: rule}.String())
		}
	}

	return lines
}

func (j *job) openFirewall(ctx context.Context) (string, error) {
	f := &j.firewall
	ensured, err := f.cloud.Ensure(ctx, f.group)
	if err != nil {
		return "", err
	}

	attached := false
	for _, server := range j.SecurityGroup.servers() {
		changes, err := f.cloud.Attach(ctx, secgroups.Attachment{ServerID: server, GroupNames: []string{f.group.Name}})
		if err != nil {
			return "", err
		}

		attached = attached || !changes.Empty()

		report, err := f.cloud.Check(ctx, server, f.group.Rules...)
		if err != nil {
			return "", err
		}
		if !report.OK() {
			return "", fmt.Errorf("server %s is not known to be open:\n%v", server, report)
		}
	}

	return fmt.Sprintf("group %s %s and %s; it admits SSH and ICMP from %v", f.group.Name,
		j.did(!ensured.Empty(), "written", "unchanged"), j.did(attached, "attached", "already attached"), j.adminNetworks), nil
}

// removeOldNetworks removes the rules that the plan showed. It puts them back
// unless a new login then works: the connections that are open prove nothing.
func (j *job) removeOldNetworks(ctx context.Context) (string, error) {
	f := &j.firewall
	var networks []netip.Prefix
	for _, rule := range f.oldRules {
		if !slices.Contains(networks, rule.Prefix) {
			networks = append(networks, rule.Prefix)
		}
	}

	if !j.SecurityGroup.RemoveOtherNetworks {
		return fmt.Sprintf("the group admits SSH or ICMP still from %v; set security_group.remove_other_networks to end that", networks), nil
	}

	j.changed = true
	_, err := f.cloud.Ensure(ctx, secgroups.Group{Name: f.group.Name, Remove: f.oldRules})
	if err == nil {
		err = j.logInAfresh(ctx, ruleDelay)
	}
	if err == nil {
		return fmt.Sprintf("the rules for %v are removed", networks), nil
	}

	// Ctrl-C or the timeout must not leave the owner locked out.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()

	if _, restoreErr := f.cloud.Ensure(ctx, secgroups.Group{Name: f.group.Name, Rules: f.oldRules}); restoreErr != nil {
		return "", errors.Join(err, fmt.Errorf("the rules for %v could not be put back: %w", networks, restoreErr))
	}

	return "", fmt.Errorf("%w\nThe rules for %v were put back; does admin_networks list the network that you are on?", err, networks)
}
