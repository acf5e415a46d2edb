package sshx_test

import (
	"encoding/base64"
	"encoding/pem"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/savedforms"
	"github.com/latchkey/latchkey/sshx"
)

const passphrase = "pass phrase"

func pasted(file string) map[string][]byte {
	forms := savedforms.Of(file)
	for name, form := range map[string]string{
		"indented":           "\n    " + strings.ReplaceAll(file, "\n", "\n    "),
		"literal newlines":   strings.ReplaceAll(file, "\n", `\n`),
		"quoted":             strconv.Quote(strings.ReplaceAll(file, "\n", "\r\n")),
		"escaped twice":      strings.ReplaceAll(strconv.Quote(strconv.Quote(file)), "/", `\/`),
		"spaces":             strings.ReplaceAll(file, "\n", " "),
		"no-break spaces":    strings.ReplaceAll(file, "\n", "\u00a0"),
		"base64":             base64.StdEncoding.EncodeToString([]byte(file)) + "\n",
		"base64 of UTF-16":   `"` + base64.StdEncoding.EncodeToString(forms["UTF-16LE"]) + `"`,
		"after other blocks": "Bag Attributes: clé\n" + fixture("x509.refused") + file,
		"twice":              file + file,
	} {
		forms[name] = []byte(form)
	}
	return forms
}

func TestKeysLoadHoweverTheyArePasted(t *testing.T) {
	for _, path := range must(filepath.Glob("testdata/keys/*")) {
		name := filepath.Base(path)
		if strings.HasSuffix(name, ".pub") || strings.HasSuffix(name, ".refused") {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			key, _, _ := strings.Cut(name, ".")
			for form, data := range pasted(fixture(name)) {
				signer, err := sshx.ParseSigner(data, []byte(passphrase))
				if err != nil || signer.AuthorizedKey() != strings.TrimSpace(fixture(key+".pub")) {
					t.Errorf("%s: got %v, %v", form, signer, err)
				}
			}
			if strings.HasSuffix(name, ".locked") {
				_, err := sshx.ParseSigner([]byte(fixture(name)), nil)
				wantError(t, err, sshx.ErrPassphrase, "no passphrase")
				_, err = sshx.ParseSigner([]byte(fixture(name)), []byte("other"))
				wantError(t, err, sshx.ErrPassphrase, "wrong passphrase")
			}
		})
	}
}

func TestNoWrongPassphraseSlipsThroughThePadding(t *testing.T) {
	file := []byte(fixture("ecdsa.sec1.locked"))
	for i := range 1000 {
		_, err := sshx.ParseSigner(file, []byte(strconv.Itoa(i)))
		wantError(t, err, sshx.ErrPassphrase)
	}
}

func TestBareDERLoads(t *testing.T) {
	block, _ := pem.Decode([]byte(fixture("rsa.pkcs8")))
	for _, data := range []string{string(block.Bytes), base64.StdEncoding.EncodeToString(block.Bytes)} {
		if got := must(sshx.ParseSigner([]byte(data), nil)).AuthorizedKey(); got != strings.TrimSpace(fixture("rsa.pub")) {
			t.Errorf("got %s", got)
		}
	}
}

// openSSHFile is the outside of a key file whose public half has this type.
func openSSHFile(keyType string) string {
	body := ssh.Marshal(struct {
		Cipher, KDF, Options string
		Count                uint32
		Public, Private      []byte
	}{"none", "none", "", 1, ssh.Marshal(struct{ Type string }{keyType}), nil})
	return string(pem.EncodeToMemory(&pem.Block{Type: "OPENSSH PRIVATE KEY", Bytes: append([]byte("openssh-key-v1\x00"), body...)}))
}

