package sshx_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/integration/internal/latency"
	"github.com/latchkey/latchkey/integration/internal/sidebyside"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/transfer"
)

// distant is a server 40 ms away, which both clients can reach as "far".
type distant struct {
	*sshd.Server
	addr      string
	config    sshx.Config
	sshConfig string
}

func startDistant(b *testing.B, more, moreKnown string) distant {
	s := start(b, sshd.Options{Config: []string{"LogLevel INFO"}})
	d := distant{Server: s, addr: latency.Proxy(b, s.Addr, 40*time.Millisecond), config: config(s, sshd.User)}
	_, port, _ := strings.Cut(d.addr, ":")
	lines := strings.ReplaceAll(s.KnownHosts, "]:"+s.Port, "]:"+port) + moreKnown
	d.config.KnownHosts = known(lines)
	// OpenSSH's default exchange, sntrup761, costs far more than ours and would flatter us.
	d.sshConfig = saved(b, fmt.Sprintf("%s\nHost far\nPort %s\nHost *\nHostName 127.0.0.1\nUser %s\nIdentityFile %s\nUserKnownHostsFile %s\nBatchMode yes\nKexAlgorithms curve25519-sha256\n",
		more, port, sshd.User, saved(b, string(rsaKeyFile())), saved(b, lines)))
	return d
}

func (d distant) upload(b *testing.B, files []transfer.File, o transfer.Options) transfer.Report {
	client := must(sshx.Dial(b.Context(), d.addr, d.config))
	defer client.Close()
	return must(transfer.Upload(b.Context(), client, files, o))
}

func (d distant) scp(b *testing.B, source string) {
	sshd.Run(b, sshd.Program(b, "scp"), "-S", sshd.Program(b, "ssh"), "-F", d.sshConfig, "-r", source, "far:copy")
}

func (d distant) clear(b *testing.B) func() {
	return func() { check(b, os.RemoveAll(filepath.Join(d.Home(sshd.User), "copy"))) }
}

func BenchmarkFanOut(b *testing.B) {
	target := start(b, sshd.Options{Config: []string{"MaxStartups 300", "LogLevel INFO"}})
	socket := filepath.Join(target.Dir, "master")
	d := startDistant(b, "Host node\nPort "+target.Port+"\nProxyJump far\nHost far\nControlPath "+socket, target.KnownHosts)
	openssh := sshd.Program(b, "ssh")
	ours := func() {
		c := d.config
		c.DialContext = sshx.Jump(d.addr, d.config)
		check(b, fanOut(b.Context(), target.Addr, c, 50))
	}
	sidebyside.Run(b, sidebyside.Job{
		Name: "sshx: run on 50 hosts through a bastion, against ssh with ControlMaster", Rounds: 9, Ours: ours,
		Peer: func() {
			check(b, exec.Command(openssh, "-F", d.sshConfig, "-MNf", "far").Run())
			defer sshd.Run(b, openssh, "-F", d.sshConfig, "-O", "exit", "far")
			var all errgroup.Group
			for range 50 {
				all.Go(exec.Command(openssh, "-F", d.sshConfig, "node", "true").Run)
			}
			check(b, all.Wait())
		},
	})
	sidebyside.Run(b, sidebyside.Job{
		Name: "sshx: run on 50 hosts through a bastion, against bare x/crypto", Rounds: 9, Time: 1.05, Ours: ours,
		Peer: func() {
			bastion := must(ssh.Dial("tcp", d.addr, must(d.config.ClientConfig(d.addr))))
			defer bastion.Close()
			var all errgroup.Group
			for range 50 {
				all.Go(func() error { return runBare(bastion, target.Addr, must(d.config.ClientConfig(target.Addr))) })
			}
			check(b, all.Wait())
		},
	})
}

// runBare does the least that x/crypto needs to run a command behind a bastion.
func runBare(bastion *ssh.Client, addr string, c *ssh.ClientConfig) error {
	tunnel, err := bastion.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer tunnel.Close()
	conn, channels, requests, err := ssh.NewClientConn(tunnel, addr, c)
	if err != nil {
		return err
	}
	session, err := ssh.NewClient(conn, channels, requests).NewSession()
	if err != nil {
		return err
	}
	return session.Run("true")
}

func smallFiles(b *testing.B) (dir string) {
	dir = b.TempDir()
	for i := range 200 {
		check(b, os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), must(io.ReadAll(io.LimitReader(rand.Reader, 4<<10))), 0o640))
	}
	return dir
}

