package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/secgroups"
)

var ruleTexts = []validator.Set{setvalidator.NoNullValues(), setvalidator.ValueStringsAre(validRule{})}

// validRule names the rule and its group, since Terraform can point only at a whole set.
type validRule struct{ check }

func (validRule) ValidateString(ctx context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if req.ConfigValue.IsNull() || req.ConfigValue.IsUnknown() {
		return
	}

	_, err := parseRules([]string{req.ConfigValue.ValueString()})
	if err == nil {
		return
	}

	var group types.String
	req.Config.GetAttribute(ctx, root("name"), &group) // only latchkey_security_group has it
	for _, step := range req.Path.Steps() {
		if key, ok := step.(path.PathStepElementKeyString); ok {
			group = types.StringValue(string(key))
		}
	}

	if group.ValueString() != "" {
		err = fmt.Errorf("group %q: %w", group.ValueString(), err)
	}

	report(&resp.Diagnostics, "Invalid value", at(req.Path, err))
}

func parseRules(texts []string) ([]secgroups.Rule, error) {
	var rules []secgroups.Rule
	for _, text := range texts {
		rule, err := secgroups.ParseRule(text)
		if err != nil {
			return nil, fmt.Errorf("rule %q: %w", text, err)
		}
		rules = append(rules, rule)
	}

	return rules, nil
}

// shortForm prints a rule as the docs write it.
func shortForm(rule secgroups.Rule) string {
	_, rest, _ := strings.Cut(rule.String(), " ")

	return rest
}

// compareRules returns those of texts that the group has, in the user's own wording,
// and the group's other rules.
func (s *settings) compareRules(ctx context.Context, id string, texts []string) (present, others []string, err error) {
	rules, err := parseRules(texts)
	if err != nil {
		return nil, nil, err
	}

	held := secgroups.Group{ID: id, Rules: rules, Prune: true, PruneEgress: true}
	drift, err := s.groups.Plan(ctx, held)
	if isStaleReference(err) {
		// A name or an ID in a rule no longer stands for one group. The other rules still count.
		return s.compareValidRules(ctx, id, texts, rules)
	}

	if err != nil {
		return nil, nil, err
	}

	for i, rule := range rules {
		missing := slices.ContainsFunc(drift.List, func(c secgroups.Change) bool { return c.Action == secgroups.AddRule && c.Rule.Equal(rule) })
		if !missing {
			present = append(present, texts[i])
		}
	}

	for _, change := range drift.List {
		if change.Action == secgroups.RemoveRule {
			others = append(others, shortForm(change.Rule))
		}
	}

	return present, others, nil
}

func (s *settings) compareValidRules(ctx context.Context, id string, texts []string, rules []secgroups.Rule) (present, others []string, err error) {
	var valid []string
	for i, rule := range rules {
		if !rule.Prefix.IsValid() {
			_, err = s.groups.Plan(ctx, secgroups.Group{ID: id, Rules: []secgroups.Rule{rule}})
			if isStaleReference(err) {
				continue
			}
		}
		valid = append(valid, texts[i])
	}

	if len(valid) == len(texts) {
		return nil, nil, fmt.Errorf("group %s changed while it was being read; run again", id)
	}

	return s.compareRules(ctx, id, valid)
}

func isStaleReference(err error) bool {
	_, duplicates := errors.AsType[*secgroups.DuplicateError](err)

	return duplicates || errors.Is(err, secgroups.ErrNotFound)
}

// sameRules reports whether two sets mean the same, however they are worded.
func (s *settings) sameRules(ctx context.Context, stored, configured types.Set) bool {
	if !isKnownSet(configured) {
		return false
	}

	canonical := func(set types.Set) []string {
		rules, _ := parseRules(knownStrings(set)) // the schema has checked them
		var texts []string
		for _, rule := range rules {
			rule.Description = ""
			if rule.GroupID != "" && s.groups != nil {
				if remote, err := s.groups.Read(ctx, rule.GroupID); err == nil {
					rule.Group = remote.Name
					rule.GroupID = ""
				}
			}

			texts = append(texts, rule.String())
		}

		slices.Sort(texts)

		return slices.Compact(texts)
	}

	return slices.Equal(canonical(stored), canonical(configured))
}
