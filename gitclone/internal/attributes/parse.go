package attributes

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
)

const (
	maxLine = 2048
	blanks  = " \t\r\n"
)

// A File is a parsed attributes file.
type File struct {
	rules  []rule
	macros map[string][]assignment
}

type rule struct {
	pattern     string
	assignments []assignment
}

type assignment struct {
	name  string
	value Value
}

// Parse skips the lines that git skips.
func Parse(content []byte) *File {
	file := &File{macros: map[string][]assignment{}}

	for line := range strings.Lines(string(text.Decode(content))) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		if len(line) >= maxLine {
			continue
		}

		line = strings.TrimLeft(line, blanks)
		if line == "" || line[0] == '#' {
			continue
		}

		pattern, rest := cutPattern(line)
		assignments, valid := parseAssignments(rest)
		macro, isMacro := strings.CutPrefix(pattern, "[attr]")

		switch {
		case !valid:
		case isMacro && macro != "":
			file.macros[macro] = assignments
		case strings.HasPrefix(pattern, "!"): // git allows no negative pattern here
		case strings.HasSuffix(pattern, "/"): // it matches a folder, and not the files in it
		default:
			file.rules = append(file.rules, rule{pattern: pattern, assignments: assignments})
		}
	}

	return file
}

// quotedPattern is a string as git quotes it, in the style of C.
var quotedPattern = regexp.MustCompile(`^"(?:[^"\\]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*"`)

func cutPattern(line string) (pattern, rest string) {
	if quoted := quotedPattern.FindString(line); quoted != "" {
		if pattern, err := strconv.Unquote(quoted); err == nil {
			return pattern, line[len(quoted):]
		}
	}

	end := strings.IndexAny(line, blanks)
	if end < 0 {
		return line, ""
	}

	return line[:end], line[end:]
}

var attributeName = regexp.MustCompile(`^[A-Za-z0-9_.][A-Za-z0-9_.-]*$`)

// parseAssignments reports false if a name is invalid. git then ignores the whole line.
func parseAssignments(list string) ([]assignment, bool) {
	isBlank := func(r rune) bool { return strings.ContainsRune(blanks, r) }

	var assignments []assignment
	for word := range strings.FieldsFuncSeq(list, isBlank) {
		name, value, hasValue := strings.Cut(word, "=")

		next := assignment{name: name, value: Value{State: Set}}
		switch {
		case strings.HasPrefix(name, "-"):
			next = assignment{name: name[1:], value: Value{State: Unset}}
		case strings.HasPrefix(name, "!"):
			next = assignment{name: name[1:], value: Value{State: Unspecified}}
		case hasValue:
			next.value = Value{State: Text, Text: value}
		}

		if !attributeName.MatchString(next.name) {
			return nil, false
		}

		assignments = append(assignments, next)
	}

	return assignments, true
}
