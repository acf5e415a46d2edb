package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/secgroups"
)

// A groupEntry is what both group resources say about one group.
type groupEntry struct {
	Description types.String `tfsdk:"description"`
	Rules       types.Set    `tfsdk:"rules"`
	Exclusive   types.Bool   `tfsdk:"exclusive"`
	OtherRules  types.Set    `tfsdk:"other_rules"`
	Tags        types.Set    `tfsdk:"tags"`
}

// A groupRecord is the private state of one group.
type groupRecord struct {
	// Listed are the rules of the last apply. A refresh adds others' rules to the state.
	Listed []string
	// Imported means that no apply has yet given the state the configuration's wording.
	Imported bool
}

// groupRecords are by group ID.
type groupRecords map[string]groupRecord

const recordsKey = "groups"

func loadRecords(ctx context.Context, private privateState) groupRecords {
	if records := loadPrivate[groupRecords](ctx, private, recordsKey); records != nil {
		return records
	}

	return groupRecords{}
}

var groupName = check(func(s string) error { return secgroups.Group{Name: s}.Validate() })

func withGroupEntry(attributes map[string]schema.Attribute) map[string]schema.Attribute {
	validDescription := check(func(s string) error { return secgroups.Group{Name: "any", Description: s}.Validate() })
	validTag := check(func(s string) error { return secgroups.Group{Name: "any", Tags: []string{s}}.Validate() })

	attributes["description"] = schema.StringAttribute{
		Description: "If left out, the group keeps the one that it has.",
		Optional:    true, Computed: true, Validators: []validator.String{stringvalidator.LengthAtLeast(1), validDescription},
	}
	attributes["rules"] = schema.SetAttribute{
		Description: `The rules, egress too, each like "tcp 22 from 192.0.2.0/24".`,
		Required:    true, ElementType: types.StringType, Validators: ruleTexts,
	}
	attributes["exclusive"] = schema.BoolAttribute{
		Description: "True by default: the group has no rules but these. If false, it manages only the rules that it lists or listed before, " +
			"and a new group keeps the egress rules that the cloud gives it.",
		Optional: true,
	}
	attributes["other_rules"] = schema.SetAttribute{
		Description: "The rules that the group has beside those listed, if it is not exclusive.",
		Computed:    true, ElementType: types.StringType,
	}
	attributes["tags"] = schema.SetAttribute{
		Description: "Tags for the group. Those that others add stay, and so do all if this is left out.",
		Optional:    true, Computed: true, ElementType: types.StringType,
		Validators: []validator.Set{setvalidator.NoNullValues(), setvalidator.ValueStringsAre(validTag)},
	}

	return attributes
}

func (e groupEntry) exclusive() bool {
	return e.Exclusive.IsNull() || e.Exclusive.ValueBool()
}

// planEntry sets the computed attributes of the entry at base. The zero was stands for a new group.
func (s *settings) planEntry(ctx context.Context, plan *tfsdk.Plan, base path.Path, was, configured groupEntry, record groupRecord, diags *diag.Diagnostics) {
	if configured.Description.IsNull() {
		diags.Append(plan.SetAttribute(ctx, base.AtName("description"), was.Description)...)
	}
	if configured.Tags.IsNull() {
		diags.Append(plan.SetAttribute(ctx, base.AtName("tags"), orNullSet(was.Tags))...)
	}

	diags.Append(plan.SetAttribute(ctx, base.AtName("other_rules"), plannedOtherRules(was, configured, record))...)

	// Terraform takes the prior value in place of a configured one that means the same.
	if record.Imported && s.sameRules(ctx, was.Rules, configured.Rules) {
		diags.Append(plan.SetAttribute(ctx, base.AtName("rules"), was.Rules)...)
	}
}

