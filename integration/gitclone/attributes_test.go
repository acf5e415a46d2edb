package gitclone_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

type picker struct{ *rand.Rand }

// join strings together from 1 to most of the choices.
func (p picker) join(most int, separator string, choices ...string) string {
	parts := make([]string, 1+p.IntN(most))
	for i := range parts {
		parts[i] = choices[p.IntN(len(choices))]
	}

	return strings.Join(parts, separator)
}

func (p picker) attributesFile() string {
	var file strings.Builder
	for range 1 + p.IntN(8) {
		pattern := p.join(3, "", "*", "*", "*", "**", "**/", "/**", "/", "a", "b", "x/", "y", ".c", "?", "[ab]", "[!a]", "[a-x]", "[[:alpha:]]", `\a`, "[")
		switch p.IntN(12) {
		case 0:
			pattern = "[attr]" + p.join(1, "", "m", "binary")
		case 1:
			pattern = `"` + pattern + `"`
		}

		attributes := p.join(3, " ", "text", "text", "-text", "!text", "text=auto", "text=auto", "text=input", "text=odd", "eol=lf", "eol=crlf", "!eol",
			"crlf", "-crlf", "crlf=input", "binary", "-binary", "m", "#no")
		file.WriteString(pattern + " " + attributes + p.join(1, "", "\n", "\r\n"))
	}

	return file.String()
}

func (p picker) content() string {
	return p.join(6, "", "a\r\n", "b\r\n", "\r\n", "c\n", strings.Repeat("d", 130), "\r", "\x00", "\x01", "\x1a", "\t\x1b")
}

func TestAttributesBesideGitAdd(t *testing.T) {
	t.Parallel()
	s, p := newSite(t, false), picker{rand.New(rand.NewPCG(1, 0))}
	s.git(s.path, "config", "uploadpack.allowFilter", "true")
	dir := t.TempDir()
	s.git(dir, "init", "-q")

	converted := 0
	for round := 0; round < 10**modelSeeds && !t.Failed(); round++ {
		c := write("round", fmt.Sprint(round))
		for _, folder := range []string{"", "x/", "x/y/", "y/"} {
			if p.IntN(2) == 0 {
				c.Write[folder+".gitattributes"] = []byte(p.attributesFile())
			}
			for _, name := range []string{"a", "b", "ab", "a.c", "xy.c"} {
				c.Write[folder+name] = []byte(p.content())
			}
		}

		// A new file makes git read it, whatever its size and time.
		var paths []string
		for path, content := range c.Write {
			paths = append(paths, path)
			full := filepath.Join(dir, path)
			check(t, errors.Join(os.MkdirAll(filepath.Dir(full), 0o755), os.WriteFile(full, content, 0o644), os.Chtimes(full, time.Time{}, time.Unix(int64(round+1), 0))))
		}
		s.git(dir, append([]string{"add", "--"}, paths...)...)

		must(s.remote.Commit(bounded(t), c))
		s.want(s.path, s.git(dir, "ls-tree", "-r", s.git(dir, "write-tree")), "ls-tree", "-r", "main")

		for path, file := range must(s.remote.Read(bounded(t), "main")).Files {
			if written, ok := c.Write[path]; ok && len(file.Content) < len(written) {
				converted++
			}
			if t.Failed() && strings.HasSuffix(path, "attributes") {
				t.Logf("%s: %q", path, file.Content)
			}
		}
	}

	if converted < 50 {
		t.Errorf("only %d files were converted", converted)
	}
}
