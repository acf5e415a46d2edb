// Package names decides which paths and ref names are safe and valid, and reads refspecs.
package names

import (
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"unicode"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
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

// stripIgnorable drops the characters that HFS+ ignores in a name.
func stripIgnorable(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name)
}

// LeavesWorktree reports whether a name in a tree is no single name, or is ".", ".."
// or ".git" on any system.
func LeavesWorktree(name string) bool {
	if isPlain(name) {
		return false
	}
	if name == "" || strings.Contains(name, "/") || strings.Trim(name, `\`) == "" {
		return true
	}

	for part := range strings.SplitSeq(stripIgnorable(name), `\`) {
		if part == "." || part == ".." || dotGit.MatchString(part) {
			return true
		}
	}

	return false
}

// CheckPath refuses a path that a commit should not hold.
func CheckPath(path string) error {
	if len(path) > MaxPath || strings.Count(path, "/") >= MaxNesting {
		return errs.Newf(fault.ErrInvalidPath, "the path %.40q… is longer than 4 KiB or deeper than %d folders", path, MaxNesting)
	}

	parts := strings.Split(path, "/")
	for i, part := range parts {
		var problem string
		switch {
		case part == "":
			problem = "is empty, absolute or has a stray slash"
		case i == 0 && part == "." && len(parts) > 1:
			problem = `is not written from the root; drop the "./"`
		case LeavesWorktree(part):
			problem = `has a part that means ".", ".." or ".git"`
		case strings.Contains(part, `\`):
			problem = "has a backslash; separate folders with /"
		case strings.ContainsFunc(part, unicode.IsControl):
			problem = "has a control character"
		case i < len(parts)-1 && gitFile.MatchString(stripIgnorable(part)):
			problem = "makes a folder of one of git's own files"
		default:
			continue
		}

		return errs.Newf(fault.ErrInvalidPath, "the path %q %s", path, problem)
	}

	return nil
}

// isPlain is a fast path for ordinary names. The patterns would slow a checkout down.
func isPlain(name string) bool {
	for i := range len(name) {
		c := name[i]
		printableASCII := c >= ' ' && c <= '~'
		if !printableASCII || c == '~' || c == '/' || c == '\\' {
			return false
		}
	}

	return name != "" && name[0] != '.'
}

// CheckoutProblem says why a name in a tree cannot be written to a worktree, if it cannot.
func CheckoutProblem(name string, link bool) (problem string) {
	switch {
	case runtime.GOOS == "windows" && (!filepath.IsLocal(name) || strings.Contains(name, `\`)):
		return "is not a file's name on Windows"
	case isPlain(name):
		return ""
	case LeavesWorktree(name):
		return `means ".", ".." or ".git", or holds a slash`
	case strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return "holds a control character"
	case link && gitmodulesFile.MatchString(stripIgnorable(name)):
		return "is a symbolic link in place of .gitmodules"
	}
	return ""
}
