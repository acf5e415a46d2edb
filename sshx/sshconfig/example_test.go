//go:build unix

package sshconfig_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshconfig"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

// startWeb1 stands in for a host, and for an ssh whose settings call that host web1.
func startWeb1() (_ sshconfig.Options, stop func()) {
	host := must(sshxtest.Start(sshxtest.Options{}))
	dir := must(os.MkdirTemp("", "example"))
	write := func(name, content string) string {
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700))
		return filepath.Join(dir, name)
	}

	ip, port, _ := net.SplitHostPort(host.Addr)
	settings := sshx.Quote("printf", `%s\n`, "hostname "+ip, "port "+port, "user test", "identityagent none",
		"identityfile "+write("key", string(host.PrivateKey())), "userknownhostsfile "+write("known_hosts", string(host.KnownHosts())))
	return sshconfig.Options{Program: write("ssh", "#!/bin/sh\n"+settings)}, func() {
		host.Close()
		os.RemoveAll(dir)
	}
}

// This reaches what "ssh web1" reaches. In your program, the options can be sshconfig.Options{}.
func ExampleLoad() {
	options, stop := startWeb1()
	defer stop()

	ctx := context.Background()
	config, err := sshconfig.Load(ctx, "web1", options)
	if err != nil {
		log.Fatal(err)
	}
	client, err := sshx.Dial(ctx, "web1", config)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	fmt.Println("logged in as", config.User)
	// Output: logged in as test
}
