package sshx_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

// startHost stands in for a real host.
func startHost() *sshtest.Server {
	return must(sshtest.Start(sshtest.Options{
		HostKeys: []ssh.Signer{raw("ed25519")}, Authorized: []ssh.PublicKey{raw("rsa").PublicKey()}, Forward: true,
		Exec: func(s *sshtest.Session) int { fmt.Fprint(s.Stdout, s.User); return 0 },
	}))
}

func ExampleDial() {
	ctx, gateway, node := context.Background(), startHost(), startHost()
	defer gateway.Close()
	defer node.Close()

	key, _ := os.ReadFile("testdata/keys/rsa")
	signer, err := sshx.ParseSigner(key, nil)
	if err != nil {
		log.Fatal(err)
	}
	hosts, err := sshx.ParseKnownHosts(append(gateway.KnownHosts(), node.KnownHosts()...))
	if err != nil {
		log.Fatal(err)
	}
	config := sshx.Config{User: "core", Signers: []ssh.Signer{signer}, KnownHosts: hosts}
	bastion, err := sshx.Dial(ctx, gateway.Addr, config)
	if err != nil {
		log.Fatal(err)
	}
	defer bastion.Close()

	config.DialContext = bastion.DialContext
	client, err := sshx.Dial(ctx, node.Addr, config)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	user, err := client.Output(ctx, "whoami")
	fmt.Println(string(user), client.Negotiated().Login.Algorithm, err)
	// Output: core rsa-sha2-512 <nil>
}

func ExampleParseSigner() {
	key, _ := os.ReadFile("testdata/keys/rsa.pkcs8.locked")
	_, err := sshx.ParseSigner(key, nil)
	fmt.Println(errors.Is(err, sshx.ErrPassphrase))
	_, err = sshx.ParseSigner([]byte("~/.ssh/id_rsa"), nil)
	fmt.Println(err)
	// Output:
	// true
	// sshx: this looks like a file's path; read the file and pass its contents
}

func ExampleQuote() {
	fmt.Println(sshx.Quote("rm", "--", "it's $HOME"))
	// Output: 'rm' '--' 'it'\''s $HOME'
}
