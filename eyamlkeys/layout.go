package eyamlkeys

import (
	"strings"

	"github.com/latchkey/latchkey/eyamlkeys/internal/yamlsrc"
)

// wrapToken cuts a token into lines as eyaml does.
func wrapToken(token string) []string {
	const width = 60
	var lines []string
	for ; token != ""; token = token[min(width, len(token)):] {
		lines = append(lines, token[:min(width, len(token))])
	}
	return lines
}

// refill spells token with the blanks of old, the source of the token that it
// replaces, whose payload follows head characters. A longer token goes on in
// lines like the old one's.
func refill(old string, head int, in yamlsrc.Style, token string) string {
	var out strings.Builder
	out.Grow(len(old))
	out.WriteString(tokenHead)
	rest := token[len(tokenHead):] // the payload and its ]
	column := len(tokenHead)
	width := 0
	newline := ""
	for gap, i := 0, 0; i < len(old) && rest != ""; {
		r, size, blank := in.Next(old[i:])
		i += size
		if blank {
			continue
		}

		blanks := old[gap : i-size]
		gap = i
		head--
		if head >= 0 {
			continue
		}

		out.WriteString(blanks)
		if strings.ContainsFunc(blanks, yamlsrc.IsBreak) {
			column, width, newline = 0, max(width, column), blanks
		}

		if r != ']' {
			out.WriteByte(rest[0])
			rest = rest[1:]
			column = column + 1
		}
	}

	if rest == "]" {
		newline = ""
	}

	for width = max(width, column); rest != ""; rest, column = rest[1:], column+1 {
		if newline != "" && column >= width {
			out.WriteString(newline)
			column = 0
		}
		out.WriteByte(rest[0])
	}

	return out.String()
}
