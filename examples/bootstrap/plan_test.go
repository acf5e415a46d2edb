package main

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/secgroups"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

// runWithoutWrites runs the sandbox's config, which has to leave every server as it is.
func (s *sandbox) runWithoutWrites(t *testing.T, status int, words string, flags ...string) string {
	t.Helper()
	must(0, s.writeConfig())
	s.neutron.ForgetRequests()
	pushes, files := s.repo.Pushes(), len(s.host.Files())

	out := expect(t.Context(), t, status, words, append(flags, s.configFile)...)
	if len(s.neutron.Writes()) > 0 || s.repo.Pushes() != pushes || len(s.host.Files()) != files {
		t.Errorf("it wrote something; Neutron got %v:\n%s", s.neutron.Writes(), out)
	}

	return out
}

func TestDryRun(t *testing.T) {
	t.Parallel()
	s := startSandbox(t)

	out := s.runWithoutWrites(t, 0, "Dry run", "-dry-run")
	for _, change := range []string{"+ group admin-access", "tcp 22 from 192.0.2.0/24", "+ port ", keyName, "set db::password", "99-worker-ssh.yaml: key SHA256:"} {
		if !strings.Contains(out, change) {
			t.Errorf("the plan lacks %q:\n%s", change, out)
		}
	}

	expect(t.Context(), t, 0, "main moved", s.configFile)
	s.runWithoutWrites(t, 0, "no changes", "-dry-run")
}

func TestEveryConnectionIsCheckedFirst(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*sandbox){
		"a mistyped Git URL": func(s *sandbox) { s.config.Git.URL += "x" },
		"a bad author":       func(s *sandbox) { s.config.Git.AuthorName = "a\nb" },
		"a mistyped server":  func(s *sandbox) { s.config.SecurityGroup.ServerIDs = []string{"none"} },
		"a refused login":    func(s *sandbox) { s.host.RefuseLogins(true) },
		"the wrong eyaml key": func(s *sandbox) {
			value := must(must(eyamlkeys.GenerateKey()).Certificate().Encrypt([]byte("x")))
			s.repo.Write("main", s.config.Eyaml.GitPath, "db::password: "+value+"\n")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSandbox(t)
			spoil(s)
			s.runWithoutWrites(t, 1, "Nothing was changed", "-replace")
		})
	}
}

func TestATeammatesChangeIsNotUndone(t *testing.T) {
	t.Parallel()
	s := startSandbox(t)
	path := s.config.MachineConfig.GitPath
	manifestOf := func(keys ...string) string {
		return string(must(must(machineconfig.SSHKeys(machineconfig.Worker, keys...)).YAML()))
	}
	newKey := func() (line, fingerprint string) {
		signer, _, err := sshx.GenerateKey(sshx.Ed25519)
		return must(signer, err).AuthorizedKey(), ssh.FingerprintSHA256(signer.PublicKey())
	}
	owner := string(s.read("id_rsa.pub"))
	leaver, leaversPrint := newKey()
	joiner, joinersPrint := newKey()

	// The owner's own changes go through.
	expect(t.Context(), t, 0, "main moved", s.configFile)
	must(0, s.write("id_rsa.pub", []byte(owner+leaver+"\n")))
	must(0, s.write("secret", []byte("the owner's second secret")))
	expect(t.Context(), t, 0, "main moved", s.configFile)

	s.repo.Write("main", path, "# a comment\n"+manifestOf(owner, leaver))
	s.runWithoutWrites(t, 0, "no changes")
	s.repo.Write("main", path, manifestOf(owner, leaver, joiner))
	s.runWithoutWrites(t, 1, "- key "+joinersPrint)
	s.repo.Write("main", path, manifestOf(owner))
	s.runWithoutWrites(t, 1, "+ key "+leaversPrint)
	expect(t.Context(), t, 0, "main moved", "-replace", s.configFile)

	theirs := "db::password: " + must(must(eyamlkeys.ParseKey(s.read("eyaml.pem"))).Certificate().Encrypt([]byte("theirs"))) + "\n"
	s.repo.Write("main", s.config.Eyaml.GitPath, theirs)
	s.runWithoutWrites(t, 1, "the value of db::password")

	j := must(load(t.Context(), s.configFile))
	j.replace = true
	j.out = onLine("manifest", func() { s.repo.Write("main", path, manifestOf(joiner)) })
	if err := j.run(t.Context()); err == nil || s.repo.Files("main")[path].Content != manifestOf(joiner) {
		t.Errorf("a change after the plan: got %v", err)
	}
}

func TestOldNetworksComeBackIfTheLoginFails(t *testing.T) {
	t.Parallel()
	s := startSandbox(t)
	expect(t.Context(), t, 0, "main moved", s.configFile)
	group := s.config.SecurityGroup
	group.AdminNetworks = []string{"198.51.100.0/24"}
	group.RemoveOtherNetworks = true
	must(0, s.writeConfig())

	j := must(load(t.Context(), s.configFile))
	j.out = onLine("git", func() { s.host.RefuseLogins(true) })
	if err := j.run(t.Context()); err == nil || !strings.Contains(err.Error(), "were put back") {
		t.Errorf("got %v", err)
	}

	cloud := must(secgroups.LoginFromEnv(t.Context(), secgroups.LoginOptions{Cloud: group.Cloud, CloudsFile: filepath.Join(s.dir, group.CloudsFile)}))
	old := secgroups.SSH(must(secgroups.ParseSource("192.0.2.0/24")))
	if report := must(cloud.Check(t.Context(), group.ServerID, old)); !report.OK() {
		t.Errorf("the old network is shut out: %v", report)
	}

	s.host.RefuseLogins(false)
	expect(t.Context(), t, 0, "are removed", s.configFile)
}

func TestAHostBehindTheClosedFirewall(t *testing.T) {
	t.Parallel()
	s := startSandbox(t)
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	s.config.Host = &hostSection{hop: hop{Address: silent.Addr().String(), User: "core"}}

	s.runWithoutWrites(t, 0, "checked once the firewall is open", "-dry-run")
}

func TestSeveralHostsAndASudoPassword(t *testing.T) {
	t.Parallel()
	s := startSandbox(t)
	signer := must(sshx.ParseSigner(s.read("id_rsa"), nil))
	second := must(sshxtest.Start(sshxtest.Options{Authorized: []ssh.PublicKey{signer.PublicKey()}, SudoPassword: "sesame", RootOnly: []string{"/etc"}}))
	defer second.Close()
	must(0, s.write("known_hosts", append(s.read("known_hosts"), second.KnownHosts()...)))
	s.config.Hosts = []hostSection{{hop: hop{second.Addr, "test"}, Bastion: s.config.Host.Bastion, Sudo: true, SudoPasswordFile: "sudo"}}

	must(0, s.write("sudo", []byte("wrong\n")))
	s.runWithoutWrites(t, 1, "sudo")

	must(0, s.write("sudo", []byte("sesame\r\n")))
	logins := len(s.bastion.Logins())
	expect(t.Context(), t, 0, "main moved", s.configFile)
	if key, _ := second.File("/etc/puppetlabs/puppet/eyaml/" + keyName); len(key.Content) == 0 || string(key.Content) != string(s.onHost(keyName)) {
		t.Error("the two hosts do not have the same key")
	}
	if got := len(s.bastion.Logins()) - logins; got != 1 {
		t.Errorf("%d logins to the bastion, want 1", got)
	}
}
