package yamlsrc

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// replace overwrites scalars, and turns nulls into mappings.
func (d *Document) replace(assignments []Assignment, l layout) (*Document, error) {
	changes, err := d.group(assignments)
	if err != nil {
		return nil, err
	}

	slices.SortFunc(changes, func(a, b *change) int { return comparePositions(a.value, b.value) })

	var edits []Edit
	expected := map[*yaml.Node]*yaml.Node{}
	locator := Locate(d.text)

	for _, c := range changes {
		old, ok := locator.Scalar(c.value)
		if !ok {
			return nil, errLayout
		}

		indent := c.bodyIndent()
		f := formatter{newline: d.newline, flow: c.flow, quotes: c.value.Style}
		lineEnd := old.end
		if !c.flow {
			lineEnd = LineEnd(d.text, old.end) // after the comment that the line may end in
			f.blocks = l.blocks && c.wantsBlock() && blockEndsBefore(d.text[lineEnd:], indent)
		}

		value, err := f.value(&c.entry, indent)
		if err != nil {
			return nil, err
		}

		value.node.Anchor = c.value.Anchor
		expected[c.value] = value.node

		switch {
		case value.head == "":
			old.start = len(strings.TrimRight(d.text[:old.start], " \t"))
		case old.start == old.end:
			value.head = " " + value.head
		}

		if value.body != "" && lineEnd == len(d.text) {
			value.body += d.newline
		}

		edits = append(edits, old.Replace(value.head)...)
		edits = append(edits, Edit{lineEnd, lineEnd, value.body})
	}

	return d.apply(edits, expected)
}

// bodyIndent is the indentation for the lines below the target's value.
func (t target) bodyIndent() string {
	switch {
	case t.flow:
		return ""
	case t.parent.Kind == yaml.SequenceNode:
		return strings.Repeat(" ", t.value.Column-1)
	}
	return keyIndent(t.parent) + indentStep
}

func (e *entry) wantsBlock() bool {
	for _, child := range e.children {
		if child.wantsBlock() {
			return true
		}
	}
	return e.assignment != nil && e.assignment.Block
}