func BenchmarkUnchangedSmallFiles(b *testing.B) {
	d, dir := startDistant(b, "", ""), smallFiles(b)
	files := must(transfer.Tree(os.DirFS(dir), "copy"))
	d.upload(b, files, transfer.Options{})

	for sudo, rsync := range map[bool]string{false: "rsync", true: "sudo rsync"} {
		sidebyside.Run(b, sidebyside.Job{
			Name: fmt.Sprintf("transfer: 200 unchanged files of 4 KiB, Sudo %t, against rsync -c", sudo), Rounds: 9, Time: 1,
			Ours: func() {
				if report := d.upload(b, files, transfer.Options{Sudo: sudo, SkipUnchanged: true}); len(report.Unchanged) != len(files) {
					b.Fatalf("report = %q", report)
				}
			},
			Peer: func() {
				if changes := sshd.Run(b, "rsync", "-rpci", "--chmod=D755", "-e", sshd.Program(b, "ssh")+" -F "+d.sshConfig, "--rsync-path", rsync, dir+"/", "far:copy"); changes != "" {
					b.Fatalf("rsync changed:\n%s", changes)
				}
			},
		})
	}
}

func BenchmarkUnchangedLargeFile(b *testing.B) {
	s := start(b, sshd.Options{Config: []string{"LogLevel INFO"}})
	client, bytes := dialCounted(b, s)
	files := one("large", strings.Repeat("x", 100e6))
	must(transfer.Upload(b.Context(), client, files, transfer.Options{}))

	for _, sudo := range []bool{false, true} {
		bytes.Store(0)
		must(transfer.Upload(b.Context(), client, files, transfer.Options{Sudo: sudo, SkipUnchanged: true}))
		sidebyside.Figure(fmt.Sprint("transfer: an unchanged file of 100 MB, both directions beyond the login, Sudo ", sudo), float64(bytes.Load())/1024, "KiB", 10)
	}
}

func BenchmarkSmallFiles(b *testing.B) {
	d, dir := startDistant(b, "", ""), smallFiles(b)
	for _, sudo := range []bool{false, true} {
		b.Run(fmt.Sprint("sudo=", sudo), func(b *testing.B) {
			sidebyside.Run(b, sidebyside.Job{
				Name: fmt.Sprintf("transfer: 200 files of 4 KiB, Sudo %t, against scp -r", sudo), Rounds: 3, Time: 0.1, Before: d.clear(b),
				Ours: func() { d.upload(b, must(transfer.Tree(os.DirFS(dir), "copy")), transfer.Options{Sudo: sudo}) },
				Peer: func() { d.scp(b, dir) },
			})
		})
	}
}

func BenchmarkStream(b *testing.B) {
	d, content := startDistant(b, "", ""), string(must(io.ReadAll(io.LimitReader(rand.Reader, 20e6))))
	path := saved(b, content)
	sidebyside.Run(b, sidebyside.Job{
		Name: "transfer: 20 MB of unknown size, against scp", Rounds: 9, Time: 1, Before: d.clear(b),
		Ours: func() {
			d.upload(b, []transfer.File{{Path: "copy", Content: struct{ io.Reader }{strings.NewReader(content)}}}, transfer.Options{})
		},
		Peer: func() { d.scp(b, path) },
	})
}

func BenchmarkHugeFileMemory(b *testing.B) {
	for _, sudo := range []bool{false, true} {
		b.Run(fmt.Sprint("sudo=", sudo), func(b *testing.B) { hugeFileMemory(b, sudo) })
	}
}

func hugeFileMemory(b *testing.B, sudo bool) {
	s := start(b, sshd.Options{Config: []string{"LogLevel INFO"}})
	client := dial(b, s.Addr, config(s, sshd.User))
	zeros := must(os.Open("/dev/zero"))
	defer zeros.Close()
	// Forget the peak of the benchmarks before this one.
	debug.FreeOSMemory()
	check(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	must(transfer.Upload(b.Context(), client, []transfer.File{{Path: "huge", Content: io.LimitReader(zeros, 2e9)}}, transfer.Options{Sudo: sudo}))
	if size := must(os.Stat(filepath.Join(s.Home(sshd.User), "huge"))).Size(); size != 2e9 {
		b.Fatalf("%d bytes arrived", size)
	}
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindStringSubmatch(read("/proc/self/status"))[1]
	sidebyside.Figure(fmt.Sprint("transfer: peak memory of the process while uploading 2 GB, Sudo ", sudo), must(strconv.ParseFloat(peak, 64))*1024/1e6, "MB", 64)
}
