// Package launch writes, and reads back, the words that start a line in sh on
// a host: under sudo, with variables, or both.
//
// An SSH server hands its command to the user's login shell, and csh and fish
// do not quote as sh does. So the command holds only what every shell leaves
// alone between single quotes. Anything else goes in octal, or in a header on
// standard input, which no other process can see.
package launch

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Spec is a line for sh, and the way to start it.
type Spec struct {
	Line string
	Env  map[string]string // needs Header
	// Header sends Line and Env ahead of the standard input.
	Header bool
	Sudo   bool
	// Root says that the user is root already, so that Sudo needs no sudo.
	Root bool
	// Nonce lets sudo ask for a password, with [Prompt]. Then sh prints [Ready].
	Nonce string
}

const (
	sudoSilent = "sudo -n -- "
	sudoAsking = "sudo -S -p '%s%%%%ask' -- "
	announce   = "printf %%s:ready %s >&2; "
	asRoot     = ": root; "
	// read takes one byte at a time, so it leaves the rest of the input to the line.
	fromHeader = `IFS= read -r latchkey && eval "$latchkey"`
	fromOctal  = `eval "set --;$(printf "$1")"`

	// The header is one line, in which $1 stands for a line break.
	headerStart = `unset latchkey; set -- "$(printf '\nx')"; set -- "${1%x}"; `
	lineBreak   = `'"$1"'`
	lineStart   = "set --;"
)

// Prompt is what sudo prints to ask for the password. Neither it nor [Ready]
// occurs in the command, which a shell that traces would print.
func Prompt(nonce string) string { return nonce + "%ask" }

// Ready is what sh prints on stderr once sudo has started it.
func Ready(nonce string) string { return nonce + ":ready" }

// A backslash goes outside the quotes because fish reads it as an escape inside.
var quoter = strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`)

// Quote makes one word for a POSIX shell.
func Quote(word string) string { return "'" + quoter.Replace(word) + "'" }

// odd is what some login shell acts on even between single quotes.
func odd(r rune) bool { return r < ' ' || r > '~' || r == '!' }

// Octal returns the format from which printf prints s. The format holds no
// quote, and none of the bytes in also.
func Octal(s, also string) string {
	var out strings.Builder
	for i, c := range []byte(s) {
		if odd(rune(c)) || strings.IndexByte(`\%'`+also, c) >= 0 || i == 0 && c == '-' {
			fmt.Fprintf(&out, `\%03o`, c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// arguments returns the script for sh -c, and its one argument if it has one.
func (s Spec) arguments() (script, argument string) {
	switch {
	case s.Nonce != "":
		script = fmt.Sprintf(announce, s.Nonce)
	case s.Header && s.Sudo && s.Root:
		script = asRoot
	}
	switch {
	case s.Header:
		return script + fromHeader, ""
	// Through eval, a syntax error in the line cannot keep sh from saying Ready.
	case s.Nonce != "" || strings.ContainsFunc(s.Line, odd):
		return script + fromOctal, Octal(s.Line, "")
	}
	return s.Line, ""
}

// Command returns what the login shell gets.
func (s Spec) Command() string {
	script, argument := s.arguments()
	command := "sh -c " + Quote(script)
	if argument != "" {
		command += " sh '" + argument + "'"
	}
	switch {
	case !s.Sudo || s.Root:
		return command
	case s.Nonce != "":
		return fmt.Sprintf(sudoAsking, s.Nonce) + command
	}
	return sudoSilent + command
}

// Input returns what goes ahead of the line's own standard input.
func (s Spec) Input() string {
	if !s.Header {
		return ""
	}
	word := func(text string) string { return strings.ReplaceAll(Quote(text), "\n", lineBreak) }
	var out strings.Builder
	out.WriteString(headerStart)
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		out.WriteString("export " + word(name+"="+s.Env[name]) + " ; ")
	}
	// With an eval of its own, a syntax error in the line shows no value.
	return out.String() + "eval " + word(lineStart+s.Line) + "\n"
}

// Conceal cuts the command out of stderr, where sudo repeats it to refuse it,
// and reports whether it was there.
func (s Spec) Conceal(stderr string) (string, bool) {
	shown, argument := s.arguments()
	if argument != "" {
		shown += " sh " + argument
	}
	const sample = 40
	if before, _, found := strings.Cut(stderr, "sh -c "+shown[:min(len(shown), sample)]); found {
		return before + "sh -c …", true
	}
	// Of a long message only the end is kept.
	if len(shown) > 4<<10 && strings.Contains(stderr, shown[len(shown)-sample:]+"'") {
		return "", true
	}
	return stderr, false
}
