//go:build unix

package sshxtest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/transfercases"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshxtest"
	"github.com/latchkey/latchkey/sshx/transfer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T, o sshxtest.Options) *sshxtest.Server {
	s := must(sshxtest.Start(o))
	t.Cleanup(s.Close)
	return s
}

func connect(t *testing.T, o sshxtest.Options) (*sshxtest.Server, *sshx.Client) {
	s := start(t, o)
	client := must(sshx.Dial(t.Context(), s.Addr, s.Config()))
	t.Cleanup(func() { client.Close() })
	return s, client
}

func one(path, content string) []transfer.File {
	return []transfer.File{{Path: path, Content: strings.NewReader(content)}}
}

func TestTransfersStayOffThisMachine(t *testing.T) {
	for _, server := range []sshxtest.Options{{}, {NoSFTP: true}, {SudoPassword: "x"}, {User: "root"}} {
		for _, o := range []transfer.Options{{}, {Sudo: true}} {
			s, client := connect(t, server)
			transfercases.RoundTrip(t, client, "tree", o)
			dir := t.TempDir()
			must(transfer.Upload(t.Context(), client, one(dir+"/f", "x"), o))
			f, _ := s.File(dir + "/f")
			if string(f.Content) != "x" || f.Mode != 0o600 || (f.Owner == "root:root") != (o.Sudo || server.User == "root") {
				t.Errorf("%+v, %+v: the server has %+v", server, o, f)
			}
			if len(must(os.ReadDir(dir))) > 0 || len(s.Files()) != 4 || len(s.Commands()) > 0 {
				t.Errorf("%+v, %+v: %d files, commands %v", server, o, len(s.Files()), s.Commands())
			}
		}
	}
}

func TestSeedsOwnersAndRefusals(t *testing.T) {
	o := sshxtest.Options{RootOnly: []string{"/etc"}, DiskSize: 100_000, Files: map[string]sshxtest.File{
		"/etc/app": {Mode: fs.ModeDir}, "/etc/app/key": {Content: []byte("old"), Owner: "app:app"}, "~/notes": {Content: []byte("n")},
	}}
	for _, o.NoSFTP = range []bool{false, true} {
		s, client := connect(t, o)
		ctx, sudo := t.Context(), transfer.Options{Sudo: true}
		if _, err := transfer.Upload(ctx, client, one("/etc/app/key", "new"), transfer.Options{}); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("without Sudo: %v", err)
		}
		must(transfer.Upload(ctx, client, one("/etc/app/key", "new"), sudo))
		must(transfer.Upload(ctx, client, one("notes", "m"), transfer.Options{}))
		must(transfer.Upload(ctx, client, one("given", ""), transfer.Options{Sudo: true, Owner: "7"}))
		if _, err := transfer.Upload(ctx, client, one("notes", ""), transfer.Options{Owner: "app"}); !strings.Contains(fmt.Sprint(err), "not permitted") {
			t.Errorf("giving a file away: %v", err)
		}
		if _, err := transfer.Upload(ctx, client, one("notes", strings.Repeat("x", 200_000)), transfer.Options{}); !strings.Contains(fmt.Sprint(err), "disk is full") {
			t.Errorf("on a full disk: %v", err)
		}
		if diff := cmp.Diff(map[string]sshxtest.File{
			"/etc/app/key":     {Content: []byte("new"), Mode: 0o600, Owner: "app:app"},
			"/home/test/notes": {Content: []byte("m"), Mode: 0o600, Owner: "test:test"},
			"/home/test/given": {Mode: 0o600, Owner: "7:root"},
		}, s.Files()); diff != "" {
			t.Error(diff)
		}
		if got := must(transfer.ReadOwner(ctx, client, "given", sudo)); got != (transfer.Owner{User: "7", Group: "root", UID: 7}) {
			t.Errorf("owner = %#v", got)
		}
	}
	s, root := connect(t, sshxtest.Options{User: "root", Files: o.Files})
	must(transfer.Upload(t.Context(), root, one("/etc/app/key", "new"), transfer.Options{}))
	if f, _ := s.File("/etc/app/key"); f.Owner != "app:app" {
		t.Errorf("root took the file over: %+v", f)
	}
	if _, err := sshxtest.Start(sshxtest.Options{Files: map[string]sshxtest.File{"a": {}, "a/b": {}}}); err == nil {
		t.Error("a file below a file was taken")
	}
}

func TestHostThatIsInUse(t *testing.T) {
	s, client := connect(t, sshxtest.Options{BindMounts: []string{"/etc/hosts"}, Files: map[string]sshxtest.File{
		"/etc": {Mode: fs.ModeDir, Owner: "root:root"}, "/etc/hosts": {Owner: "root:root"}, "keys": {Content: []byte("a")}, "linked": {Link: "keys"}, "trap": {Link: "/etc"},
	}})
	ctx, sudo := t.Context(), transfer.Options{Sudo: true}
	for path, words := range map[string]string{"linked": "ReplaceLinks", "/etc/hosts": "InPlace", "trap/hosts": "ordinary user"} {
		if _, err := transfer.Upload(ctx, client, one(path, "x"), sudo); !strings.Contains(fmt.Sprint(err), words) {
			t.Errorf("%s: %v", path, err)
		}
	}
	if _, err := transfer.Upload(ctx, client, one("linked", "x"), transfer.Options{}); !strings.Contains(fmt.Sprint(err), "link to keys") {
		t.Errorf("over SFTP: %v", err)
	}

	must(transfer.Upload(ctx, client, one("/etc/hosts", "x"), transfer.Options{Sudo: true, InPlace: true}))
	must(transfer.Upload(ctx, client, one(".kube/config", ""), transfer.Options{Sudo: true, Owner: "test"}))
	must(transfer.Edit(ctx, client, "linked", sudo, func(old []byte) ([]byte, error) {
		if string(old) == "a" {
			return []byte("lost"), s.WriteFile("keys", []byte("ab"))
		}
		return append(old, 'c'), nil
	}))

	hosts, _ := s.File("/etc/hosts")
	keys, _ := s.File("keys")
	kube, _ := s.File(".kube")
	link := must(transfer.Stat(ctx, client, []string{"linked"}, sudo))["linked"]
	if string(hosts.Content) != "x" || string(keys.Content) != "abc" || keys.Owner != "test:test" || kube.Owner != "test:test" || link.Link != "keys" {
		t.Errorf("the host has %+v", s.Files())
	}
}

