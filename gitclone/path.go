package gitclone

import (
	"regexp"
	"strings"
	"unicode"
)

const maxPath = 4 << 10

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

// leavesWorktree says whether a name is ".", ".." or ".git" on any system.
func leavesWorktree(name string) bool {
	for part := range strings.SplitSeq(visible(name), `\`) {
		if part == "." || part == ".." || dotGit.MatchString(part) {
			return true
		}
	}
	return false
}

func checkPath(path string) error {
	if len(path) > maxPath || strings.Count(path, "/") >= maxNesting {
		return because(ErrInvalidPath, "the path %.40q… is longer than 4 KiB or deeper than %d folders", path, maxNesting)
	}
	parts := strings.Split(path, "/")
	for i, part := range parts {
		var problem string
		switch {
		case part == "":
			problem = "is empty, absolute or has a stray slash"
		case leavesWorktree(part):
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
		return because(ErrInvalidPath, "the path %q %s", path, problem)
	}
	return nil
}
