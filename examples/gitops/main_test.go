package main

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A cluster is one run of the program, whose lines arrive on a channel.
type cluster chan string

func (c cluster) Write(p []byte) (int, error) {
	select {
	case c <- string(p):
	default:
	}
	return len(p), nil
}

func (c cluster) await(t *testing.T, text string) {
	t.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case line := <-c:
			if strings.Contains(line, text) {
				return
			}
			t.Log(line)
		case <-timeout:
			t.Fatalf("never printed: %s", text)
		}
	}
}

func TestClustersBootstrapOntoOneBranch(t *testing.T) {
	var deployKeys sync.Map
	hostKey := must(ssh.NewSignerFromKey(must(rsa.GenerateKey(rand.Reader, 2048))))
	server := must(gittest.Start(gittest.Options{
		HostKeys: []ssh.Signer{hostKey}, Brownout: true, RequireMultiACK: true, OneCommand: true,
		Configure: func(c *ssh.ServerConfig) {
			c.PublicKeyCallback = func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
				if _, ok := deployKeys.Load(strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))); !ok {
					return nil, errors.New("unknown key")
				}
				return &ssh.Permissions{}, nil
			}
		},
	}))
	defer server.Close()
	repo := server.Create("fleet")
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	// The user is told what is missing: first the fingerprint, then the deploy key.
	o := options{url: server.URL("fleet"), branch: "main", cluster: "c0", keyFile: filepath.Join(t.TempDir(), "key"), interval: 50 * time.Millisecond}
	lastWords := func(err error, separator string) string {
		return err.Error()[strings.LastIndex(err.Error(), separator)+1:]
	}
	if o.fingerprint = lastWords(run(ctx, o, io.Discard, io.Discard), " "); o.fingerprint != ssh.FingerprintSHA256(hostKey.PublicKey()) {
		t.Fatalf("the scan ends in %q", o.fingerprint)
	}
	err := run(ctx, o, io.Discard, io.Discard)
	if !errors.Is(err, gitclone.ErrAuth) {
		t.Fatalf("before the key is added: %v", err)
	}
	deployKeys.Store(lastWords(err, "\n"), true)

	start := func(name string) cluster {
		c, o := make(cluster, 100), o
		o.cluster = name
		running.Go(func() { fmt.Fprintln(c, run(ctx, o, c, c)) })
		return c
	}
	var clusters []cluster
	for i := range 5 {
		clusters = append(clusters, start(fmt.Sprint("c", i)))
	}
	for i, c := range clusters {
		c.await(t, "new commit: true")
		c.await(t, fmt.Sprintf(`applying ["clusters/c%d/sync.yaml"]`, i))
	}
	o.verbose, o.checkout = true, t.TempDir()
	again := start("c0")
	for _, text := range []string{"committing clusters/c0/", "level=DEBUG", "new commit: false", "Counting objects", "checked out clusters"} {
		again.await(t, text)
	}
	if got := must(filepath.Glob(o.checkout + "/clusters/*/*")); len(got) != 1 {
		t.Errorf("checked out %v, want only the cluster's file", got)
	}
	if files, commits := len(repo.Files("main")), len(repo.Log("main")); files != 5 || commits != 5 {
		t.Errorf("%d files in %d commits, want 5 of each", files, commits)
	}
	tip := repo.Write("main", "clusters/c3/app.yaml", "replicas: 2\n")
	clusters[3].await(t, `applying ["clusters/c3/app.yaml" "clusters/c3/sync.yaml"] at `+tip.String())
}
