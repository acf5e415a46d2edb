// Package wildmatch matches paths against the patterns of .gitignore and .gitattributes.
package wildmatch

import (
	"path"
	"strings"
)

// Match reports whether a pattern matches a path. One without a slash matches the last
// name at any depth, and any other the whole path.
func Match(pattern, name string) bool {
	if !strings.Contains(pattern, "/") {
		return wildmatch(pattern, path.Base(name))
	}

	return wildmatch(strings.TrimPrefix(pattern, "/"), name)
}

// wildmatch matches a path against a pattern of gitignore(5), byte by byte. Only **
// between slashes matches a slash.
//
// It tracks every position of the path that the pattern so far can reach. So the time
// is at most the product of the two lengths, whatever the pattern.
func wildmatch(pattern, path string) bool {
	if !strings.ContainsAny(pattern, `*?[\`) {
		return pattern == path
	}

	reached := make([]bool, len(path)+1)
	reached[0] = true

	startsSegment := true
	for pattern != "" {
		if pattern[0] != '*' {
			matches, rest, ok := cutSingle(pattern)
			if !ok || !advanceOne(reached, path, matches) {
				return false
			}

			startsSegment = pattern[len(pattern)-len(rest)-1] == '/'
			pattern = rest

			continue
		}

		rest := strings.TrimLeft(pattern, "*")
		isDouble := startsSegment && len(pattern)-len(rest) > 1
		afterSlash, endsInSlash := strings.CutPrefix(rest, "/")

		switch {
		case isDouble && endsInSlash:
			advanceFolders(reached, path)
			pattern = afterSlash
		default:
			crossesSlashes := isDouble && (rest == "" || strings.HasPrefix(rest, `\/`))
			advanceAny(reached, path, crossesSlashes)
			pattern = rest
			startsSegment = false
		}
	}

	return reached[len(path)]
}

// advanceOne consumes one byte, and reports whether any position is left.
func advanceOne(reached []bool, path string, matches func(byte) bool) bool {
	alive := false
	for i := len(path); i > 0; i-- {
		reached[i] = reached[i-1] && matches(path[i-1])
		alive = alive || reached[i]
	}

	reached[0] = false

	return alive
}

// advanceAny consumes any number of bytes.
func advanceAny(reached []bool, path string, crossesSlashes bool) {
	for i := range len(path) {
		if reached[i] && (crossesSlashes || path[i] != '/') {
			reached[i+1] = true
		}
	}
}

// advanceFolders consumes any number of whole folders.
func advanceFolders(reached []bool, path string) {
	started := false
	for i := range len(path) {
		started = started || reached[i]
		if started && path[i] == '/' {
			reached[i+1] = true
		}
	}
}

// cutSingle reads the part of a pattern that matches one byte. A malformed pattern matches nothing.
func cutSingle(pattern string) (matches func(byte) bool, rest string, ok bool) {
	switch pattern[0] {
	case '?':
		return func(c byte) bool { return c != '/' }, pattern[1:], true
	case '[':
		return cutBracket(pattern[1:])
	}

	literal, rest, ok := cutLiteral(pattern)

	return func(c byte) bool { return c == literal }, rest, ok
}

// cutLiteral reads one byte, which a backslash may escape.
func cutLiteral(pattern string) (c byte, rest string, ok bool) {
	pattern = strings.TrimPrefix(pattern, `\`)
	if pattern == "" {
		return 0, "", false
	}

	return pattern[0], pattern[1:], true
}

// classRanges holds the POSIX classes, as pairs of first and last bytes.
var classRanges = map[string]string{
	"alnum":  "09AZaz",
	"alpha":  "AZaz",
	"blank":  "  \t\t",
	"cntrl":  "\x00\x1f\x7f\x7f",
	"digit":  "09",
	"graph":  "!~",
	"lower":  "az",
	"print":  " ~",
	"punct":  "!/:@[`{~",
	"space":  "  \t\n\r\r",
	"upper":  "AZ",
	"xdigit": "09AFaf",
}

// cutBracket reads what follows a [.
func cutBracket(pattern string) (matches func(byte) bool, rest string, ok bool) {
	negated := strings.HasPrefix(pattern, "!") || strings.HasPrefix(pattern, "^")
	if negated {
		pattern = pattern[1:]
	}

	var ranges string
	for ranges == "" || !strings.HasPrefix(pattern, "]") { // a ] that comes first is a member
		var next string
		next, pattern, ok = cutBracketMember(pattern)
		if !ok {
			return nil, "", false
		}
		ranges += next
	}

	matches = func(c byte) bool { return c != '/' && inRanges(ranges, c) != negated }

	return matches, pattern[1:], true
}

// cutBracketMember reads a class, a range or one byte.
func cutBracketMember(pattern string) (ranges, rest string, ok bool) {
	if inner, isClass := strings.CutPrefix(pattern, "[:"); isClass {
		name, rest, _ := strings.Cut(inner, "]")
		if name, closed := strings.CutSuffix(name, ":"); closed {
			ranges, known := classRanges[name]
			return ranges, rest, known
		}
	}

	first, rest, ok := cutLiteral(pattern)
	isRange := len(rest) > 1 && rest[0] == '-' && rest[1] != ']'
	if !isRange {
		return string([]byte{first, first}), rest, ok
	}

	// In git the first byte is a member even if the range is empty.
	last, rest, ok := cutLiteral(rest[1:])

	return string([]byte{first, max(first, last)}), rest, ok
}

func inRanges(ranges string, c byte) bool {
	for i := 0; i < len(ranges); i += 2 {
		if ranges[i] <= c && c <= ranges[i+1] {
			return true
		}
	}

	return false
}
