//go:build unix

package transfer_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/pkg/sftp"
	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/internal/testing/sshtest/localexec"
	"github.com/latchkey/latchkey/internal/testing/transfercases"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/transfer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(o sshtest.Options) (*sshtest.Server, *sshx.Client) {
	key, _, err := sshx.GenerateKey(sshx.Ed25519)
	o.HostKeys, o.Authorized = []ssh.Signer{must(key, err)}, []ssh.PublicKey{key.PublicKey()}
	s := must(sshtest.Start(o))
	return s, must(sshx.Dial(context.Background(), s.Addr, sshx.Config{User: "core", Signers: o.HostKeys, KnownHosts: must(sshx.ParseKnownHosts(s.KnownHosts()))}))
}

func connect(t *testing.T, o sshtest.Options) (*sshtest.Server, *sshx.Client) {
	s, client := start(o)
	t.Cleanup(func() {
		client.Close()
		s.Close()
	})
	return s, client
}

// shellIn runs commands in the system's sh, after a start-up file that greets, leaves
// the home folder and sets a trap.
func shellIn(dir string, env ...string) func(*sshtest.Session) int {
	return func(s *sshtest.Session) int {
		cmd := exec.Command("/bin/sh", "-c", "trap 'printf bye' EXIT; printf 'Welcome\nhere'; "+s.Command)
		cmd.Dir, cmd.Env = "/", append(os.Environ(), append(env, "HOME="+dir)...)
		return localexec.Run(s, cmd)
	}
}

func backends(t *testing.T, test func(t *testing.T, s *sshtest.Server, c *sshx.Client, home string)) {
	for _, name := range []string{"sftp", "shell"} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			s, client := connect(t, map[string]sshtest.Options{"sftp": {Dir: home}, "shell": {Exec: shellIn(home)}}[name])
			test(t, s, client, home)
		})
	}
}

func one(path, content string) []transfer.File {
	return []transfer.File{{Path: path, Content: strings.NewReader(content)}}
}

func TestCases(t *testing.T) {
	backends(t, func(t *testing.T, _ *sshtest.Server, c *sshx.Client, home string) {
		transfercases.Run(t, c, home, transfer.Options{})
	})
}

func TestHostHangsUpMidway(t *testing.T) {
	backends(t, func(t *testing.T, s *sshtest.Server, c *sshx.Client, home string) {
		must(transfer.Upload(t.Context(), c, one("f", "old"), transfer.Options{}))
		report, err := transfer.Upload(t.Context(), c, one("f", strings.Repeat("new", 4<<20)), transfer.Options{Progress: func(p transfer.Progress) {
			if p.Bytes > 1<<20 {
				s.Drop()
			}
		}})
		s.Close()
		if got := must(os.ReadFile(filepath.Join(home, "f"))); !errors.Is(err, sshx.ErrConnectionLost) || string(got) != "old" || len(report.Changed) > 0 {
			t.Errorf("the file has %d bytes; %q, %v", len(got), report, err)
		}
	})
}

func TestDownloadCutMidwayKeepsTheOldFile(t *testing.T) {
	backends(t, func(t *testing.T, s *sshtest.Server, c *sshx.Client, home string) {
		dest := t.TempDir()
		must(0, errors.Join(os.WriteFile(home+"/f", make([]byte, 12<<20), 0o600), os.WriteFile(dest+"/f", []byte("old"), 0o600)))
		_, err := transfer.Download(t.Context(), c, "f", dest, transfer.Options{Progress: func(transfer.Progress) { s.Drop() }})
		if got := must(os.ReadFile(dest + "/f")); !errors.Is(err, sshx.ErrConnectionLost) || string(got) != "old" || len(must(os.ReadDir(dest))) != 1 {
			t.Errorf("the file has %d bytes; %v", len(got), err)
		}
	})
}

