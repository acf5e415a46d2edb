package authorizedkeys_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/authorizedkeys"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

func ExampleAccepts() {
	admitted, _, _ := sshx.GenerateKey(sshx.Ed25519)
	stranger, _, _ := sshx.GenerateKey(sshx.Ed25519)
	host, err := sshxtest.Start(sshxtest.Options{User: "core", Authorized: []ssh.PublicKey{admitted.PublicKey()}})
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()

	// The question needs no credential.
	config := sshx.Config{User: "core", KnownHosts: host.Config().KnownHosts}
	for _, key := range []string{admitted.AuthorizedKey(), stranger.AuthorizedKey()} {
		fmt.Println(authorizedkeys.Accepts(context.Background(), host.Addr, config, key))
	}
	// Output:
	// true <nil>
	// false <nil>
}

func ExampleRotate() {
	var config sshx.Config // with the user, the known hosts, and the signer of the key that works today
	var oldKey string      // a public key, or its SHA256:… fingerprint

	newKey, _, err := sshx.GenerateKey(sshx.Ed25519) // store its file before you go on
	if err != nil {
		log.Fatal(err)
	}
	config.Signers = append(config.Signers, newKey)

	report, err := authorizedkeys.Rotate(context.Background(), "node1", config, authorizedkeys.RotateOptions{
		Add:    []string{newKey.AuthorizedKey()},
		Remove: []string{oldKey},
		Sudo:   true, // take the old key from every account
	})
	fmt.Println(report)
	if errors.Is(err, authorizedkeys.ErrLockout) {
		log.Fatal("the new key does not work, so the old one was left: ", err)
	}
}
