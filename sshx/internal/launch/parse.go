package launch

import (
	"bufio"
	"errors"
	"regexp"
	"strconv"
	"strings"
)

var (
	nonceInPrompt = regexp.MustCompile(`^sudo -S -p '(\w+)%%ask' `)
	octalEscape   = regexp.MustCompile(`\\[0-3][0-7][0-7]`)
)

// Parse is the reverse of [Spec.Command], for a server that has no shell. It
// reports whether command is one that a Spec gives.
func Parse(command string, root bool) (Spec, bool) {
	s := Spec{Root: root}
	if match := nonceInPrompt.FindStringSubmatch(command); match != nil {
		s.Nonce = match[1]
	}
	_, rest, _ := strings.Cut(command, "sh -c ")
	switch words := split(rest); {
	case len(words) == 3:
		s.Line, s.Sudo = FromOctal(words[2]), true
	case len(words) != 1:
		return Spec{}, false
	case strings.HasSuffix(words[0], fromHeader):
		s.Header, s.Sudo = true, strings.HasPrefix(command, "sudo ") || strings.HasPrefix(words[0], asRoot)
	default:
		s.Line, s.Sudo = words[0], true
	}
	return s, s.Command() == command
}

// ReadInput is the reverse of [Spec.Input]. It fills in Line and Env.
func (s *Spec) ReadInput(r *bufio.Reader) error {
	if !s.Header {
		return nil
	}
	header, err := r.ReadString('\n')
	if err != nil {
		return err
	}
	header, ok := strings.CutPrefix(strings.TrimSuffix(header, "\n"), headerStart)
	words := split(header)
	s.Env = map[string]string{}
	for ; len(words) > 3 && words[0] == "export"; words = words[3:] {
		name, value, _ := strings.Cut(words[1], "=")
		s.Env[name] = value
	}
	if !ok || len(words) != 2 {
		return errors.New("the input does not start with a header")
	}
	s.Line = strings.TrimPrefix(words[1], lineStart)
	return nil
}

// FromOctal is the reverse of [Octal].
func FromOctal(format string) string {
	return octalEscape.ReplaceAllStringFunc(format, func(escape string) string {
		c, _ := strconv.ParseUint(escape[1:], 8, 8) // the pattern admits nothing else
		return string([]byte{byte(c)})
	})
}

// split knows only the quoting that this package writes.
func split(text string) (words []string) {
	var word strings.Builder
	for text != "" {
		switch {
		case text[0] == ' ':
			words, text = append(words, word.String()), text[1:]
			word.Reset()
		case text[0] == '\'':
			var quoted string
			quoted, text, _ = strings.Cut(text[1:], "'")
			word.WriteString(quoted)
		case strings.HasPrefix(text, `"$1"`):
			word.WriteByte('\n')
			text = text[4:]
		case text[0] == '\\' && len(text) > 1:
			text = text[1:]
			fallthrough
		default:
			word.WriteByte(text[0])
			text = text[1:]
		}
	}
	return append(words, word.String())
}
