package transfer_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshxtest"
	"github.com/latchkey/latchkey/sshx/transfer"
)

// dialExampleHost stands in for a real host.
func dialExampleHost() (*sshxtest.Server, *sshx.Client) {
	host, err := sshxtest.Start(sshxtest.Options{Files: map[string]sshxtest.File{
		"/etc/hosts": {Content: []byte("127.0.0.1 localhost\n"), Mode: 0o644, Owner: "root:root"},
	}})
	if err != nil {
		log.Fatal(err)
	}

	client, err := sshx.Dial(context.Background(), host.Addr, host.Config())
	if err != nil {
		log.Fatal(err)
	}
	return host, client
}

func ExampleUpload() {
	host, client := dialExampleHost()
	defer host.Close()
	defer client.Close()

	files := []transfer.File{{Path: "keys/private.pem", Mode: 0o600, Content: strings.NewReader("secret")}}
	for range 2 {
		report, err := transfer.Upload(context.Background(), client, files, transfer.Options{SkipUnchanged: true})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("changed:", report.Changed)
	}
	// Output:
	// changed: [keys/private.pem]
	// changed: []
}

func ExampleEdit() {
	host, client := dialExampleHost()
	defer host.Close()
	defer client.Close()

	line := []byte("192.0.2.7 registry\n")
	addLine := func(old []byte) ([]byte, error) {
		if bytes.Contains(old, line) {
			return old, nil
		}
		return append(old, line...), nil
	}

	for range 2 {
		changed, err := transfer.Edit(context.Background(), client, "/etc/hosts", transfer.Options{Sudo: true}, addLine)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("changed:", changed)
	}
	// Output:
	// changed: true
	// changed: false
}

func ExampleStat() {
	host, client := dialExampleHost()
	defer host.Close()
	defer client.Close()

	infos, err := transfer.Stat(context.Background(), client, []string{"/etc/hosts", "/etc/absent"}, transfer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for path, info := range infos {
		fmt.Println(path, info.Mode, info.Owner, info.Size)
	}
	// Output: /etc/hosts -rw-r--r-- root:root 20
}
