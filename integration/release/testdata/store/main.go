// This program writes what users store into the working folder, and clones the URL that
// it is given. Build it inside a release, and pack its folder as the next vN.tar.gz.
package main

import (
	"context"
	"os"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/sshx"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func main() {
	key := must(eyamlkeys.GenerateKey())
	document, _, err := eyamlkeys.SetSecret(nil, "db::password", []byte("secret"), eyamlkeys.SetOptions{Key: key})
	signer, sshKey, sshErr := sshx.GenerateKey(sshx.Ed25519)
	for name, content := range map[string][]byte{
		"eyaml.key": key.PrivateKeyPEM(), "eyaml.crt": key.Certificate().PEM(), "common.eyaml": must(document, err), "ssh.key": must(sshKey, sshErr),
		"manifest.yaml": must(must(machineconfig.SSHKeys(machineconfig.Worker, signer.AuthorizedKey())).YAML()),
	} {
		must(0, os.WriteFile(name, content, 0o600))
	}
	remote := must(gitclone.Open(os.Args[1], gitclone.Config{}))
	defer remote.Close()
	must(remote.Clone(context.Background(), "full", gitclone.CloneOptions{}))
	must(remote.Clone(context.Background(), "shallow", gitclone.CloneOptions{Depth: 1}))
}
