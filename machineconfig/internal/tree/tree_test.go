package tree_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

var words = []string{
	"", "a", "yes", "null", "0644", "1.2.3", "99-a", "2001-01-01", "a: b", "a #b", "- a", "<<", " a", "a\nb", "a\n# b\n", "a\n\n", "\ta\n",
	`"\`, "é😀", "\u2028\u0085\x7f", "---", strings.Repeat("long", 300),
}

func random(r *rand.Rand, depth int) *tree.Node {
	word := func() string { return words[r.IntN(len(words))] }
	var none *tree.Node
	switch k := r.IntN(8); {
	case depth == 0 || k > 5 && depth < 4:
		var members []tree.Member
		for _, i := range r.Perm(len(words))[:r.IntN(4)+1] {
			members = append(members, tree.Field(words[i], random(r, depth+1)))
		}
		return tree.ObjectOf(members...)
	case k > 3 && depth < 4:
		var items []*tree.Node
		for range r.IntN(4) {
			items = append(items, random(r, depth+1))
		}
		return none.WithItems(items)
	case k == 0:
		return tree.Int(r.Int64N(1000) - 10)
	case k == 1:
		return tree.Flag(r.IntN(2) == 0)
	}
	return tree.Str(word())
}

// edit changes, removes or adds one entry somewhere below n.
func edit(r *rand.Rand, n *tree.Node) *tree.Node {
	if members := n.Members(); len(members) > 0 {
		name := members[r.IntN(len(members))].Name
		switch r.IntN(5) {
		case 0:
			return n.Set(nil, name)
		case 1:
			return n.Set(random(r, 2), "new", "field")
		}
		return n.Map(func(v *tree.Node) *tree.Node { return edit(r, v) }, name)
	}
	if items := n.Items(); len(items) > 0 {
		chosen := items[r.IntN(len(items))]
		if r.IntN(4) == 0 {
			return n.WithItems(append(slices.Clone(items), random(r, 2)))
		}
		return n.Map(func(v *tree.Node) *tree.Node {
			switch {
			case v != chosen:
				return v
			case r.IntN(3) == 0:
				return nil
			}
			return edit(r, v)
		}, tree.Each)
	}
	return n.WithText(n.Text() + "!")
}

func read(t *testing.T, data []byte) tree.Document {
	t.Helper()
	docs, err := new(tree.Reader).Read(data)
	if err != nil {
		t.Fatalf("%v in\n%s", err, data)
	}
	return docs[slices.IndexFunc(docs, func(d tree.Document) bool { return d.Root != nil })]
}

func TestLibrariesReadWhatWeWrite(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		n := random(r, 0)
		var fromYAML, fromJSON any
		if err := yaml.Unmarshal(tree.YAML(n), &fromYAML); err != nil {
			t.Fatalf("%v in\n%s", err, tree.YAML(n))
		}
		if err := json.Unmarshal(tree.JSON(n), &fromJSON); err != nil {
			t.Fatalf("%v in\n%s", err, tree.JSON(n))
		}
		if fmt.Sprint(fromYAML) != fmt.Sprint(fromJSON) {
			t.Fatalf("YAML gives %v, and JSON %v", fromYAML, fromJSON)
		}
		for _, data := range [][]byte{tree.YAML(n), tree.JSON(n), tree.IndentedJSON(n)} {
			if !tree.Equal(read(t, data).Root, n) {
				t.Fatalf("reading changes\n%s", data)
			}
		}
	}
}

func TestEditsLandAndLeaveTheRest(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	const tail = "untouched:   [1,  'x'] # and its comment\n"
	for range 500 {
		n := tree.ObjectOf(tree.Field("edited", random(r, 0)))
		for _, data := range [][]byte{append(tree.YAML(n), tail...), tree.JSON(n), tree.IndentedJSON(n)} {
			d := read(t, data)
			want := d.Root.Map(func(v *tree.Node) *tree.Node { return edit(r, edit(r, v)) }, "edited")
			got := d.With(want)
			// A document with "? " keys may be written out in full.
			local := bytes.HasSuffix(data, []byte(tail)) && !bytes.Contains(data, []byte("? "))
			if !tree.Equal(read(t, got).Root, want) || local && !bytes.HasSuffix(got, []byte(tail)) {
				t.Fatalf("editing\n%s\ninto\n%s\ngives\n%s", data, tree.YAML(want), got)
			}
		}
	}
}

func TestYAMLAsKubectlReadsIt(t *testing.T) {
	d := read(t, []byte("a: &a {b: 0644, c: [yes, 'no', ~, 1e3, 18446744073709551615, !!binary aGk=]}\nd: {<<: *a, b: 0x10}\n"))
	const c = `"c":[true,"no",null,1000,18446744073709551615,"hi"]`
	if got, want := string(tree.JSON(d.Root)), `{"a":{"b":420,`+c+`},"d":{"b":16,`+c+`}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := []bool{d.Root.Get("A", "B").Octal(), d.Root.Get("d", "b").Octal()}; !reflect.DeepEqual(got, []bool{true, false}) {
		t.Errorf("octal: %v", got)
	}
	// An edit of the anchor must not reach its alias.
	want := d.Root.Set(tree.Int(1), "a", "b")
	if got := d.With(want); !tree.Equal(read(t, got).Root, want) {
		t.Errorf("got\n%s", got)
	}
}

func TestErrorsHaveLines(t *testing.T) {
	for data, line := range map[string]int{"a: b\n---\nc: d\n e: f\n": 4, "{\"a\":\n[": 2, "a: b\nc: \xff": 2, "a:\n  {{b}}: c": 2, "\na: &a [*a]": 2} {
		if _, err := new(tree.Reader).Read([]byte(data)); err == nil || err.Line != line {
			t.Errorf("%q: got %v, want line %d", data, err, line)
		}
	}
}
