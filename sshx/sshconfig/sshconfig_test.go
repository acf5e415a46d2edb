//go:build unix

package sshconfig_test

import (
	"context"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/latchkey/latchkey/internal/testing/savedforms"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshconfig"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

// With the argument relay, the test program is a ProxyCommand.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "relay" {
		conn := must(net.Dial("tcp", os.Args[2]))
		go io.Copy(conn, os.Stdin) //nolint:errcheck // it ends with the program
		_, _ = io.Copy(os.Stdout, conn)
		return
	}
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A user has a folder, which is the working one, and a stand-in for ssh -G that
// prints the file named after the host. integration/sshx asks the real ssh.
type user struct {
	*testing.T
	dir string
	sshconfig.Options
}

func newUser(t *testing.T) *user {
	u := &user{T: t, dir: t.TempDir()}
	t.Chdir(u.dir)
	t.Setenv("SSH_AUTH_SOCK", "")
	t.Setenv("SHELL", "/bin/sh")
	u.Program = u.write("ssh", `#!/bin/sh
echo "$*" >>asked
while [ "$1" != -- ]; do case $1 in -l) echo "user $2";; -p) echo "port $2";; -J) echo "proxyjump $2";; esac; shift; done
cat "$2.settings"`)
	return u
}

func (u *user) write(name, content string) string {
	must(0, os.WriteFile(name, []byte(content), 0o700))
	return u.dir + "/" + name
}

func (u *user) read(name string) string { return string(must(os.ReadFile(name))) }

// host starts a server, with files NAME.key and NAME.known.
func (u *user) host(name string, settings ...string) *sshxtest.Server {
	s := must(sshxtest.Start(sshxtest.Options{}))
	u.Cleanup(s.Close)
	u.write(name+".key", string(s.PrivateKey()))
	u.write(name+".known", string(s.KnownHosts()))
	u.describe(name, s.Addr, append(settings, "identityfile %n.key")...)
	return s
}

func (u *user) describe(name, addr string, settings ...string) {
	_, port, _ := strings.Cut(addr, ":")
	u.write(name+".settings", strings.Join(append(settings, "hostname 127.0.0.1", "port "+port, "user test", "userknownhostsfile "+name+".known", "connecttimeout none\n"), "\n"))
}

func (u *user) try(host string) error {
	c, err := sshconfig.Load(u.Context(), host, u.Options)
	if err != nil {
		return err
	}
	return u.dial(host, c)
}

func (u *user) dial(host string, c sshx.Config) error {
	client, err := sshx.Dial(u.Context(), host, c)
	if err == nil {
		client.Close()
	}
	return err
}

func (u *user) want(err, kind error, words ...string) {
	u.Helper()
	if kind != nil && !errors.Is(err, kind) || kind == nil && (err == nil) != (len(words) == 0) {
		u.Errorf("error = %v, want %v %q", err, kind, words)
	}
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(err), word) {
			u.Errorf("error = %v, want it to mention %q", err, word)
		}
	}
}

func TestConfigServesItsHostAlone(t *testing.T) {
	u := newUser(t)
	s := u.host("node", "identityfile missing", "serveraliveinterval 7", "connecttimeout 30")
	u.File = "my config"
	c := must(sshconfig.Load(t.Context(), "test@node", u.Options))
	if c.KeepAlive != 7*time.Second || c.ConnectTimeout != 30*time.Second || u.read("asked") != "-G -F my config -l test -- node true\n" {
		t.Errorf("KeepAlive %v, ConnectTimeout %v, asked %q", c.KeepAlive, c.ConnectTimeout, u.read("asked"))
	}
	for _, addr := range []string{"node", "NODE:22", "test@node"} {
		u.want(u.dial(addr, c), nil)
	}
	for _, addr := range []string{"other", s.Addr, "root@node"} {
		u.want(u.dial(addr, c), nil, "serves node alone")
	}
	second := u.host("second")
	u.want(u.dial("node"+second.Addr[len("127.0.0.1"):], c), sshx.ErrUnknownHost, second.Addr)
	if host := must(sshx.Scan(t.Context(), "node", c)); string(host.KnownHosts) != string(s.KnownHosts()) {
		t.Errorf("Scan = %s", host.KnownHosts)
	}
}

