package tree

import (
	"bytes"
	"slices"
	"strings"
)

// With is the document's text once root, an edit of d.Root, has taken its place.
// Only the entries that differ are written anew, so comments and layout stay.
func (d Document) With(root *Node) []byte {
	if root == d.Root {
		return d.Text
	}

	eol := "\n"
	if bytes.Contains(d.Text, []byte("\r\n")) {
		eol = "\r\n"
	}
	if d.json {
		return d.spliceJSON(root, eol)
	}

	s := splicer{lines: slices.Collect(bytes.Lines(d.Text)), offset: d.line, eol: eol}
	end := slices.IndexFunc(s.lines, func(line []byte) bool { return isMarker(line, "...") })
	if end < 0 {
		end = len(s.lines)
	}

	// Anchors and rare layouts can make a local edit mean more than it should.
	attempts := []*Node{root}
	if !bytes.HasSuffix(d.Text, newline) {
		// A block that ends the file would gain a newline from a line added after it.
		attempts = append(attempts, root.respell(d.Root.last()))
	}

	for _, edited := range attempts {
		if s.collection(d.Root, edited, end) {
			s.keep(len(s.lines))
			if again, err := new(Reader).yaml(s.out, 0); err == nil && Equal(again, root) {
				return s.out
			}
		}

		s.out = nil
		s.next = 0
	}

	for i, line := range s.lines {
		if isMarker(line, "---") && isContent(line[3:]) {
			s.write([]byte("---\n"))
			break
		}

		if isContent(line) && !isMarker(line, "---") && line[0] != '%' {
			break
		}

		s.keep(i + 1)
	}

	s.write(YAML(root))
	s.next = end
	s.keep(len(s.lines))
	return s.out
}

// last is the value that n's text ends with.
func (n *Node) last() *Node {
	for n.size() > 0 {
		n = n.entry(n.size() - 1).Value
	}
	return n
}

// respell is n with the string leaf marked as edited, so that it is written anew.
func (n *Node) respell(leaf *Node) *Node {
	if n == leaf && n.Kind() == String {
		return n.WithText(n.text)
	}

	for i := range n.size() {
		old := n.entry(i).Value
		switch value := old.respell(leaf); {
		case value == old:
		case n.kind == List:
			return n.WithItems(slices.Replace(slices.Clone(n.items), i, i+1, value))
		default:
			members := slices.Clone(n.members)
			members[i].Value = value
			return n.WithMembers(members)
		}
	}

	return n
}

// A splicer copies lines to out, from next on, except those that an edit replaces.
type splicer struct {
	lines  [][]byte
	offset int
	eol    string
	out    []byte
	next   int
}

func (s *splicer) keep(until int) {
	for ; s.next < until; s.next++ {
		s.out = append(s.out, s.lines[s.next]...)
	}
}

func (s *splicer) write(text []byte) {
	if len(s.out) > 0 && !bytes.HasSuffix(s.out, newline) {
		s.out = append(s.out, s.eol...)
	}
	s.out = append(s.out, bytes.ReplaceAll(text, newline, []byte(s.eol))...)
}

// collection writes the difference between two collections, the old one ending
// before line end. If it cannot, it writes nothing.
func (s *splicer) collection(old, edited *Node, end int) bool {
	if !old.block || edited.Kind() != old.kind || edited.size() == 0 {
		return false
	}

	starts, column := s.starts(old, end)
	if starts == nil {
		return false
	}

	written := len(s.out)
	next := s.next
	j := 0
	for i := range old.size() {
		from := starts[i]
		to := s.trim(starts[i], starts[i+1], column)
		was := old.entry(i)
		margin := s.lines[from][:column]
		if strings.HasSuffix(was.Value.last().Text(), "\n\n") { // a |+ block owns the blank lines after it
			for to < starts[i+1] && len(bytes.TrimSpace(s.lines[to])) == 0 {
				to++
			}
		}

		if j == edited.size() || !sameEntry(old.kind, was, edited.entry(j)) {
			if isContent(margin) { // the line also holds the dash of the item around it
				s.out = s.out[:written]
				s.next = next
				return false
			}

			s.keep(from)
			s.next = to
			continue
		}

		now := edited.entry(j)
		j++
		if now.Value != was.Value && !s.collection(was.Value, now.Value, to) {
			s.keep(from)
			s.write(appendEntry(slices.Clone(margin), old.kind, now, column))
			s.next = to
		}

		s.keep(to)
	}

	for ; j < edited.size(); j++ {
		s.write(appendEntry(appendSpaces(nil, column), old.kind, edited.entry(j), column))
	}

	return true
}

func sameEntry(parent Kind, was, now Member) bool {
	if parent == Object {
		return was.Name == now.Name
	}
	return now.Value.source() == was.Value
}

// starts is the first line of each entry followed by end, and the entries' column.
func (s *splicer) starts(n *Node, end int) (starts []int, column int) {
	column = n.column - 1
	floor := s.next
	for i := range n.size() {
		line := n.entry(i).Line - s.offset - 1
		if line < floor || line >= end {
			return nil, 0
		}

		if n.kind == List {
			// An item may start below its dash.
			for line > floor && !bytes.HasPrefix(bytes.TrimLeft(s.lines[line], " "), []byte("-")) {
				line--
			}
			if i == 0 && line != n.line-s.offset-1 { // the list's own place is that of its anchor
				column = bytes.IndexByte(s.lines[line], '-')
			}
		}

		if column < 0 || column >= len(s.lines[line]) {
			return nil, 0
		}

		starts = append(starts, line)
		floor = line + 1
	}

	return append(starts, end), column
}

// trim leaves blank lines and the comments above the next entry out of this one.
func (s *splicer) trim(from, to, column int) int {
	for ; to > from+1; to-- {
		line := s.lines[to-1]
		if isContent(line) || bytes.IndexByte(line, '#') > column {
			break
		}
	}
	return to
}

// spliceJSON rewrites the smallest collections that hold the differences.
func (d Document) spliceJSON(root *Node, eol string) []byte {
	step := ""
	_, second, indented := bytes.Cut(d.Text[d.Root.start:], newline)
	if indented {
		step = leadingSpace(second)
	}

	var (
		out  []byte
		next int
		walk func(old, edited *Node)
	)
	walk = func(old, edited *Node) {
		if old == edited {
			return
		}

		if sameOutline(old, edited) {
			for i := range old.size() {
				walk(old.entry(i).Value, edited.entry(i).Value)
			}
			return
		}

		margin := ""
		if indented {
			margin = eol + leadingSpace(d.Text[bytes.LastIndexByte(d.Text[:old.start], '\n')+1:])
		}

		out = appendJSON(append(out, d.Text[next:old.start]...), edited, margin, step)
		next = old.end
	}

	walk(d.Root, root)
	return append(out, d.Text[next:]...)
}

// sameOutline reports whether two collections differ only inside nested ones.
func sameOutline(old, edited *Node) bool {
	if old.kind != edited.Kind() || old.size() != edited.size() {
		return false
	}

	for i := range old.size() {
		was := old.entry(i)
		now := edited.entry(i)
		if was.Name != now.Name || was.Value != now.Value && was.Value.kind < List {
			return false
		}
	}

	return true
}

func leadingSpace(line []byte) string {
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}
