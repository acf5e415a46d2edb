package sshxtest

import (
	"bufio"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/latchkey/latchkey/sshx/internal/launch"
)

var octalEscape = regexp.MustCompile(`\\[0-3][0-7][0-7]`)

// parseCommand is the reverse of [launch.Spec.Command]. It reports whether command is one that a Spec gives.
func parseCommand(command string) (launch.Spec, bool) {
	words := splitWords(command)
	if len(words) < 5 {
		return launch.Spec{}, false
	}

	// The command ends with the mode, the nonce, the user, the supervisor and the line.
	args := words[len(words)-5:]
	spec := launch.Spec{Mode: launch.Mode(args[0]), Nonce: args[1], User: args[2], Line: fromOctal(args[4])}
	spec.LineInHeader = spec.Line == ""
	return spec, spec.Command() == command
}

// readHeader is the reverse of [launch.Spec.Header]. It fills in Line and Env.
func readHeader(spec *launch.Spec, stdin *bufio.Reader) error {
	header, err := stdin.ReadString('\n')
	if err != nil {
		return err
	}

	if spec.LineInHeader {
		words := splitWords(strings.TrimSuffix(header, "\n"))
		spec.Line = strings.TrimPrefix(words[len(words)-1], "set --;")
		spec.Env = map[string]string{}
		if first := slices.Index(words, "export"); first >= 0 {
			// Each variable is "export NAME=value ;".
			for i := first; i+2 < len(words); i += 3 {
				name, value, _ := strings.Cut(words[i+1], "=")
				spec.Env[name] = value
			}
		}
	}

	if spec.Header() != header {
		return errors.New("the input does not start with a header")
	}
	return nil
}

// fromOctal is the reverse of [launch.Octal].
func fromOctal(format string) string {
	return octalEscape.ReplaceAllStringFunc(format, func(escape string) string {
		c, _ := strconv.ParseUint(escape[1:], 8, 8) // the pattern admits nothing else
		return string([]byte{byte(c)})
	})
}

// splitWords knows only the quoting that package launch writes.
func splitWords(text string) []string {
	const lineBreak = `"$1"`

	var words []string
	var word strings.Builder
	for text != "" {
		switch {
		case text[0] == ' ':
			words = append(words, word.String())
			word.Reset()
			text = text[1:]
		case text[0] == '\'':
			quoted, rest, _ := strings.Cut(text[1:], "'")
			word.WriteString(quoted)
			text = rest
		case strings.HasPrefix(text, lineBreak):
			word.WriteByte('\n')
			text = text[len(lineBreak):]
		case text[0] == '\\' && len(text) > 1:
			word.WriteByte(text[1])
			text = text[2:]
		default:
			word.WriteByte(text[0])
			text = text[1:]
		}
	}
	return append(words, word.String())
}
