package machineconfig_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"encoding/pem"
	"math/big"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	mc "github.com/latchkey/latchkey/machineconfig"
)

func privateKey() string {
	return string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(ed25519.NewKeyFromSeed(make([]byte, 32)), ""))))
}

func authorized(k ssh.PublicKey) string { return string(ssh.MarshalAuthorizedKey(k)) }

func quoted(s string) string { return string(must(json.Marshal(expand(s)))) }

func TestGoodKeyLines(t *testing.T) {
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(fixture("keys.pub"), "\r", "")), "\n")
	for _, line := range []string{
		"@A", "$A with several words", "ssh-ed25519\t" + blob(keyA) + "\tx", `$A "unclosed`, "$A ssh-rsa replacement", "$A Zoë 😀",
		"restrict,PTY $A", `expiry-time="203001011200Z" $A`, `cert-authority,principals="a,b" $A`, `command="echo \"a b\", c",from="10.0.0.1" $A`, `command="add $B" $A`,
		`environment="A=1",environment="B=",permitopen="db:5432",permitopen="[::1]:*",permitlisten="8080",tunnel="0" $A`,
	} {
		lines = append(lines, expand(line))
	}
	for _, line := range lines {
		m, err := mc.SSHKeys(mc.Worker, line)
		if err != nil {
			t.Errorf("%s: %v", line, err)
			continue
		}
		public, comment, _, _, _ := ssh.ParseAuthorizedKey([]byte(line))
		equal(t, must(mc.Parse(must(m.YAML())))[0].Keys(), []mc.Key{{
			Text: line, Type: public.Type(), Fingerprint: ssh.FingerprintSHA256(public), Comment: comment, User: "core", Config: "99-worker-ssh",
		}})
	}
}

func TestBadKeyLines(t *testing.T) {
	signer := must(ssh.ParsePrivateKey([]byte(privateKey())))
	certificate := &ssh.Certificate{Key: signer.PublicKey(), CertType: ssh.UserCert, ValidPrincipals: []string{"core"}}
	if err := certificate.SignCert(rand.Reader, signer); err != nil {
		t.Fatal(err)
	}
	small := must(ssh.NewPublicKey(&rsa.PublicKey{N: new(big.Int).SetBit(big.NewInt(1), 767, 1), E: 65537}))
	for input, want := range map[string]string{
		"ssh rsa ABC":                    "line 1 is not a public key",
		"ssh ed25519 " + blob(keyA):      `must have "ssh-ed25519"`,
		"ssh-rsa " + blob(keyA):          `must have "ssh-ed25519"`,
		blob(keyA):                       `must have "ssh-ed25519"`,
		`"$A"`:                           `must have "ssh-ed25519"`,
		"ssh-ed25519\u00a0" + blob(keyA): "non-breaking space",
		"~/.ssh/id_ed25519.pub":          "content of a .pub file",
		privateKey():                     "line 1 is a private key",
		"$A\n" + privateKey() + "$B":     "line 2 is a private key",
		strings.ReplaceAll(privateKey(), "\n", " "):                                          "is a private key",
		"PuTTY-User-Key-File-3: ssh-ed25519\nPrivate-Lines: 1\nAAAA\nPrivate-MAC: 00\n$A":    "is a private key",
		"---- BEGIN SSH2 PUBLIC KEY ----\n" + blob(keyA) + "\n---- END SSH2 PUBLIC KEY ----": "ssh-keygen -i",
		keyA[:40] + "\n" + keyA[40:60] + "\n" + keyA[60:]:                                    "wrapped",
		"$A $B":                              "run together",
		"$A$B":                               "run together",
		"@A@B":                               "run together",
		"typo\n$A":                           "line 1 is not",
		"$A\n\n# x\ntypo":                    "line 4 is not",
		"host.example.com $A":                "sshd does not know",
		`principals="ops" $A`:                "needs cert-authority",
		`expiry-time="2030-01-01" $A`:        "YYYYMMDD",
		`from="10.0.0.1",From="10.0.0.2" $A`: "from twice",
		`command="a",command="b" $A`:         "command twice",
		`expiry-time="20303101" $A`:          "YYYYMMDD",
		`environment="DEBUG" $A`:             "NAME=value",
		`permitopen="db" $A`:                 "host:port",
		`tunnel="tun0" $A`:                   "a number",
		"no-ptty $A":                         "sshd does not know",
		"from=10.0.0.1 $A":                   "double quotes",
		"$A \x1b[0m":                         "control character",
		"$A Zo\xeb":                          "not UTF-8",
		"$A " + strings.Repeat("x", 17000):   "longer than 16 KiB",
		authorized(certificate):              "is a certificate",
		authorized(small):                    "under 1024 bits",
		fixture("dsa.pub"):                   "DSA",
	} {
		_, err := mc.SSHKeys(mc.Worker, expand(input))
		wantProblems(t, problems(t, err), want)
		m := must(mc.SSHKeys(mc.Worker, keyC))
		for _, edit := range []func(...string) (bool, error){m.AddKeys, m.ReplaceKeys} {
			if changed, err := edit(keyD, expand(input)); changed || err == nil || comments(m.Keys()) != "c" {
				t.Errorf("%s: an edit gave %v, %v", want, changed, err)
			}
		}
	}
}

