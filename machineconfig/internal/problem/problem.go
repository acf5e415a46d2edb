// Package problem describes what is wrong with a MachineConfig, or with the keys
// that a caller gives. Code that needs to tell problems apart reads their [Code],
// and never their message.
package problem

import (
	"regexp"
	"slices"
)

// Max is how many problems are reported for one config.
const Max = 1000

// A Severity says what a cluster does about a Problem.
type Severity string

// The severities, as package machineconfig documents them.
const (
	Refused     Severity = "refused"
	InstallOnly Severity = "install only"
	Suspect     Severity = "suspect"
)

// A Code is the kind of a Problem.
type Code int

// The codes.
const (
	Invalid        Code = iota // breaks a rule of the API server, Ignition or the nodes
	BadKey                     // an SSH key that sshd would skip
	TooLarge                   // past a size limit
	ReadOnlyPath               // a path that a stock node cannot write
	WrongRelease               // not in the cluster's release
	Irreconcilable             // differs from what the nodes run, in a way that cannot be rolled out
)

// TooLargeAdvice is the message for a config that etcd cannot store.
const TooLargeAdvice = "is larger than the 1.5 MiB that a cluster stores for one config, or for a whole pool"

// A Problem is one thing wrong. It holds no file contents or hashes.
type Problem struct {
	Config   string // empty if it concerns the pool
	Field    string
	Line     int // 0 if there is none
	Severity Severity
	Code     Code
	Message  string
}

// A List holds problems in the order in which they were found.
type List []Problem

// Add appends p. Past [Max], the last entry stands for all further problems.
func (l *List) Add(p Problem) {
	if len(*l) < Max {
		*l = append(*l, p)
		return
	}

	last := &(*l)[Max-1]
	summary := Problem{Config: p.Config, Severity: last.Severity, Message: "has further problems"}
	if p.Severity == Refused {
		summary.Severity = Refused
	}
	if p.Code == TooLarge || last.Code == TooLarge {
		summary.Code = TooLarge
	}

	*last = summary
}

// Has reports whether any problem has the code.
func (l List) Has(code Code) bool {
	return slices.ContainsFunc(l, func(p Problem) bool { return p.Code == code })
}

// Without returns the problems that known lacks. Lines and list indexes do not
// count, as an edit moves them.
func (l List) Without(known List) List {
	seen := make(map[Problem]bool, len(known))
	for _, p := range known {
		seen[p.withoutPosition()] = true
	}
	return slices.DeleteFunc(slices.Clone(l), func(p Problem) bool { return seen[p.withoutPosition()] })
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

func (p Problem) withoutPosition() Problem {
	p.Line = 0
	p.Field = listIndex.ReplaceAllString(p.Field, "[]")
	return p
}
