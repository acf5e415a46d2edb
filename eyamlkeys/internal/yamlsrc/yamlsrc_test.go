package yamlsrc_test

import (
	"strings"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys/internal/yamlsrc"
)

func top(t *testing.T, text string) *yamlsrc.Document {
	t.Helper()
	roots, err := yamlsrc.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	m, err := yamlsrc.NewDocument(text, roots)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func path(name string) yamlsrc.Path { return yamlsrc.Path{{Key: yamlsrc.Key{Name: name}}} }

func TestAValueIsFoundInEverySpelling(t *testing.T) {
	for text, want := range map[string]string{
		"é: a/b # c\n":           "a/b",
		"k: &x !!str 'a/b'\n":    "a/b",
		`k: "\x61\/b"`:           `\x61\/b`,
		"k: >- # why\r\n  a/b\n": "a/b",
	} {
		roots, err := yamlsrc.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		s, ok := yamlsrc.Locate(text).Scalar(roots[0].Content[1])
		if !ok {
			t.Fatalf("%q: not found", text)
		}
		if start, end := s.Align(text).Span(0, 3); text[start:end] != want {
			t.Errorf("%q: the value is at %q", text, text[start:end])
		}
		if yamlsrc.ParsesTo(string(yamlsrc.Splice(text, s.Replace("z")...)), roots) || !yamlsrc.ParsesTo(text+"\n# end\n", roots) {
			t.Errorf("%q: ParsesTo misjudges an edit", text)
		}
	}
}

func TestValueRefusesWhatSettingWouldLose(t *testing.T) {
	for text, want := range map[string]string{
		"k: 1\n":                               "",
		"<<: {k: 1}\nk: 2\n":                   "",
		"k: [1]\n":                             "list or mapping",
		"k: 1\nj: 2\n:k: 3\n":                  "line 1 and again on line 3",
		"a: &a {k: 1}\n<<: *a\nk: 2\n<<: *a\n": "line 3 and again on line 4",
	} {
		if _, err := top(t, text).Value(path("k")); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestSet(t *testing.T) {
	lines := func(block bool) ([]string, error) {
		if block {
			return []string{"x", "y"}, nil
		}
		return []string{"xy"}, nil
	}
	got, err := top(t, " b: 1 # why\r\n a: '2'\r\n").Set([]yamlsrc.Assignment{
		{Path: path("a"), Lines: lines}, {Path: path("b"), Block: true, Lines: lines}, {Path: path("no"), Lines: lines},
	})
	if want := " b: > # why\r\n   x\r\n   y\r\n a: 'xy'\r\n \"no\": xy\r\n"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
