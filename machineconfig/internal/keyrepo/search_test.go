package keyrepo_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/internal/testing/kubetest/cases"
	"github.com/latchkey/latchkey/machineconfig/internal/keyrepo"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
)

func packed(content []byte) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(content)
	_ = w.Close()
	return base64.StdEncoding.EncodeToString(out.Bytes())
}

// wrapped breaks text into lines, as the base64 command does.
func wrapped(text string, width int, separator string) string {
	var lines []string
	for line := range slices.Chunk([]byte(text), width) {
		lines = append(lines, string(line))
	}
	return strings.Join(lines, separator) + separator
}

func TestAKeyIsFoundInAnyEncoding(t *testing.T) {
	key := cases.Key("a")
	revoked := authkeys.Revocation{authkeys.Lines(key)[0].Fingerprint: true}
	userData := base64.StdEncoding.EncodeToString([]byte("#cloud-config\nssh_authorized_keys:\n  - " + key + "\n"))
	gzipped, _ := base64.StdEncoding.DecodeString(packed([]byte(strings.Repeat(key+"\n", 50))))

	for name, c := range map[string]struct {
		content string
		want    bool
	}{
		"another key":          {cases.Key("b") + " " + packed([]byte(cases.Key("b"))), false},
		"the data alone":       {`["` + strings.Fields(key)[1] + `"]`, true},
		"escaped in JSON":      {strings.ReplaceAll(key, "A", `\u0041`), true},
		"folded in YAML":       {key[:40] + "\\\n    " + key[40:], true},
		"packed twice":         {packed([]byte(packed([]byte(key)))), true},
		"after an escape":      {`"x\n` + packed([]byte(key)) + `"`, true},
		"a gzip file":          {string(gzipped), true},
		"wrapped":              {wrapped(userData, 76, "\n"), true},
		"wrapped in a block":   {"sum: " + strings.Repeat("a", 41) + "\ndata: |\r\n  " + wrapped(userData, 64, "\r\n  ") + "\ntype: Opaque\n", true},
		"wrapped in JSON":      {`{"a": "` + wrapped(packed([]byte(key)), 60, `\n`) + `"}`, true},
		"another key, wrapped": {wrapped(packed([]byte(cases.Key("b"))), 76, "\n"), false},
		"too large to search":  {packed(make([]byte, 65<<20)), true},
	} {
		result := keyrepo.Read("a.txt", []byte(c.content)).Rotate(keyset.Swap{Revoked: revoked}, keyset.FindFiles(), false)
		if result.KeyRemains != c.want {
			t.Errorf("%s: want %v", name, c.want)
		}
	}
}
