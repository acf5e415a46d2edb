package sshx_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/latchkey/latchkey/internal/testing/savedforms"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

func verify(k *sshx.KnownHosts, addr string, key ssh.PublicKey) error {
	c := sshx.Config{User: "core", KnownHosts: k, Password: func() (string, error) { return "", nil }}
	return must(c.ClientConfig(addr)).HostKeyCallback("ignored:22", nil, key)
}

func TestWhichLinesNameAHost(t *testing.T) {
	own, other, key := " "+fixture("ed25519.pub"), " "+fixture("ecdsa.pub"), raw("ed25519").PublicKey()
	unknown, mismatch := sshx.ErrUnknownHost, sshx.ErrHostKeyMismatch
	for _, tc := range []struct {
		file, addr string
		want       error
	}{
		{"node1" + own, "Node1", nil},
		{"a,NODE1,b" + own, "node1:22", nil},
		{"[node1]:22" + own, "node1", nil},
		{"[node1]:2222" + own, "node1:2222", nil},
		{"[node1]:2222" + own, "node1", unknown},
		{"node1" + own, "node1:2222", nil},
		{"node1" + other, "node1:2222", unknown},
		{"node1" + own + "[node1]:2222" + other, "node1:2222", mismatch},
		{"2001:db8::1" + own, "2001:DB8::1", nil},
		{"::1" + own, "[0:0:0:0:0:0:0:1]:22", nil},
		{knownhosts.HashHostname("[::1]:2") + own, "[0::0001]:2", nil},
		{"0:0:0:0:0:0:0:1" + own, "[0:0:0:0:0:0:0:1]:2", nil},
		{"[2001:db8::1]:2" + own, "[2001:db8::1]:2", nil},
		{knownhosts.HashHostname("[node1]:2") + own, "node1:2", nil},
		{knownhosts.HashHostname("node2") + own, "node1", unknown},
		{"n?de*.example*" + own, "node12.example", nil},
		{"*.example" + own, "example", unknown},
		{"*,!node1" + own, "node1", unknown},
		{"*,![node1]:2" + own, "node1:2", unknown},
		{"node1" + other + "\ufeffnode1" + own, "node1", nil},
		{"node1" + other, "node1", mismatch},
		{"node2" + own + "node1" + own[:40], "node1", mismatch},
		{"node2" + own + "node1" + strings.Replace(own, " AAAA", "\nAAAA", 1), "node1", mismatch},
		{strings.ReplaceAll("node1"+own+"@revoked *"+own, "\n", "\r"), "node1", mismatch},
		{"node2" + own + "node1 " + fixture("dsa.pub"), "node1", mismatch},
		{"node1" + own + "@revoked elsewhere" + own, "node1", mismatch},
		{"node1" + own + "@revoked * " + fixture("dsa.pub"), "node1", nil},
		{"@cert-authority node1" + own, "node1", mismatch},
		{"", "node1", unknown},
	} {
		for form, data := range savedforms.Of("# hôtes\n\n" + tc.file) {
			if err := verify(must(sshx.ParseKnownHosts(data)), tc.addr, key); !errors.Is(err, tc.want) {
				t.Errorf("%q for %s, %s: %v, want %v", tc.file, tc.addr, form, err, tc.want)
			}
		}
	}
}

func TestUnusableKnownHostsAreNamed(t *testing.T) {
	key := fixture("ed25519.pub")
	for file, want := range map[string]string{
		key: "lacks the host's name", "~/.ssh/known_hosts": "contents", fixture("rsa"): "private key", "@": "line 1",
		"a " + strings.TrimSpace(key) + " @revoked * " + key: "several keys",
		"@authority * " + key:                                "unknown marker", "a " + key + "@revoked * " + key[:40]: "line 2", "a " + fixture("dsa.pub"): "DSA",
	} {
		_, err := sshx.ParseKnownHosts([]byte(file))
		wantError(t, err, nil, want)
	}
}

