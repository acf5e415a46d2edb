package sshx_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
)

func TestEveryKeyTypeLogsIn(t *testing.T) {
	ecdsa, ed25519 := newKey(sshx.ECDSA), newKey(sshx.Ed25519)
	o := sshd.Options{Authorized: ecdsa.AuthorizedKey() + "\n" + ed25519.AuthorizedKey()}
	everywhere(t, o, func(t *testing.T, f sshd.Flavor, s *sshd.Server, user string) {
		for _, key := range []*sshx.Signer{rsaKey(), ecdsa, ed25519} {
			c := config(s, user)
			c.Signers = []ssh.Signer{key}
			client := dial(t, s.Addr, c)
			if got := output(t, client, "id -un"); got != user {
				t.Errorf("logged in as %q", got)
			}
			s.AwaitLog(client.Negotiated().Login.Fingerprint)
		}
		if f != sshd.Dropbear {
			s.RequireNoSHA1()
		}
	})
}

func TestRSAOnRestrictedServers(t *testing.T) {
	const sha512, sha256 = "rsa-sha2-512", "rsa-sha2-256"
	only := func(f sshd.Flavor, list string) sshd.Options {
		return sshd.Options{Flavor: f, Config: []string{"PubkeyAcceptedAlgorithms " + list}}
	}
	// OpenSSH 10 announces its global list, and applies the one under Match.
	unannounced := func(list string) sshd.Options {
		o := only(sshd.OpenSSH10, "ssh-rsa")
		o.Match = []string{"Match User " + sshd.User, "PubkeyAcceptedAlgorithms " + list}
		return o
	}
	for name, tc := range map[string]struct {
		server     sshd.Options
		offers     []string
		plainFails bool
	}{
		"9.2, only 512":              {only(sshd.OpenSSH9, sha512), []string{sha512}, true},
		"9.2, only 256":              {only(sshd.OpenSSH9, sha256), []string{sha512, sha256}, false},
		"9.2, SHA-1 too":             {only(sshd.OpenSSH9, "+ssh-rsa"), []string{sha512}, false},
		"10, only 256":               {only(sshd.OpenSSH10, sha256), []string{sha256}, false},
		"no usable list, only 512":   {unannounced(sha512), []string{sha512}, true},
		"no usable list, only 256":   {unannounced(sha256), []string{sha512, sha256}, true},
		"no usable list, SHA-1 also": {unannounced("+ssh-rsa"), []string{sha512}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, tc.server)
			c := config(s, sshd.User)
			if got := dial(t, s.Addr, c).Negotiated().Login.Algorithm; got != tc.offers[len(tc.offers)-1] {
				t.Errorf("Negotiated says %s", got)
			}
			s.AwaitLog("Accepted publickey")
			if got := s.Offers(); !slices.Equal(got, tc.offers) {
				t.Errorf("the server saw offers %v, want %v", got, tc.offers)
			}
			own := must(c.ClientConfig(s.Addr))
			for range 2 {
				conn, err := ssh.Dial("tcp", s.Addr, own)
				check(t, err)
				conn.Close()
			}
			s.RequireNoSHA1()

			own.Auth = []ssh.AuthMethod{ssh.PublicKeys(must(ssh.ParsePrivateKey(rsaKeyFile())))}
			conn, err := ssh.Dial("tcp", s.Addr, own)
			if err == nil {
				conn.Close()
			}
			if (err != nil) != tc.plainFails {
				t.Errorf("plain x/crypto: %v", err)
			}
		})
	}
}

func TestDropbearGetsItsOneAlgorithmFirst(t *testing.T) {
	s := start(t, sshd.Options{Flavor: sshd.Dropbear, Config: []string{"-T", "1"}})
	if got := dial(t, s.Addr, config(s, "root")).Negotiated().Login.Algorithm; got != "rsa-sha2-256" {
		t.Errorf("signed with %s", got)
	}
	s = start(t, sshd.Options{Flavor: sshd.Dropbear})
	conn, err := ssh.Dial("tcp", s.Addr, must(config(s, "root").ClientConfig(s.Addr)))
	check(t, err)
	conn.Close()
}