func TestHostStalls(t *testing.T) {
	stall := func(s *sshtest.Session) int { <-s.Context.Done(); return 0 }
	greet := func(s *sshtest.Session) int { fmt.Fprint(s.Stdout, sftpVersion); return stall(s) }
	for _, o := range []sshtest.Options{{Exec: stall}, {SFTP: stall}, {SFTP: greet}} {
		_, c := connect(t, o)
		callsEndByTheirDeadline(t, c)
	}
}

const sftpVersion = "\x00\x00\x00\x05\x02\x00\x00\x00\x03"

// endlessFolder answers every request for a folder's entries with more of them.
type endlessFolder struct{ fs.FileInfo }

func (f endlessFolder) Filelist(*sftp.Request) (sftp.ListerAt, error) { return f, nil }
func (endlessFolder) Name() string                                    { return strings.Repeat("n", 1000) }

func (f endlessFolder) ListAt(list []fs.FileInfo, _ int64) (int, error) {
	for i := range list {
		list[i] = f
	}
	return len(list), nil
}

func TestEndlessSFTPFolderIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, c := connect(t, sshtest.Options{SFTP: func(s *sshtest.Session) int {
		_ = sftp.NewRequestServer(s.Stdout.(ssh.Channel), sftp.Handlers{FileList: endlessFolder{must(os.Stat(dir))}}).Serve()
		return 0
	}})
	if _, err := transfer.Download(t.Context(), c, "tree", dir, transfer.Options{}); err == nil || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("error = %v", err)
	}
}

func callsEndByTheirDeadline(t *testing.T, c *sshx.Client) {
	for name, call := range map[string]func(context.Context) (transfer.Report, error){
		"Upload": func(ctx context.Context) (transfer.Report, error) {
			return transfer.Upload(ctx, c, one("f", "x"), transfer.Options{})
		},
		"Download": func(ctx context.Context) (transfer.Report, error) {
			return transfer.Download(ctx, c, "f", t.TempDir(), transfer.Options{})
		},
		"Remove": func(ctx context.Context) (transfer.Report, error) {
			return transfer.Remove(ctx, c, []string{"f"}, transfer.Options{})
		},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if _, err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: %v", name, err)
		}
		cancel()
	}
}

func TestListingsThatLeadOutsideOrNeverEnd(t *testing.T) {
	for listing, words := range map[string]string{
		"-rw-------../escaped\x00": "outside", "-rw-------/escaped\x00": "outside", "-rw-------a/../../escaped\x00": "outside",
		"-rw": "cut off", strings.Repeat("-rw-------f\x00", 200_001): "200,000", "d---------" + strings.Repeat("a/", 102) + "\x00": "100 levels",
	} {
		_, c := connect(t, sshtest.Options{Exec: func(s *sshtest.Session) int {
			nonce := regexp.MustCompile(` login (\w+) `).FindStringSubmatch(s.Command)[1]
			fmt.Fprint(s.Stdout, nonce, ":ready", nonce, ":output")
			stdin := bufio.NewReader(s.Stdin)
			ok := regexp.MustCompile(`MARKER=(\w+)`).FindStringSubmatch(must(stdin.ReadString('\n')))[1] + ":ok\n"
			for range 3 { // a request to load code, the code, and the request for the listing
				must(stdin.ReadString('\n'))
			}
			fmt.Fprint(s.Stdout, ok, "drwx------.\x00", listing, ok)
			return 0
		}})
		dir := t.TempDir()
		_, err := transfer.Download(t.Context(), c, "tree", dir+"/dest", transfer.Options{})
		if err == nil || !strings.Contains(err.Error(), words) || len(must(os.ReadDir(dir))) > 0 {
			t.Errorf("%.30q: %v", listing, err)
		}
	}
}

