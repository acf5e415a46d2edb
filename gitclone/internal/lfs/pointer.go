// Package lfs reads and writes the pointers of Git LFS.
package lfs

import "regexp"

const (
	// Filter is the name that .gitattributes gives the filter.
	Filter = "lfs"
	// MaxPointerSize bounds a pointer file.
	MaxPointerSize = 1024
)

var pointerStart = regexp.MustCompile(`^\s*version (https://(git-lfs|hawser)\.github\.com/spec/v1|http://git-media\.io/v/2)\r?\n`)

// IsPointer reports whether content stands for a file that is kept on an LFS server.
func IsPointer(content []byte) bool {
	return len(content) < MaxPointerSize && pointerStart.Match(content)
}
