package eyamlkeys_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/internal/testing/savedforms"
)

func (s site) wantLookups(backend string, document []byte, want map[string]string) {
	s.Helper()
	if diff := cmp.Diff(want, s.lookUp(backend, document, slices.Sorted(maps.Keys(want)))); diff != "" {
		s.Errorf("Puppet, with %s: %s", backend, diff)
	}
}

func TestPuppetLookupWithOnlyTheDerivedCertificate(t *testing.T) {
	t.Parallel()
	original := newSite(t)
	original.run("eyaml", "createkeys")
	document := original.run("eyaml", "encrypt", "-o", "block", "-l", "db::password", "-s", "hunter2")
	k := must(eyamlkeys.ParseKey(original.read(privatePath)))
	got := siteFor(t, k, k.Certificate()).puppet(eyamlBackend, []byte(document), "lookup", "--render-as", "json", "db::password")
	if got != "\"hunter2\"\n" {
		t.Errorf("puppet lookup printed %q", got)
	}
}

func TestSecretsReachPuppetAsGiven(t *testing.T) {
	t.Parallel()
	k := must(eyamlkeys.GenerateKey())
	want := map[string]string{"untouched": "é"}
	block, flow := []byte("untouched: é\r\n"), []byte(`{"untouched": "é"}`)
	verbatim := "untouched: é\n"
	for i, secret := range []string{
		"", "abcd", "0123", "x\n", "x\n\n", "x\r\n", "x\r", "\n", " a: #b ", "clé 🔑", "\x00\xff\xfe", "\xff\n", "ab]!cd",
		"pa%{nope}ss", "%%{a}%{", "%{a%{b}}", "%{}", "é%{literal('%')}\n", "%{alias('untouched')}", "%{open",
		string(k.PrivateKeyPEM()), must(k.Certificate().Encrypt([]byte("nested"))),
	} {
		for _, name := range []string{fmt.Sprint("a::new", i), fmt.Sprint("old", i)} {
			want[name] = secret
			for _, document := range []*[]byte{&block, &flow} {
				for _, s := range []string{"before\n", secret}[strings.Count(name, "new"):] {
					var err error
					if *document, _, err = eyamlkeys.SetSecret(*document, name, []byte(s), eyamlkeys.SetOptions{Key: k}); err != nil {
						t.Fatal(err)
					}
				}
			}
			o := eyamlkeys.EncryptOptions{Verbatim: true, Block: strings.HasPrefix(name, "old")}
			verbatim += name + ": " + must(k.Certificate().EncryptWith([]byte(secret), o)) + "\n"
		}
	}
	all := map[string][]byte{}
	for name, secret := range want {
		all[name] = []byte(secret)
	}
	atOnce, _, err := eyamlkeys.SetSecrets(t.Context(), []byte("old0: |\n  a\nold3: b\n    # deep\nold4: 'c'"), all, eyamlkeys.SetOptions{To: k.Certificate()})
	if err != nil {
		t.Fatal(err)
	}
	s := siteFor(t, k, k.Certificate())
	for _, document := range [][]byte{block, flow, []byte(verbatim), atOnce} {
		s.wantLookups(eyamlBackend, document, want)
	}
}

func TestNestedSecretsReachPuppet(t *testing.T) {
	t.Parallel()
	k := must(eyamlkeys.GenerateKey())
	const document = `---
db:
  user: admin
  password: old # why

  # The replicas
  replicas:
  - host: a
    password: old
  - host: b
  -
  tokens: [old, {name: ci}]
flow: {a: old, b: {c: kept}, d: ~}
empty:
base: &base
  user: shared
  password: shared
merged:
  <<: *base
mergedflow: {<<: *base}
uids:
  1001: old
  "1002": old
  010: old
  :symbol: old
a.b: old
hosts:
  web.example.com:
    notes: |+
      kept

last:
  z: kept`
	want := map[string]string{
		"db.user": "admin", "db.replicas.1.host": "b", "db.tokens.1.name": "ci", "flow.b.c": "kept", "base.password": "shared",
		"merged.user": "shared", "mergedflow.user": "shared", `hosts."web.example.com".notes`: "kept\n\n", "last.z": "kept",
	}

	secrets := map[string][]byte{}
	for i, name := range []string{
		"db.password", "db.new", "db.replicas.0.password", "db.replicas.1.password", "db.replicas.2.password",
		"db.tokens.0", "db.tokens.1.token", "flow.a", "flow.b.new", "flow.d.new", "flow.new.deep", "empty.a.b",
		"merged.password", "mergedflow.password", "uids.1001", `uids."1002"`, "uids.8", "uids.1003", "uids.symbol", "uids.on",
		`"a.b"`, `'c.d'.e`, `"a".b`, `hosts."web.example.com".key`, "last. spaced ", "profile::new.a.b", "profile::new.a.c",
	} {
		want[name] = fmt.Sprint("secret %{", i, []string{"}", "}\n"}[i%2])
		secrets[name] = []byte(want[name])
	}

	s := siteFor(t, k, k.Certificate())
	for _, newline := range []string{"\n", "\r\n"} {
		saved := strings.ReplaceAll(document, "\n", newline)
		out, _, err := eyamlkeys.SetSecrets(t.Context(), []byte(saved), secrets, eyamlkeys.SetOptions{Key: k})
		if err != nil {
			t.Fatal(err)
		}
		s.wantLookups(eyamlBackend, out, want)

		got := s.puppet(eyamlBackend, out, "lookup", "--render-as", "json", "db.password")
		if got != `"secret %{0}"`+"\n" {
			t.Errorf("puppet lookup printed %q", got)
		}
	}
}