func TestSHA1OnlyServersAreRefused(t *testing.T) {
	for name, tc := range map[string]struct {
		config []string
		want   error
		words  string
	}{
		"host signature": {[]string{"HostKeyAlgorithms ssh-rsa"}, sshx.ErrSHA1Only, "host signature"},
		"key exchange":   {[]string{"KexAlgorithms diffie-hellman-group14-sha1"}, sshx.ErrSHA1Only, "diffie-hellman-group14-sha1"},
		"MAC":            {[]string{"MACs hmac-sha1", "Ciphers aes128-ctr"}, sshx.ErrSHA1Only, "hmac-sha1"},
		"user signature": {[]string{"PubkeyAcceptedAlgorithms ssh-rsa"}, sshx.ErrAuth, "accepts the algorithm"},
	} {
		for _, flavor := range flavors[:2] {
			t.Run(name+"/"+string(flavor), func(t *testing.T) {
				t.Parallel()
				s := start(t, sshd.Options{Flavor: flavor, Config: tc.config})
				_, err := sshx.Dial(bounded(t), s.Addr, config(s, "root"))
				if !errors.Is(err, tc.want) {
					t.Errorf("error = %v, want %v", err, tc.want)
				}
				if flavor == sshd.OpenSSH10 && errors.Is(tc.want, sshx.ErrAuth) {
					mention(t, err, "SHA-1 only")
				} else {
					mention(t, err, tc.words, s.Addr, "OpenSSH_")
				}
				if strings.Contains(s.Log(), "Accepted publickey") || slices.Contains(s.Offers(), "ssh-rsa") {
					t.Errorf("the server saw SHA-1 or a login:\n%s", s.Log())
				}
			})
		}
	}
}

func TestRefusedLoginNamesWhatWasTried(t *testing.T) {
	wrong := newKey(sshx.Ed25519)
	everywhere(t, sshd.Options{}, func(t *testing.T, _ sshd.Flavor, s *sshd.Server, user string) {
		c := config(s, user)
		c.Signers = []ssh.Signer{wrong}
		_, err := sshx.Dial(bounded(t), s.Addr, c)
		failed, ok := errors.AsType[*sshx.DialError](err)
		if !ok || !errors.Is(err, sshx.ErrAuth) || failed.Stage != sshx.StageAuth || len(failed.Offers) != 1 {
			t.Fatalf("error = %v", err)
		}
		mention(t, err, user+"@"+s.Addr, "SSH-2.0-", wrong.String(), "authorized_keys")
	})
}

func TestEveryKeyGetsAnOfferBeforeAnyGetsTwo(t *testing.T) {
	s := start(t, sshd.Options{Config: []string{"MaxAuthTries 3"}})
	wrong := func() ssh.Signer {
		return must(sshx.ParseSigner([]byte(read(keygen(t, "-t", "rsa", "-b", "1024"))), nil))
	}
	c := config(s, "root")
	c.Signers = []ssh.Signer{wrong(), wrong(), rsaKey()}
	dial(t, s.Addr, c)

	c.Signers = append([]ssh.Signer{wrong()}, c.Signers...)
	_, err := sshx.Dial(bounded(t), s.Addr, c)
	if !errors.Is(err, sshx.ErrAuth) {
		t.Errorf("error = %v", err)
	}
	mention(t, err, "MaxAuthTries")
}

func TestUserCertificates(t *testing.T) {
	ca, key := keygen(t, "-t", "rsa", "-b", "2048"), keygen(t, "-t", "rsa", "-b", "2048")
	issue := func(args ...string) (*sshx.Signer, error) {
		sshd.Run(t, "ssh-keygen", slices.Concat([]string{"-q", "-s", ca, "-I", "id", "-n", sshd.User}, args, []string{key + ".pub"})...)
		return must(sshx.ParseSigner([]byte(read(key)), nil)).WithCertificate([]byte(read(key + "-cert.pub")))
	}
	for _, o := range []sshd.Options{
		{Config: []string{"PubkeyAcceptedAlgorithms rsa-sha2-256-cert-v01@openssh.com,ssh-rsa-cert-v01@openssh.com"}},
		{Flavor: sshd.OpenSSH10},
		{Flavor: sshd.OpenSSH10, Config: []string{"PubkeyAcceptedAlgorithms ssh-rsa"}, Match: []string{"Match User *", "PubkeyAcceptedAlgorithms +ssh-rsa-cert-v01@openssh.com"}},
	} {
		o.Config = append(o.Config, "TrustedUserCAKeys "+ca+".pub")
		s := start(t, o)
		c := config(s, sshd.User)
		c.Signers = []ssh.Signer{must(issue())}
		dial(t, s.Addr, c)
		s.AwaitLog("Accepted certificate")

		c.Signers = []ssh.Signer{must(issue("-V", "-2d:-1d"))}
		_, err := sshx.Dial(bounded(t), s.Addr, c)
		mention(t, err, "expired")
		s.RequireNoSHA1()
	}
	if _, err := issue("-t", "ssh-rsa"); !errors.Is(err, sshx.ErrSHA1Only) {
		t.Errorf("a certificate signed with SHA-1: %v", err)
	}
}

