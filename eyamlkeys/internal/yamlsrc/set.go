package yamlsrc

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An Assignment gives a name a string that needs no escaping.
type Assignment struct {
	Name string
	// Block asks for a folded block. Set falls back to one line where a block does not fit.
	Block bool
	// Lines gives the string as the lines of a block, or as one line.
	Lines func(block bool) ([]string, error)
}

// CannotEdit is the error for a value whose place in the text is not clear.
func CannotEdit(n *yaml.Node) error {
	return fmt.Errorf("line %d: the value cannot be edited safely in this layout; write it as name: value", n.Line)
}

var errCannotAdd = errors.New("a key cannot be added safely to this layout; write the top level as name: value lines")

// Set returns the text with the assignments made, and the meaning of everything
// else unchanged. [Mapping.Value] must have passed each name. Missing names are
// added in the order given. The text is parsed a few times, however many they are.
func (m *Mapping) Set(assignments []Assignment) (string, error) {
	var present, missing []Assignment
	for _, a := range assignments {
		if a.Block = a.Block && !m.flow; m.value(a.Name) != nil {
			present = append(present, a)
		} else {
			missing = append(missing, a)
		}
	}
	slices.SortFunc(present, func(a, b Assignment) int { return m.values[a.Name] - m.values[b.Name] })
	next, err := withFallback(present, m, (*Mapping).replace)
	if errors.Is(err, errLayout) {
		return "", CannotEdit(m.culprit(present))
	}
	if err == nil {
		next, err = withFallback(missing, next, (*Mapping).insert)
	}
	if errors.Is(err, errLayout) {
		return "", errCannotAdd
	}
	if err != nil {
		return "", err
	}
	return next.text, nil
}

var errLayout = errors.New("the edit changes the meaning of its neighbours")

// withFallback runs a step, and again without blocks if the layout does not take them.
func withFallback(assignments []Assignment, m *Mapping, step func(*Mapping, []Assignment) (*Mapping, error)) (*Mapping, error) {
	if len(assignments) == 0 {
		return m, nil
	}
	next, err := step(m, assignments)
	if !errors.Is(err, errLayout) || !slices.ContainsFunc(assignments, func(a Assignment) bool { return a.Block }) {
		return next, err
	}
	assignments = slices.Clone(assignments)
	for i := range assignments {
		assignments[i].Block = false
	}
	return step(m, assignments)
}

// culprit halves assignments that fail together, until one is left.
func (m *Mapping) culprit(assignments []Assignment) *yaml.Node {
	for len(assignments) > 1 {
		half := assignments[:len(assignments)/2]
		if _, err := withFallback(half, m, (*Mapping).replace); err != nil {
			assignments = half
		} else {
			assignments = assignments[len(half):]
		}
	}
	return m.value(assignments[0].Name)
}

// spell writes a's string in the quotes of old, which may be nil. A block's
// lines come apart from its head, since a comment may stand between them.
func (m *Mapping) spell(a Assignment, old *yaml.Node) (head, body string, want *yaml.Node, err error) {
	lines, err := a.Lines(a.Block)
	if err != nil {
		return "", "", nil, err
	}
	old = cmp.Or(old, &yaml.Node{})
	head = strings.Join(lines, " ")
	want = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: head, Anchor: old.Anchor}
	switch newline := m.newline + m.indent + "  "; {
	case a.Block:
		head, body, want.Value = ">", newline+strings.Join(lines, newline), head+"\n"
	case m.flow || old.Style&yaml.DoubleQuotedStyle != 0:
		head = `"` + head + `"`
	case old.Style&yaml.SingleQuotedStyle != 0:
		head = "'" + head + "'"
	}
	return head, body, want, nil
}

