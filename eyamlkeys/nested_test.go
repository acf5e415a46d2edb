package eyamlkeys_test

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/latchkey/latchkey/eyamlkeys"
)

var blockToken = regexp.MustCompile(`ENC\[[^\]]*\n[^\]]*\]`)

// outline writes B for a wrapped token, and T for one on a single line.
func outline(document []byte) string {
	return anyToken.ReplaceAllStringFunc(string(document), func(token string) string {
		if blockToken.MatchString(token) {
			return "B"
		}
		return "T"
	})
}

func TestNestedSecrets(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		document string
		secrets  map[string][]byte
		want     string
	}{
		{"db:\n  user: a\n  password: old # why\n", secrets("db.password", "x"), "db:\n  user: a\n  password: T # why\n"},
		{"db:\n    user: a\n\n# next\nz: 1\n", secrets("db.password", "x\n"), "db:\n    user: a\n    password: >\n      B\n\n# next\nz: 1\n"},
		{"", secrets("a.b.c", "x", "a.b.d", "x\n", "a.e", "x"), "a:\n  b:\n    c: T\n    d: >\n      B\n  e: T\n"},
		{"a:\n  b:\n    c: 1", secrets("a.b.d", "x", "a.e", "x", "f", "x"), "a:\n  b:\n    c: 1\n    d: T\n  e: T\nf: T\n"},
		{"a:\r\n  b: 1\r\n", secrets("a.c.d", "x"), "a:\r\n  b: 1\r\n  c:\r\n    d: T\r\n"},
		{"a:\n  b:\n  - 1\n  - 2\nz: 1\n", secrets("a.b.1", "x\n", "a.c", "x"), "a:\n  b:\n  - 1\n  - >\n    B\n  c: T\nz: 1\n"},
		{"u:\n- name: a\n- name: b\n", secrets("u.0.pw", "x", "u.1.pw", "x"), "u:\n- name: a\n  pw: T\n- name: b\n  pw: T\n"},
		{"a:\n  b: |+\n    c\n\nz: 1\n", secrets("a.d", "x"), "a:\n  b: |+\n    c\n\n  d: T\nz: 1\n"},
		{"a:\n  b: |\n    # c\n\nz: 1\n", secrets("a.d", "x"), "a:\n  b: |\n    # c\n  d: T\n\nz: 1\n"},
		{"a:\n  b: |\n    c", secrets("a.d", "x"), "a:\n  d: T\n  b: |\n    c"},
		{"a:\nb: ~ # why\nc: &c null\n", secrets("a.k", "x", "b.k", "x", "c.k", "x"), "a:\n  k: T\nb: # why\n  k: T\nc: &c\n  k: T\n"},
		{"a:\n  -\n  - ~\n", secrets("a.0.k", "x", "a.1.k", "x"), "a:\n  -\n   k: T\n  -\n    k: T\n"},
		{"a: {b: 1, l: [1, {}]}\n", secrets("a.b", "x\n", "a.l.0", "x", "a.l.1.k", "x", "a.c.d", "x"), `a: {"c": {"d": "T"}, b: "T", l: ["T", {"k": "T"}]}` + "\n"},
		{`{"a": null}`, secrets("a.b", "x"), `{"a": {"b": "T"}}`},
		{"a: &a {k: 1}\nb: {<<: *a}\n", secrets("b.k", "x"), "a: &a {k: 1}\nb: {<<: *a, \"k\": \"T\"}\n"},
		{"a: &a\n  k: 1\nb:\n  <<: *a\n", secrets("b.k", "x"), "a: &a\n  k: 1\nb:\n  <<: *a\n  k: T\n"},
		{"a.b: 1\n", secrets(`"a.b"`, "x", `c.'d.e'`, "x"), "a.b: T\nc:\n  d.e: T\n"},
		{"a.b: 1\n", secrets(`"a".b`, "x"), "a.b: 1\na:\n  b: T\n"},
		{"uid:\n  7: a\n  '8': b\n", secrets("uid.7", "x", `uid."8"`, "x", "uid.9", "x"), "uid:\n  7: T\n  '8': T\n  9: T\n"},
		{"a:\n  on: 1\n  :b: 2\n", secrets("a.on", "x", "a. b ", "x"), "a:\n  on: 1\n  :b: T\n  \"on\": T\n"},
	} {
		got, changed, err := eyamlkeys.SetSecrets(t.Context(), []byte(c.document), c.secrets, withSmallKey)
		if err != nil || outline(got) != c.want || len(changed) != len(c.secrets) {
			t.Errorf("for %q got %q, %v and\n%s\nwant\n%s", c.document, changed, err, outline(got), c.want)
			continue
		}

		again, changed, err := eyamlkeys.SetSecrets(t.Context(), got, c.secrets, withSmallKey)
		if err != nil || changed != nil || !bytes.Equal(again, got) {
			t.Errorf("for %q a rerun changed %q: %v", c.document, changed, err)
		}
	}
}

