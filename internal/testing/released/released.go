// Package released unpacks an earlier release from the repository's history, for
// tests of what it wrote and what was written against it. It needs git and tar.
package released

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// First is the commit of the first release.
const First = "20ff881"

// Source returns a folder with the commit's files, and the root of today's tree.
func Source(tb testing.TB, commit string) (old, today string) {
	tb.Helper()
	run := func(program string, args ...string) string {
		tb.Helper()
		out, err := exec.CommandContext(tb.Context(), program, args...).CombinedOutput()
		if err != nil {
			tb.Fatalf("%s %v: %v; this test needs a clone with its history\n%s", program, args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	old, today, archive := tb.TempDir(), run("git", "rev-parse", "--show-toplevel"), filepath.Join(tb.TempDir(), "source.tar")
	run("git", "-C", today, "archive", "-o", archive, commit)
	run("tar", "-C", old, "-xf", archive)
	return old, today
}
