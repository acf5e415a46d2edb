package sshx_test

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
)

// Also the reports of a false mismatch with one recorded key (k0sctl 813) and of
// an ssh-rsa line against a SHA-2 server (source-controller 1839).
func TestOneRecordedKeyIsEnough(t *testing.T) {
	for _, flavor := range flavors {
		s := start(t, sshd.Options{Flavor: flavor})
		for kind, algorithm := range map[string]string{"rsa": "rsa-sha2-", "ecdsa": "ecdsa-sha2-", "ed25519": "ssh-ed25519"} {
			pin := strings.Fields(sshd.Run(t, "ssh-keygen", "-lf", s.HostKeyFile(kind)+".pub"))[1]
			for _, trusted := range []*sshx.KnownHosts{known(s.KnownHost(kind)), must(sshx.PinFingerprints(pin))} {
				c := config(s, "root")
				c.KnownHosts = trusted
				if got := dial(t, s.Addr, c).Negotiated().HostKeyAlgorithm; !strings.HasPrefix(got, algorithm) {
					t.Errorf("%s proved its %s key with %s", flavor, kind, got)
				}
			}
			if flavor != sshd.Dropbear {
				s.AwaitLog("kex: host key algorithm: " + algorithm)
			}
		}
	}
}

func TestKnownHostsAgreesWithOpenSSH(t *testing.T) {
	ca, other := keygen(t, "-t", "ed25519"), read(keygen(t, "-t", "ed25519")+".pub")
	s := start(t, sshd.Options{Prepare: func(s *sshd.Server) []string {
		sshd.Run(t, "ssh-keygen", "-q", "-s", ca, "-h", "-I", "host", "-n", "127.0.0.1", s.HostKeyFile("ed25519")+".pub")
		return []string{"HostCertificate " + s.HostKeyFile("ed25519") + "-cert.pub"}
	}})
	name, own, authority := "[127.0.0.1]:"+s.Port+" ", read(s.HostKeyFile("ed25519")+".pub"), read(ca+".pub")
	hashed := saved(t, s.KnownHost("rsa"))
	sshd.Run(t, "ssh-keygen", "-H", "-f", hashed)
	identity := saved(t, string(rsaKeyFile()))

	for title, tc := range map[string]struct {
		file string
		want error
	}{
		"plain key beside a certificate": {name + own, nil},
		"hashed":                         {read(hashed), nil},
		"wildcard":                       {"* " + own, nil},
		"without the port":               {"127.0.0.1 " + own, nil},
		"type written as rsa-sha2-512":   {strings.Replace(s.KnownHost("rsa"), "ssh-rsa", "rsa-sha2-512", 1), nil},
		"bad lines around":               {"x ssh-dss AAAAB3NzaC1kc3M=\n#" + strings.Repeat("x", 70_000) + "\nnonsense\n" + name + own, nil},
		"authority":                      {"@cert-authority " + name + authority, nil},
		"authority for all":              {"@cert-authority * " + authority, nil},
		"authority and a stale key":      {name + other + "@cert-authority * " + authority, nil},
		"other authority and the key":    {"@cert-authority * " + other + name + own, nil},
		"own key as authority":           {"@cert-authority " + name + own, sshx.ErrHostKeyMismatch},
		"other key":                      {name + other, sshx.ErrHostKeyMismatch},
		"revoked key":                    {name + own + "@revoked * " + own, sshx.ErrHostKeyMismatch},
		"revoked authority":              {"@cert-authority * " + authority + "@revoked * " + authority, sshx.ErrHostKeyMismatch},
		"port without brackets":          {s.Addr + " " + own, sshx.ErrUnknownHost},
		"other key without the port":     {"127.0.0.1 " + other, sshx.ErrUnknownHost},
		"negated":                        {"*,!*127.0.0.1* " + own, sshx.ErrUnknownHost},
	} {
		t.Run(title, func(t *testing.T) {
			c := config(s, "root")
			c.KnownHosts = known(tc.file)
			client, err := sshx.Dial(bounded(t), s.Addr, c)
			if !errors.Is(err, tc.want) {
				t.Errorf("error = %v, want %v", err, tc.want)
			}
			if err == nil {
				client.Close()
			}
			out, err := exec.Command(sshd.Program(t, "ssh"), "-F", "none", "-i", identity, "-p", s.Port, "-oBatchMode=yes", "-oStrictHostKeyChecking=yes",
				"-oGlobalKnownHostsFile=none", "-oUserKnownHostsFile="+saved(t, tc.file), "root@127.0.0.1", "true").CombinedOutput()
			if (err == nil) != (tc.want == nil) {
				t.Errorf("OpenSSH disagrees: %v\n%s", err, out)
			}
		})
	}
}

func TestHostCertificateSignedWithSHA1(t *testing.T) {
	ca := keygen(t, "-t", "rsa", "-b", "2048")
	s := start(t, sshd.Options{Prepare: func(s *sshd.Server) []string {
		sshd.Run(t, "ssh-keygen", "-q", "-s", ca, "-t", "ssh-rsa", "-h", "-I", "host", "-n", "127.0.0.1", s.HostKeyFile("ed25519")+".pub")
		return []string{"HostCertificate " + s.HostKeyFile("ed25519") + "-cert.pub"}
	}})
	c := config(s, "root")
	c.KnownHosts = known("@cert-authority * " + read(ca+".pub"))
	if _, err := sshx.Dial(bounded(t), s.Addr, c); !errors.Is(err, sshx.ErrSHA1Only) {
		t.Errorf("error = %v", err)
	}
	c.KnownHosts = known("@cert-authority * " + read(ca+".pub") + s.KnownHost("rsa"))
	dial(t, s.Addr, c)
}

// Also the reports of a bastion checked against the target's key (terraform 6263)
// and of targets recorded as [0.0.0.0]:0 (k0sctl 717).
func TestEachHopHasItsOwnKey(t *testing.T) {
	var hops []*sshd.Server
	route := sshx.Config{}
	for _, flavor := range flavors {
		s := start(t, sshd.Options{Flavor: flavor})
		hops = append(hops, s)
		c := config(s, sshd.User)
		c.DialContext = route.DialContext
		route.DialContext = dial(t, s.Addr, c).DialContext
	}
	hops[0].AwaitLog("target 127.0.0.1 port " + hops[1].Port)
	hops[1].AwaitLog("target 127.0.0.1 port " + hops[2].Port)
	target := start(t, sshd.Options{})

	host := must(sshx.Scan(bounded(t), target.Addr, route))
	if got, want := slices.Sorted(strings.Lines(string(host.KnownHosts))), slices.Sorted(strings.Lines(target.KnownHosts)); !slices.Equal(got, want) {
		t.Errorf("Scan = %v, want %v", got, want)
	}

	c := config(target, "root")
	c.DialContext = route.DialContext
	c.KnownHosts = known(strings.ReplaceAll(hops[2].KnownHosts, "]:"+hops[2].Port, "]:"+target.Port))
	_, err := sshx.Dial(bounded(t), target.Addr, c)
	if !errors.Is(err, sshx.ErrHostKeyMismatch) {
		t.Errorf("error = %v", err)
	}
	mention(t, err, target.Addr+" via "+hops[2].Addr)

	var lines []string
	c.KnownHosts = known(hops[2].KnownHosts).AcceptNew(func(line string) error { lines = append(lines, line+"\n"); return nil })
	dial(t, target.Addr, c)
	dial(t, target.Addr, c)
	if !slices.Equal(lines, []string{target.KnownHost("ed25519")}) {
		t.Errorf("stored %q", lines)
	}
}