func TestWhatIsNoUsableKeyIsNamed(t *testing.T) {
	rsa := fixture("rsa")
	lines := strings.SplitAfter(rsa, "\n")
	for input, want := range map[string]string{
		" \n":                            "empty",
		fixture("rsa.pub"):               "public key",
		fixture("public.refused"):        "public key",
		fixture("x509.refused"):          "is a certificate;",
		fixture("request.refused"):       "certificate request",
		"~/.ssh/id_rsa":                  "path",
		`C:\Users\me\key`:                "path",
		"deploy.pem\n":                   "path",
		"PuTTY-User-Key-File-3: ssh-rsa": "puttygen",
		"---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----": "ssh-keygen -i",
		fixture("dsa.refused"):                       "DSA",
		fixture("dsa-pem.refused"):                   "DSA",
		fixture("dsa-pkcs8.refused"):                 "DSA",
		openSSHFile("sk-ssh-ed25519@openssh.com"):    "security key",
		openSSHFile("ssh-future"):                    "ssh-future",
		fixture("gcm.refused"):                       "aes256-gcm@openssh.com, which is not supported; encrypt it again",
		fixture("pbes1.refused"):                     "older than PBES2",
		fixture("camellia.refused"):                  "PKCS#8 cipher",
		fixture("costly.refused"):                    "10 million",
		fixture("explicit.refused"):                  "named_curve",
		rsa[:len(rsa)/2]:                             "cut off",
		rsa[len(rsa)/2:]:                             "cut off",
		strings.Replace(rsa, lines[20], "", 1):       "damaged",
		strings.Replace(rsa, lines[20], "…\n", 1):    "damaged",
		rsa + fixture("ed25519"):                     "more than one",
		"hunter2 hunter2":                            "no private key",
	} {
		_, err := sshx.ParseSigner([]byte(input), []byte(passphrase))
		wantError(t, err, nil, "sshx: ", want)
		for _, word := range strings.Fields(input) {
			if len(word) > 6 && !strings.Contains(word, "-") && word != strings.ToUpper(word) && err != nil && strings.Contains(err.Error(), word) {
				t.Errorf("%v repeats its input", err)
			}
		}
	}
}

func TestOversizedInputIsRefusedUnread(t *testing.T) {
	huge := make([]byte, 33<<20)
	signer := must(sshx.Pin(raw("ed25519")))
	if n := allocated(func() {
		_, err := sshx.ParseSigner(huge, nil)
		wantError(t, err, nil, "1 MiB")
		_, err = signer.WithCertificate(huge)
		wantError(t, err, nil, "1 MiB")
		_, err = sshx.ParseKnownHosts(huge)
		wantError(t, err, nil, "32 MiB")
	}); n > 1<<20 {
		t.Errorf("allocated %d bytes", n)
	}
}

func TestGenerateKey(t *testing.T) {
	t.Parallel()
	for kind, want := range map[sshx.KeyType]string{sshx.Ed25519: "ssh-ed25519", sshx.ECDSA: "ecdsa-sha2-nistp256", sshx.RSA: "ssh-rsa"} {
		signer, file, err := sshx.GenerateKey(kind)
		if err != nil {
			t.Fatal(err)
		}
		if key := must(ssh.ParsePrivateKey(file)).PublicKey(); key.Type() != want || string(ssh.MarshalAuthorizedKey(key)) != signer.AuthorizedKey()+"\n" {
			t.Errorf("%s: the file holds %s, the signer %v", kind, key.Type(), signer)
		}
	}
	_, _, err := sshx.GenerateKey("dsa")
	wantError(t, err, nil, "ed25519")
}

func FuzzParseSigner(f *testing.F) {
	for _, name := range []string{"ed25519", "ed25519.cbc.locked", "ecdsa.sec1", "ecdsa.sec1.locked", "ecdsa.scrypt.locked", "other.pkcs8"} {
		block, _ := pem.Decode([]byte(fixture(name)))
		f.Add("", []byte(fixture(name)))
		f.Add(block.Type, block.Bytes)
	}
	f.Fuzz(func(t *testing.T, label string, data []byte) {
		if label != "" {
			data = pem.EncodeToMemory(&pem.Block{Type: label, Bytes: data})
		}
		signer, err := sshx.ParseSigner(data, []byte(passphrase))
		if err != nil {
			wantError(t, err, nil, "sshx: ")
		} else if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(signer.AuthorizedKey())); err != nil {
			t.Errorf("its public line does not parse: %v", err)
		}
	})
}
