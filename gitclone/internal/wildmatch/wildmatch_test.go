package wildmatch

import (
	"strings"
	"testing"
)

// The integration tests compare random patterns and contents with git.
func TestWildmatch(t *testing.T) {
	for pattern, paths := range map[string]string{
		"a/*.c":            "+a/b.c -a/b/c.c -b/a/b.c",
		"**/a":             "+a +b/c/a -ba",
		"a/**":             "+a/b +a/b/c -a -ab/c",
		"a/**/b":           "+a/b +a/x/y/b -a/xb",
		"a**b":             "+axb -a/b",
		"[!a-c]?":          "+dx -bx -d/",
		"[]x][[:digit:]]":  "+]1 +x2 -xa",
		`\*[\]]`:           "+*] -a]",
		"[a":               "-[a -a",
		"[[:nonesuch:]a]*": "-a",
	} {
		for entry := range strings.FieldsSeq(paths) {
			if got := wildmatch(pattern, entry[1:]); got != (entry[0] == '+') {
				t.Errorf("%s matches %s: %t", pattern, entry[1:], got)
			}
		}
	}

	// Backtracking would never end on this one.
	if wildmatch(strings.Repeat("*a", 1000)+"b", strings.Repeat("a", 4096)) {
		t.Error("a path without b matches")
	}
}
