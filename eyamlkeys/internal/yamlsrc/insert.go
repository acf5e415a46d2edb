package yamlsrc

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A position is the place in a mapping that gets the new keys.
type position int

const (
	afterLastLine  position = iota // of a block mapping
	beforeFirstKey                 // of a block mapping
	afterBrace
	afterLastValue // of a flow mapping
)

// An insertion is a change that adds keys to a mapping.
type insertion struct {
	*change
	position position
	landmark *yaml.Node // the node from which the position is found in the text
}

// insert adds keys to mappings.
func (d *Document) insert(assignments []Assignment, l layout) (*Document, error) {
	changes, err := d.group(assignments)
	if err != nil {
		return nil, err
	}

	insertions := make([]insertion, len(changes))
	for i, c := range changes {
		insertions[i], err = d.planInsertion(c, l)
		if err != nil {
			return nil, err
		}
	}

	slices.SortFunc(insertions, func(a, b insertion) int { return comparePositions(a.landmark, b.landmark) })

	var edits []Edit
	expected := map[*yaml.Node]*yaml.Node{}
	locator := Locate(d.text)

	for _, in := range insertions {
		offset, ok := d.offsetOf(in, locator)
		if !ok {
			return nil, errLayout
		}

		f := formatter{newline: d.newline, flow: in.flow}
		indent := ""
		if !in.flow {
			indent = keyIndent(in.parent)
			f.blocks = l.blocks && in.wantsBlock() && blockEndsBefore(d.newline+d.text[offset:], indent+indentStep)
		}

		pairs, content, err := f.pairs(&in.entry, indent)
		if err != nil {
			return nil, err
		}

		edits = append(edits, Edit{offset, offset, in.join(pairs, d.newline, indent)})
		expected[in.parent] = in.withContent(content)
	}

	// Where several mappings end on one line, the innermost gets its keys first.
	slices.Reverse(edits)

	end := len(d.text)
	endsMidLine := end > 0 && d.text[end-1] != '\n'
	if endsMidLine && slices.ContainsFunc(edits, func(e Edit) bool { return e.Start == end }) {
		edits = slices.Insert(edits, 0, Edit{end, end, d.newline})
	}

	return d.apply(edits, expected)
}

func (d *Document) planInsertion(c *change, l layout) (insertion, error) {
	content := c.parent.Content
	merged := d.index(c.parent).merged

	// A merge overrides the keys in front of it.
	mustBeLast := slices.ContainsFunc(c.keys, func(key Key) bool { return merged[key] != nil })

	switch {
	case c.flow && !mustBeLast:
		return insertion{c, afterBrace, c.parent}, nil
	case c.flow && len(content[len(content)-1].Content) == 0:
		return insertion{c, afterLastValue, content[len(content)-1]}, nil
	case c.flow:
		return insertion{}, errLayout
	case len(content) == 0:
		return insertion{c, afterLastLine, c.parent}, nil
	case l.prepend && !mustBeLast:
		return insertion{c, beforeFirstKey, content[0]}, nil
	}

	return insertion{c, afterLastLine, content[len(content)-2]}, nil
}

func (d *Document) offsetOf(in insertion, locator *Locator) (int, bool) {
	start := locator.Start(in.landmark)

	switch {
	case in.position == beforeFirstKey:
		return start, true
	case in.position == afterBrace:
		brace := strings.IndexByte(d.text[start:], '{')
		return start + brace + 1, brace >= 0
	case in.position == afterLastValue:
		last, ok := locator.Scalar(in.landmark)
		if !ok {
			return 0, false
		}
		return last.end, true
	case in.parent == d.roots[0]:
		return d.end(), true
	}

	return d.mappingEnd(in.parent, start), true
}

func (in insertion) join(pairs []string, newline, indent string) string {
	switch in.position {
	case afterLastLine:
		return indent + strings.Join(pairs, newline+indent) + newline
	case beforeFirstKey:
		return strings.Join(pairs, newline+indent) + newline + indent
	case afterLastValue:
		return ", " + strings.Join(pairs, ", ")
	}

	if len(in.parent.Content) == 0 {
		return strings.Join(pairs, ", ")
	}

	return strings.Join(pairs, ", ") + ", "
}

// withContent is the mapping as it must be after the insertion.
func (in insertion) withContent(added []*yaml.Node) *yaml.Node {
	mapping := *in.parent
	if in.position == afterLastLine || in.position == afterLastValue {
		mapping.Content = slices.Concat(mapping.Content, added)
	} else {
		mapping.Content = slices.Concat(added, mapping.Content)
	}
	return &mapping
}

// mappingEnd is the start of the line after a nested block mapping, whose last
// key is at the offset lastKey. The comments above the next key stay with that key.
func (d *Document) mappingEnd(mapping *yaml.Node, lastKey int) int {
	lastValue := mapping
	for len(lastValue.Content) > 0 {
		lastValue = lastValue.Content[len(lastValue.Content)-1]
	}

	ownsBlankLines := IsBlock(lastValue) && strings.HasSuffix(lastValue.Value, "\n\n") // as in |+
	keyColumn := mapping.Content[0].Column - 1

	offset := lastKey
	end := lastKey
	for line := range strings.Lines(d.text[lastKey:]) {
		isKeyLine := offset == lastKey
		offset += len(line)

		words := strings.Fields(line)
		column := len(line) - len(strings.TrimLeft(line, " "))

		switch {
		case len(words) == 0:
			if ownsBlankLines && end == offset-len(line) {
				end = offset
			}
		case isKeyLine, column > keyColumn, column == keyColumn && words[0] == "-":
			end = offset
		case words[0][0] != '#':
			return end
		}
	}

	return end
}

var documentMarker = regexp.MustCompile(`(?m)^(---|\.\.\.)(\s|$)`)

// end is where the first document ends: at the first marker after its own.
func (d *Document) end() int {
	for _, marker := range documentMarker.FindAllStringIndex(d.text, 2) {
		start := marker[0]
		opensDocument := d.text[start] == '-' && onlyComments(d.text[:start])
		if !opensDocument {
			return start
		}
	}
	return len(d.text)
}

// onlyComments reports whether text has nothing but comments and directives.
func onlyComments(text string) bool {
	for line := range strings.Lines(text) {
		if !isBlankOrComment(line) && line[0] != '%' {
			return false
		}
	}
	return true
}
