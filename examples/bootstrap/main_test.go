package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/internal/testing/savedforms"
	"github.com/latchkey/latchkey/secgroups"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect(ctx context.Context, t *testing.T, status int, words string, args ...string) string {
	t.Helper()
	var out strings.Builder
	if got := run(ctx, args, &out, &out); got != status || !strings.Contains(out.String(), words) {
		t.Fatalf("status %d, want %d and %q in:\n%s", got, status, words, &out)
	}
	return out.String()
}

func startSandbox(t *testing.T) *sandbox {
	s, err := newSandbox()
	t.Cleanup(s.close)
	return must(s, err)
}

func (s *sandbox) read(name string) []byte { return must(os.ReadFile(filepath.Join(s.dir, name))) }

func (s *sandbox) onHost(name string) []byte {
	file, _ := s.host.File("puppet/eyaml/" + name)
	return file.Content
}

func TestDemo(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("OS_REGION_NAME", "elsewhere")
	out := expect(t.Context(), t, 0, "Neutron stand-in")
	for words, times := range map[string]int{"\nfirewall ": 2, "\nlogin ": 2, "\nsecrets ": 2, "\nmanifest ": 2, "\ngit ": 2, "Nothing changed": 1, "offers ssh-rsa": 1} {
		if strings.Count(out, words) != times {
			t.Errorf("want %q %d times in:\n%s", words, times, out)
		}
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expect(cancelled, t, 130, "interrupted")
	if left := must(os.ReadDir(temp)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestUsage(t *testing.T) {
	expect(t.Context(), t, 0, exampleConfig, "-h")
	expect(t.Context(), t, 2, "see -h", "-x")
	expect(t.Context(), t, 2, "one CONFIG", "a", "b")
	expect(t.Context(), t, 1, "absent.yaml", "absent.yaml")
}

func TestAnyStepCanBeLeftOut(t *testing.T) {
	t.Parallel()
	s := startSandbox(t)
	whole := s.config
	for words, c := range map[string]config{
		"firewall":              {SecurityGroup: whole.SecurityGroup},
		"login":                 {SSH: whole.SSH, Host: &hostSection{hop: whole.Host.hop, Wait: true}},
		"db::password: ENC[":    {Eyaml: whole.Eyaml},
		"name: 99-worker-ssh\n": {MachineConfig: whole.MachineConfig},
		"main moved":            {SSH: whole.SSH, MachineConfig: whole.MachineConfig, Git: whole.Git},
	} {
		s.config = c
		must(0, s.writeConfig())
		expect(t.Context(), t, 0, words, s.configFile)
	}
	if files := s.repo.Files("main"); len(files) != 1 || len(s.bastion.Logins()) != 0 {
		t.Errorf("the repository holds %v; the bastion saw %v", files, s.bastion.Logins())
	}
}

func TestAMistakeShowsBeforeTheFirstWrite(t *testing.T) {
	t.Parallel()
	s := startSandbox(t)
	s.config.MachineConfig.AuthorizedKeysFile, s.config.Eyaml.GitPath = "id_rsa", "../common.eyaml"
	must(0, s.writeConfig())
	out := expect(t.Context(), t, 1, "private key", s.configFile)
	if !strings.Contains(out, "eyaml.git_path: ") || len(s.neutron.Requests()) > 0 || s.host.Logins() > 0 {
		t.Errorf("sent %v, and said:\n%s", s.neutron.Requests(), out)
	}
}

func TestANetworkThatIsNoLongerListed(t *testing.T) {
	t.Parallel()
	s := startSandbox(t)
	group := s.config.SecurityGroup
	s.config = config{SecurityGroup: group}
	runWith := func(words string) string {
		must(0, s.writeConfig())
		return expect(t.Context(), t, 0, words, s.configFile)
	}
	if out := runWith("from [192.0.2.0/24]\n"); !strings.HasPrefix(out, "cloud     project demo (") {
		t.Errorf("the project does not come first in:\n%s", out)
	}
	cloud := must(secgroups.LoginFromEnv(t.Context(), secgroups.LoginOptions{Cloud: group.Cloud, CloudsFile: filepath.Join(s.dir, group.CloudsFile)}))
	must(cloud.Ensure(t.Context(), secgroups.Group{Name: group.Name, Rules: []secgroups.Rule{must(secgroups.ParseRule("tcp 443 from 192.0.2.0/24"))}}))

	group.AdminNetworks = []string{"198.51.100.0/24"}
	runWith("still from [192.0.2.0/24]; set security_group.remove_other_networks")
	group.RemoveOtherNetworks = true
	runWith("the rules for [192.0.2.0/24] are removed")
	runWith("from [198.51.100.0/24]\n")
	const want = "[ingress icmp from 198.51.100.0/24 ingress tcp 22 from 198.51.100.0/24 ingress tcp 443 from 192.0.2.0/24 egress"
	if got := fmt.Sprint(must(cloud.Read(t.Context(), group.Name)).Rules); !strings.HasPrefix(got, want) {
		t.Errorf("the group has %s", got)
	}
}

func TestVerbose(t *testing.T) {
	t.Parallel()
	s := startSandbox(t)
	logFile := must(os.Create(filepath.Join(s.dir, "log")))
	defer logFile.Close()
	status := run(t.Context(), []string{"-v", s.configFile}, io.Discard, logFile)
	log := string(s.read("log"))
	for _, from := range []string{"secgroups: ", "sshx: ", "gitclone: "} {
		if status != 0 || !strings.Contains(log, `msg="`+from) {
			t.Errorf("status %d, and no line from %s in:\n%s", status, from, log)
		}
	}
	for _, secret := range []string{string(s.read("secret")), strings.Split(string(s.read("eyaml.pem")), "\n")[5], "stand-in-password"} {
		if strings.Contains(log, secret) {
			t.Errorf("the log holds a secret:\n%s", log)
		}
	}
}

func TestExistingSecretsSurvive(t *testing.T) {
	t.Parallel()
	s := startSandbox(t)
	key, path := must(eyamlkeys.ParseKey(s.read("eyaml.pem"))), s.config.Eyaml.GitPath
	named := must(key.CertificateWith(eyamlkeys.CertificateOptions{CommonName: "site"}))
	old := "# theirs\nother: " + must(named.Encrypt([]byte("x"))) + "\n"
	s.repo.Write("main", path, old)

	// Another writer gets in between the job's read and its commit.
	j := must(load(t.Context(), s.configFile))
	j.out = onLine("manifest", func() { s.repo.Write("main", path, old+"late: 1\n") })
	must(0, j.run(t.Context()))
	if got := s.repo.Files("main")[path].Content; !strings.HasPrefix(got, old+"late: 1\ndb::password: ENC[") {
		t.Errorf("the hieradata is:\n%s", got)
	}
	if got := s.onHost(certificateName); string(got) != string(named.PEM()) {
		t.Errorf("the host's certificate has %v", must(eyamlkeys.ParseCertificate(got)).Identity())
	}

	must(0, s.write("eyaml.pem", must(eyamlkeys.GenerateKey()).PrivateKeyPEM()))
	s.config.Git = nil
	must(0, s.writeConfig())
	expect(t.Context(), t, 1, "the host has another key", s.configFile)
	if got := s.onHost(keyName); string(got) != string(key.PrivateKeyPEM()) {
		t.Error("the host's key was replaced")
	}
}

func TestANewBranchKeepsTheDefaultBranchsSecrets(t *testing.T) {
	t.Parallel()
	s := startSandbox(t)
	key, path := must(eyamlkeys.ParseKey(s.read("eyaml.pem"))), s.config.Eyaml.GitPath
	named := must(key.CertificateWith(eyamlkeys.CertificateOptions{CommonName: "site"}))
	old := "other: " + must(named.Encrypt([]byte("x"))) + "\n"
	main := s.repo.Write("main", path, old)
	s.config.Git.Branch = "staging"
	must(0, s.writeConfig())
	expect(t.Context(), t, 0, "staging moved", s.configFile)
	if got := s.repo.Files("staging")[path].Content; !strings.HasPrefix(got, old+"db::password: ENC[") || s.repo.Log("staging")[1].Hash != main {
		t.Errorf("the hieradata is:\n%s", got)
	}
	if got := s.onHost(certificateName); string(got) != string(named.PEM()) {
		t.Errorf("the host's certificate has %v", must(eyamlkeys.ParseCertificate(got)).Identity())
	}
}

type writerFunc func(string)

func (f writerFunc) Write(p []byte) (int, error) { f(string(p)); return len(p), nil }

func onLine(prefix string, do func()) io.Writer {
	return writerFunc(func(line string) {
		if strings.HasPrefix(line, prefix) {
			do()
		}
	})
}

func TestConfigReadsTheSameHoweverItIsSaved(t *testing.T) {
	clean := strings.Replace(exampleConfig, "author_name: bootstrap", "author_name: Déploiement", 1)
	want := must(parseConfig([]byte(clean)))
	if want.Git.AuthorName != "Déploiement" || want.Host.Bastion.User != "core" {
		t.Fatalf("got %+v and %+v", want.Git, want.Host)
	}
	for form, data := range savedforms.Of(clean) {
		if got, err := parseConfig(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v", form, err)
		}
	}
	for form, data := range savedforms.Of("pässword\n") {
		got, err := parseSecret(data)
		if ambiguous := form == "trailing spaces"; ambiguous != (err != nil) || !ambiguous && string(got) != "pässword" {
			t.Errorf("secret, %s: %q, %v", form, got, err)
		}
	}
}

func TestConfigMistakesAreNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	for config, words := range map[string]string{
		"":                                 "at least one step",
		"git:\n  url: x\n  brnach: main\n": "line 3: unknown field brnach",
		"ssh: hunter2\n":                   "line 1: the wrong kind",
		"host: {address: a}\n":             "host.user is missing",
		"eyaml: {}\n---\ngit: {}\n":        "more than one",
		strings.Repeat("#", 1<<20+1):       "larger than 1 MiB",
		"machineconfig: {authorized_keys_file: \"-----BEGIN PRIVATE KEY----- hunter2\"}": "not its contents",
		"security_group: {name: a, server_id: b, admin_networks: [0.0.0.0]}":             "admin_networks: ",
	} {
		must(0, os.WriteFile("c.yaml", []byte(config), 0o600))
		if out := expect(t.Context(), t, 1, words, "c.yaml"); strings.Contains(out, "hunter2") {
			t.Errorf("the message repeats a value: %s", out)
		}
	}
}
