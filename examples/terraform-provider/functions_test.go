package main_test

import (
	"fmt"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/machineconfig"
)

func TestFunctions(t *testing.T) {
	w := workspace(t)
	eyaml, node := must(eyamlkeys.GenerateKey()), newKey()
	w.Write("eyaml", string(eyaml.PrivateKeyPEM()))
	w.Write("private", node.file)
	w.Write("public", node.AuthorizedKey()+"\r\n")
	output := func(name, call string) string {
		return fmt.Sprintf("output %q { value = provider::latchkey::%s }", name, call)
	}
	w.Configure(output("certificate", `eyaml_certificate(file("eyaml"))`), output("manifest", `ssh_machineconfig("infra", [file("public")])`))
	w.Apply()
	equal(t, "the certificate", w.Output("certificate"), string(eyaml.Certificate().PEM()))
	equal(t, "the manifest", w.Output("manifest"), string(must(must(machineconfig.SSHKeys("infra", node.AuthorizedKey())).YAML())))

	w.Configure(
		output("a", `eyaml_certificate(file("public"))`),
		output("b", `ssh_machineconfig("No Role", [file("public")])`),
		output("c", `ssh_machineconfig("worker", [file("private")])`),
		output("d", `ssh_machineconfig("worker", [file("public"), null])`),
		output("e", `ssh_machineconfig("worker", [])`),
		output("f", `ssh_machineconfig("", [file("public")])`),
	)
	w.Refuses(map[string]string{
		`eyaml_certificate(«file`:  `"private_key" parameter: eyamlkeys:`,
		`(""«`:                     `"role" parameter: machineconfig:`,
		`"«No Role`:                `"role" parameter: machineconfig:`,
		`«[»file("private")]`:      "private key",
		`«[»file("public"), null]`: "keys[1] is null",
		`«[»]`:                     `"keys" parameter: machineconfig:`,
	})
	w.Hides(string(eyaml.PrivateKeyPEM()), node.file)
}

func TestTheCertificateFitsExistingValues(t *testing.T) {
	w := workspace(t)
	key := must(eyamlkeys.GenerateKey())
	named := must(key.CertificateWith(eyamlkeys.CertificateOptions{CommonName: "site"}))
	w.Write("key", string(key.PrivateKeyPEM()))
	w.Write("plain", "a: 1\n")
	for name, certificate := range map[string]*eyamlkeys.Certificate{"named": named, "usual": key.Certificate(), "foreign": must(eyamlkeys.GenerateKey()).Certificate()} {
		w.Write(name, "a: "+must(certificate.Encrypt([]byte("x")))+"\n")
	}
	call := func(files string) {
		w.Configure(`output "c" { value = provider::latchkey::eyaml_certificate(file("key"), ` + files + `) }`)
	}

	call(`file("plain"), file("named")`)
	w.Apply()
	equal(t, "the certificate", w.Output("c"), string(named.PEM()))

	call(`file("named"), file("usual")`)
	w.Refuses(map[string]string{"": "no one certificate fits both"})
	call(`file("foreign")`)
	w.Refuses(map[string]string{"": "wrong key"})
}
