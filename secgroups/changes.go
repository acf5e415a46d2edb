package secgroups

import (
	"fmt"
	"strings"
)

// An Action is a kind of [Change]. Later releases may add more.
type Action string

// The actions, with the fields of a Change that each sets besides its group.
const (
	CreateGroup Action = "create group"
	UpdateGroup Action = "update group" // Detail
	DeleteGroup Action = "delete group"
	AddTag      Action = "add tag"      // Detail
	RemoveTag   Action = "remove tag"   // Detail
	AddRule     Action = "add rule"     // Rule, and RuleID once it exists
	RemoveRule  Action = "remove rule"  // Rule, RuleID
	RemoveCopy  Action = "remove copy"  // Rule, RuleID; an equal rule stays
	AttachGroup Action = "attach group" // PortID
	DetachGroup Action = "detach group" // PortID
)

// A Change is one thing that a call did, or that a plan would do.
type Change struct {
	Action Action
	// Group and GroupID name the group. One that is only planned has no ID.
	Group, GroupID string
	Rule           Rule `json:",omitzero"`
	RuleID         string
	PortID         string
	Detail         string // the tag, or what an update sets
}

// String prints the change as a line of a diff.
func (c Change) String() string {
	group := label(c.Group, c.GroupID)
	switch c.Action {
	case CreateGroup:
		return "+ group " + group
	case UpdateGroup:
		return fmt.Sprintf("~ group %s: %s", group, c.Detail)
	case DeleteGroup:
		return "- group " + group
	case AddTag:
		return fmt.Sprintf("+ %s: tag %s", group, word(c.Detail))
	case RemoveTag:
		return fmt.Sprintf("- %s: tag %s", group, word(c.Detail))
	case AddRule:
		return fmt.Sprintf("+ %s: %v", group, c.Rule)
	case RemoveRule:
		return fmt.Sprintf("- %s: %v", group, c.Rule)
	case RemoveCopy:
		return fmt.Sprintf("- %s: a spare copy of %v", group, c.Rule)
	case AttachGroup:
		return fmt.Sprintf("+ port %s: group %s", word(c.PortID), group)
	case DetachGroup:
		return fmt.Sprintf("- port %s: group %s", word(c.PortID), group)
	}

	return fmt.Sprintf("%s %s", c.Action, group)
}

// Changes is what a call did, or what a plan would do.
type Changes struct {
	// List is in the order of doing.
	List []Change
	// GroupIDs holds, by name, the ID of each group given to Plan or Ensure
	// that exists, whether or not it changed.
	GroupIDs map[string]string
	// Notes tell people what was left alone, and why.
	Notes []string
}

// Empty reports whether nothing changed. Notes do not count.
func (c Changes) Empty() bool { return len(c.List) == 0 }

// String prints a line for each change and note, like a diff.
func (c Changes) String() string {
	if c.Empty() {
		return lines([]string{"no changes"}, c.Notes)
	}
	return lines(c.List, c.Notes)
}

func lines[T any](items []T, notes []string) string {
	var b strings.Builder
	for _, item := range items {
		fmt.Fprintln(&b, item)
	}

	for _, note := range notes {
		fmt.Fprintln(&b, "note:", note)
	}

	return strings.TrimSuffix(b.String(), "\n")
}
