package names

import (
	"fmt"
	"strings"
)

// Where the kinds of ref are kept.
const (
	Branches = "refs/heads/"
	Tags     = "refs/tags/"
	Remotes  = "refs/remotes/"
)

// ValidRef reports whether name is under refs/ and passes git check-ref-format.
// go-git's own check refuses more, such as a branch that starts with a dash.
func ValidRef(name string) bool { return strings.HasPrefix(name, "refs/") && wellFormed(name) }

func wellFormed(name string) bool {
	if len(name) > MaxPath || strings.HasSuffix(name, ".") || strings.Contains(name, "..") || strings.Contains(name, "@{") {
		return false
	}

	for i := range len(name) {
		switch c := name[i]; c {
		case '~', '^', ':', '?', '*', '[', '\\', 0x7f:
			return false
		default:
			if c <= ' ' {
				return false
			}
		}
	}

	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}

	return true
}

// Expand lists the full names that git tries for a short one, in its order.
func Expand(name string) []string {
	return []string{name, "refs/" + name, Tags + name, Branches + name, Remotes + name, Remotes + name + "/HEAD"}
}

// A RefSpec maps refs of one repository to those of another.
type RefSpec struct {
	From, To string // either may be empty
	Force    bool   // it starts with +
	Negative bool   // it starts with ^, and takes From out of the other refspecs
}

// ParseRefSpec reads [+]FROM[:TO] or ^FROM. If one side has a *, so has the other.
func ParseRefSpec(text string) (RefSpec, error) {
	rest, force := strings.CutPrefix(text, "+")
	rest, negative := strings.CutPrefix(rest, "^")
	from, to, hasColon := strings.Cut(rest, ":")
	if from == "@" {
		from = "HEAD"
	}

	badNegative := negative && (force || hasColon || from == "")
	unmatchedStar := to != "" && strings.Contains(from, "*") != strings.Contains(to, "*")
	if badNegative || unmatchedStar || !isValidSide(from) || !isValidSide(to) {
		return RefSpec{}, fmt.Errorf("%.200q is not a valid refspec", text)
	}

	return RefSpec{From: from, To: to, Force: force, Negative: negative}, nil
}

func isValidSide(side string) bool {
	return side == "" || wellFormed(strings.Replace(side, "*", "x", 1))
}

// Pattern reports whether the refspec has a *.
func (s RefSpec) Pattern() bool { return strings.Contains(s.From, "*") }

// Map returns what the full name on the From side becomes, if it matches.
func (s RefSpec) Map(name string) (to string, ok bool) {
	before, after, pattern := strings.Cut(s.From, "*")
	if !pattern {
		return s.To, name == s.From
	}

	middle, starts := strings.CutPrefix(name, before)
	middle, ends := strings.CutSuffix(middle, after)
	if !starts || !ends {
		return "", false
	}

	return strings.Replace(s.To, "*", middle, 1), true
}

// Reverse swaps the sides.
func (s RefSpec) Reverse() RefSpec { return RefSpec{From: s.To, To: s.From} }

// Excluded reports whether one of the negative refspecs matches name.
func Excluded(specs []RefSpec, name string) bool {
	for _, spec := range specs {
		if spec.Negative {
			if _, ok := spec.Map(name); ok {
				return true
			}
		}
	}
	return false
}
