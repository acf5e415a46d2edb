// Package names decides which paths and ref names are safe and valid, and reads refspecs.
package names

import (
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
)

const (
	// MaxPath bounds a path or a ref name, in bytes.
	MaxPath = 4 << 10
	// MaxNesting bounds the folders in a path.
	MaxNesting = 512
)

var (
	// NTFS drops trailing dots, spaces and stream names, and knows short names.
	dotGit = regexp.MustCompile(`(?is)^(\.git|git~1)[. ]*(:.*)?$`)
	// The last two forms are the short names that NTFS may give it.
	gitmodulesFile = regexp.MustCompile(`(?is)(^|\\)(\.gitmodules|gitmod~[1-4]|gi7eba~[1-9]|(gi7eb|gi7e|gi7|gi|g)?~[1-9][0-9]+)[. ]*($|[:\\])`)
	// git fsck insists that these are files.
	gitFile = regexp.MustCompile(`(?is)^(\.gitmodules|\.gitattributes|gitmod~[1-4]|gitatt~[1-4])[. ]*(:.*)?$`)
)

// visible drops the characters that HFS+ ignores in a name.
func visible(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name)
}

// LeavesWorktree says whether a name in a tree is no single name, or is ".", ".."
// or ".git" on any system.
func LeavesWorktree(name string) bool {
	if plain(name) {
		return false
	}
	if name == "" || strings.Contains(name, "/") || strings.Trim(name, `\`) == "" {
		return true
	}
	for part := range strings.SplitSeq(visible(name), `\`) {
		if part == "." || part == ".." || dotGit.MatchString(part) {
			return true
		}
	}
	return false
}

// CheckPath refuses a path that a commit should not hold.
func CheckPath(path string) error {
	if len(path) > MaxPath || strings.Count(path, "/") >= MaxNesting {
		return fault.Because(fault.ErrInvalidPath, "the path %.40q… is longer than 4 KiB or deeper than %d folders", path, MaxNesting)
	}
	parts := strings.Split(path, "/")
	for i, part := range parts {
		var problem string
		switch {
		case part == "":
			problem = "is empty, absolute or has a stray slash"
		case LeavesWorktree(part):
			problem = `has a part that means ".", ".." or ".git"`
		case strings.Contains(part, `\`):
			problem = "has a backslash; separate folders with /"
		case strings.ContainsFunc(part, unicode.IsControl):
			problem = "has a control character"
		case i < len(parts)-1 && gitFile.MatchString(visible(part)):
			problem = "makes a folder of one of git's own files"
		default:
			continue
		}
		return fault.Because(fault.ErrInvalidPath, "the path %q %s", path, problem)
	}
	return nil
}

// plain spares most names the patterns, which a checkout would feel.
func plain(name string) bool {
	for i := range len(name) {
		if c := name[i]; c < ' ' || c >= utf8.RuneSelf-1 || c == '~' || c == '/' || c == '\\' {
			return false
		}
	}
	return name != "" && name[0] != '.'
}

// CheckOut says why a name in a tree cannot be written to a worktree, if it cannot.
func CheckOut(name string, link bool) (problem string) {
	switch {
	case runtime.GOOS == "windows" && (!filepath.IsLocal(name) || strings.Contains(name, `\`)):
		return "is not a file's name on Windows"
	case plain(name):
		return ""
	case LeavesWorktree(name):
		return `means ".", ".." or ".git", or holds a slash`
	case strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return "holds a control character"
	case link && gitmodulesFile.MatchString(visible(name)):
		return "is a symbolic link in place of .gitmodules"
	}
	return ""
}

// A Selection is some files and folders of a commit. An empty one is all of them.
type Selection []string

// Select takes paths as users write them, such as "./clusters/a/" or ".".
func Select(paths []string) (Selection, error) {
	var selection Selection
	all := false
	for _, path := range paths {
		for strings.HasPrefix(path, "./") && path != "./" {
			path = path[2:]
		}
		if path = strings.TrimSuffix(path, "/"); path == "." {
			all = true
		} else if err := CheckPath(path); err != nil {
			return nil, err
		}
		selection = append(selection, path)
	}
	if all {
		return nil, nil
	}
	return selection, nil
}

// Covers says whether path is at or under one of the selected paths.
func (s Selection) Covers(path string) bool {
	for _, selected := range s {
		if within(path, selected) {
			return true
		}
	}
	return len(s) == 0
}

// Enters says whether anything at or under the folder dir is selected.
func (s Selection) Enters(dir string) bool {
	for _, selected := range s {
		if within(selected, dir) {
			return true
		}
	}
	return s.Covers(dir)
}

func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/')
}