func TestNamesStayText(t *testing.T) {
	u := newUser(t)
	for _, host := range []string{"", "-oProxyCommand=x", "a b", "a;b", "$(x)", "`x`", "a\nb", "a'b", "a%h", "a,b", "-l@a", "a;b@c", "@a", "a:0", "a:ssh", "ssh://me:hunter2@a"} {
		err := u.try(host)
		if u.want(err, nil, "[user@]name"); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("error = %v", err)
		}
	}
	if _, err := os.Stat("asked"); err == nil {
		t.Errorf("ssh was asked %q", u.read("asked"))
	}
}

func TestSettingsThatCannotBeFollowed(t *testing.T) {
	u := newUser(t)
	u.write("krl", "SSHKRL\n\x00")
	u.write("junk", "junk\n")
	for setting, words := range map[string]string{
		"hostname a;b": "HostName", "identityfile %z": `"%z"`, "certificatefile ${NOT_SET}": "NOT_SET", "proxycommand nc %d": "ProxyCommand",
		"proxycommand nc\nproxyusefdpass yes": "ProxyUseFdpass", "proxyjump -x": "ProxyJump", "proxyjump %z": "ProxyJump", "proxyjump node": "loop",
		"revokedhostkeys missing": "RevokedHostKeys", "revokedhostkeys krl": "binary", "userknownhostsfile junk": "junk: sshx: known_hosts line 1",
	} {
		u.describe("node", "127.0.0.1:1", setting)
		_, err := sshconfig.Load(t.Context(), "node", u.Options)
		u.want(err, nil, words)
	}
	u.want(u.try("undescribed"), nil, "ssh -G", "undescribed.settings")
	u.write("mute.settings", "")
	u.want(u.try("mute"), nil, "no settings")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := sshconfig.Load(ctx, "node", sshconfig.Options{Program: u.write("slow", "#!/bin/sh\nsleep 60")})
	u.want(err, context.DeadlineExceeded)
	t.Setenv("PATH", u.dir+"/empty")
	u.Program = ""
	u.want(u.try("node"), nil, "ssh program", "install")
}

func TestKnownHostsFiles(t *testing.T) {
	u := newUser(t)
	s := u.host("node")
	key := strings.SplitN(string(s.KnownHosts()), " ", 2)[1]
	for form, data := range savedforms.Of("# hôtes\nalias " + strings.TrimSpace(key)) {
		t.Log(form)
		u.describe("node", s.Addr, "identityfile node.key", "hostkeyalias alias", "globalknownhostsfile node.known",
			"userknownhostsfile "+u.dir+"/none here "+u.write("my hosts", string(data)))
		u.want(u.try("node"), nil)
	}
	for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
		u.describe("node", s.Addr, "identityfile node.key", "revokedhostkeys "+u.write("revoked", "# keys"+lineEnd+key))
		u.want(u.try("node"), sshx.ErrHostKeyRevoked)
	}
}

func TestLoaderParsesKnownHostsOnce(t *testing.T) {
	u := newUser(t)
	u.host("node")
	loader := sshconfig.NewLoader(u.Options)
	first, second := must(loader.Load(u.Context(), "node")), must(loader.Load(u.Context(), "node"))
	if first.KnownHosts != second.KnownHosts {
		t.Error("an unchanged file was parsed again")
	}

	u.write("node.known", "")
	u.want(u.dial("node", must(loader.Load(u.Context(), "node"))), sshx.ErrUnknownHost)
}

func TestRestrictionsThatAreErrors(t *testing.T) {
	u := newUser(t)
	for setting, words := range map[string]string{
		"knownhostscommand /bin/keys %h": "KnownHostsCommand", "bindinterface eth1": "BindInterface",
		"kexalgorithms sntrup761x25519-sha512": "ssh_config", "ciphers aes192-cbc": "ssh_config", "hostkeyalgorithms rsa-sha2-512": "ssh_config",
	} {
		u.host("node", setting)
		u.want(u.try("node"), nil, words)
	}
}

