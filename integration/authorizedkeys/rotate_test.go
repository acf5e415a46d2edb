// Package authorizedkeys_test rotates keys on real servers, and has ssh judge who gets in.
package authorizedkeys_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/authorizedkeys"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type key struct {
	*sshx.Signer
	file string
}

func newKey(tb testing.TB, kind sshx.KeyType) key {
	signer, private, err := sshx.GenerateKey(kind)
	k := key{must(signer, err), filepath.Join(tb.TempDir(), "key")}
	must(0, os.WriteFile(k.file, private, 0o600))
	return k
}

type host struct {
	*sshd.Server
	tb testing.TB
}

func start(tb testing.TB, o sshd.Options) host {
	o.HostKeys = []string{"ed25519"}
	return host{sshd.Start(tb, o), tb}
}

func (h host) config(keys ...key) sshx.Config {
	c := sshx.Config{User: sshd.User, KnownHosts: must(sshx.ParseKnownHosts([]byte(h.KnownHosts)))}
	for _, k := range keys {
		c.Signers = append(c.Signers, k.Signer)
	}
	return c
}

func (h host) file(user string) string { return filepath.Join(h.Home(user), ".ssh/authorized_keys") }

func (h host) write(path, owner, content string) {
	must(0, os.MkdirAll(filepath.Dir(path), 0o755))
	must(0, os.WriteFile(path, []byte(content), 0o600))
	sshd.Run(h.tb, "chown", owner, path)
}

// admits asks the real ssh.
func (h host) admits(user string, k key, want bool) {
	h.tb.Helper()
	known := filepath.Join(h.Dir, "known_hosts")
	must(0, os.WriteFile(known, []byte(h.KnownHosts), 0o600))
	out, err := exec.Command("ssh", "-F", "none", "-i", k.file, "-p", h.Port, "-o", "IdentitiesOnly=yes", "-o", "BatchMode=yes", "-o", "KexAlgorithms=curve25519-sha256",
		"-o", "UserKnownHostsFile="+known, user+"@127.0.0.1", "true").CombinedOutput()
	refused := strings.Contains(string(out), "Permission denied") || strings.Contains(string(out), "Too many authentication failures")
	if (err == nil) != want || refused == want {
		h.tb.Errorf("ssh as %s: %v, %s; want it admitted: %v", user, err, out, want)
	}
}

func replace(old, fresh key) authorizedkeys.RotateOptions {
	return authorizedkeys.RotateOptions{Add: []string{fresh.AuthorizedKey()}, Remove: []string{old.AuthorizedKey()}}
}

func eachServer(t *testing.T, flavors []sshd.Flavor, test func(*testing.T, sshd.Flavor)) {
	t.Parallel()
	for _, flavor := range flavors {
		t.Run(string(flavor), func(t *testing.T) { test(t, flavor) })
	}
}

var (
	openSSH    = []sshd.Flavor{sshd.OpenSSH9, sshd.OpenSSH10}
	allServers = []sshd.Flavor{sshd.OpenSSH9, sshd.OpenSSH10, sshd.Dropbear}
	deployID   = fmt.Sprintf("%d:%[1]d", sshd.UserID)
	guestID    = fmt.Sprintf("%d:%[1]d", sshd.GuestID)
)

func TestEveryAccount(t *testing.T) {
	eachServer(t, allServers, func(t *testing.T, flavor sshd.Flavor) {
		old, fresh, other := newKey(t, sshx.RSA), newKey(t, sshx.Ed25519), newKey(t, sshx.ECDSA)
		h := start(t, sshd.Options{Flavor: flavor, Authorized: "# keep\n" + old.AuthorizedKey() + " leaver\n" + other.AuthorizedKey()})

		// The login's file is behind a link and has an ACL. Another account's hides the key from us.
		target := filepath.Join(h.Home(sshd.User), ".ssh/linked")
		must(0, os.Rename(h.file(sshd.User), target))
		must(0, os.Symlink("linked", h.file(sshd.User)))
		sshd.Run(t, "setfacl", "-m", fmt.Sprintf("u:%d:r", sshd.GuestID), target)
		h.write(h.file(sshd.Guest), guestID, `from="192.0.2.1",no-pty `+old.AuthorizedKey()+"\n")
		attributes := func() string { return sshd.Run(t, "getfacl", "-np", target) + must(os.Readlink(h.file(sshd.User))) }
		before := attributes()

		options := replace(old, fresh)
		options.Remove = []string{ssh.FingerprintSHA256(old.PublicKey())}
		options.Sudo = true
		config := h.config(fresh, old)
		report, err := authorizedkeys.Rotate(t.Context(), h.Addr, config, options)
		if err != nil || len(report.Added) != 1 || len(report.Removed) != 3 || len(report.Refused) != 3 || report.Login.Fingerprint != report.Added[0].Fingerprint {
			t.Fatalf("got %v after:\n%v", err, report)
		}

		h.admits(sshd.User, fresh, true)
		h.admits(sshd.User, old, false)
		h.admits("root", old, false)
		h.admits("root", other, true)
		h.admits("root", fresh, false)
		content := string(must(os.ReadFile(target))) + string(must(os.ReadFile(h.file(sshd.Guest))))
		if want := "# keep\n" + other.AuthorizedKey() + "\n" + fresh.AuthorizedKey() + "\n"; content != want || attributes() != before {
			t.Errorf("the files hold %q, with\n%s", content, attributes())
		}

		written := must(os.Stat(target))
		if again := must(authorizedkeys.Rotate(t.Context(), h.Addr, config, options)); again.Changed() || !os.SameFile(written, must(os.Stat(target))) {
			t.Errorf("the rerun gave:\n%v", again)
		}
	})
}