// replace takes assignments in the order of the text.
func (m *Mapping) replace(assignments []Assignment) (*Mapping, error) {
	at, content := Locate(m.text), slices.Clone(m.roots[0].Content)
	var edits []Edit
	for _, a := range assignments {
		old := m.value(a.Name)
		s, ok := at.Scalar(old)
		if !ok {
			return nil, errLayout
		}
		end := s.end
		if a.Block {
			end = LineEnd(m.text, s.end) // after the comment that the line may end in
			a.Block = m.endsBlock(m.text[end:])
		}
		head, body, want, err := m.spell(a, old)
		if err != nil {
			return nil, err
		}
		if s.start == s.end {
			head = " " + head
		}
		if a.Block && end == len(m.text) {
			body += m.newline
		}
		edits = append(append(edits, s.Replace(head)...), Edit{end, end, body})
		content[m.values[a.Name]] = want
	}
	return m.try(content, edits...)
}

// endsBlock reports whether a block before rest would leave it alone, and not
// swallow an indented comment.
func (m *Mapping) endsBlock(rest string) bool {
	size := 0
	for line := range strings.Lines(rest) {
		if words := strings.TrimSpace(line); words != "" && words[0] != '#' {
			break
		}
		size += len(line)
	}
	if strings.Trim(rest[:size], "\r\n") == "" {
		return true
	}
	roots, err := Parse(m.indent + "k: >\n" + m.indent + "  v" + rest[:size])
	return err == nil && roots[0].Content[1].Value == "v\n"
}

// try applies edits, and checks that they give the mapping this content.
func (m *Mapping) try(content []*yaml.Node, edits ...Edit) (*Mapping, error) {
	root := *m.roots[0]
	root.Content = content
	text := string(Splice(m.text, edits...))
	roots, err := Parse(text)
	if err != nil || !slices.EqualFunc(roots, append([]*yaml.Node{&root}, m.roots[1:]...), sameTree) {
		return nil, errLayout
	}
	return Top(text, roots)
}

var (
	plainName = regexp.MustCompile(`^[A-Za-z]([\w:./-]*\w)?$`)
	// Ruby reads YAML 1.1, where these are not strings.
	reservedName   = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
	documentMarker = regexp.MustCompile(`(?m)^(---|\.\.\.)(\s|$)`)
)

func (m *Mapping) insert(assignments []Assignment) (*Mapping, error) {
	var lines []string
	var pairs []*yaml.Node
	for _, a := range assignments {
		head, body, want, err := m.spell(a, nil)
		if err != nil {
			return nil, err
		}
		name := a.Name
		if m.flow || !plainName.MatchString(name) || reservedName.MatchString(name) {
			name = strconv.Quote(name)
		}
		lines = append(lines, name+": "+head+body)
		pairs = append(pairs, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: a.Name}, want)
	}
	root, at, separator := m.roots[0], Locate(m.text), m.newline+m.indent
	start := at.Start(root)
	if m.flow {
		start, separator = start+strings.IndexByte(m.text[start:], '{')+1, ", "
	} else {
		end, last := m.end(), m.indent+strings.Join(lines, separator)+m.newline
		if end > 0 && m.text[end-1] != '\n' {
			last = m.newline + last
		}
		if next, err := m.try(slices.Concat(root.Content, pairs), Edit{end, end, last}); err == nil || len(root.Content) == 0 {
			return next, err
		}
		// A final block without a newline would gain one, so go in front.
		start = at.Start(root.Content[0])
	}
	if slices.ContainsFunc(assignments, func(a Assignment) bool { return m.merged[a.Name] }) {
		return nil, errLayout // a merge would override a key in front of it
	}
	if len(root.Content) > 0 {
		lines = append(lines, "")
	}
	return m.try(slices.Concat(pairs, root.Content), Edit{start, start, strings.Join(lines, separator)})
}

// end is where the first document ends: at the first marker after its own.
func (m *Mapping) end() int {
	for _, marker := range documentMarker.FindAllStringIndex(m.text, 2) {
		if own := m.text[marker[0]] == '-' && onlyComments(m.text[:marker[0]]); !own {
			return marker[0]
		}
	}
	return len(m.text)
}

// onlyComments reports whether text has nothing but comments and directives.
func onlyComments(text string) bool {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && line[0] != '%' {
			return false
		}
	}
	return true
}