func TestNewHostIsRecordedAndAChangedOneRefused(t *testing.T) {
	u := newUser(t)
	s, other := u.host("node"), u.host("other")
	describe := func(addr string, settings ...string) {
		u.describe("node", addr, append(settings, "identityfile node.key", "hostkeyalias node", "userknownhostsfile "+u.dir+"/new/hosts")...)
	}
	describe(s.Addr, "stricthostkeychecking ask")
	u.want(u.try("node"), sshx.ErrUnknownHost)
	describe(s.Addr, "stricthostkeychecking false", "userknownhostsfile none")
	u.want(u.try("node"), sshx.ErrUnknownHost)
	describe(s.Addr, "stricthostkeychecking false", "userknownhostsfile "+os.DevNull)
	u.want(u.try("node"), nil)

	describe(other.Addr, "stricthostkeychecking false")
	impostor := must(sshconfig.Load(t.Context(), "node", u.Options))
	describe(s.Addr, "stricthostkeychecking accept-new", "hashknownhosts yes")
	earlier := must(sshconfig.Load(t.Context(), "node", u.Options))
	u.want(u.try("node"), nil)
	u.want(u.dial("node", earlier), nil)
	u.want(u.dial("node", impostor), sshx.ErrHostKeyMismatch)
	if got := u.read("new/hosts"); !strings.HasPrefix(got, "|1|") || strings.Count(got, "\n") != 1 {
		t.Errorf("recorded %q", got)
	}

	describe(s.Addr, "stricthostkeychecking false")
	u.write("new/hosts", "# no newline")
	u.want(u.try("node"), nil)
	if want := "# no newline\nnode " + strings.SplitN(string(s.KnownHosts()), " ", 2)[1]; u.read("new/hosts") != want {
		t.Errorf("recorded %q", u.read("new/hosts"))
	}
	describe(other.Addr, "stricthostkeychecking false")
	u.want(u.try("node"), sshx.ErrHostKeyMismatch)
	u.write("new/hosts", "\xff\xfe#\x00\n\x00")
	u.want(u.try("node"), sshx.ErrUnknownHost, "UTF-16")
}

func TestPassphraseIsAskedOnlyForAnAcceptedKey(t *testing.T) {
	u := newUser(t)
	s := u.host("node", "identityfile stranger", "identityfile junk")
	_, stranger, err := sshx.GenerateKey(sshx.Ed25519)
	for name, key := range map[string][]byte{"node.key": s.PrivateKey(), "stranger": must(stranger, err)} {
		u.write(name, string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(must(ssh.ParseRawPrivateKey(key)), "", []byte("open"))))))
	}
	u.write("junk", "junk")
	_, err = sshx.Wait(t.Context(), "node", must(sshconfig.Load(t.Context(), "node", u.Options)), sshx.WaitOptions{})
	u.want(err, sshx.ErrPassphrase, "node.key", "junk: sshx:")

	var asked []string
	u.Passphrase = func(file string) ([]byte, error) { asked = append(asked, file); return []byte("open"), nil }
	loader := sshconfig.NewLoader(u.Options)
	for range 2 {
		u.want(u.dial("node", must(loader.Load(t.Context(), "node"))), nil)
	}
	if fmt.Sprint(asked) != "[node.key]" {
		t.Errorf("asked for %q", asked)
	}
	u.Passphrase = func(string) ([]byte, error) { return nil, io.EOF }
	u.want(u.try("node"), io.EOF)
}