func TestWhereverSSHDLooks(t *testing.T) {
	eachServer(t, openSSH, func(t *testing.T, flavor sshd.Flavor) {
		old, fresh := newKey(t, sshx.Ed25519), newKey(t, sshx.Ed25519)
		h := start(t, sshd.Options{
			Flavor: flavor, Authorized: old.AuthorizedKey(),
			Config: []string{"AuthorizedKeysFile keys/%u %h/more"},
			Match:  []string{"Match User guest", "AuthorizedKeysFile guests", "Match Address 192.0.2.0/24", "AuthorizedKeysFile office"},
		})
		for _, name := range []string{"keys/deploy", "more", "office"} {
			h.write(filepath.Join(h.Home(sshd.User), name), deployID, old.AuthorizedKey()+"\n")
		}
		h.write(filepath.Join(h.Home(sshd.Guest), "guests"), guestID, "restrict "+old.AuthorizedKey()+"\n")

		client := must(sshx.Dial(t.Context(), h.Addr, h.config(old)))
		defer client.Close()
		for sudo, want := range map[bool][]string{
			false: {"deploy/keys/deploy[]", "deploy/more[]", "deploy/office[]"},
			true:  {"deploy/keys/deploy[]", "deploy/more[]", "deploy/office[]", "guest/guests[restrict]"},
		} {
			var got []string
			for _, k := range must(authorizedkeys.List(t.Context(), client, authorizedkeys.ListOptions{Sudo: sudo})) {
				got = append(got, fmt.Sprint(k.Account+strings.TrimPrefix(k.File, h.Home(k.Account)), k.Options))
			}
			if !slices.Equal(got, want) {
				t.Errorf("with Sudo %v, List gave %q, want %q", sudo, got, want)
			}
		}

		options := replace(old, fresh)
		options.Sudo = true
		if report := must(authorizedkeys.Rotate(t.Context(), h.Addr, h.config(old, fresh), options)); len(report.Removed) != 4 {
			t.Errorf("the report is:\n%v", report)
		}
		h.admits(sshd.User, fresh, true)
		h.admits(sshd.User, old, false)
		h.admits(sshd.Guest, old, false)
	})
}

func TestNewFilesSuitStrictModes(t *testing.T) {

	eachServer(t, allServers, func(t *testing.T, flavor sshd.Flavor) {
		admin, fresh := newKey(t, sshx.Ed25519), newKey(t, sshx.Ed25519)
		o := sshd.Options{Flavor: flavor, Authorized: admin.AuthorizedKey()}
		if flavor != sshd.Dropbear {
			o.Config = []string{"StrictModes yes"}
		}
		h := start(t, o)
		must(0, os.RemoveAll(filepath.Dir(h.file(sshd.Guest))))

		options := authorizedkeys.RotateOptions{Add: []string{fresh.AuthorizedKey()}, Account: sshd.Guest, Sudo: true}
		must(authorizedkeys.Rotate(t.Context(), h.Addr, h.config(admin), options))
		h.admits(sshd.Guest, fresh, true)
		if got := sshd.Run(t, "stat", "-c", "%a %u:%g", filepath.Dir(h.file(sshd.Guest)), h.file(sshd.Guest)); got != "700 "+guestID+"\n600 "+guestID+"\n" {
			t.Errorf("the folder and the file are %q", got)
		}

		// A key in a file that the server ignores is no success.
		must(0, os.Chmod(h.Home(sshd.Guest), 0o777))
		if _, err := authorizedkeys.Rotate(t.Context(), h.Addr, h.config(admin), options); err == nil || !strings.Contains(err.Error(), "does not accept") {
			t.Errorf("got %v", err)
		}
	})
}

