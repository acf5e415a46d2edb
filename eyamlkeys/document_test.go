package eyamlkeys_test

import (
	"errors"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/latchkey/latchkey/eyamlkeys"
)

func setSecret(t *testing.T, document, name, secret string, k *eyamlkeys.Key) string {
	t.Helper()
	o := eyamlkeys.SetOptions{To: k.Certificate(), Key: k}
	out, changed, err := eyamlkeys.SetSecret([]byte(document), name, []byte(secret), o)
	if err != nil || !changed {
		t.Fatalf("SetSecret on %q: changed %v, %v", document, changed, err)
	}
	if again, changed, err := eyamlkeys.SetSecret(out, name, []byte(secret), o); err != nil || changed || !slices.Equal(again, out) {
		t.Errorf("a second SetSecret on %q: changed %v, %v", out, changed, err)
	}
	return string(out)
}

// wantData checks what Puppet would hold before it interpolates.
func wantData(t *testing.T, document string, k *eyamlkeys.Key, want map[string]any) {
	t.Helper()
	plain, _, err := eyamlkeys.DecryptDocument(t.Context(), []byte(document), eyamlkeys.DecryptOptions{Keys: keys(k), AsPuppet: true})
	var got map[string]any
	if err := errors.Join(err, yaml.Unmarshal(plain, &got)); err != nil {
		t.Fatalf("%v in\n%s", err, document)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s in\n%s", diff, document)
	}
}

