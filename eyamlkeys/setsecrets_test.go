package eyamlkeys_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/internal/testing/savedforms"
)

var withSmallKey = eyamlkeys.SetOptions{Key: smallKey}

func secrets(pairs ...string) map[string][]byte {
	m := map[string][]byte{}
	for pair := range slices.Chunk(pairs, 2) {
		m[pair[0]] = []byte(pair[1])
	}
	return m
}

func TestSetSecretsLayouts(t *testing.T) {
	t.Parallel()
	x := encrypt(smallKey, "x")
	for _, c := range []struct {
		document      string
		secrets       map[string][]byte
		want, changed string // T is a token on one line, and B a block's lines
	}{
		{"", secrets("b", "x", "a", "x\n"), "a: >B\nb: T\n", "a b"},
		{"z: 1 # why\nm: " + x + "\na: '2'\n", secrets("a", "x", "m", "x", "z", "x", "c", "x"), "z: T # why\nm: T\na: 'T'\nc: T\n", "a c z"},
		{"a: old", secrets("a", "x\n", "b", "x"), "a: >B\nb: T\n", "a b"},
		{"a:\nb:\n", secrets("a", "x\n", "b", "x"), "a: >B\nb: T\n", "a b"},
		{"a: 1\n    # deep\nb: 2\n# flat\n", secrets("a", "x\n", "b", "x\n"), "a: T\n    # deep\nb: >B\n# flat\n", "a b"},
		{"z: |\n  end", secrets("a", "x", "b", "x"), "a: T\nb: T\nz: |\n  end", "a b"},
		{`{"z": 1}`, secrets("a", "x", "b", "x\n", "z", "x"), `{"a": "T", "b": "T", "z": "T"}`, "a b z"},
		{"a: &s " + x + "\nb: *s\n", secrets("a", "x", "b", "x"), "a: &s T\nb: *s\n", ""},
		{"a: &s " + x + "\nb: *s\n", secrets("a", "y", "b", "x"), "a: &s T\nb: T\n", "a b"},
		{"\ufeffa: " + x + "\n", secrets("a", "x"), "a: T\n", "a"},
		{"\ufeffa: 1\n", nil, "\ufeffa: 1\n", ""},
	} {
		got, changed, err := eyamlkeys.SetSecrets(t.Context(), []byte(c.document), c.secrets, withSmallKey)
		want := strings.NewReplacer("T", x, "B", "\n  "+wrap(x, 60, "\n  ")).Replace(c.want)
		if err != nil || masked(string(got)) != masked(want) || strings.Join(changed, " ") != c.changed {
			t.Errorf("for %q got %q, %v and\n%s\nwant\n%s", c.document, changed, err, got, c.want)
		}
	}
}

func TestSetSecretsChangesOnlyItsKeys(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		document, _ := drawDocument(t)
		o := eyamlkeys.DecryptOptions{Keys: keys(smallKey), AsPuppet: true}
		want, set := decryptedStrings(t, []byte(document), o), map[string][]byte{}
		drawn := rapid.MapOf(rapid.SampledFrom([]string{"é0", "é1", "é3", "new", "on"}), anySecret).Draw(t, "secrets")
		for name, secret := range drawn {
			want[name] = strings.ReplaceAll(secret, "%", "") // interpolation is Puppet's to check
			set[name] = []byte(want[name])
		}
		out, _, err := eyamlkeys.SetSecrets(t.Context(), []byte(document), set, withSmallKey)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, decryptedStrings(t, out, o)); diff != "" {
			t.Fatal(diff)
		}
		if again, changed, err := eyamlkeys.SetSecrets(t.Context(), out, set, withSmallKey); err != nil || changed != nil || !bytes.Equal(again, out) {
			t.Fatalf("a rerun changed %q: %v", changed, err)
		}
	})
}

func TestSetSecretsWithTheCertificateAlone(t *testing.T) {
	t.Parallel()
	set := secrets("binary", "\x00\xff", "empty", "")
	for form, document := range savedforms.Of("a: é\n") {
		out, changed, err := eyamlkeys.SetSecrets(t.Context(), document, set, eyamlkeys.SetOptions{To: smallKey.Certificate()})
		if err != nil || !slices.Equal(changed, slices.Sorted(maps.Keys(set))) || !bytes.Contains(out, []byte("a: é")) {
			t.Fatalf("%s: %q, %q, %v", form, out, changed, err)
		}
		for _, token := range must(eyamlkeys.Tokens(out)) {
			wantPlaintext(t, smallKey, token.Value, string(set[token.Name]))
		}
	}
}

