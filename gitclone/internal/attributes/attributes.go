// Package attributes reads .gitattributes files, and converts contents as git add does.
// The rules are those of gitattributes(5), for a git that has no other settings.
//
// # Limits
//
// A file may be 16 MiB. As in git, a line of 2,048 bytes or more is ignored.
package attributes

import (
	"slices"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/wildmatch"
)

const (
	// FileName is the name of an attributes file in any folder.
	FileName = ".gitattributes"
	// MaxFileSize bounds one.
	MaxFileSize = 16 << 20
)

// A State is the kind of value that an attribute has for a path.
type State int

// The states, and how a file writes them.
const (
	Unspecified State = iota // !name, or no mention
	Set                      // name
	Unset                    // -name
	Text                     // name=value
)

// A Value is what an attribute is for a path.
type Value struct {
	State State
	Text  string
}

// Attributes are those of one path, by name.
type Attributes map[string]Value

// FilesAbove returns the paths of the attributes files that may apply to a path, the
// nearest first.
func FilesAbove(file string) []string {
	var files []string
	for folder := range names.Parents(file) {
		files = append(files, folder+"/"+FileName)
	}

	return append(files, FileName)
}

// A Matcher finds the attributes of the paths in one tree.
type Matcher struct {
	load  func(path string) (*File, error)
	files map[string]*File
}

// NewMatcher takes the function that loads an attributes file, or returns nil if
// there is none at that path. It is called once for each path.
func NewMatcher(load func(path string) (*File, error)) *Matcher {
	return &Matcher{load: load, files: map[string]*File{}}
}

func (m *Matcher) file(path string) (*File, error) {
	if file, ok := m.files[path]; ok {
		return file, nil
	}

	file, err := m.load(path)
	if err != nil {
		return nil, err
	}
	if file == nil {
		file = &File{}
	}

	m.files[path] = file

	return file, nil
}

// Match returns the attributes of a file. The nearest attributes file wins, and within
// one the last line.
func (m *Matcher) Match(file string) (Attributes, error) {
	root, err := m.file(FileName)
	if err != nil {
		return nil, err
	}

	found := Attributes{}
	for _, source := range FilesAbove(file) {
		parsed, err := m.file(source)
		if err != nil {
			return nil, err
		}

		relative := file[len(source)-len(FileName):]
		for _, rule := range slices.Backward(parsed.rules) {
			if wildmatch.Match(rule.pattern, relative) {
				found.fill(rule.assignments, root.macros) // only the root may define macros
			}
		}
	}

	return found, nil
}

var builtinMacros = Parse([]byte("[attr]binary -diff -merge -text")).macros

// fill adds the assignments to attributes that have no value yet, and expands macros.
func (a Attributes) fill(assignments []assignment, macros map[string][]assignment) {
	for _, next := range slices.Backward(assignments) {
		if _, decided := a[next.name]; decided {
			continue
		}

		a[next.name] = next.value

		if next.value.State != Set {
			continue
		}

		expansion, defined := macros[next.name]
		if !defined {
			expansion = builtinMacros[next.name]
		}

		a.fill(expansion, macros)
	}
}