func TestLockout(t *testing.T) {
	eachServer(t, allServers, func(t *testing.T, flavor sshd.Flavor) {
		old := newKey(t, sshx.Ed25519)
		h := start(t, sshd.Options{Flavor: flavor, Authorized: old.AuthorizedKey()})

		for _, option := range []string{`from="192.0.2.1"`, `command="echo $SSH_ORIGINAL_COMMAND"`, `expiry-time="20200101"`} {
			fresh := newKey(t, sshx.Ed25519)
			options := replace(old, fresh)
			options.Add[0] = option + " " + options.Add[0]
			if _, err := authorizedkeys.Rotate(t.Context(), h.Addr, h.config(old, fresh), options); !errors.Is(err, authorizedkeys.ErrLockout) {
				t.Errorf("%s: got %v", option, err)
			}
		}
		h.admits(sshd.User, old, true)
	})
}

func TestACertificateDoesNotOutliveItsAuthority(t *testing.T) {
	t.Parallel()
	authority, user := newKey(t, sshx.Ed25519), newKey(t, sshx.Ed25519)
	h := start(t, sshd.Options{Authorized: "cert-authority " + authority.AuthorizedKey()})
	h.write(user.file+".pub", "0", user.AuthorizedKey())
	sshd.Run(t, "ssh-keygen", "-q", "-s", authority.file, "-I", "me", "-n", sshd.User, user.file+".pub")
	user.Signer = must(user.WithCertificate(must(os.ReadFile(user.file + "-cert.pub"))))

	_, err := authorizedkeys.Rotate(t.Context(), h.Addr, h.config(user), authorizedkeys.RotateOptions{Remove: []string{authority.AuthorizedKey()}})
	if !errors.Is(err, authorizedkeys.ErrLockout) {
		t.Errorf("got %v", err)
	}
	h.admits(sshd.User, user, true)
}

func TestStillAccepted(t *testing.T) {
	eachServer(t, openSSH, func(t *testing.T, flavor sshd.Flavor) {
		old, fresh := newKey(t, sshx.Ed25519), newKey(t, sshx.Ed25519)
		h := start(t, sshd.Options{Flavor: flavor, Authorized: old.AuthorizedKey(),
			Config: []string{"AuthorizedKeysCommand /usr/bin/echo " + old.AuthorizedKey(), "AuthorizedKeysCommandUser root"}})

		report, err := authorizedkeys.Rotate(t.Context(), h.Addr, h.config(old, fresh), replace(old, fresh))
		if !errors.Is(err, authorizedkeys.ErrStillAccepted) || len(report.Removed) != 1 {
			t.Errorf("got %v after:\n%v", err, report)
		}
		h.admits(sshd.User, old, true)
	})
}

func TestAUsersLinkToRootsFile(t *testing.T) {
	t.Parallel()
	old, fresh := newKey(t, sshx.Ed25519), newKey(t, sshx.Ed25519)
	h := start(t, sshd.Options{Authorized: old.AuthorizedKey()})
	must(0, os.Remove(h.file(sshd.Guest)))
	must(0, os.Symlink(h.file("root"), h.file(sshd.Guest)))
	must(0, os.Lchown(h.file(sshd.Guest), sshd.GuestID, sshd.GuestID))

	options := replace(old, fresh)
	options.Sudo = true
	must(authorizedkeys.Rotate(t.Context(), h.Addr, h.config(old, fresh), options))

	_, err := authorizedkeys.Rotate(t.Context(), h.Addr, h.config(fresh), authorizedkeys.RotateOptions{Add: options.Add, Account: sshd.Guest, Sudo: true})
	if err == nil {
		t.Error("the key was added through the link")
	}
	h.admits("root", old, false)
	h.admits("root", fresh, false)
}

func TestOtherShells(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"bash", "busybox", "tcsh", "fish"} {
		old, fresh := newKey(t, sshx.Ed25519), newKey(t, sshx.Ed25519)
		h := start(t, sshd.Options{Shell: shell, Authorized: old.AuthorizedKey()})
		options := replace(old, fresh)
		options.Sudo = shell != "tcsh"

		if report, err := authorizedkeys.Rotate(t.Context(), h.Addr, h.config(old, fresh), options); err != nil {
			t.Errorf("%s: %v after:\n%v", shell, err, report)
		}
		h.admits(sshd.User, old, false)
	}
}

