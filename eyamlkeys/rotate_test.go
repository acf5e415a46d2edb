package eyamlkeys_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/internal/testing/savedforms"
	"github.com/latchkey/latchkey/internal/text"
)

var oldToNew = eyamlkeys.RotateOptions{From: keys(oldKey), To: newKey.Certificate()}

func rotate(t *testing.T, document string, o eyamlkeys.RotateOptions) (string, eyamlkeys.Report) {
	t.Helper()
	out, report, err := eyamlkeys.Rotate(t.Context(), []byte(document), o)
	if err != nil {
		t.Fatalf("%v in\n%s", err, document)
	}
	return string(out), report
}

// wantRotated checks that the document has n tokens, all for the new key.
func wantRotated(t *testing.T, document string, n int) {
	t.Helper()
	tokens := must(eyamlkeys.Tokens([]byte(document)))
	if len(tokens) != n {
		t.Errorf("got %d tokens, want %d in\n%s", len(tokens), n, document)
	}
	for _, token := range tokens {
		wantPlaintext(t, newKey, token.Value, fixtureSecret)
	}
}

func TestRotateKeepsEveryOtherByte(t *testing.T) {
	t.Parallel()
	token := values["eyaml"]
	block := wrap(token, 60, "\n  ")
	for name, document := range map[string]string{
		"plain":            "---\n# café ☕\né: " + token + "   # why\n\nb:   1\n",
		"quoted":           `a: ["` + token + `", 'it''s ` + token + `', "\"\u00e9\t` + token + `"]`,
		"block":            "a: >\n  " + block + "\n",
		"stripped block":   "a: >-\n  " + block + "\nb: 1\n",
		"block header":     "a: &x !!str >2+ # " + token + "\n  " + block + "\n\nb: *x\n",
		"CRLF block":       strings.ReplaceAll("a: > \n  "+block+"\nb: >\n  "+block+"\n", "\n", "\r\n"),
		"CR":               "a: 1\rb: >\r  " + wrap(token, 60, "\r  ") + "\r",
		"Unicode breaks":   "# a\u2028a: 1\u0085b: " + token + "\n",
		"literal block":    "a: |\n  # " + token + "\n  " + block + "\n",
		"wrapped plain":    "a: " + block + "\n",
		"wrapped quoted":   `a: "` + block + `"`,
		"escaped breaks":   `a: "` + wrap(token, 70, "\\\n  ") + `"`,
		"spaces":           "a: " + wrap(token, 50, " ") + "\n",
		"two in a block":   "a: >\n  " + block + "\n  " + block + "\n",
		"amid text":        "a: pg://" + token + ":" + token + token + "@db\n",
		"eyaml 2 block":    "a: >\n    ENC[PKCS7," + wrap(payload(token), 60, "\n    ") + "\n    ]\n",
		"nested":           "a:\n  - b: &c\n      # remark\n      " + token + "\n  - {d: '" + token + "'}\n",
		"custom tag":       "a: !secret " + token + "\n",
		"anchored key":     "&k " + token + ": 1\nb: *k\n",
		"two documents":    "a: " + token + "\n...\n---\nb: " + token + "\n",
		"comments":         "# " + token + "\na: 1 # " + token + "\n## b: >\n##   " + wrap(token, 60, "\n##   ") + "\n",
		"just a token":     token,
		"unquoted in flow": "a: [" + token + ", " + token + "]\n",
		"template":         "{% if x %}\na: >\n  " + block + "\n# " + wrap(token, 60, "\n#  ") + "\n{% endif %}\n",
		"Latin-1":          "# caf\xe9\na: " + token + "\n",
	} {
		t.Run(name, func(t *testing.T) {
			got, report := rotate(t, document, oldToNew)
			if diff := cmp.Diff(masked(document), masked(got)); diff != "" {
				t.Error(diff)
			}
			n := strings.Count(document, "ENC[")
			if wantRotated(t, got, n); len(report.Changed) != n {
				t.Errorf("reported %+v", report)
			}
		})
	}
}

func TestRotateWritesTheUsualSpelling(t *testing.T) {
	t.Parallel()
	token := values["eyaml"]
	for _, spelled := range []string{
		"ENC[" + payload(token) + "]",
		"ENC[pkcs7," + strings.TrimRight(payload(token), "=") + "]",
		strings.NewReplacer("/", `\/`, "+", `\u002b`, "ENC", `\x45N\U00000043`).Replace(token),
	} {
		got, _ := rotate(t, `{"a": "`+spelled+`"}`, oldToNew)
		if wantRotated(t, got, 1); masked(got) != masked(`{"a": "`+token+`"}`) {
			t.Errorf("got %s", got)
		}
	}
}

