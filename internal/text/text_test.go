package text_test

import (
	"testing"

	"github.com/latchkey/latchkey/internal/text"
)

func TestPrintable(t *testing.T) {
	for said, want := range map[string]string{
		"a\x1b[2Jb":          "a\ufffd[2Jb",
		" one\r\n\ttwo\r\n":  "one\n\ttwo",
		"caf\u00e9 \xff":     "caf\u00e9 \ufffd",
		"a\u202eb\u009bc\a.": "a\ufffdb\ufffdc\ufffd.",
	} {
		if got := text.Printable(said); got != want {
			t.Errorf("Printable(%q) = %q, want %q", said, got, want)
		}
	}
}

func TestOpenAndRestore(t *testing.T) {
	for saved, want := range map[string]string{
		"":                         "",
		"a\xff":                    "a\xff",
		"\xef\xbb\xbf":             "",
		"\xef\xbb\xbfa\r\n":        "a\r\n",
		"\xff\xfea\x00\xfd\xff":    "a\ufffd",
		"\xfe\xff\xd8\x3d\xdd\x11": "\U0001f511",
	} {
		got, encoding, err := text.Open([]byte(saved))
		if err != nil || string(got) != want || string(text.Decode([]byte(saved))) != want {
			t.Errorf("Open(%q) = %q, %v; want %q", saved, got, err, want)
		}
		if back := encoding.Restore(got); string(back) != saved {
			t.Errorf("%q was restored as %q", saved, back)
		}
	}
}

func TestOpenRefusesWhatItCouldNotRestore(t *testing.T) {
	for name, saved := range map[string]string{
		"a lone surrogate": "\xff\xfe\x3d\xd8a\x00",
		"half a character": "\xfe\xff\x00a\x00",
		"marked Latin-1":   "\xef\xbb\xbfcaf\xe9",
	} {
		if got, _, err := text.Open([]byte(saved)); err == nil {
			t.Errorf("%s was read as %q", name, got)
		}
	}
}
