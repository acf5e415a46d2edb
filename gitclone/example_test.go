package gitclone_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/sshx"
)

// exampleServer stands in for a Git host whose repository holds a README.
func exampleServer() (url string, login sshx.Config, stop func()) {
	s := newServer(gittest.Options{Brownout: true})
	return s.url, s.config.SSH, s.Close
}

func Example() {
	url, login, stop := exampleServer()
	defer stop()
	ctx := context.Background()

	remote, err := gitclone.Open(url, gitclone.Config{SSH: login})
	if err != nil {
		log.Fatal(err)
	}
	defer remote.Close()
	for range 2 {
		result, err := remote.Commit(ctx, gitclone.Change{
			Branch:  "main",
			Message: "Add the cluster",
			Author:  object.Signature{Name: "Bootstrap", Email: "ops@example.com"},
			Write:   map[string][]byte{"clusters/a/cluster.yaml": []byte("name: a\n")},
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("changed:", result.Changed)
	}

	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if _, err := remote.Clone(ctx, dir, gitclone.CloneOptions{Ref: "main", Depth: 1}); err != nil {
		log.Fatal(err)
	}
	content, _ := os.ReadFile(dir + "/clusters/a/cluster.yaml")
	fmt.Printf("%s", content)
	// Output:
	// changed: true
	// changed: false
	// name: a
}

// An edit never overwrites one that it has not seen.
func ExampleRemote_Edit() {
	url, login, stop := exampleServer()
	defer stop()
	ctx := context.Background()
	remote, err := gitclone.Open(url, gitclone.Config{SSH: login})
	if err != nil {
		log.Fatal(err)
	}
	defer remote.Close()

	_, err = remote.Edit(ctx, "main", []string{"README"}, func(now gitclone.Snapshot) (gitclone.Change, error) {
		return gitclone.Change{
			Message: "Add a line",
			Author:  object.Signature{Name: "Bootstrap", Email: "ops@example.com"},
			Write:   map[string][]byte{"README": append(now.Files["README"].Content, "world\n"...)},
		}, nil
	})
	if err != nil {
		log.Fatal(err)
	}
	now, err := remote.Read(ctx, "main", "README")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", now.Files["README"].Content)
	// Output:
	// hello
	// world
}

func ExampleNewAuth() {
	url, login, stop := exampleServer()
	defer stop()

	auth, err := gitclone.NewAuth(url, login)
	if err != nil {
		log.Fatal(err)
	}
	repo, err := git.Clone(memory.NewStorage(), nil, &git.CloneOptions{URL: url, Auth: auth})
	if err != nil {
		log.Fatal(err)
	}
	head, _ := repo.Head()
	fmt.Println(head.Name())
	// Output: refs/heads/main
}

// A release is tagged, and its changes are listed, without a clone.
func ExampleRemote_SetRef() {
	url, login, stop := exampleServer()
	defer stop()
	ctx := context.Background()

	remote, err := gitclone.Open(url, gitclone.Config{SSH: login})
	if err != nil {
		log.Fatal(err)
	}
	defer remote.Close()

	bot := object.Signature{Name: "Release bot", Email: "bot@example.com"}
	release, err := remote.SetRef(ctx, gitclone.RefChange{Name: "refs/tags/v1", Target: "main", Message: "Version 1", Tagger: bot})
	if err != nil {
		log.Fatal(err)
	}

	_, err = remote.Commit(ctx, gitclone.Change{Message: "Add an app", Author: bot, Write: map[string][]byte{"apps/web.yaml": nil}})
	if err != nil {
		log.Fatal(err)
	}

	commits, err := remote.Log(ctx, "main", gitclone.LogOptions{StopAt: release.Commit})
	if err != nil {
		log.Fatal(err)
	}
	differences, err := remote.Diff(ctx, "v1", "main")
	if err != nil {
		log.Fatal(err)
	}

	fmt.Print(commits[0].Message)
	fmt.Println(differences[0].Path)
	// Output:
	// Add an app
	// apps/web.yaml
}
