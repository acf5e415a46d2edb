package schema_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

var (
	named = schema.ListOf(schema.Object(schema.Fields{"name": schema.String, "size": schema.Number}), "name")
	shape = schema.Object(schema.Fields{
		"a": named, "b": named, "gone": named.WithdrawnWithout("size"), "new 33": schema.Bool, "words": schema.Series,
	}).WithSharedKeys("a", "b")
)

func decode(t *testing.T, text string) (n *tree.Node, findings string) {
	t.Helper()
	documents, err := new(tree.Reader).Read([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	root := documents[slices.IndexFunc(documents, func(d tree.Document) bool { return d.Root != nil })].Root
	n = schema.Decode(root, shape, 32, "x", func(f schema.Finding) {
		findings += map[bool]string{true: "refused ", false: "doubted "}[f.Refused] + f.Field + ";"
	})
	return n, findings
}

func TestDecode(t *testing.T) {
	for _, c := range []struct{ text, want, findings string }{
		{`{"Words": ["a", "a"], "A": [{"size": 1.0}], "b": []}`, `{"a":[{"size":1}],"words":["a","a"]}`, ""},
		{`{"a": [{"name": "n"}, {"name": "n"}]}`, `{"a":[{"name":"n"},{"name":"n"}]}`, "refused x.a[1];"},
		{`{"words": "a", "a": [{"name": "n"}], "new": true}`, `{"a":[{"name":"n"}]}`, "refused x.words;doubted x.new;"},
	} {
		if n, findings := decode(t, c.text); strings.TrimSpace(string(tree.JSON(n))) != c.want || findings != c.findings {
			t.Errorf("%s: got %s and %s", c.text, tree.JSON(n), findings)
		}
	}
}

func TestMerge(t *testing.T) {
	first, _ := decode(t, "{a: [{name: m, size: 1}, {name: o, size: 1}], gone: [{name: g, size: 1}], words: [w]}")
	second, _ := decode(t, "{a: [{name: m}], b: [{name: o}], gone: [{name: g}], words: [w]}")
	const want = `{"a":[{"name":"m","size":1}],"b":[{"name":"o"}],"words":["w","w"]}`
	if got := strings.TrimSpace(string(tree.JSON(schema.Merge(shape, []*tree.Node{first, second})))); got != want {
		t.Errorf("got %s", got)
	}
}
