package main_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
)

const hieraResource = "latchkey_hiera_value.v"

func hieraConfig(ephemeral bool, more string) string {
	return fmt.Sprintf(`
variable "key" {
  ephemeral = %[1]t
  sensitive = true
}
variable "secret" {
  ephemeral = %[1]t
  sensitive = true
}
provider "latchkey" { eyaml_private_key = var.key }
resource "latchkey_hiera_value" "v" {
  plaintext_wo = var.secret
  %[2]s
}
output "value" { value = latchkey_hiera_value.v.value }`, ephemeral, more)
}

func TestHieraValue(t *testing.T) {
	w := workspace(t)
	old, key := must(eyamlkeys.GenerateKey()), must(eyamlkeys.GenerateKey())
	opens := func(key *eyamlkeys.Key, want string) {
		t.Helper()
		equal(t, "the plaintext", string(must(key.Decrypt(w.Output("value")))), want)
	}
	w.Configure(hieraConfig(true, ""))
	w.Vars["key"], w.Vars["secret"] = string(old.PrivateKeyPEM()), "first-secret"
	w.Apply("create " + hieraResource)
	opens(old, "first-secret")

	w.Vars["secret"] = "second-secret"
	w.Apply("update " + hieraResource)
	opens(old, "second-secret")

	w.Vars["key"] = string(key.PrivateKeyPEM())
	w.Apply("update " + hieraResource)
	opens(key, "second-secret")

	named := must(key.CertificateWith(eyamlkeys.CertificateOptions{CommonName: "puppet"}))
	w.Write("certificate", string(named.PEM()))
	w.Configure(hieraConfig(true, `certificate = file("certificate")`))
	w.Apply("update " + hieraResource)
	equal(t, "the identity", must(key.CertificateFor(w.Output("value"))).Identity(), named.Identity())

	// Puppet would interpolate this, and drop its line ending.
	w.Vars["secret"] = "100%{x}\n"
	w.Apply("update " + hieraResource)
	opens(key, string(must(key.Decrypt(must(named.EncryptWith([]byte("100%{x}\n"), eyamlkeys.EncryptOptions{Verbatim: true}))))))

	w.Write("certificate", string(old.Certificate().PEM()))
	w.Refuses(map[string]string{"certificate = «": "not a certificate of"})
	w.Write("certificate", "no certificate")
	w.Refuses(map[string]string{"certificate = «": "eyamlkeys:"})

	w.Configure(hieraConfig(true, ""))
	w.Destroy()
	w.Hides("first-secret", "second-secret", string(old.PrivateKeyPEM()), string(key.PrivateKeyPEM()))
}

// This is why the README asks for ephemeral variables, and it shows that Hides can fail.
func TestOrdinaryVariablesReachTheSavedPlan(t *testing.T) {
	w := workspace(t)
	w.Configure(hieraConfig(false, ""))
	w.Vars["key"], w.Vars["secret"] = string(must(eyamlkeys.GenerateKey()).PrivateKeyPEM()), "the-secret"
	w.Apply("create " + hieraResource)
	for name, secret := range w.Vars {
		places := w.Find(secret)
		if places == nil || slices.ContainsFunc(places, func(p string) bool { return !strings.HasPrefix(p, "saved.plan/tfplan ") }) {
			t.Errorf("%s is in %q, want the plan alone", name, places)
		}
	}
}
