package launch

import (
	"fmt"
	"strings"
)

// afterLineBreak is an empty string to a POSIX shell and to fish. csh cannot quote
// a line break and reads on at the next line, where this is a syntax error. fish needs
// the echo to keep the word, and misreads what follows a substitution in double quotes.
const afterLineBreak = `'$(: ')';echo)'`

// fish reads a backslash as an escape even between single quotes, and csh reads !
// as a reference to its history, so both go outside.
var loginShellQuoter = strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`, `!`, `'\!'`, "\n", "\n"+afterLineBreak)

// Quote makes one word for a login shell. Under csh, a word with a line break
// makes the command fail, and no part of the word runs.
func Quote(word string) string {
	return "'" + loginShellQuoter.Replace(word) + "'"
}

// Octal returns the format from which printf prints s. The format is printable
// ASCII without a quote or !, and without the bytes in also.
func Octal(s, also string) string {
	var format strings.Builder
	for i, c := range []byte(s) {
		unprintable := c < ' ' || c > '~'
		special := strings.IndexByte(`\%'!`+also, c) >= 0
		startsOption := i == 0 && c == '-'
		if unprintable || special || startsOption {
			fmt.Fprintf(&format, `\%03o`, c)
		} else {
			format.WriteByte(c)
		}
	}

	return format.String()
}

// Minify drops a script's comments, blank lines and indentation, and joins its
// lines with separator.
func Minify(script, separator string) string {
	var lines []string
	for line := range strings.Lines(script) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}

	return strings.Join(lines, separator)
}