func TestEdits(t *testing.T) {
	type edit = func(*mc.MachineConfig, ...string) (bool, error)
	add, remove, replace := (*mc.MachineConfig).AddKeys, (*mc.MachineConfig).RemoveKeys, (*mc.MachineConfig).ReplaceKeys
	fingerprint := must(mc.SSHKeys(mc.Worker, keyA)).Keys()[0].Fingerprint
	for name, c := range map[string]struct {
		before string
		edit   edit
		keys   string
		after  string
	}{
		"add":                           {v2(core("$B")), add, "$A\n$B\n$A", v2(core("$B, $A"))},
		"add what an entry has":         {v3(core(`"$A\n$B\n"`)), add, "$B", ""},
		"add with other options":        {v3(core("$A")), add, "no-pty $A", v3(core("$A, no-pty $A"))},
		"add without a config":          {"{config: null, fips: false}", add, "$A", "{config: {ignition: {version: 3.2.0}, " + core("$A") + "}, fips: false}"},
		"add beside another user":       {v3(users("{name: bob}")), add, "$A", v3(users("{name: bob}, {name: core, sshAuthorizedKeys: [$A]}"))},
		"add in another case":           {v3("Passwd: {USERS: [{Name: core, SSHAuthorizedKeys: [$A]}]}"), add, "$B", v3("Passwd: {USERS: [{Name: core, SSHAuthorizedKeys: [$A, $B]}]}")},
		"add to a lone string":          {v3(users("{name: core, sshAuthorizedKeys: $A}")), add, "$B", v3(core("$A, $B"))},
		"remove under any comment":      {v3(core("$A, $B, no-pty @A laptop")), remove, "@A other", v3(core("$B"))},
		"remove by fingerprint":         {v3(core("$A, $B")), remove, fingerprint, v3(core("$B"))},
		"remove an absent key":          {v3(core(`$B, "# $A"`)), remove, "$A", ""},
		"remove inside an entry":        {v3(core(`"# team\r\n$B\r\n$A\r\n$C\n"`)), remove, "$A", v3(core(`"# team\r\n$B\r\n$C\n"`))},
		"remove makes no duplicate":     {v3(core(`"$A\n$B", $B, "# a\n$A\n"`)), remove, "$A", v3(core("$B"))},
		"remove a mistyped key":         {v3(core("$B, ssh ed25519 " + blob(keyA))), remove, "$A", v3(core("$B"))},
		"remove a DSA key":              {v3(core("$B, " + strings.TrimSpace(fixture("dsa.pub")) + ".old")), remove, fixture("dsa.pub"), v3(core("$B"))},
		"remove behind long options":    {v3(core(`$B, 'from="` + strings.Repeat("10.0.0.1,", 2000) + `::1" $A'`)), remove, "$A", v3(core("$B"))},
		"remove the last, beside nulls": {v3(users("{name: core, passwordHash: null, sshAuthorizedKeys: [$A]}")), remove, "$A", v3(users(""))},
		"remove a bad line":             {v3(core("$B, ssh rsa ABC")), remove, "ssh rsa ABC", v3(core("$B"))},
		"remove a private key":          {v3(core(quoted("$B\n" + privateKey()))), remove, privateKey(), v3(core(`"$B\n"`))},
		"remove a glued key":            {v3(core("$B$A")), remove, "$A", v3(core("$B"))},
		"remove revives no key":         {v3(core("$C, $A $B")), remove, "$A", v3(core("$C"))},
		"remove what became a map":      {v3(core("$B, {$A note: x}")), remove, "$A", v3(core("$B"))},
		"remove the last":               {v3(core("$A")), remove, "$A", v3(users(""))},
		"remove keeps the hash":         {v3(users("{name: core, passwordHash: '!', sshAuthorizedKeys: [$A]}")), remove, "$A", v3(users("{name: core, passwordHash: '!', sshAuthorizedKeys: []}"))},
		"remove under every name": {
			v2(users("{name: core, SSHAuthorizedKeys: [$A, $B], sshAuthorizedKeys: [$A], ssh_authorized_keys: [$A]}, {name: bob, sshAuthorizedKeys: $A}")), remove, "$A",
			v2(users("{name: core, SSHAuthorizedKeys: [$B], sshAuthorizedKeys: [], ssh_authorized_keys: []}, {name: bob, sshAuthorizedKeys: []}")),
		},
		"replace":              {v3(core("$A, $A, '', junk, $B")), replace, "$B\n$C", v3(core("$B, $C"))},
		"replace repeats":      {v3(core("$A, $A")), replace, "$A", v3(core("$A"))},
		"replace by the same":  {v3(core(`"$A\n$B\n"`)), replace, "$A\n$B", ""},
		"replace folded users": {v2(users("{name: core, sshAuthorizedKeys: [$A]}, {name: core, sshAuthorizedKeys: [$B]}")), replace, "$C", v2(core("$C"))},
	} {
		t.Run(name, func(t *testing.T) {
			m, want := config("x", "worker", c.before), config("x", "worker", c.before)
			if c.after != "" {
				want = config("x", "worker", c.after)
			}
			equal(t, must(c.edit(m, expand(c.keys))), c.after != "")
			equal(t, string(must(m.YAML())), string(must(want.YAML())))
			if again, _ := c.edit(m, expand(c.keys)); again {
				t.Error("the second edit changed something")
			}
		})
	}
}