func TestSecretsReachPuppetFromFilesSavedOnWindows(t *testing.T) {
	t.Parallel()
	k := must(eyamlkeys.GenerateKey())
	forms := savedforms.Of("a: é\n")
	for _, document := range [][]byte{forms["UTF-8 BOM"], forms["UTF-16LE"], []byte("\ufeff# why\na: é\n")} {
		out, _, err := eyamlkeys.SetSecret(document, "b", []byte("x"), eyamlkeys.SetOptions{Key: k})
		if err != nil {
			t.Fatal(err)
		}
		siteFor(t, k, k.Certificate()).wantLookups(eyamlBackend, out, map[string]string{"a": "é", "b": "x"})
	}
}

// https://github.com/voxpupuli/hiera-eyaml/issues/176, 179, 277 and 318
func TestPuppetSeesTheSameAfterRotationAndDecryption(t *testing.T) {
	t.Parallel()
	oldKey, newKey := must(eyamlkeys.GenerateKey()), must(eyamlkeys.GenerateKeySize(3072))
	token := func(secret string) string {
		return must(oldKey.Certificate().EncryptWith([]byte(secret), eyamlkeys.EncryptOptions{Raw: true}))
	}
	wrapped := func(secret, between string) string {
		return strings.Join(regexp.MustCompile(".{1,60}").FindAllString(token(secret), -1), between)
	}
	document, want := "---\n# clé, DEC::PKCS7[example]!\n", map[string]string{}
	for i, c := range []struct{ yaml, want string }{
		{token(""), ""},
		{token("ab]!cd"), "ab]!cd"},
		{token("\x00\xff"), "\x00\xff"},
		{token("clé\u0085\u2028\ufeff\x7f🔑"), "clé\u0085\u2028\ufeff\x7f🔑"},
		{token("chomped\n"), "chomped"},
		{token("%{facts.kernel}"), "Linux"},
		{"&a '" + token("it's") + "'", "it's"},
		{"*a", "it's"},
		{">\n  " + wrapped("a\n  b\n", "\n  "), "a\n  b\n"},
		{">-\n  " + wrapped("0123", "\n  "), "0123"},
		{"> # why\n  " + wrapped("a #b: c", "\n  "), "a #b: c"},
		{"> \r\n  " + wrapped("crlf", "\r\n  ") + "\r", "crlf"},
		{">\n  " + wrapped("spaces", " \n  ") + "  ", "spaces  "},
		{">\n  " + wrapped("one", "\n  ") + "\n  " + wrapped("two", "\n  "), "one two"},
		{"|\n  user=" + token("u") + "\n  pass=" + token("p"), "user=u\npass=p"},
		{wrapped("plain", "\n  "), "plain"},
		{`"` + wrapped("escaped", "\\\n  ") + `"`, "escaped"},
		{`"\/` + strings.NewReplacer("/", `\/`, "+", `\u002b`).Replace(token("json")) + `"`, "/json"},
		{strings.Replace(token("no scheme"), "PKCS7,", "", 1), "no scheme"},
		{strings.NewReplacer("PKCS7,", "pkcs7,", "=", "").Replace(token("lower case, and no padding")), "lower case, and no padding"},
		{"ENC[PKCS7,...]", "ENC[PKCS7,...]"},
		{token(""), ""},
	} {
		name := fmt.Sprint("k", i)
		document, want[name] = document+name+": "+c.yaml+"\n", c.want
	}
	document += "nested:\n  - deep: >\n      " + wrapped("a\nb\n", "\n      ") + "\n"
	want["nested.0.deep"] = "a\nb\n"
	siteFor(t, oldKey, oldKey.Certificate()).wantLookups(eyamlBackend, []byte(document), want)

	rotated, _, err := eyamlkeys.Rotate(t.Context(), []byte(document), eyamlkeys.RotateOptions{From: []*eyamlkeys.Key{oldKey}, To: newKey.Certificate()})
	if err != nil {
		t.Fatal(err)
	}
	s := siteFor(t, newKey, newKey.Certificate())
	s.wantLookups(eyamlBackend, rotated, want)

	plain, _, err := eyamlkeys.DecryptDocument(t.Context(), rotated, eyamlkeys.DecryptOptions{Keys: []*eyamlkeys.Key{newKey}, AsPuppet: true})
	if err != nil {
		t.Fatal(err)
	}
	s.wantLookups(plainBackend, plain, want)
}

func TestRubyReadsTheNamesThatWeWrite(t *testing.T) {
	t.Parallel()
	o := eyamlkeys.SetOptions{Key: must(eyamlkeys.GenerateKey())}
	names := []string{"a::b", "on", "No", "null", "1_000", "1:30", "2026-01-01", ":a", "a: b", "é\n", "<<", "a/c-d"}
	var document []byte
	for _, name := range names {
		var err error
		if document, _, err = eyamlkeys.SetSecret(document, name, nil, o); err != nil {
			t.Fatal(err)
		}
	}
	s := newSite(t)
	s.write("data.yaml", document)
	var got []string
	out := s.run("ruby", "-ryaml", "-rjson", "-e", `puts YAML.safe_load(File.read("data.yaml")).keys.to_json`)
	if err := json.Unmarshal([]byte(out), &got); err != nil || !slices.Equal(got, names) {
		t.Errorf("Ruby reads the keys as %s: %v", out, err)
	}
}