func TestSetSecretsIsAllOrNothing(t *testing.T) {
	t.Parallel()
	large := make([]byte, 15<<20)
	for _, c := range []struct {
		document string
		secrets  map[string][]byte
		words    string
	}{
		{"list: [1]\n", secrets("a", "x", "list", "x"), `remove it first (hiera key "list")`},
		{"b: 1\nb: 2\n", secrets("a", "x", "b", "x"), "on line 1 and again on line 2"},
		{"", secrets("a", "x", "b", "\xff%{"), `base64 (hiera key "b")`},
		{"", secrets("a", "x", "", "x"), "must be UTF-8 text"},
		{"a: 1\n? b\nc: 1\n", secrets("a", "x", "b", "x", "c", "x"), "cannot be edited safely"},
		{"", map[string][]byte{"a": large, "b": large, "c": large}, "would pass 32 MiB"},
	} {
		out, changed, err := eyamlkeys.SetSecrets(t.Context(), []byte(c.document), c.secrets, withSmallKey)
		if wantError(t, err, c.words); out != nil || changed != nil {
			t.Errorf("%q: got %q and %q beside the error", c.document, out, changed)
		}
	}
}

// countdown ends after it has been asked some number of times.
type countdown struct {
	context.Context
	left chan struct{}
}

func after(checks int) countdown { return countdown{context.Background(), make(chan struct{}, checks)} }

func (c countdown) Err() error {
	select {
	case c.left <- struct{}{}:
		return nil
	default:
		return context.Canceled
	}
}

func TestSetSecretsStopsWithItsContext(t *testing.T) {
	t.Parallel()
	document := []byte("a: " + encrypt(smallKey, "x") + "\n")
	for checks := 0; ; checks++ {
		out, _, err := eyamlkeys.SetSecrets(after(checks), document, secrets("a", "y", "b", "x"), withSmallKey)
		if err == nil && checks > 5 {
			return
		}
		if !errors.Is(err, context.Canceled) || out != nil {
			t.Fatalf("after %d checks: %q, %v", checks, out, err)
		}
	}
}

// The context is asked before each try of the key, which lets the test count them.
func TestAKeyIsTriedOnFewValues(t *testing.T) {
	t.Parallel()
	ours := must(smallKey.CertificateWith(eyamlkeys.CertificateOptions{Serial: big.NewInt(0)}))
	foreign := must(must(oldKey.CertificateWith(eyamlkeys.CertificateOptions{Serial: big.NewInt(0)})).Encrypt(nil))
	var half strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&half, "- v%d: %s\n", i, foreign)
	}
	own := "k: " + must(ours.Encrypt([]byte("x"))) + "\n"
	for _, c := range []struct{ document, name, serial string }{
		{"a:\n" + half.String() + own, "new", "0"},
		{"a:\n" + half.String() + own + "b:\n" + half.String(), "k", "0"},
	} {
		out, _, err := eyamlkeys.SetSecrets(after(250), []byte(c.document), secrets(c.name, "y"), withSmallKey)
		if err != nil {
			t.Fatal(err)
		}
		for _, token := range must(eyamlkeys.Tokens(out)) {
			if token.Name == c.name && token.Identities[0].Serial != c.serial {
				t.Errorf("%s has %v, want serial %s", c.name, token.Identities, c.serial)
			}
		}
	}
}

func TestSetSecretsRefusesAKeyThatOpensNothing(t *testing.T) {
	t.Parallel()
	foreign := encrypt(oldKey, "good")
	set := secrets("a", "x")

	for _, document := range []string{"a: " + foreign, "b: " + foreign, "a: ENC[GPG,AAAA]"} {
		out, _, err := eyamlkeys.SetSecrets(t.Context(), []byte(document), set, withSmallKey)
		if !errors.Is(err, eyamlkeys.ErrWrongKey) || out != nil {
			t.Errorf("%.20q: got %q, %v", document, out, err)
		}

		o := eyamlkeys.SetOptions{Key: smallKey, To: smallKey.Certificate()}
		if _, _, err := eyamlkeys.SetSecrets(t.Context(), []byte(document), set, o); err != nil {
			t.Errorf("%.20q, with To: %v", document, err)
		}
	}

	for _, document := range []string{"# " + foreign, "a: ENC[PKCS7,...]", "a: DEC::PKCS7[x]!"} {
		if _, _, err := eyamlkeys.SetSecrets(t.Context(), []byte(document), set, withSmallKey); err != nil {
			t.Errorf("%.20q has no secrets, yet: %v", document, err)
		}
	}
}

// SetSecrets wrote this file. Every later release must find nothing to change in it.
func TestAStoredDocumentStaysAsItIs(t *testing.T) {
	t.Parallel()
	set := secrets("db::password", "pa%{ss}", "tls::key", "line\n", "binary", "\x00\xff")
	out, changed, err := eyamlkeys.SetSecrets(t.Context(), fixture("secrets.yaml"), set, eyamlkeys.SetOptions{Key: oldKey})
	if err != nil || changed != nil || !bytes.Equal(out, fixture("secrets.yaml")) {
		t.Errorf("changed %q, %v", changed, err)
	}
}