func TestBadInputIsRefusedBeforeAnyWrite(t *testing.T) {
	home := t.TempDir()
	_, c := connect(t, sshtest.Options{Dir: home})
	empty := strings.NewReader("")
	for words, file := range map[string]transfer.File{
		"empty": {Content: empty}, "NUL": {Path: "a\x00", Content: empty}, "twice": {Path: "./first", Content: empty},
		"octal": {Path: "a", Mode: 644, Content: empty}, "no Content": {Path: "a"}, "slash": {Path: "a/", Content: empty},
		"parents": {Path: "first/below", Content: empty},
		"Owner":   {Path: "a", Owner: "a b", Content: empty},
		"folder":  {Path: "a", Mode: fs.ModeDir, Content: empty},
	} {
		if _, err := transfer.Upload(t.Context(), c, append(one("first", ""), file), transfer.Options{}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%v: %v", file, err)
		}
	}
	for words, o := range map[string]transfer.Options{"user:group": {Owner: "-R root"}, "no shell": {Sudo: true}} {
		if _, err := transfer.Upload(t.Context(), c, one("a", ""), o); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%+v: %v", o, err)
		}
	}
	if _, err := transfer.Read(t.Context(), nil, "a", io.Discard, transfer.Options{}); err == nil {
		t.Error("a nil client was taken")
	}
	if _, err := transfer.Tree(fstest.MapFS{"link": {Mode: fs.ModeSymlink}}, "dir"); err == nil {
		t.Error("a link was taken")
	}
	if left := must(os.ReadDir(home)); len(left) > 0 {
		t.Errorf("wrote %v", left)
	}
}

func TestShellWithPlainUtilities(t *testing.T) {
	home, bin := t.TempDir(), t.TempDir()
	dd := "#!/bin/sh\ncase $* in *iflag*) exit 1;; esac; exec " + must(exec.LookPath("dd")) + ` "$@"`
	must(0, os.WriteFile(bin+"/dd", []byte(dd), 0o700))
	for _, missing := range []string{"stat", "cp"} {
		must(0, os.WriteFile(bin+"/"+missing, []byte("#!/bin/sh\nexit 127"), 0o700))
	}
	_, c := connect(t, sshtest.Options{Exec: shellIn(home, "PATH="+bin+":"+os.Getenv("PATH"))})
	transfercases.RoundTrip(t, c, "tree", transfer.Options{})
}

func TestUtilityThatLosesContentReplacesNothing(t *testing.T) {
	home, bin := t.TempDir(), t.TempDir()
	must(0, os.WriteFile(home+"/f", []byte("old"), 0o600))
	must(0, os.WriteFile(bin+"/cp", []byte("#!/bin/sh\n: >\"$4\""), 0o700))
	_, c := connect(t, sshtest.Options{Exec: shellIn(home, "PATH="+bin+":"+os.Getenv("PATH"))})

	_, err := transfer.Upload(t.Context(), c, one("f", "new"), transfer.Options{})
	if got := must(os.ReadFile(home + "/f")); !strings.Contains(fmt.Sprint(err), "size") || string(got) != "old" {
		t.Errorf("the file holds %q; error = %v", got, err)
	}
}

func TestMissingHome(t *testing.T) {
	dir := t.TempDir()
	version := func(c *ssh.ServerConfig) { c.ServerVersion = "SSH-2.0-OpenSSH_9.2" }
	for _, start := range []string{"", "/"} {
		_, c := connect(t, sshtest.Options{Exec: shellIn(dir + "/missing"), Dir: start, Configure: version})
		// Were the home taken to be /, this would still be in the test's folder.
		if _, err := transfer.Upload(t.Context(), c, one("~"+dir+"/f", "x"), transfer.Options{}); err == nil || !strings.Contains(err.Error(), "home folder") {
			t.Errorf("error = %v", err)
		}
	}
	_, confined := connect(t, sshtest.Options{Dir: "/", Configure: version})
	must(transfer.Upload(t.Context(), confined, one("~"+dir+"/f", "x"), transfer.Options{}))
}

