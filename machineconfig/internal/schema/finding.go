package schema

import (
	"fmt"
	"iter"
	"regexp"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A Finding is one thing wrong with a value. It quotes none of the value's content.
type Finding struct {
	Refused        bool // or else it is taken, and does not do what was meant
	Line           int
	Field, Message string
}

// A Report takes findings. A nil one drops them.
type Report func(Finding)

// Add reports f.
func (r Report) Add(f Finding) {
	if r != nil {
		r(f)
	}
}

// Refuse reports a value that is not taken.
func (r Report) Refuse(at *tree.Node, field, format string, args ...any) {
	r.Add(Finding{true, at.Line(), field, fmt.Sprintf(format, args...)})
}

// Warn reports a value that is taken, and does not do what was meant.
func (r Report) Warn(at *tree.Node, field, format string, args ...any) {
	r.Add(Finding{false, at.Line(), field, fmt.Sprintf(format, args...)})
}

var showable = regexp.MustCompile(`^[\w./@-]{1,253}$`)

// SafeName is a name for a message, unless it is odd enough to be misplaced content.
func SafeName(name string) string {
	if showable.MatchString(name) {
		return name
	}
	return "(…)"
}

func index(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }

// Each yields the well-typed items of a decoded list below n, with their paths.
func Each(n *tree.Node, path string, names ...string) iter.Seq2[string, *tree.Node] {
	return func(yield func(string, *tree.Node) bool) {
		for i, item := range n.Get(names...).Items() {
			if item != nil && !yield(index(path+"."+strings.Join(names, "."), i), item) {
				return
			}
		}
	}
}
