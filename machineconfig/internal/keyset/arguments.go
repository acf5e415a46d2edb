package keyset

import (
	"fmt"
	"slices"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// ParseKeys turns keys, or whole authorized_keys files, into distinct lines.
// Problems name the arguments as field[0], field[1] and so on.
func ParseKeys(field string, args []string) ([]string, problem.List) {
	var lines []string
	seen := map[string]bool{}

	problems := eachLine(field, args, func(line authkeys.Line) bool {
		if line.Problem != "" {
			return false
		}

		if !seen[line.Raw] {
			seen[line.Raw] = true
			lines = append(lines, line.Raw)
		}

		return true
	})
	return lines, problems
}

// ParseRevocation reads keys, fingerprints, and bad lines that one of the configs
// holds. It refuses anything else: a mistyped key must not pass for one that is
// already gone.
func ParseRevocation(field string, args []string, configs manifest.Set) (authkeys.Revocation, problem.List) {
	held := heldLines(configs)
	revoked := authkeys.Revocation{}

	problems := eachLine(field, args, func(line authkeys.Line) bool {
		if !held[line.Raw] && !line.NamesOneKey() {
			return false
		}
		revoked[line.Identity()] = true
		return true
	})
	return revoked, problems
}

// StillRevocable returns the lines of args that [ParseRevocation] accepts for
// configs. It leaves out the bad lines that have been removed already.
func StillRevocable(args []string, configs manifest.Set) []string {
	held := heldLines(configs)

	var lines []string
	for _, arg := range args {
		for _, line := range authkeys.Lines(authkeys.Normalize(arg)) {
			if held[line.Raw] || line.NamesOneKey() {
				lines = append(lines, line.Raw)
			}
		}
	}

	return lines
}

func heldLines(configs manifest.Set) map[string]bool {
	held := map[string]bool{}
	for _, m := range configs {
		eachEntry(m, func(_ string, entry *tree.Node) {
			for _, line := range authkeys.Lines(entryText(entry)) {
				held[line.Raw] = true
			}
		})
	}

	return held
}

// eachLine offers each line of args to accept, and reports those that it refuses.
func eachLine(field string, args []string, accept func(authkeys.Line) bool) problem.List {
	size := 0
	for _, arg := range args {
		size += len(arg)
	}

	if size > manifest.MaxSize {
		return problem.List{{Field: field, Severity: problem.Refused, Code: problem.TooLarge, Message: problem.TooLargeAdvice}}
	}

	var problems problem.List
	empty := true
	for i, arg := range args {
		for _, line := range authkeys.Lines(authkeys.Normalize(arg)) {
			empty = false
			if !accept(line) {
				problems = append(problems, badKey(fmt.Sprintf("%s[%d]", field, i), LineProblem(line)))
			}
		}
	}

	if len(args) > 0 && empty {
		return NoKeys(field)
	}

	return slices.Clip(problems[:min(len(problems), problem.Max)])
}

// NoKeys is the problem of a call that needs at least one key.
func NoKeys(field string) problem.List { return problem.List{badKey(field, "no key is given")} }

// LineProblem says which line of a text is bad, and why.
func LineProblem(line authkeys.Line) string {
	return fmt.Sprintf("its line %d %s", line.Number+1, line.Problem)
}

func badKey(field, message string) problem.Problem {
	return problem.Problem{Field: field, Severity: problem.Suspect, Code: problem.BadKey, Message: message}
}
