package gitclonetest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/gitclone/gitclonetest"
)

// addHost is the code under test.
func addHost(ctx context.Context, url string, c gitclone.Config, host string) error {
	remote, err := gitclone.Open(url, c)
	if err != nil {
		return err
	}
	defer remote.Close()
	_, err = remote.Edit(ctx, "main", []string{"hosts"}, func(s gitclone.Snapshot) (gitclone.Change, error) {
		return gitclone.Change{
			Message: "Add " + host,
			Author:  object.Signature{Name: "Bot", Email: "bot@example.com"},
			Write:   map[string][]byte{"hosts": fmt.Appendln(s.Files["hosts"].Content, host)},
		}, nil
	})
	return err
}

func Example() {
	server, err := gitclonetest.Start(gitclonetest.Options{Files: map[string][]byte{"hosts": []byte("a\n")}})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	// Someone adds b while our push is under way.
	if err := server.Rival("main", map[string][]byte{"hosts": []byte("a\nb\n")}); err != nil {
		log.Fatal(err)
	}
	if err := addHost(context.Background(), server.URL, server.Config(), "c"); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q after %d pushes\n", server.Files("main")["hosts"], len(server.Pushes()))
	// Output: "a\nb\nc\n" after 2 pushes
}
