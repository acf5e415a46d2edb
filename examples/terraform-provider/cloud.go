package main

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/secgroups"
)

// inCloud runs one operation on OpenStack, within the provider's timeout.
func (s *settings) inCloud(ctx context.Context, diags *diag.Diagnostics, summary string, work func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	err := unset("openstack_auth_url, openstack_cloud or openstack_from_env")
	if s.groups != nil {
		err = work(ctx)
	}
	report(diags, summary, err)
	return err == nil
}

var (
	groupName        = check(func(s string) error { return secgroups.Group{Name: s}.Validate() })
	groupDescription = []validator.String{
		stringvalidator.LengthAtLeast(1),
		check(func(s string) error { return secgroups.Group{Name: "any", Description: s}.Validate() }),
	}
	ruleTexts = []validator.Set{setvalidator.NoNullValues(), setvalidator.ValueStringsAre(parses(secgroups.ParseRule))}
	allRules  = schema.SetAttribute{
		Description: `Every rule, egress too, each like "tcp 22 from 192.0.2.0/24".`,
		Required:    true, ElementType: types.StringType, Validators: ruleTexts,
	}
)

// exactly is the group with that ID and no other rules than these, whatever its name.
func exactly(id string, texts []string) (secgroups.Group, error) {
	g := secgroups.Group{ID: id, Prune: true, PruneEgress: true}
	for _, text := range texts {
		rule, err := secgroups.ParseRule(text)
		if err != nil {
			return g, err
		}
		g.Rules = append(g.Rules, rule)
	}
	return g, nil
}

// rulesAsSpelled returns the rules that a group has now. Those among texts keep
// the user's spelling, so that only real drift shows in a plan.
func (s *settings) rulesAsSpelled(ctx context.Context, id string, texts []string) ([]string, error) {
	held, err := exactly(id, texts)
	if err != nil {
		return nil, err
	}
	drift, err := s.groups.Plan(ctx, held)
	if _, twins := errors.AsType[*secgroups.DuplicateError](err); twins || errors.Is(err, secgroups.ErrNotFound) {
		// A name or an ID in a rule no longer stands for one group, so the spelling is stale.
		held.Rules = nil
		drift, err = s.groups.Plan(ctx, held)
	}
	rules := []string{}
	for i, rule := range held.Rules {
		if !slices.ContainsFunc(drift.List, func(c secgroups.Change) bool { return c.Action == secgroups.AddRule && c.Rule.Equal(rule) }) {
			rules = append(rules, texts[i])
		}
	}
	for _, change := range drift.List {
		if change.Action == secgroups.RemoveRule {
			rules = append(rules, change.Rule.String())
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules), err
}

// orNull is null for the empty string.
func orNull(s string) types.String {
	if s == "" {
		return types.StringNull()
	}
	return types.StringValue(s)
}