func TestCommandsReachTheTester(t *testing.T) {
	echo := func(_ context.Context, c *sshxtest.Command) int {
		_, _ = io.Copy(c.Stdout, c.Stdin)
		return 0
	}
	for _, o := range []sshxtest.Options{{Run: echo}, {Run: echo, SudoPassword: "x"}, {Run: echo, User: "root"}} {
		s, client := connect(t, o)
		var want []sshxtest.Command
		for _, line := range []string{"cat", "cat 'it'\\''s'\necho é!"} {
			for _, sudo := range []bool{false, true} {
				for _, env := range []map[string]string{nil, {"A": "a\n'b'"}} {
					var out strings.Builder
					cmd := sshx.Command{Line: line, Sudo: sudo, Stdin: strings.NewReader("input"), Stdout: &out}
					if env != nil {
						cmd = cmd.WithEnv(env)
					}
					if err := client.Run(t.Context(), cmd); err != nil || out.String() != "input" {
						t.Errorf("printed %q, %v", &out, err)
					}
					want = append(want, sshxtest.Command{Line: line, Sudo: sudo, Env: env})
				}
			}
		}
		if diff := cmp.Diff(want, s.Commands()); diff != "" {
			t.Error(diff)
		}
	}
	_, client := connect(t, sshxtest.Options{})
	mark := t.TempDir() + "/mark"
	_, err := client.Output(t.Context(), "touch "+mark)
	if exit, ok := errors.AsType[*sshx.ExitError](err); !ok || exit.Status != 127 {
		t.Errorf("error = %v", err)
	}
	if _, err := os.Stat(mark); err == nil {
		t.Error("the command ran")
	}
}

func TestTunnelsReachOnlyTestServers(t *testing.T) {
	other := must(net.Listen("tcp", "127.0.0.1:0"))
	defer other.Close()
	node := start(t, sshxtest.Options{})
	for _, tc := range []struct {
		bastion sshxtest.Options
		addr    string
		reached bool
	}{
		{sshxtest.Options{}, node.Addr, true},
		{sshxtest.Options{NoTunnels: true}, node.Addr, false},
		{sshxtest.Options{}, other.Addr().String(), false},
		{sshxtest.Options{Reach: []string{other.Addr().String()}}, other.Addr().String(), true},
	} {
		_, bastion := connect(t, tc.bastion)
		conn, err := bastion.DialContext(t.Context(), "tcp", tc.addr)
		if (err == nil) != tc.reached {
			t.Errorf("%+v: %v", tc, err)
		}
		if err == nil {
			conn.Close()
		}
	}
}

func TestLoginsThatFail(t *testing.T) {
	old := start(t, sshxtest.Options{SHA1Only: true})
	if _, err := sshx.Dial(t.Context(), old.Addr, old.Config()); !errors.Is(err, sshx.ErrSHA1Only) {
		t.Errorf("error = %v", err)
	}
	s := start(t, sshxtest.Options{})
	c := sshx.Config{User: "test", Signers: []ssh.Signer{must(sshx.ParseSigner(s.PrivateKey(), nil))}, KnownHosts: must(sshx.ParseKnownHosts(s.KnownHosts()))}
	s.RefuseLogins(true)
	if _, err := sshx.Dial(t.Context(), s.Addr, c); !errors.Is(err, sshx.ErrAuth) {
		t.Errorf("error = %v", err)
	}
	s.RefuseLogins(false)
	client := must(sshx.Dial(t.Context(), s.Addr, c))
	defer client.Close()
	must(transfer.Upload(t.Context(), client, one("f", ""), transfer.Options{}))
	s.Drop()
	if _, err := client.Output(t.Context(), "true"); !errors.Is(err, sshx.ErrConnectionLost) || s.Logins() != 1 {
		t.Errorf("%d logins; error = %v", s.Logins(), err)
	}
}

func Example() {
	host, err := sshxtest.Start(sshxtest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()

	ctx := context.Background()
	client, err := sshx.Dial(ctx, host.Addr, host.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	files := []transfer.File{{Path: "/etc/agent/token", Content: strings.NewReader("abc")}}
	if _, err := transfer.Upload(ctx, client, files, transfer.Options{Sudo: true}); err != nil {
		log.Fatal(err)
	}

	file, _ := host.File("/etc/agent/token")
	fmt.Println(string(file.Content), file.Mode, file.Owner)
	// Output: abc -rw------- root:root
}
