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

	// Anchors and rare layouts can make a local edit mean more than it should, so
	// each result is read back.
	attempts := []*Node{root}
	if !bytes.HasSuffix(d.Text, newline) {
		// A block that ends the file would gain a newline from a line added after it.
		attempts = append(attempts, root.markEdited(d.Root.last()))
	}

	for _, edited := range attempts {
		s := newSplicer(d, eol)
		if !s.spliceCollection(d.Root, edited, s.documentEnd()) {
			continue
		}

		s.keep(len(s.lines))

		readBack, err := new(Reader).yaml(s.out, 0)
		if err == nil && Equal(readBack, root) {
			return s.out
		}
	}

	return newSplicer(d, eol).rewrite(root)
}

// last is the value that n's text ends with.
func (n *Node) last() *Node {
	for n.size() > 0 {
		n = n.entry(n.size() - 1).Value
	}
	return n
}

// markEdited is n with the string leaf marked as edited, so that it is written anew.
func (n *Node) markEdited(leaf *Node) *Node {
	if n == leaf && n.Kind() == String {
		return n.WithText(n.text)
	}

	for i := range n.size() {
		old := n.entry(i).Value
		switch value := old.markEdited(leaf); {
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

func newSplicer(d Document, eol string) *splicer {
	return &splicer{lines: slices.Collect(bytes.Lines(d.Text)), offset: d.line, eol: eol}
}

// documentEnd is the index of the "..." line, or the number of lines.
func (s *splicer) documentEnd() int {
	end := slices.IndexFunc(s.lines, func(line []byte) bool { return isMarker(line, "...") })
	if end < 0 {
		return len(s.lines)
	}
	return end
}

// rewrite writes the whole document anew, and keeps only the lines around it.
func (s *splicer) rewrite(root *Node) []byte {
	for i, line := range s.lines {
		isStart := isMarker(line, "---")
		if isStart && isContent(line[3:]) {
			s.write([]byte("---\n"))
			break
		}

		isDirective := line[0] == '%'
		if isContent(line) && !isStart && !isDirective {
			break
		}

		s.keep(i + 1)
	}

	s.write(YAML(root))
	s.next = s.documentEnd()
	s.keep(len(s.lines))
	return s.out
}

// keep copies the lines up to, but not including, until.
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

// spliceCollection writes the difference between two collections, the old one ending
// before line end. If it cannot, it writes nothing and returns false.
func (s *splicer) spliceCollection(old, edited *Node, end int) bool {
	if !old.block || edited.Kind() != old.kind || edited.size() == 0 {
		return false
	}

	starts, column := s.entryStarts(old, end)
	if starts == nil {
		return false
	}

	checkpoint := *s
	matched := 0 // how many of the edited entries are written
	for i := range old.size() {
		oldEntry := old.entry(i)
		from := starts[i]
		to := s.entryEnd(oldEntry.Value, from, starts[i+1], column)
		margin := s.lines[from][:column]

		removed := matched == edited.size() || !sameEntry(old.kind, oldEntry, edited.entry(matched))
		if removed && isContent(margin) { // the line also holds the dash of the item around it
			*s = checkpoint
			return false
		}

		if removed {
			s.keep(from)
			s.next = to
			continue
		}

		newEntry := edited.entry(matched)
		matched++
		if newEntry.Value != oldEntry.Value && !s.spliceCollection(oldEntry.Value, newEntry.Value, to) {
			s.keep(from)
			s.write(appendEntry(slices.Clone(margin), old.kind, newEntry, column))
			s.next = to
		}

		s.keep(to)
	}

	for i := matched; i < edited.size(); i++ {
		s.write(appendEntry(appendSpaces(nil, column), old.kind, edited.entry(i), column))
	}

	return true
}

func sameEntry(parent Kind, was, now Member) bool {
	if parent == Object {
		return was.Name == now.Name
	}
	return now.Value.source() == was.Value
}

// entryStarts is the first line of each entry followed by end, and the entries' column.
func (s *splicer) entryStarts(n *Node, end int) (starts []int, column int) {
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

// entryEnd leaves blank lines, and the comments above the next entry, out of this one.
func (s *splicer) entryEnd(value *Node, start, nextStart, column int) int {
	end := nextStart
	for end > start+1 {
		line := s.lines[end-1]
		isIndentedComment := bytes.IndexByte(line, '#') > column
		if isContent(line) || isIndentedComment {
			break
		}
		end--
	}

	ownsBlankLines := strings.HasSuffix(value.last().Text(), "\n\n") // as a |+ block does
	for ownsBlankLines && end < nextStart && len(bytes.TrimSpace(s.lines[end])) == 0 {
		end++
	}

	return end
}