func TestPasswordsAndSecondFactors(t *testing.T) {
	pam := []string{"UsePAM yes", "KbdInteractiveAuthentication yes"}
	for name, tc := range map[string]struct {
		server sshd.Options
		logged string
	}{
		"9.2":                  {sshd.Options{Config: []string{"PasswordAuthentication yes"}}, "Accepted password"},
		"10":                   {sshd.Options{Flavor: sshd.OpenSSH10, Config: []string{"PasswordAuthentication yes"}}, "Accepted password"},
		"dropbear":             {sshd.Options{Flavor: sshd.Dropbear}, "Password auth succeeded"},
		"keyboard-interactive": {sshd.Options{Config: pam}, "Accepted keyboard-interactive"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, tc.server)
			c := config(s, sshd.User)
			c.Signers, c.Password = nil, func() (string, error) { return s.Password, nil }
			dial(t, s.Addr, c)
			s.AwaitLog(tc.logged)

			c.Password = func() (string, error) { return "not-" + s.Password, nil }
			if _, err := sshx.Dial(bounded(t), s.Addr, c); !errors.Is(err, sshx.ErrAuth) || strings.Contains(err.Error(), s.Password) {
				t.Errorf("wrong password: %v", err)
			}
		})
	}
	s := start(t, sshd.Options{Config: append(pam, "AuthenticationMethods publickey,keyboard-interactive")})
	c := config(s, sshd.User)
	_, err := sshx.Dial(bounded(t), s.Addr, c)
	mention(t, err, "also requires", "keyboard-interactive")
	c.KeyboardInteractive = func(_, _ string, questions []string, _ []bool) ([]string, error) {
		return slices.Repeat([]string{s.Password}, len(questions)), nil
	}
	dial(t, s.Addr, c)
}

// Also the report of many agent keys against MaxAuthTries 2 (kube-hetzner 724).
func TestAgent(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "agent")
	agent := exec.Command("ssh-agent", "-D", "-a", socket)
	check(t, agent.Start())
	t.Cleanup(func() {
		check(t, agent.Process.Kill())
		_ = agent.Wait()
	})
	eventually(t, "the agent listens", func() bool { _, err := os.Stat(socket); return err == nil })
	t.Setenv("SSH_AUTH_SOCK", socket)
	sshd.Run(t, "ssh-add", keygen(t, "-t", "ed25519"), keygen(t, "-t", "ecdsa"), keygen(t, "-t", "dsa"), saved(t, string(rsaKeyFile())))

	s := start(t, sshd.Options{Config: []string{"PubkeyAcceptedAlgorithms -rsa-sha2-256"}})
	c := config(s, "root")
	c.Signers = append([]ssh.Signer{newKey(sshx.Ed25519)}, must(sshx.AgentSigners(bounded(t), socket, ""))...)
	dial(t, s.Addr, c)
	s.RequireNoSHA1()

	s = start(t, sshd.Options{Config: []string{"MaxAuthTries 2"}})
	c = config(s, "root")
	c.Signers = must(sshx.AgentSigners(bounded(t), socket, rsaKey().AuthorizedKey()+" me@laptop\n"))
	dial(t, s.Addr, c)
	s.AwaitLog("Accepted publickey")
	if got := s.Offers(); !slices.Equal(got, []string{"rsa-sha2-512"}) {
		t.Errorf("the server saw offers %v", got)
	}
}

func TestGeneratedKeysSuitOpenSSH(t *testing.T) {
	for _, kind := range []sshx.KeyType{sshx.RSA, sshx.ECDSA, sshx.Ed25519} {
		signer, file, err := sshx.GenerateKey(kind)
		check(t, err)
		if got := strings.TrimSpace(sshd.Run(t, "ssh-keygen", "-y", "-f", saved(t, string(file)))); got != signer.AuthorizedKey() {
			t.Errorf("ssh-keygen derives %s, want %s", got, signer.AuthorizedKey())
		}
		line := must(sshx.KnownHostsLine("Node1:2222", signer.PublicKey()))
		sshd.Run(t, "ssh-keygen", "-F", "[node1]:2222", "-f", saved(t, line+"\n"))
	}
}
