package sshx_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

// startHost stands in for a real host.
func startHost() *sshtest.Server {
	return must(sshtest.Start(sshtest.Options{
		HostKeys: []ssh.Signer{raw("ed25519")}, Authorized: []ssh.PublicKey{raw("rsa").PublicKey()},
		Exec: func(s *sshtest.Session) int { fmt.Fprint(s.Stdout, s.User); return 0 },
	}))
}

func ExampleDial() {
	node := startHost()
	defer node.Close()

	key, _ := os.ReadFile("testdata/keys/rsa")
	signer, err := sshx.ParseSigner(key, nil)
	if err != nil {
		log.Fatal(err)
	}
	hosts, err := sshx.ParseKnownHosts(node.KnownHosts())
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	client, err := sshx.Dial(ctx, node.Addr, sshx.Config{User: "core", Signers: []ssh.Signer{signer}, KnownHosts: hosts})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	user, err := client.Output(ctx, "whoami")
	fmt.Println(string(user), client.Negotiated().Login.Algorithm, err)
	// Output: core rsa-sha2-512 <nil>
}

func ExampleJump() {
	bastion := must(sshxtest.Start(sshxtest.Options{}))
	defer bastion.Close()
	viaBastion := sshx.Jump(bastion.Addr, bastion.Config())

	for range 3 {
		node := must(sshxtest.Start(sshxtest.Options{}))
		defer node.Close()

		config := node.Config()
		config.DialContext = viaBastion
		client, err := sshx.Dial(context.Background(), node.Addr, config)
		if err != nil {
			log.Fatal(err)
		}
		defer client.Close()
	}

	fmt.Println("logins to the bastion:", bastion.Logins())
	// Output: logins to the bastion: 1
}

func ExampleClient_Start() {
	host := must(sshxtest.Start(sshxtest.Options{Run: func(_ context.Context, c *sshxtest.Command) int {
		fmt.Fprintln(c.Stdout, "starting\nlistening")
		return 0
	}}))
	defer host.Close()
	client, err := sshx.Dial(context.Background(), host.Addr, host.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	process, err := client.Start(context.Background(), sshx.Command{Line: "journalctl -u agent", Sudo: true})
	if err != nil {
		log.Fatal(err)
	}
	for lines := bufio.NewScanner(process.StdoutPipe()); lines.Scan(); {
		fmt.Println("agent:", lines.Text())
	}
	fmt.Println(process.Wait())
	// Output:
	// agent: starting
	// agent: listening
	// <nil>
}

// Agent forwarding lets a command on the host use our keys, to clone a private
// repository for instance. The host's root can use them too while the client is open.
func ExampleClient_SSH() {
	host := must(sshxtest.Start(sshxtest.Options{}))
	defer host.Close()
	client, err := sshx.Dial(context.Background(), host.Addr, host.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	keys := agent.NewKeyring() // or agent.NewClient, on a connection to $SSH_AUTH_SOCK
	if err := agent.ForwardToAgent(client.SSH(), keys); err != nil {
		log.Fatal(err)
	}
	session, err := client.SSH().NewSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	if err := agent.RequestAgentForwarding(session); err != nil {
		fmt.Println("this host forwards no agent")
		return
	}
	fmt.Println(session.Run("git clone git@git.example.org:cluster.git"))
	// Output: this host forwards no agent
}

func ExampleCommand_WithEnv() {
	host := must(sshxtest.Start(sshxtest.Options{Run: func(_ context.Context, c *sshxtest.Command) int {
		fmt.Println(c.Line, c.Sudo, c.Env)
		return 0
	}}))
	defer host.Close()
	client, err := sshx.Dial(context.Background(), host.Addr, host.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	join := sshx.Command{Line: "/opt/agent/join", Sudo: true}.WithEnv(map[string]string{"TOKEN": "it's $ecret"})
	if err := client.Run(context.Background(), join); err != nil {
		log.Fatal(err)
	}
	// Output: /opt/agent/join true map[TOKEN:it's $ecret]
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