// plannedOtherRules shows that others' rules stay when a group stops being exclusive.
// Otherwise an apply leaves the list as it is, for the next refresh to bring up to date.
func plannedOtherRules(was, configured groupEntry, record groupRecord) types.Set {
	switch {
	case configured.Exclusive.IsUnknown():
		return types.SetUnknown(types.StringType)
	case configured.exclusive():
		return types.SetNull(types.StringType)
	case !was.exclusive():
		return orNullSet(was.OtherRules)
	case !isKnownSet(configured.Rules):
		return types.SetUnknown(types.StringType)
	}

	wanted, _ := parseRules(knownStrings(configured.Rules)) // the schema has checked them
	others := slices.DeleteFunc(knownStrings(was.Rules), func(text string) bool {
		rule, _ := secgroups.ParseRule(text)
		return slices.Contains(record.Listed, text) || slices.ContainsFunc(wanted, rule.Equal)
	})
	if len(others) == 0 {
		return types.SetNull(types.StringType)
	}

	return stringSet(others)
}

// change returns the group to ensure. It removes only the rules and tags whose
// removal the plan showed, and so none that someone has added since.
func (e groupEntry) change(id, name string, was groupEntry, record groupRecord) (secgroups.Group, error) {
	g := secgroups.Group{ID: id, Name: name, Description: e.Description.ValueString(), Tags: knownStrings(e.Tags), RemoveTags: knownStrings(was.Tags)}

	remove := knownStrings(was.Rules)
	if e.exclusive() {
		remove = append(remove, knownStrings(was.OtherRules)...)
	} else if was.exclusive() {
		remove = slices.DeleteFunc(remove, func(rule string) bool { return !slices.Contains(record.Listed, rule) })
	}

	// A group that has just been created has only the cloud's starting rules.
	if was.Rules.IsNull() && e.exclusive() {
		g.Prune = true
		g.PruneEgress = true
	}

	var rulesErr, removeErr error
	g.Rules, rulesErr = parseRules(knownStrings(e.Rules))
	g.Remove, removeErr = parseRules(remove)

	return g, errors.Join(rulesErr, removeErr)
}

// applied returns the entry to store once its change is made.
func (e groupEntry) applied() groupEntry {
	if e.OtherRules.IsUnknown() {
		e.OtherRules = types.SetNull(types.StringType)
	}

	return e
}

// refresh brings e up to date with g. Without rules, e is being imported.
func (s *settings) refresh(ctx context.Context, e *groupEntry, g secgroups.Group, records groupRecords, diags *diag.Diagnostics) error {
	importing := e.Rules.IsNull()
	if _, recorded := records[g.ID]; !recorded {
		records[g.ID] = groupRecord{Listed: knownStrings(e.Rules), Imported: importing}
	}

	if importing || !e.Description.IsNull() {
		e.Description = orNull(g.Description)
	}

	switch {
	case importing && len(g.Tags) > 0:
		e.Tags = stringSet(slices.DeleteFunc(g.Tags, func(tag string) bool { return strings.HasPrefix(tag, "latchkey-") }))
	case !e.Tags.IsNull():
		e.Tags = stringSet(slices.DeleteFunc(knownStrings(e.Tags), func(tag string) bool { return !slices.Contains(g.Tags, tag) }))
	default:
		e.Tags = types.SetNull(types.StringType)
	}

	texts := knownStrings(e.Rules)
	if importing {
		for _, rule := range g.Rules {
			texts = append(texts, shortForm(rule))
		}
	}

	present, others, err := s.compareRules(ctx, g.ID, texts)
	if err != nil {
		return err
	}

	e.OtherRules = types.SetNull(types.StringType)
	if e.exclusive() {
		present = append(present, others...)
	} else if others != nil {
		e.OtherRules = stringSet(others)
	}

	e.Rules = stringSet(present)

	if e.exclusive() && g.UnknownRuleIDs != nil {
		diags.AddWarning("Rules left alone", fmt.Sprintf("Group %q has the rules %q, which are not understood and so are never removed.", g.Name, g.UnknownRuleIDs))
	}

	return nil
}