func TestRotateRewrapsATokenOfAnotherLength(t *testing.T) {
	t.Parallel()
	layout := func(k *eyamlkeys.Key) string {
		return "a: >\r\n   " + wrap(encrypt(k, "x"), 60, "\r\n   ") + "\r\nb: 1"
	}
	for _, pair := range [][]*eyamlkeys.Key{{smallKey, newKey}, {newKey, smallKey}} {
		got, _ := rotate(t, layout(pair[0]), eyamlkeys.RotateOptions{From: pair[:1], To: pair[1].Certificate()})
		if diff := cmp.Diff(masked(layout(pair[1])), masked(got)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestRotateNeverAltersPlaintext(t *testing.T) {
	t.Parallel()
	secrets := []string{"", "next", "ab]!cd", "\x00\xff\xfe", "é", "a\r\nb\n", "%{x}", values["eyaml"], "DEC::PKCS7[x]!", ""}
	document := "# DEC::PKCS7[example]!\n"
	for i, secret := range secrets {
		document += fmt.Sprintf("é%d: %s\n", i, encrypt(oldKey, secret))
	}
	got, _ := rotate(t, document, oldToNew)
	if masked(got) != masked(document) {
		t.Fatalf("got\n%s", got)
	}
	for i, token := range anyToken.FindAllString(got, -1) {
		wantPlaintext(t, newKey, token, secrets[i])
	}
}

func TestRotateSkipsAndReports(t *testing.T) {
	t.Parallel()
	rest := strings.Join([]string{
		"gpg: ENC[GPG,hQEMA0x1]",
		"sops: ENC[AES256_GCM,data:abc,type:str]",
		"todo: ENC[PKCS7,...]",
		values["eyaml"] + ": a key",
		"# " + encrypt(smallKey, "x"),
		"# " + values["eyaml"][:100],
		"prose: write ENC[ and then the scheme",
	}, "\n")
	got, report := rotate(t, "a: "+values["eyaml"]+"\n"+rest, oldToNew)
	if !strings.HasSuffix(got, "]\n"+rest) || len(report.Changed) != 1 || !slices.Equal(lines(report.Skipped), []int{2, 3, 4, 5, 6, 7, 8}) {
		t.Fatalf("got %+v for\n%s", report, got)
	}
	for i, words := range []string{"scheme", "scheme", "placeholder", "not in a value", "wrong key", "cut off", "placeholder"} {
		wantError(t, report.Skipped[i].Err, words)
	}
}

func TestRotateIsAllOrNothing(t *testing.T) {
	t.Parallel()
	token := values["eyaml"]
	document := []byte(strings.Join([]string{
		"good: " + token,
		"db::password: " + encrypt(smallKey, "x"),
		"cut: " + strings.TrimSuffix(token, "]"),
		"users:",
		"  - " + token[:20] + "*" + token[21:],
		"  - " + encrypt(smallKey, "y"),
		"oaep: " + values["oaep"],
		"todo: ENC[PKCS7,CHANGEME]",
		"binary: !!binary " + base64.StdEncoding.EncodeToString([]byte(token)),
	}, "\r\n"))
	before := bytes.Clone(document)
	out, report, err := eyamlkeys.Rotate(t.Context(), document, oldToNew)
	var failed *eyamlkeys.DocumentError
	if !errors.As(err, &failed) || out != nil || report.Changed != nil || !bytes.Equal(document, before) {
		t.Fatalf("got %q, %+v, %v", out, report, err)
	}
	if got := lines(failed.Tokens); !slices.Equal(got, []int{2, 3, 5, 6, 7, 8, 9}) {
		t.Errorf("failed lines: %v", got)
	}
	wantError(t, err, `line 2 ("db::password"), line 6 ("users"): wrong key`)
	for _, kind := range []error{eyamlkeys.ErrWrongKey, eyamlkeys.ErrMalformed, eyamlkeys.ErrUnsupported} {
		if !errors.Is(err, kind) {
			t.Errorf("the error is not %v", kind)
		}
	}
}

func TestRotateFromSeveralKeysAndAgain(t *testing.T) {
	t.Parallel()
	done := encrypt(newKey, fixtureSecret)
	document := "done: " + done + "\nsmall: " + encrypt(smallKey, fixtureSecret) + "\n"
	for _, name := range []string{"eyaml", "named", "twins", "des", "streamed"} {
		document += name + ": " + values[name] + "\n"
	}
	o := eyamlkeys.RotateOptions{From: keys(oldKey, smallKey, newKey), To: newKey.Certificate()}
	first, report := rotate(t, document, o)
	if wantRotated(t, first, 7); !slices.Equal(lines(report.Kept), []int{1}) || !strings.Contains(first, done) {
		t.Errorf("kept lines %v, want only the first", lines(report.Kept))
	}
	for _, token := range must(eyamlkeys.Tokens([]byte(first))) {
		if _, err := oldKey.Decrypt(token.Value); err == nil || token.Cipher != "AES-256-CBC" || token.Identities[0] != o.To.Identity() {
			t.Errorf("%s was not renewed", token.Name)
		}
	}
	if second, report := rotate(t, first, o); second != first || len(report.Changed) != 0 || len(report.Kept) != 7 {
		t.Errorf("the second run changed lines %v", lines(report.Changed))
	}
	if o.From[0] != oldKey {
		t.Error("the caller's keys were reordered")
	}
}

func TestRotateMigratesWeakCiphersUnderOneKey(t *testing.T) {
	t.Parallel()
	document := "- " + values["des"] + "\n- " + values["3des"] + "\n- " + values["eyaml"]
	_, report := rotate(t, document, eyamlkeys.RotateOptions{From: keys(oldKey), To: oldKey.Certificate()})
	if !slices.Equal(lines(report.Changed), []int{1, 2}) || !report.Changed[0].Weak() || !report.Changed[1].Weak() || report.Kept[0].Weak() {
		t.Errorf("got %+v", report)
	}
}

func TestRotateStopsWithItsContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	out, _, err := eyamlkeys.Rotate(ctx, []byte(strings.Repeat("- "+values["eyaml"]+"\n", 2000)), oldToNew)
	if out != nil || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %d bytes, %v", len(out), err)
	}
}

func TestTokens(t *testing.T) {
	t.Parallel()
	document := "a:\n  b: >\n    " + wrap(values["des"], 60, "\n    ") + "\n# " + values["negative"] + "\nc: [x, 'ENC[gpg,AA]']\n" + values["twins"] + ": 1\n"
	one := eyamlkeys.Identity{Serial: "1"}
	want := []eyamlkeys.Token{
		{Line: 3, Name: "a", Place: eyamlkeys.InValue, Scheme: "PKCS7", Value: values["des"], Cipher: "DES-CBC", Identities: []eyamlkeys.Identity{one}},
		{Line: 12, Place: eyamlkeys.InComment, Scheme: "PKCS7", Value: values["negative"], Cipher: "AES-256-CBC", Identities: []eyamlkeys.Identity{{Serial: "-5"}}},
		{Line: 13, Name: "c", Place: eyamlkeys.InValue, Scheme: "GPG", Err: eyamlkeys.ErrUnsupported},
		{Line: 14, Place: eyamlkeys.InKey, Scheme: "PKCS7", Value: values["twins"], Cipher: "AES-256-CBC", Identities: []eyamlkeys.Identity{one, one}},
	}
	for name, form := range savedforms.Of(document) {
		if diff := cmp.Diff(want, must(eyamlkeys.Tokens(form)), cmpopts.EquateErrors()); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestSavedForms(t *testing.T) {
	t.Parallel()
	clean := "é: café 🔑\na: >\n  " + wrap(values["eyaml"], 60, "\n  ") + "\nz: 1\n"
	for name, form := range savedforms.Of(clean) {
		t.Run(name, func(t *testing.T) {
			rotated, _ := rotate(t, string(form), oldToNew)
			wantRotated(t, rotated, 1)
			if len(rotated) != len(form) || masked(string(text.Decode([]byte(rotated)))) != masked(string(text.Decode(form))) {
				t.Errorf("got %q", rotated)
			}
			set := setSecret(t, string(form), "b", "new\n", oldKey)
			if !strings.HasPrefix(set, string(text.Decode(form))) {
				t.Errorf("SetSecret gave %q", set)
			}
			plain, _, err := eyamlkeys.DecryptDocument(t.Context(), []byte(set), eyamlkeys.DecryptOptions{Keys: keys(oldKey)})
			want := `é: café 🔑 a: "` + fixtureSecret + `" z: 1 b: "new\n"`
			if got := strings.Join(strings.Fields(string(text.Decode(plain))), " "); err != nil || got != want {
				t.Errorf("DecryptDocument gave %s, %v", got, err)
			}
		})
	}
	wide := savedforms.Of(clean)["UTF-16LE"]
	for _, unreadable := range [][]byte{wide[2:], wide[:len(wide)-1], []byte("\ufeffcaf\xe9")} {
		_, _, err := eyamlkeys.Rotate(t.Context(), unreadable, oldToNew)
		wantError(t, err, "save it as UTF-8")
	}
}

func TestLeftoverPlaintextIsReported(t *testing.T) {
	t.Parallel()
	document := "a: DEC::PKCS7[hunter2]!\nb: " + values["eyaml"] + "\nc: >\n  DEC(3)::GPG[hunter2]!\n" +
		"# DEC::PKCS7[hunter2]!\nDEC::PKCS7[hunter2]!: 1\nd: DECIMAL[1]\n"
	template := document + "<% if x %>\n"

	for _, document := range []string{document, template} {
		_, report := rotate(t, document, oldToNew)
		if diff := cmp.Diff([]int{1, 4, 5, 6}, lines(report.Skipped)); diff != "" || len(report.Changed) != 1 {
			t.Errorf("Rotate: %+v, %s", report, diff)
		}

		tokens := must(eyamlkeys.Tokens([]byte(document)))
		if len(tokens) != 5 || strings.Contains(fmt.Sprintf("%+v", tokens), "hunter2") {
			t.Fatalf("Tokens = %+v", tokens)
		}
		wantError(t, tokens[0].Err, "in the clear")
	}
}