func TestHostCertificates(t *testing.T) {
	key, ca := raw("ed25519").PublicKey(), raw("rsa")
	k := known("@cert-authority *.example " + fixture("rsa.pub"))
	if err := verify(k, "a.example:2222", certify(key, ca, ssh.HostCert, "*.EXAMPLE")); err != nil {
		t.Error(err)
	}
	for words, cert := range map[string]*ssh.Certificate{
		"principal":             certify(key, ca, ssh.HostCert, "b.example"),
		"user certificate":      certify(key, ca, ssh.UserCert, "a.example"),
		"expects a certificate": certify(key, raw("ecdsa"), ssh.HostCert, "a.example"),
		"expired":               certify(key, ca, ssh.HostCert, "a.example", func(c *ssh.Certificate) { c.ValidBefore = 1 }),
	} {
		wantError(t, verify(k, "a.example", cert), sshx.ErrHostKeyMismatch, words)
	}
	wantError(t, verify(k, "a.example", certify(key, restricted(ca, "ssh-rsa"), ssh.HostCert, "a.example")), sshx.ErrSHA1Only)
	wantError(t, verify(k.AcceptNew(func(string) error { return nil }), "a.example:2222", key), sshx.ErrUnknownHost)
}

func TestHostIsAskedForTheKeyThatIsKnown(t *testing.T) {
	s, c := serve(t, sshtest.Options{HostKeys: []ssh.Signer{raw("rsa"), raw("ecdsa"), raw("ed25519")}})
	for name, want := range map[string]string{"rsa": "rsa-sha2-512", "ecdsa": "ecdsa-sha2-nistp384", "ed25519": "ssh-ed25519"} {
		for _, c.KnownHosts = range []*sshx.KnownHosts{
			known("elsewhere " + fixture("other.pub") + "127.0.0.1 " + fixture(name+".pub")),
			must(sshx.PinFingerprints(" " + ssh.FingerprintSHA256(raw(name).PublicKey()) + "=\n")),
		} {
			must(dial(t, s.Addr, c).Output(t.Context(), "true"))
			if logins := s.Logins(); logins[len(logins)-1].HostAlgorithm != want {
				t.Errorf("the server saw %v, want %s", logins[len(logins)-1], want)
			}
		}
	}
	c.KnownHosts = must(sshx.PinFingerprints(ssh.FingerprintSHA256(raw("other.pkcs8").PublicKey())))
	wantError(t, try(t.Context(), s.Addr, c), sshx.ErrHostKeyMismatch, "is pinned")
	for _, bad := range [][]string{nil, {"MD5:aa:bb"}, {"SHA256:short"}} {
		_, err := sshx.PinFingerprints(bad...)
		wantError(t, err, nil, "fingerprint")
	}
}