func TestDecryptDocumentKeepsTheStrings(t *testing.T) {
	t.Parallel()
	for _, secret := range []string{
		"", "it's", `a #b: "c" \`, "0123", "yes", "~", ":sym", "a\n  b\n", "\n", "x\r", " é\u0085\u2028\ufeff🔑\x00\x7f ", "\xff\x00", "%{x}",
	} {
		token := encrypt(smallKey, secret)
		document := "a:\n  - b: >\n      " + wrap(token, 60, "\n      ") + "\n  - [&c '" + token + "', *c]\n  - !!str " + token + "\n  - <" + token + token + ">\n"
		plain, report, err := eyamlkeys.DecryptDocument(t.Context(), []byte(document), eyamlkeys.DecryptOptions{Keys: keys(oldKey, smallKey)})
		var got map[string]any
		if err := errors.Join(err, yaml.Unmarshal(plain, &got)); err != nil || len(report.Changed) != 5 {
			t.Fatalf("%q: %v, %+v", secret, err, report)
		}
		want := map[string]any{"a": []any{map[string]any{"b": secret}, []any{secret, secret}, secret, "<" + secret + secret + ">"}}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestDecryptDocumentKeepsTheRest(t *testing.T) {
	t.Parallel()
	token := encrypt(smallKey, "x\n")
	rest := "\n# " + token + "\n" + token + ": 1\ngpg: ENC[GPG,AA]\n"
	document := []byte("---\na:   &a >  # why\n  " + token + "\nb: " + token + " # this\n" + rest)
	for asPuppet, b := range map[bool]string{false: `"x\n"`, true: `"x"`} {
		got, report, err := eyamlkeys.DecryptDocument(t.Context(), document, eyamlkeys.DecryptOptions{Keys: keys(smallKey), AsPuppet: asPuppet})
		if want := "---\na:   &a \"x\\n\"  # why\nb: " + b + " # this\n" + rest; err != nil || string(got) != want || len(report.Skipped) != 3 {
			t.Errorf("AsPuppet %v: %v, %+v, got\n%s", asPuppet, err, report, got)
		}
	}
	for document, words := range map[string]string{
		"a: " + values["eyaml"]:       `line 1 ("a"): wrong key`,
		"a: 1\nb: [" + token + "]":    "not valid YAML",
		"a:\n>\n  " + token + "\nb: ": "start each block on its key's line",
	} {
		out, _, err := eyamlkeys.DecryptDocument(t.Context(), []byte(document), eyamlkeys.DecryptOptions{Keys: keys(smallKey)})
		if wantError(t, err, words); out != nil {
			t.Errorf("got %q along with an error", out)
		}
	}
}

func TestSetSecretLayouts(t *testing.T) {
	t.Parallel()
	// In want, T is a token on one line, and B a block's lines.
	for _, c := range []struct{ document, secret, want string }{
		{"", "x", "k: T\n"},
		{"---", "x", "---\nk: T\n"},
		{"# only\n---\n# remarks\n", "x\n", "# only\n---\n# remarks\nk: >B\n"},
		{"%YAML 1.1\n---\na: 1\n...\n", "x", "%YAML 1.1\n---\na: 1\nk: T\n...\n"},
		{"a: 1\n---\nk: 2\n", "x", "a: 1\nk: T\n---\nk: 2\n"},
		{"a:\n  k: 1", "x", "a:\n  k: 1\nk: T\n"},
		{"  a: 1\n", "x", "  a: 1\n  k: T\n"},
		{"\ufeffa: 1\n", "x", "a: 1\nk: T\n"},
		{"\ufeff# a\n", "x", "\ufeff# a\nk: T\n"},
		{"\ufeffk: " + encrypt(smallKey, "x"), "x", "k: T"},
		{"a: 1\r\n", "x", "a: 1\r\nk: T\r\n"},
		{"a: |+\n  b\n\n", "x", "a: |+\n  b\n\nk: T\n"},
		{"a: |\n  b", "x", "k: T\na: |\n  b"},
		{"--- {}\n", "x\n", "--- {\"k\": \"T\"}\n"},
		{`{"a": 1}`, "x", `{"k": "T", "a": 1}`},
		{`{"a": 1, "k": null}`, "x\n", `{"a": 1, "k": "T"}`},
		{"k: old  # why\nz: 1\n", "x", "k: T  # why\nz: 1\n"},
		{"k: old  # why\nz: 1\n", "x\n", "k: >  # whyB\nz: 1\n"},
		{"k: x", "x", "k: T"},
		{"k: old", "x\n", "k: >B\n"},
		{"k: old\n    # deep\n", "x\n", "k: T\n    # deep\n"},
		{"k:\nz: 1\n", "x", "k: T\nz: 1\n"},
		{"k: # why\nz: 1\n", "x", "k: T # why\nz: 1\n"},
		{"k: &a\nz: 1\n", "x", "k: &a T\nz: 1\n"},
		{"a: [\"\\/\", '\\/']\nk: \"\\/\\\\/\"\n", "x", "a: [\"\\/\", '\\/']\nk: \"T\"\n"},
		{"'k': 'it''s\n  long '\nz: 1\n", "x", "'k': 'T'\nz: 1\n"},
		{"k: \"\"\n", "x\r", "k: \"T\"\n"},
		{":k: 1\n", "x", ":k: T\n"},
		{"!t k: 1\n", "x", "!t k: T\n"},
		{"k: &a !!int 1\nz: *a\n", "x", "k: &a  T\nz: *a\n"},
		{"a: &a 1\nk: *a # why\n", "x", "a: &a 1\nk: T # why\n"},
		{"k: |- # why\n  one\n  # two\n\n# next\nz: 1\n", "x", "k: > # whyB\n\n# next\nz: 1\n"},
		{"k: |\nz: 1\n", "x\r", "k: >B\nz: 1\n"},
		{"a: &a {k: 1}\n<<: *a\n", "x", "a: &a {k: 1}\n<<: *a\nk: T\n"},
		{"k: 1\n<<: &a [{j: 1}, *a]\n", "x", "k: T\n<<: &a [{j: 1}, *a]\n"},
	} {
		got := setSecret(t, c.document, "k", c.secret, smallKey)
		token := encrypt(smallKey, "x")
		want := strings.NewReplacer("T", token, "B", "\n  "+wrap(token, 60, "\n  ")).Replace(c.want)
		if masked(got) != masked(want) {
			t.Errorf("for %q got\n%s\nwant\n%s", c.document, got, c.want)
		}
	}
}

func TestSetSecretNamesStayText(t *testing.T) {
	t.Parallel()
	for name, spelled := range map[string]string{
		"profile::db::password": "profile::db::password",
		"no":                    `"no"`, "1": `"1"`, "a: b\nc": `"a: b\nc"`, "#é": `"#é"`, ":a": `":a"`, "a:": `"a:"`,
	} {
		got := setSecret(t, "", name, "x", smallKey)
		if wantData(t, got, smallKey, map[string]any{name: "x"}); !strings.HasPrefix(got, spelled+": ENC[") {
			t.Errorf("got %s", got)
		}
	}
}

func TestSetSecretRenewsWhatPuppetWouldMisread(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ value, secret, want string }{
		"loses its newline":   {encrypt(oldKey, "x\n"), "x\n", "x\n"},
		"is interpolated":     {encrypt(oldKey, "%{x}"), "%{x}", "%{literal('%')}{x}"},
		"is a literal block":  {"|\n  " + wrap(encrypt(oldKey, "x"), 60, "\n  "), "x", "x"},
		"has more text":       {encrypt(oldKey, "x") + "y", "x", "x"},
		"is weak":             {values["des"], fixtureSecret, fixtureSecret},
		"is for another key":  {encrypt(newKey, "x"), "x", "x"},
		"has another serial":  {values["negative"], fixtureSecret, fixtureSecret},
		"has another content": {encrypt(oldKey, "y"), "x", "x"},
	} {
		t.Run(name, func(t *testing.T) {
			wantData(t, setSecret(t, "k: "+c.value+"\n", "k", c.secret, oldKey), oldKey, map[string]any{"k": c.want})
		})
	}
}

func TestSetSecretKeys(t *testing.T) {
	t.Parallel()
	document := []byte("a: " + encrypt(newKey, "x") + "\nb: &b " + values["negative"] + "\nc: *b\n")
	if _, changed, err := eyamlkeys.SetSecret(document, "c", []byte(fixtureSecret), eyamlkeys.SetOptions{Key: oldKey}); changed || err != nil {
		t.Errorf("an alias of the right value: changed %v, %v", changed, err)
	}
	serial7 := must(oldKey.CertificateWith(eyamlkeys.CertificateOptions{Serial: big.NewInt(7)}))
	for serial, o := range map[string]eyamlkeys.SetOptions{"-5": {Key: oldKey}, "1": {Key: smallKey, To: smallKey.Certificate()}, "7": {To: serial7}} {
		out, _, err := eyamlkeys.SetSecret(document, "d", nil, o)
		if err != nil || must(eyamlkeys.Tokens(out))[2].Identities[0].Serial != serial {
			t.Errorf("want serial %s, got %v and\n%s", serial, err, out)
		}
	}
	_, _, err := eyamlkeys.SetSecret(nil, "d", nil, eyamlkeys.SetOptions{To: serial7, Key: newKey})
	wantError(t, err, "do not belong together")
}

func TestSetSecretRefusals(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ document, name, secret, words string }{
		{"k:\n  a: 1\n", "k", "x", "line 2: the hiera key holds a list or mapping"},
		{"a: &a [1]\nk: *a\n", "k", "x", "line 2: the hiera key holds a list or mapping"},
		{"k: 1\n\"k\": 2\n", "k", "x", "line 1 and again on line 2"},
		{"a: &a {k: 1}\nk: 2\n<<: [*a]\n", "k", "x", "line 2 and again on line 3"},
		{"{<<: {k: 1}}", "k", "x", "cannot be added safely"},
		{"? k\nz: 1\n", "k", "x", "cannot be edited safely"},
		{"- a\n", "k", "x", "not hieradata"},
		{"a: 1\n\tb: 2\n", "k", "x", "not valid YAML: line 2"},
		{"a: *hunter2\n", "k", "x", "quote it"},
		{"\x00", "k", "x", "UTF-8"},
		{"", "", "x", "hiera key"},
		{"", strings.Repeat("k", 1001), "x", "hiera key"},
		{"", "k", "hunter2\xff%{", "base64"},
	} {
		out, changed, err := eyamlkeys.SetSecret([]byte(c.document), c.name, []byte(c.secret), eyamlkeys.SetOptions{Key: smallKey})
		if wantError(t, err, c.words); out != nil || changed || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %q, %v, %v", c.document, out, changed, err)
		}
	}
}

func TestDecryptDocumentThatStartsWithAValue(t *testing.T) {
	document := encrypt(smallKey, "a") + "\n---\n" + encrypt(smallKey, "b") + "\n"
	out, _, err := eyamlkeys.DecryptDocument(t.Context(), []byte(document), eyamlkeys.DecryptOptions{Keys: keys(smallKey)})
	if want := "\"a\"\n---\n\"b\"\n"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}
