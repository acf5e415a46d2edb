package hostkeys

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func key(seed byte) ssh.PublicKey {
	return must(ssh.NewPublicKey(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, 32)).Public()))
}

func TestMatchHosts(t *testing.T) {
	for hosts, want := range map[string]match{
		"a,node1.example": named, "*.example": named, "n*e?.e*e": named, "[node1.example]:22": named,
		"node1": unrelated, "*.exampl": unrelated, "|1|!|x": unrelated, "*,!node?.*": negated,
	} {
		if got := matchHosts(hosts, "node1.example"); got != want {
			t.Errorf("%s: got %d, want %d", hosts, got, want)
		}
	}
}

func TestAppendRecordsAHostOnce(t *testing.T) {
	for _, hashName := range []bool{false, true} {
		path, node := filepath.Join(t.TempDir(), "ssh", "known_hosts"), must(ParseAddress("node:2222"))
		for range 2 {
			if err := Append(path, node.Line(key(1)), hashName); err != nil {
				t.Fatal(err)
			}
		}
		if err := Append(path, node.Line(key(2)), hashName); !errors.Is(err, ErrMismatch) {
			t.Errorf("another key: %v", err)
		}

		file := must(os.ReadFile(path))
		if bytes.Count(file, []byte("\n")) != 1 || strings.HasPrefix(string(file), "|1|") != hashName || must(Parse(file)).Verify(node, key(1)) != nil {
			t.Errorf("the file holds %q", file)
		}
	}
}

func TestVerifyIP(t *testing.T) {
	db := must(Parse([]byte(must(ParseAddress("192.0.2.1")).Line(key(1)))))
	for _, tc := range []struct {
		ip   string
		key  ssh.PublicKey
		want error
	}{
		{"192.0.2.1:22", key(1), nil},
		{"192.0.2.2:22", key(2), nil},
		{"192.0.2.1:22", key(2), ErrMismatch},
		{"[::ffff:192.0.2.1]:22", key(2), ErrMismatch},
	} {
		if err := db.VerifyIP(netip.MustParseAddrPort(tc.ip), tc.key); !errors.Is(err, tc.want) {
			t.Errorf("%s: %v", tc.ip, err)
		}
	}
}
