package names

import (
	"slices"
	"strings"
	"testing"
)

func TestValidRef(t *testing.T) {
	for _, name := range strings.Fields("refs/heads/-x refs/heads/@ refs/heads/a./b refs/tags/é refs/x refs/heads/a@b refs/heads/a.lockx") {
		if !ValidRef(name) {
			t.Errorf("%q is refused", name)
		}
	}
	for _, name := range append(strings.Fields(`HEAD refs/ refs//a refs/a/ refs/.a refs/a. refs/a..b refs/a.lock/b refs/a@{1} refs/a~ refs/a^ refs/a:b refs/a? refs/* refs/[ refs/a\b`), "refs/a b", "refs/a\n", "refs/\x7f") {
		if ValidRef(name) {
			t.Errorf("%q is let through", name)
		}
	}
}

func TestRefSpecs(t *testing.T) {
	for _, tc := range [][3]string{
		{"+refs/heads/*:refs/remotes/o/*", "refs/heads/a/b", "refs/remotes/o/a/b"},
		{"refs/pull/*/head:refs/pr/n*", "refs/pull/1/head", "refs/pr/n1"},
		{"refs/pull/*/head:refs/pr/*", "refs/pull/head", "no match"},
		{"@:refs/x", "HEAD", "refs/x"},
		{"refs/a", "refs/a", ""},
		{"refs/a:refs/b", "refs/ab", "no match"},
	} {
		spec, err := ParseRefSpec(tc[0])
		got, ok := spec.Map(tc[1])
		if !ok {
			got = "no match"
		}
		if err != nil || got != tc[2] {
			t.Errorf("%s maps %s to %q (%v), want %q", tc[0], tc[1], got, err, tc[2])
		}
	}
	for _, text := range []string{"a:b:c", "a*:b", "a:b*", "a**:b*", "^a:b", "+^a", "^", "a b", "main~1:x"} {
		if spec, err := ParseRefSpec(text); err == nil {
			t.Errorf("%q is read as %+v", text, spec)
		}
	}
}

func TestSelect(t *testing.T) {
	s, err := Select([]string{"././a/b/", "c"})
	if err != nil || !slices.Equal(s.Paths(), []string{"a/b", "c"}) {
		t.Fatalf("got %q, %v", s.Paths(), err)
	}
	for path, want := range map[string][2]bool{"a": {false, true}, "a/b": {true, true}, "a/b/c": {true, true}, "a/bc": {}, "cd": {}} {
		if got := [2]bool{s.Covers(path), s.Enters(path)}; got != want {
			t.Errorf("%s: covered and entered = %v, want %v", path, got, want)
		}
	}
	for _, path := range []string{"", "/", "/a", ".//a", "a//", "./..", "a/./b"} {
		if s, err := Select([]string{".", path}); err == nil {
			t.Errorf("%q selects %q", path, s.Paths())
		}
	}
}

// The shortcut for plain names must never pass one that the patterns would catch.
func FuzzPlainNames(f *testing.F) {
	for _, name := range []string{"a.yaml", "GIT~1", "gitmod~1", `a\..`, "\u200c.git"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if isPlain(name) && (dotGit.MatchString(name) || gitmodulesFile.MatchString(name) || stripIgnorable(name) != name || CheckPath(name[:min(len(name), MaxPath)]) != nil) {
			t.Errorf("%q passes for plain", name)
		}
	})
}
