package eyamlkeys_test

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/latchkey/latchkey/eyamlkeys"
)

// A fixed seed keeps the suite repeatable; -rapid.seed still overrides it.
func init() {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
}

var anySecret = rapid.OneOf(
	rapid.String(),
	rapid.StringOf(rapid.RuneFrom([]rune("\r\n ]!%{}'\"#:\\x"))),
	rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }),
)

// drawDocument returns hieradata for smallKey, and the strings that it holds.
func drawDocument(t *rapid.T) (string, map[string]string) {
	document, want := "", map[string]string{}
	for i := range rapid.IntRange(1, 4).Draw(t, "keys") {
		name, secret := fmt.Sprintf("é%d", i), anySecret.Draw(t, "secret")
		token := encrypt(smallKey, secret)
		width := rapid.IntRange(10, 400).Draw(t, "width")
		indent := "\n" + strings.Repeat(" ", rapid.IntRange(1, 6).Draw(t, "indent"))
		wrapped := wrap(token, width, indent)
		want[name] = secret
		document += rapid.SampledFrom([]string{"", "\n", "# 🔑 ]\n"}).Draw(t, "before") + name + ": " +
			rapid.SampledFrom([]string{"", "&a ", "!!str "}).Draw(t, "properties")
		switch form := rapid.SampledFrom([]string{"", "'", `"`, "escaped", "pair", ">", ">-", "> # why", "|"}).Draw(t, "form"); form {
		case "", "'", `"`:
			document += form + wrapped + form
		case "escaped":
			document += `"` + wrap(token, width, `\`+indent) + `"`
		case "pair":
			document, want[name] = document+wrapped+"-"+wrapped, secret+"-"+secret
		default:
			document += form + indent + wrapped
		}
		document += "\n"
	}
	return strings.ReplaceAll(document, "\n", rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline")), want
}

func decryptedStrings(t *rapid.T, document []byte, o eyamlkeys.DecryptOptions) (got map[string]string) {
	plain, _, err := eyamlkeys.DecryptDocument(t.Context(), document, o)
	if err := errors.Join(err, yaml.Unmarshal(plain, &got)); err != nil {
		t.Fatalf("%v in\n%s", err, document)
	}
	return got
}

func TestRotationLosesNothing(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		document, want := drawDocument(t)
		o := eyamlkeys.RotateOptions{From: keys(smallKey, newKey), To: newKey.Certificate()}
		rotated, _, err := eyamlkeys.Rotate(t.Context(), []byte(document), o)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(anyToken.Split(document, -1), anyToken.Split(string(rotated), -1)); diff != "" {
			t.Fatalf("text outside the tokens changed: %s", diff)
		}
		if diff := cmp.Diff(want, decryptedStrings(t, rotated, eyamlkeys.DecryptOptions{Keys: keys(newKey)})); diff != "" {
			t.Fatal(diff)
		}
		if again, _, err := eyamlkeys.Rotate(t.Context(), rotated, o); err != nil || string(again) != string(rotated) {
			t.Fatalf("a second run changed the document: %v", err)
		}
	})
}

func TestSetSecretChangesOneKey(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		document, _ := drawDocument(t)
		name := rapid.SampledFrom([]string{"é0", "é1", "new"}).Draw(t, "name")
		secret := strings.ReplaceAll(anySecret.Draw(t, "secret"), "%", "") // interpolation is Puppet's to check
		o := eyamlkeys.DecryptOptions{Keys: keys(smallKey), AsPuppet: true}
		want := decryptedStrings(t, []byte(document), o)
		want[name] = secret
		out, _, err := eyamlkeys.SetSecret([]byte(document), name, []byte(secret), eyamlkeys.SetOptions{Key: smallKey})
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, decryptedStrings(t, out, o)); diff != "" {
			t.Fatal(diff)
		}
	})
}