func TestNestedSecretRefusals(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ document, names, words string }{
		{"db.password: old\n", "db.password", "quote it"},
		{"db.password: old\ndb: {password: old}\n", "db.password", "quote it"},
		{"hosts:\n  a.example: {key: old}\n", "hosts.a.example.key", "line 2: the key there has dots"},
		{"db: text\n", "db.password", "not a mapping or a list"},
		{"db: {a: {b: 1}}\n", "db.a", "holds a list or mapping"},
		{"db: [1]\n", "db.a", "by its index"},
		{"db: [1]\n", "db.1", "no item 1"},
		{"db: [1]\n", "db.-1", "no item -1"},
		{"", "db.0", "list index or a mapping key"},
		{"db: {'0': a}\n", "db.0", "quote that segment"},
		{"a: &a {k: 1}\nb: *a\n", "b.k", "through an alias"},
		{"a: &a {m: {k: 1}}\nb: {<<: *a}\n", "b.m.j", "would hide"},
		{"a: &a {m: {k: 1}}\n<<: *a\n", "m", "would hide"},
		{"a:\n  k: 1\n  k: 2\n", "a.k", "line 2 and again on line 3"},
		{"a: {k: 1}\na: {j: 1}\n", "a.k", "line 1 and again on line 2"},
		{"", "a..b", "stray dot"},
		{"", "a.", "stray dot"},
		{"", "it's", "stray dot or quote"},
		{"", "1.a", "starts with a number"},
		{"", strings.Repeat("a.", 100) + "a", "100 segments"},
		{"", "a a.b", "one is inside the other"},
		{"", `a.b "a".b`, "the same value"},
	} {
		set := map[string][]byte{}
		for name := range strings.FieldsSeq(c.names) {
			set[name] = []byte("x")
		}

		out, _, err := eyamlkeys.SetSecrets(t.Context(), []byte(c.document), set, withSmallKey)
		wantError(t, err, c.words)
		if out != nil {
			t.Errorf("%s in %q: got %q beside the error", c.names, c.document, out)
		}
	}
}

// drawMapping returns a random mapping, and the same with secrets set at random paths.
func drawMapping(t *rapid.T, prefix string, depth int, set map[string][]byte) (before, after map[string]any) {
	before, after = map[string]any{}, map[string]any{}
	secret := func(name string) string {
		set[name] = []byte(rapid.SampledFrom([]string{"x", "x\n"}).Draw(t, "secret"))
		return string(set[name])
	}

	for i := range rapid.IntRange(0, 3).Draw(t, "keys") {
		key := fmt.Sprint("k", i)
		old := rapid.SampledFrom([]string{"old", "two\nlines", "kept\n\n", "# no comment\n"}).Draw(t, "old")

		switch rapid.IntRange(0, min(6, 3+3*depth)).Draw(t, "kind") {
		case 0:
			before[key], after[key] = old, old
		case 1:
			before[key], after[key] = old, secret(prefix+key)
		case 2:
			after[key] = map[string]any{"new": secret(prefix + key + ".new")}
		case 3:
			before[key], after[key] = nil, map[string]any{"new": secret(prefix + key + ".new")}
		case 4:
			was, now := drawMapping(t, prefix+key+".1.", depth-1, set)
			before[key], after[key] = []any{old, was}, []any{secret(prefix + key + ".0"), now}
		default:
			before[key], after[key] = drawMapping(t, prefix+key+".", depth-1, set)
		}
	}
	return before, after
}

func TestNestedSecretsChangeNothingElse(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		set := map[string][]byte{}
		before, want := drawMapping(t, "", 3, set)

		var document bytes.Buffer
		encoder := yaml.NewEncoder(&document)
		encoder.SetIndent(rapid.IntRange(2, 5).Draw(t, "indent"))
		if rapid.Bool().Draw(t, "compact lists") {
			encoder.CompactSeqIndent()
		}
		if err := encoder.Encode(before); err != nil {
			t.Fatal(err)
		}

		out, _, err := eyamlkeys.SetSecrets(t.Context(), document.Bytes(), set, withSmallKey)
		if err != nil {
			t.Fatalf("%v in\n%s", err, &document)
		}
		plain, _, err := eyamlkeys.DecryptDocument(t.Context(), out, eyamlkeys.DecryptOptions{Keys: keys(smallKey), AsPuppet: true})
		if err != nil {
			t.Fatalf("%v in\n%s", err, out)
		}

		var got map[string]any
		if err := yaml.Unmarshal(plain, &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("%s in\n%s", diff, out)
		}
	})
}
