package eyamlkeys_test

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
)

func wantAllocationUnder(t *testing.T, megabytes uint64, f func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	if got := (after.TotalAlloc - before.TotalAlloc) >> 20; got >= megabytes {
		t.Errorf("allocated %d MiB, want under %d", got, megabytes)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestLimits(t *testing.T) {
	huge := bytes.Repeat([]byte("A"), 32<<20+1)
	hugeValue, hugeSecret := string(huge), huge[:16<<20+1]
	nodes := bytes.Repeat([]byte("a,"), 1_000_001)
	expanding := bytes.Repeat([]byte("%{}"), 1<<20)
	// In the streamed value, the recipients' SET starts at byte 20 and has a four-byte header.
	streamed := berOf(values["streamed"])
	deep := tokenOf(bytes.Repeat([]byte{0x30, 0x80}, 100_000))
	crowd := tokenOf(slices.Concat(streamed[:20], []byte{0x31, 0x80}, bytes.Repeat(streamed[24:24+0x121], 101), []byte{0, 0}, streamed[24+0x121:]))
	set := func(document, secret []byte) error {
		_, _, err := eyamlkeys.SetSecret(document, "k", secret, eyamlkeys.SetOptions{Key: smallKey})
		return err
	}
	for name, call := range map[string]func() error{
		"secret":         func() error { return errorOf(oldKey.Certificate().Encrypt(hugeSecret)) },
		"secret, with":   func() error { return errorOf(oldKey.Certificate().EncryptWith(hugeSecret, eyamlkeys.EncryptOptions{})) },
		"secret, set":    func() error { return set(nil, hugeSecret) },
		"escaped secret": func() error { return set(nil, expanding) },
		"value":          func() error { return errorOf(oldKey.Decrypt(hugeValue)) },
		"nesting":        func() error { return errorOf(oldKey.Decrypt(deep)) },
		"recipients":     func() error { return errorOf(oldKey.Decrypt(crowd)) },
		"document":       func() error { return errorOf(eyamlkeys.Tokens(huge)) },
		"nodes":          func() error { return set(nodes, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			wantAllocationUnder(t, 8, func() {
				if err := call(); !errors.Is(err, eyamlkeys.ErrTooLarge) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
	wantAllocationUnder(t, 8, func() {
		wantError(t, errorOf(eyamlkeys.ParseKey(huge)), "1 MiB")
		wantError(t, errorOf(eyamlkeys.ParseCertificate(huge)), "1 MiB")
	})
	wantAllocationUnder(t, 64, func() { wantError(t, set(bytes.Repeat([]byte("["), 500_000), nil), "depth") })
}

func TestAliasesAreNeverExpanded(t *testing.T) {
	document := "k: 1\na0: &a0 {x: '" + values["eyaml"] + "'}\n"
	for i := range 40 {
		document += fmt.Sprintf("a%d: &a%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	wantAllocationUnder(t, 8, func() {
		rotated, _ := rotate(t, setSecret(t, document+"<<: *a40\n", "k", fixtureSecret, oldKey), oldToNew)
		_, report, err := eyamlkeys.DecryptDocument(t.Context(), []byte(rotated), eyamlkeys.DecryptOptions{Keys: keys(newKey)})
		if err != nil || len(report.Changed) != 2 {
			t.Errorf("got %+v, %v", report, err)
		}
	})
}
