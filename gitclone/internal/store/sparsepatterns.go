package store

import (
	"slices"
	"strings"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/wildmatch"
	"github.com/latchkey/latchkey/internal/text"
)

var patternQuoter = strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `)

// encodeSparsePatterns returns the info/sparse-checkout that keeps later checkouts to the same paths.
func encodeSparsePatterns(selection names.Selection) []byte {
	var patterns []byte
	for _, path := range selection.Paths() {
		patterns = append(patterns, "/"+patternQuoter.Replace(path)+"\n"...)
	}

	return patterns
}

// sparsePatterns are the lines of info/sparse-checkout, which has the format of .gitignore.
// That covers git's cone mode too.
type sparsePatterns []sparsePattern

type sparsePattern struct {
	pattern    string
	excludes   bool
	folderOnly bool
}

func parseSparsePatterns(content []byte) sparsePatterns {
	var patterns sparsePatterns
	for line := range strings.Lines(string(text.Decode(content))) {
		line = strings.TrimRight(line, "\r\n")

		trimmed := strings.TrimRight(line, " ")
		if lastSpaceIsQuoted := strings.HasSuffix(trimmed, `\`) && trimmed != line; lastSpaceIsQuoted {
			trimmed += " "
		}
		if trimmed == "" || trimmed[0] == '#' {
			continue
		}

		pattern, excludes := strings.CutPrefix(trimmed, "!")
		pattern, folderOnly := strings.CutSuffix(pattern, "/")
		patterns = append(patterns, sparsePattern{pattern: pattern, excludes: excludes, folderOnly: folderOnly})
	}

	return patterns
}

// includes lets the last pattern decide that matches a file, or else the nearest folder above it.
func (patterns sparsePatterns) includes(file string) bool {
	for _, path := range slices.AppendSeq([]string{file}, names.Parents(file)) {
		isFolder := path != file

		for _, p := range slices.Backward(patterns) {
			if (isFolder || !p.folderOnly) && wildmatch.Match(p.pattern, path) {
				return !p.excludes
			}
		}
	}

	return false
}
