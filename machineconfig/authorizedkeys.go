package machineconfig

import (
	"fmt"

	"github.com/latchkey/latchkey/internal/authkeys"
)

// A Key is one line of the nodes' authorized_keys files.
type Key struct {
	// Text is the whole line. It is empty for a bad line that might be a secret.
	Text string
	// Type and Fingerprint are as in "ssh-ed25519" and "SHA256:…". A bad line has
	// them too if its key can still be made out.
	Type, Fingerprint string
	Comment           string
	// Problem says why the line is bad. It is empty for a good one.
	Problem string
	// User is "core", except in a config that adds users at install time or writes
	// another user's key file. It is "*" for a file that sshd reads for everyone.
	User string
	// Config names the config that holds the line.
	Config string
	// Path is the file that holds the line, if the config writes one where sshd
	// reads keys. It is empty for a line under passwd.users.
	Path string
}

// Usable reports whether the line is a good key for user core that a pool can
// count on. A key in a file is not: the nodes' daemon may delete such files.
func (k Key) Usable() bool { return k.Problem == "" && k.User == coreUser && k.Path == "" }

func keyOf(line authkeys.Line, user, config string) Key {
	return Key{
		Text: line.Text, Type: line.Type, Fingerprint: line.Fingerprint, Comment: line.Comment, Problem: line.Problem,
		User: user, Config: config,
	}
}

func checkKeysSize(args []string) []Problem {
	size := 0
	for _, arg := range args {
		size += len(arg)
	}
	if size > maxManifest {
		return []Problem{{Field: "keys", Severity: Refused, Message: sizeAdvice, tooLarge: true}}
	}
	return nil
}

func argProblem(arg, line int, message string) Problem {
	return Problem{Field: fmt.Sprintf("keys[%d]", arg), Severity: Suspect, Message: lineProblem(line, message)}
}

func lineProblem(line int, message string) string {
	return fmt.Sprintf("its line %d %s", line+1, message)
}

// readKeys turns keys, or whole authorized_keys files, into distinct lines.
func readKeys(args []string) (lines []string, problems []Problem) {
	if problems = checkKeysSize(args); problems != nil {
		return nil, problems
	}
	seen := map[string]bool{}
	for i, arg := range args {
		for _, k := range authkeys.Lines(authkeys.Pasted(arg)) {
			if k.Problem != "" {
				problems = append(problems, argProblem(i, k.Number, k.Problem))
			} else if !seen[k.Raw] {
				seen[k.Raw] = true
				lines = append(lines, k.Raw)
			}
		}
	}
	if len(args) > 0 && len(lines)+len(problems) == 0 {
		problems = append(problems, noKeys)
	}
	return lines, problems[:min(len(problems), maxProblems)]
}

var noKeys = Problem{Field: "keys", Severity: Suspect, Message: "no key is given"}