func TestWhatTheHostSaidInsteadIsPassedOn(t *testing.T) {
	s, c := connect(t, sshtest.Options{
		Exec:      func(s *sshtest.Session) int { fmt.Fprintln(s.Stdout, "Use the account debian."); return 142 },
		Configure: func(c *ssh.ServerConfig) { c.BannerCallback = func(ssh.ConnMetadata) string { return "Keep out" } },
	})
	_, err := transfer.Read(t.Context(), c, "f", io.Discard, transfer.Options{})
	for _, words := range []string{s.Addr, "142", "Use the account debian.", "Keep out"} {
		if !strings.Contains(fmt.Sprint(err), words) {
			t.Errorf("error = %v, want %q", err, words)
		}
	}
}

// noSetstat is a server that sets no attributes.
type noSetstat struct{ sftp.FileCmder }

func (n noSetstat) Filecmd(r *sftp.Request) error {
	if r.Method == "Setstat" {
		return sftp.ErrSSHFxPermissionDenied
	}
	return n.FileCmder.Filecmd(r)
}

func TestServerThatSetsNoModes(t *testing.T) {
	handlers := sftp.InMemHandler() // gives every file 0644
	handlers.FileCmd = noSetstat{handlers.FileCmd}
	_, c := connect(t, sshtest.Options{SFTP: func(s *sshtest.Session) int {
		_ = sftp.NewRequestServer(s.Stdout.(ssh.Channel), handlers).Serve()
		return 0
	}})
	must(transfer.Upload(t.Context(), c, []transfer.File{{Path: "public", Mode: 0o644, Content: strings.NewReader("x")}}, transfer.Options{}))
	for _, files := range [][]transfer.File{one("private", "x"), {{Path: "dir", Mode: fs.ModeDir}}} {
		if _, err := transfer.Upload(t.Context(), c, files, transfer.Options{}); !strings.Contains(fmt.Sprint(err), "mode") {
			t.Errorf("error = %v", err)
		}
	}
}

// ignoresSetstat takes a mode and keeps its own, as a server on Windows does.
type ignoresSetstat struct{ sftp.FileCmder }

func (n ignoresSetstat) Filecmd(r *sftp.Request) error {
	if r.Method == "Setstat" {
		return nil
	}
	return n.FileCmder.Filecmd(r)
}

func TestServerThatIgnoresModes(t *testing.T) {
	handlers := sftp.InMemHandler() // gives every file 0644
	handlers.FileCmd = ignoresSetstat{handlers.FileCmd}
	_, c := connect(t, sshtest.Options{SFTP: func(s *sshtest.Session) int {
		_ = sftp.NewRequestServer(s.Stdout.(ssh.Channel), handlers).Serve()
		return 0
	}})

	_, err := transfer.Upload(t.Context(), c, one("private", "x"), transfer.Options{})
	if left := must(transfer.Stat(t.Context(), c, []string{"private"}, transfer.Options{})); !strings.Contains(fmt.Sprint(err), "wider 0644") || len(left) > 0 {
		t.Errorf("left %v; error = %v", left, err)
	}
}

func TestReadOwner(t *testing.T) {
	home := t.TempDir()
	_, c := connect(t, sshtest.Options{Dir: home, Exec: shellIn(home)})
	me := fmt.Sprint(os.Getuid(), ":", os.Getgid())
	must(transfer.Upload(t.Context(), c, []transfer.File{{Path: "f", Owner: me, Content: strings.NewReader("")}}, transfer.Options{}))
	owner := must(transfer.ReadOwner(t.Context(), c, "f", transfer.Options{}))
	for text, want := range map[string]bool{"": true, me: true, owner.String(): true, owner.User: true, "other": false, owner.User + ":other": false} {
		if owner.Matches(text) != want {
			t.Errorf("%#v matches %q: %t", owner, text, !want)
		}
	}
	if _, err := transfer.ReadOwner(t.Context(), c, "absent", transfer.Options{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("error = %v", err)
	}
}
