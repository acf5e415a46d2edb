package names

import (
	"iter"
	"strings"
)

// A Selection is some files and folders of a commit. The zero value is all of them.
type Selection struct {
	paths    []string
	selected map[string]bool
	parents  map[string]bool // the folders above the paths
}

// Select takes paths as users write them, such as "./clusters/a/" or ".".
func Select(paths []string) (Selection, error) {
	var cleaned []string
	all := false

	for _, path := range paths {
		for strings.HasPrefix(path, "./") && path != "./" {
			path = path[2:]
		}

		path = strings.TrimSuffix(path, "/")

		if path == "." {
			all = true
		} else if err := CheckPath(path); err != nil {
			return Selection{}, err
		}

		cleaned = append(cleaned, path)
	}

	if all {
		return Selection{}, nil
	}

	return SelectionOf(cleaned...), nil
}

// SelectionOf takes paths that are clean already.
func SelectionOf(paths ...string) Selection {
	s := Selection{selected: map[string]bool{}, parents: map[string]bool{}}
	for _, path := range paths {
		if s.selected[path] {
			continue
		}

		s.paths = append(s.paths, path)
		s.selected[path] = true
		for parent := range Parents(path) {
			s.parents[parent] = true
		}
	}

	return s
}

// Paths returns each selected path once, or none if everything is selected.
func (s Selection) Paths() []string {
	return s.paths
}

// IsAll reports whether everything is selected.
func (s Selection) IsAll() bool {
	return len(s.paths) == 0
}

// Covers reports whether path is at or under one of the selected paths.
func (s Selection) Covers(path string) bool {
	if s.IsAll() || s.selected[path] {
		return true
	}

	for parent := range Parents(path) {
		if s.selected[parent] {
			return true
		}
	}

	return false
}

// Enters reports whether anything at or under the folder dir is selected.
func (s Selection) Enters(dir string) bool {
	return s.parents[dir] || s.Covers(dir)
}

// Parents yields the folders above a path, the nearest first. The root is not among them.
func Parents(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		dir := path
		for {
			slash := strings.LastIndexByte(dir, '/')
			if slash <= 0 {
				return
			}

			dir = dir[:slash]
			if !yield(dir) {
				return
			}
		}
	}
}
