package ignition

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

var (
	unitTypes    = strings.Fields(".service .socket .device .mount .automount .swap .target .path .timer .snapshot .slice .scope")
	networkTypes = strings.Fields(".network .link .netdev")
	unitName     = regexp.MustCompile(`^[\w:.\\@-]{1,255}$`)
)

func (c checker) checkUnit(unit *tree.Node, at string, types []string) {
	const notLoaded = "is not a name that systemd loads"
	if name := unit.Get("name"); !slices.Contains(types, path.Ext(name.Text())) {
		c.refuseField(unit, at, "name", "must end in a unit type, such as %s", types[0])
	} else if !unitName.MatchString(name.Text()) || name.Text()[0] == '.' {
		c.Warn(name, at+".name", notLoaded)
	}

	c.checkUnitText(unit.Get("contents"), at+".contents")
	for at, dropIn := range schema.Each(unit, at, "dropins") {
		if name := dropIn.Get("name"); path.Ext(name.Text()) != ".conf" {
			c.refuseField(dropIn, at, "name", "must end in .conf")
		} else if strings.ContainsAny(name.Text(), "/\n\x00") || name.Text()[0] == '.' {
			c.Warn(name, at+".name", notLoaded)
		}
		c.checkUnitText(dropIn.Get("contents"), at+".contents")
	}
}

func (c checker) checkUnitText(contents *tree.Node, at string) {
	var u unitReader
	number := 0
	report := func(refused bool, problem string) {
		c.Add(schema.Finding{Refused: refused, Line: contents.LineOf(number - 1), Field: at, Message: fmt.Sprintf("its line %d %s", number, problem)})
	}

	for line := range strings.Lines(contents.Text()) {
		number++
		if refused, problem := u.read(strings.TrimSuffix(line, "\n")); problem != "" {
			report(refused, problem)
		}
	}

	if u.inHeader {
		report(true, "ends the unit inside a [Section] that is never closed")
	}
}

// A unitReader follows Ignition's unit parser from line to line.
type unitReader struct {
	inSection, inHeader bool
	inComment, inValue  bool // the line before ended in a backslash
}

const headerAdvice = "must hold a [Section] and nothing else"

// read says what is wrong with a line, and whether Ignition stops at it.
func (u *unitReader) read(line string) (refused bool, problem string) {
	if len(line) >= 2048 {
		return true, `is 2048 bytes or longer; break it with \`
	}

	rest := strings.TrimLeftFunc(line, unicode.IsSpace)
	if !u.inSection && !u.inHeader && !u.inComment && rest != "" {
		// Before the first section, Ignition skips all but a bracket or a comment, even within a line.
		start := strings.IndexAny(rest, "[#;")
		if start != 0 {
			problem = "comes before any [Section], and systemd ignores it"
		}
		if start < 0 {
			return false, problem
		}

		rest = rest[start:]
	}

	startsComment := !u.inHeader && strings.IndexAny(rest, "#;") == 0
	switch {
	case u.inValue:
		u.inValue = strings.HasSuffix(line, `\`)
	case u.inComment || startsComment:
		u.inComment = strings.HasSuffix(strings.TrimSuffix(line, " "), `\`)
	case u.inHeader || strings.HasPrefix(rest, "["):
		_, after, closed := strings.Cut(rest, "]")
		u.inSection = true
		u.inHeader = !closed
		if !closed || strings.TrimSpace(after) != "" {
			return closed, headerAdvice
		}
	case rest != "":
		if name, _, ok := strings.Cut(rest, "="); !ok || strings.Contains(name, "\r") {
			return true, "is not Name=value"
		}
		u.inValue = strings.HasSuffix(line, `\`)
	}

	return false, problem
}