func TestAgentsAndCertificates(t *testing.T) {
	u := newUser(t)
	key, file, err := sshx.GenerateKey(sshx.Ed25519)
	cert := &ssh.Certificate{Key: must(key, err).PublicKey(), CertType: ssh.UserCert, ValidPrincipals: []string{"test"}, ValidBefore: ssh.CertTimeInfinity}
	must(0, cert.SignCert(rand.Reader, key))
	u.write("id", string(file))
	u.write("id-cert.pub", string(ssh.MarshalAuthorizedKey(cert)))
	u.write("only.pub", key.AuthorizedKey())

	keyring, socket := agent.NewKeyring(), must(net.Listen("unix", "agent"))
	defer socket.Close()
	must(0, keyring.Add(agent.AddedKey{PrivateKey: must(ssh.ParseRawPrivateKey(file))}))
	go func() {
		for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
			_ = agent.ServeAgent(keyring, conn) // until the client hangs up
			conn.Close()
		}
	}()
	t.Setenv("SSH_AUTH_SOCK", "agent")
	t.Setenv("OTHER", "agent")
	s := must(sshtest.Start(sshtest.Options{HostKeys: []ssh.Signer{key}, Authorized: []ssh.PublicKey{key.PublicKey(), cert}}))
	defer s.Close()
	u.write("node.known", string(s.KnownHosts()))
	const plain, certified = "ssh-ed25519", "ssh-ed25519-cert-v01@openssh.com"
	for settings, want := range map[string]string{
		"": plain, "identityagent $OTHER": plain, "identityagent agent": plain, "identityagent none": "", "pubkeyauthentication false": "",
		"identitiesonly yes": "", "identitiesonly yes\nidentityfile only.pub": plain, "identitiesonly yes\nidentityfile only": plain,
		"identityagent none\nidentityfile id": certified, "certificatefile id-cert.pub": certified,
		"identityagent none\ncertificatefile id-cert.pub": "", "identityagent none\nidentityfile id\ncertificatefile only.pub": plain,
	} {
		u.describe("node", s.Addr, settings)
		got := ""
		client, err := sshx.Dial(t.Context(), "node", must(sshconfig.Load(t.Context(), "node", u.Options)))
		if err == nil {
			got = client.Negotiated().Login.Algorithm
			client.Close()
		}
		if got != want {
			t.Errorf("%q: logged in with %q (%v), want %q", settings, got, err, want)
		}
	}
}

func TestJumpsHaveTheirOwnSettingsAndAreShared(t *testing.T) {
	u := newUser(t)
	outer, inner := u.host("outer"), u.host("inner", "proxyjump unused")
	u.host("a", "proxyjump outer,test@inner")
	u.host("b", "proxyjump outer,test@inner")
	loader := sshconfig.NewLoader(u.Options)
	for _, host := range []string{"a", "b"} {
		client := must(sshx.Dial(t.Context(), host, must(loader.Load(t.Context(), host))))
		defer client.Close()
	}
	if outer.Logins() != 1 || inner.Logins() != 1 {
		t.Errorf("%d and %d logins", outer.Logins(), inner.Logins())
	}
	inner.RefuseLogins(true)
	u.want(u.try("a"), sshx.ErrAuth, "bastion test@"+inner.Addr+" via "+outer.Addr)
}

func TestProxyCommand(t *testing.T) {
	u := newUser(t)
	s := u.host("node", "proxycommand "+sshx.Quote(must(os.Executable()))+" relay %h:%p")
	u.want(u.try("node"), nil)
	c := must(sshconfig.Load(t.Context(), "node", u.Options))
	_, err := c.DialContext(t.Context(), "tcp", "other:22")
	u.want(err, nil, "serves node alone")
	conn := must(c.DialContext(t.Context(), "tcp", s.Addr))
	must(0, conn.SetDeadline(time.Now()))
	_, err = conn.Read(make([]byte, 1))
	if u.want(err, os.ErrDeadlineExceeded); conn.RemoteAddr().String() != s.Addr || conn.LocalAddr().Network() != "tcp" {
		t.Errorf("connected to %v", conn.RemoteAddr())
	}
	conn.Close()

	u.host("node", "proxycommand sh -c 'echo no token for %r at %n, 100%% >&2'")
	u.want(u.try("node"), nil, "no token for test at node, 100%")

	// The child ignores the hang-up, and holds the pipe open for as long as it lives.
	must(0, syscall.Mkfifo("alive", 0o600))
	u.host("node", `proxycommand sh -c 'trap "" HUP; echo open the browser >&2; sleep 60 3>alive; :'`)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := sshx.Dial(ctx, "node", must(sshconfig.Load(ctx, "node", u.Options)))
		ended <- err
	}()
	alive := must(os.Open("alive"))
	defer alive.Close()
	began := time.Now()
	cancel()
	u.want(<-ended, context.Canceled, "open the browser")
	if must(io.ReadAll(alive)); time.Since(began) > 50*time.Second {
		t.Error("the ProxyCommand's child outlived the connection")
	}
}
