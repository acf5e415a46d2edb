package tree

import "bytes"

// spliceJSON rewrites the smallest collections that hold the differences.
func (d Document) spliceJSON(root *Node, eol string) []byte {
	step := "" // one level of indentation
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

		if differsOnlyInCollections(old, edited) {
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

// differsOnlyInCollections reports whether two collections differ only inside nested ones.
func differsOnlyInCollections(old, edited *Node) bool {
	if old.kind != edited.Kind() || old.size() != edited.size() {
		return false
	}

	for i := range old.size() {
		was := old.entry(i)
		now := edited.entry(i)
		scalarChanged := was.Value != now.Value && was.Value.kind < List
		if was.Name != now.Name || scalarChanged {
			return false
		}
	}

	return true
}

func leadingSpace(line []byte) string {
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}