func TestAcceptNew(t *testing.T) {
	var lines []string
	original, key := known("old "+fixture("ecdsa.pub")), raw("ed25519").PublicKey()
	k := original.AcceptNew(func(line string) error { lines = append(lines, line); return nil })
	var racers sync.WaitGroup
	for range 8 {
		racers.Go(func() {
			if err := verify(k, "New:2", key); err != nil {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	wantError(t, verify(k, "new:2", raw("ecdsa").PublicKey()), sshx.ErrHostKeyMismatch, "accepted before")
	wantError(t, verify(k, "old", key), sshx.ErrHostKeyMismatch, "line 1")
	wantError(t, verify(original, "new:2", key), sshx.ErrUnknownHost)
	if want := "[new]:2 " + strings.TrimSpace(fixture("ed25519.pub")); !slices.Equal(lines, []string{want}) || must(sshx.KnownHostsLine("new:2", key)) != want {
		t.Errorf("stored %q, want %q", lines, want)
	}
	full := errors.New("disk full")
	wantError(t, verify((*sshx.KnownHosts)(nil).AcceptNew(func(string) error { return full }), "new", key), full)
}

func TestAddressesStayNames(t *testing.T) {
	for _, addr := range []string{"", ":22", "a:0", "a:ssh", "a:65536", "*", "a,b", "a b", "a\nb", "me@a", "ssh://me:hunter2@a", "[fe80::1%a b]:22"} {
		_, err := sshx.KnownHostsLine(addr, raw("ed25519").PublicKey())
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", addr, err)
		}
	}
}

func FuzzKnownHosts(f *testing.F) {
	for _, hosts := range []string{"a", "[a]:2,!b*", "@revoked *", "@cert-authority ?", knownhosts.HashHostname("a")} {
		f.Add(hosts+" "+fixture("ed25519.pub"), "a:2")
	}
	key := raw("other.pkcs8").PublicKey()
	f.Fuzz(func(t *testing.T, file, addr string) {
		line, err := sshx.KnownHostsLine(addr, key)
		if err != nil {
			return
		}
		if k, err := sshx.ParseKnownHosts([]byte(file)); err == nil && verify(k, addr, key) == nil {
			t.Error("a key that the file does not hold was trusted")
		}
		if err := verify(known(line), addr, key); err != nil {
			t.Errorf("the line for %q does not prove it: %v", addr, err)
		}
	})
}

func TestSlowStoreHoldsUpNoKnownHost(t *testing.T) {
	key := raw("ed25519").PublicKey()
	var k *sshx.KnownHosts
	k = known("old " + fixture("ed25519.pub")).AcceptNew(func(string) error { return verify(k, "old", key) })
	if err := verify(k, "new", key); err != nil {
		t.Error(err)
	}
}

func TestJunkInKnownHostsCostsLittle(t *testing.T) {
	var distinct []byte
	for i := 0; len(distinct) < 4<<20; i++ {
		distinct = fmt.Appendln(distinct, i)
	}
	for _, junk := range [][]byte{[]byte(strings.Repeat("a\n", 2<<20)), distinct} {
		if n := allocated(func() {
			_, err := sshx.ParseKnownHosts(junk)
			wantError(t, err, nil, "line 1")
		}); n > 100<<20 {
			t.Errorf("allocated %d MiB", n>>20)
		}
	}
}

func TestPinnedAndLearnedKeys(t *testing.T) {
	s, c := serve(t, sshtest.Options{HostKeys: []ssh.Signer{raw("ed25519"), raw("ecdsa")}})
	c.KnownHosts = known("").AcceptNew(func(string) error { return nil })
	learned, second, foreign := dial(t, s.Addr, c).Negotiated().HostKeyText(), fixture("ecdsa.pub"), fixture("other.pub")
	if learned != strings.TrimSpace(fixture("ed25519.pub")) || (sshx.Negotiated{}).HostKeyText() != "" {
		t.Errorf("learned %q", learned)
	}
	name := strings.Fields(string(s.KnownHosts()))[0] + " "
	changed, revoked := sshx.ErrHostKeyMismatch, sshx.ErrHostKeyRevoked
	for _, tc := range []struct {
		lines, key string
		pin, or    error
	}{
		{"", learned, nil, nil},
		{"", second, nil, nil},
		{"", foreign, changed, changed},
		{"127.0.0.1 " + foreign, learned, nil, nil},
		{name + foreign, learned, nil, changed},
		{name + learned, foreign, changed, nil},
		{"@revoked * " + learned, learned, revoked, revoked},
	} {
		for i, k := range []*sshx.KnownHosts{must(known(tc.lines).PinKey(tc.key)), must(known(tc.lines).OrKey(tc.key))} {
			c.KnownHosts = k.AcceptNew(func(string) error { t.Error("the host counted as new"); return nil })
			want, err := []error{tc.pin, tc.or}[i], try(t.Context(), s.Addr, c)
			if !errors.Is(err, want) || errors.Is(err, revoked) != errors.Is(want, revoked) || err != nil && !errors.Is(err, changed) {
				t.Errorf("lines %q, key %q, way %d: %v, want %v", tc.lines, tc.key, i, err, want)
			}
		}
	}
	_, err := (*sshx.KnownHosts)(nil).PinKey("SHA256:abc")
	wantError(t, err, nil, "ssh-ed25519 AAAA")
}