func TestAskingGetsNoOneShutOut(t *testing.T) {
	t.Parallel()
	owner, stranger := newKey(t, sshx.Ed25519), newKey(t, sshx.RSA)
	h := start(t, sshd.Options{Flavor: sshd.OpenSSH10, Authorized: owner.AuthorizedKey(), Config: []string{"PerSourcePenalties yes", "MaxAuthTries 3"}})

	for questions, config := range map[int]sshx.Config{12: h.config(owner), 5: h.config()} {
		for i := range questions {
			k := []key{stranger, owner}[i%2]
			if accepted := must(authorizedkeys.Accepts(t.Context(), h.Addr, config, k.AuthorizedKey())); accepted != (k == owner) {
				t.Errorf("question %d: got %v", i, accepted)
			}
		}
	}

	h.admits(sshd.User, owner, true)
	for _, sign := range []string{"activating ipv4 penalty", "maximum authentication attempts"} {
		if strings.Contains(h.Log(), sign) {
			t.Errorf("the server logged %q", sign)
		}
	}
}

// A cutter ends all of a rotation's connections after a number of writes.
type cutter struct {
	net.Conn
	left *atomic.Int32
	cut  func()
}

func (c cutter) Write(p []byte) (int, error) {
	if c.left.Add(-1) < 0 {
		c.Close()
		c.cut()
	}
	return c.Conn.Write(p)
}

func TestACutAtAnyPointLeavesAWayIn(t *testing.T) {
	t.Parallel()
	old, fresh := newKey(t, sshx.Ed25519), newKey(t, sshx.Ed25519)
	h := start(t, sshd.Options{Config: []string{"LogLevel INFO"}})

	for writes := int32(8); ; writes += 3 {
		h.write(h.file(sshd.User), deployID, old.AuthorizedKey()+"\n")
		ctx, cancel := context.WithCancel(t.Context())
		var left atomic.Int32
		left.Store(writes)
		config := h.config(old, fresh)
		config.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return cutter{conn, &left, cancel}, err
		}

		_, err := authorizedkeys.Rotate(ctx, h.Addr, config, replace(old, fresh))
		cancel()
		if report, rerunErr := authorizedkeys.Rotate(t.Context(), h.Addr, h.config(old, fresh), replace(old, fresh)); rerunErr != nil || len(report.Refused) != 1 {
			t.Fatalf("after a cut at write %d: %v\n%v", writes, rerunErr, report)
		}
		if err == nil {
			break
		}
	}
	h.admits(sshd.User, fresh, true)
}

func TestAcceptsEachKindOfKey(t *testing.T) {
	eachServer(t, allServers, func(t *testing.T, flavor sshd.Flavor) {
		owner := newKey(t, sshx.Ed25519)
		h := start(t, sshd.Options{Flavor: flavor})

		for _, kind := range []sshx.KeyType{sshx.Ed25519, sshx.ECDSA, sshx.RSA} {
			k := newKey(t, kind)
			for content, want := range map[string]bool{"": false, k.AuthorizedKey(): true} {
				h.write(h.file(sshd.User), deployID, owner.AuthorizedKey()+"\n"+content+"\n")
				for _, config := range []sshx.Config{h.config(), h.config(owner), h.config(k)} {
					if flavor == sshd.OpenSSH10 && len(config.Signers) == 0 || !want && flavor == sshd.OpenSSH10 {
						config = h.config(owner) // the others would have to wait their turn
					}
					if got, err := authorizedkeys.Accepts(t.Context(), h.Addr, config, k.AuthorizedKey()); got != want || err != nil {
						t.Errorf("%s, with %d signers: got %v, %v; want %v", kind, len(config.Signers), got, err, want)
					}
				}
			}
		}
	})
}

// Asking about the old key uses up the only try, which is not a lockout.
func TestAServerThatAllowsOneTry(t *testing.T) {
	eachServer(t, openSSH, func(t *testing.T, flavor sshd.Flavor) {
		old, fresh := newKey(t, sshx.Ed25519), newKey(t, sshx.Ed25519)
		h := start(t, sshd.Options{Flavor: flavor, Authorized: old.AuthorizedKey(), Config: []string{"MaxAuthTries 1"}})

		options := replace(old, fresh)
		options.Sudo = true
		report, err := authorizedkeys.Rotate(t.Context(), h.Addr, h.config(old, fresh), options)
		if err != nil || !slices.Equal(report.Emptied, []string{sshd.Guest, "root"}) {
			t.Fatalf("got %v after:\n%v", err, report)
		}

		h.admits(sshd.User, fresh, true)
		h.admits(sshd.User, old, false)
	})
}