func TestEditsThatWouldLoseSomething(t *testing.T) {
	for spec, want := range map[string]string{
		"{config: '{}'}":                 "is a string, and must be a map",
		v3("passwd: {users: {name: x}}"): "must be a list",
		v3("passwd: {}, Passwd: {}"):     "given twice",
		v3(users("{name: core, sshAuthorizedKeys: [], SSHAuthorizedKeys: [$B]}")): "given twice",
	} {
		_, err := config("x", "worker", spec).AddKeys(keyA)
		wantProblems(t, problems(t, err), want)
	}
	m := must(mc.SSHKeys(mc.Worker, keyA))
	for _, key := range []string{keyA[:50], "", keyB + keyA} {
		if changed, err := m.RemoveKeys(keyA, key); key != "" && (changed || err == nil) {
			t.Errorf("removing %q gave %v, %v", key, changed, err)
		}
		m = must(mc.SSHKeys(mc.Worker, keyA))
		if _, err := m.RemoveKeys(key); err == nil {
			t.Errorf("%q passed for an absent key", key)
		}
	}
	if _, err := m.ReplaceKeys(); err == nil {
		t.Error("ReplaceKeys took no keys")
	}
}

func TestInvalidConfigCanBeListed(t *testing.T) {
	m := config("X", "worker", ignition("9", users("{name: bob, sshAuthorizedKeys: [$A]}, {NAME: core, SSHAUTHORIZEDKEYS: [ssh rsa ABC, {$B note: x}, $C]}")))
	var usable []bool
	for _, k := range m.Keys() {
		usable = append(usable, k.Usable())
	}
	equal(t, usable, []bool{false, false, false, true})
	equal(t, comments(m.Keys()), "a  b note: x c")
	equal(t, m.Keys()[1].Text, "ssh rsa ABC")
}

func TestZeroValuesFailCleanly(t *testing.T) {
	for _, m := range []*mc.MachineConfig{nil, {}} {
		for i, err := range []error{
			second(m.YAML()), second(m.JSON()), second(m.AddKeys(keyA)), second(m.RemoveKeys(keyA)), second(m.ReplaceKeys(keyA)),
			m.Validate(mc.Options{}), second(mc.Merge([]*mc.MachineConfig{m}, mc.Worker, mc.Options{})),
			second(mc.RotateKeys([]*mc.MachineConfig{m}, mc.RotateOptions{})),
		} {
			if err == nil {
				t.Errorf("call %d took an empty config", i)
			}
		}
		if m.Name() != "" || m.Keys() != nil || m.Clone().DropServerMetadata() {
			t.Error("an empty config has content")
		}
	}
	equal(t, must(new(mc.File).Bytes()), nil)
}

func second[T any](_ T, err error) error { return err }
