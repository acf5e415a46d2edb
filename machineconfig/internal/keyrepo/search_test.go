package keyrepo_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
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

func TestAKeyIsFoundInAnyEncoding(t *testing.T) {
	key := cases.Key("a")
	revoked := authkeys.Revocation{authkeys.Lines(key)[0].Fingerprint: true}

	for name, c := range map[string]struct {
		content string
		want    bool
	}{
		"another key":         {cases.Key("b") + " " + packed([]byte(cases.Key("b"))), false},
		"the data alone":      {`["` + strings.Fields(key)[1] + `"]`, true},
		"escaped in JSON":     {strings.ReplaceAll(key, "A", `\u0041`), true},
		"folded in YAML":      {key[:40] + "\\\n    " + key[40:], true},
		"packed twice":        {packed([]byte(packed([]byte(key)))), true},
		"after an escape":     {`"x\n` + packed([]byte(key)) + `"`, true},
		"too large to search": {packed(make([]byte, 65<<20)), true},
	} {
		result := keyrepo.Read("a.txt", []byte(c.content)).Rotate(keyset.Swap{Revoked: revoked}, keyset.FindFiles(), false)
		if result.KeyRemains != c.want {
			t.Errorf("%s: want %v", name, c.want)
		}
	}
}
