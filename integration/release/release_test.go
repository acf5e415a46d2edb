// Package release_test holds today's library to what the first release promised.
package release_test

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/released"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/sshx"
	"golang.org/x/crypto/ssh"
)

const module = "github.com/latchkey/latchkey"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestItsExamplesBuildAgainstTodaysLibrary(t *testing.T) {
	old, today := released.Source(t, released.First)
	provider, programs := filepath.Join(old, "examples/terraform-provider"), t.TempDir()
	for _, name := range []string{"gitops", "ssh-why", "eyaml-rotate"} {
		must(0, os.Rename(filepath.Join(old, "examples", name), filepath.Join(programs, name)))
	}
	sshd.Run(t, "go", "-C", programs, "mod", "init", "example.org/old")
	for _, dir := range []string{programs, provider} {
		sshd.Run(t, "go", "-C", dir, "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+today)
		sshd.Run(t, "go", "-C", dir, "build", "-mod=mod", "-o", t.TempDir(), "./...")
	}
}

func TestWhatItStoredOpensWhole(t *testing.T) {
	old, _ := released.Source(t, released.First)
	must(0, os.CopyFS(filepath.Join(old, "store"), os.DirFS("testdata/store")))
	t.Chdir(t.TempDir())
	sshd.Run(t, "go", "-C", old, "build", "-o", must(filepath.Abs("store")), "./store")

	hostKey, _, err := sshx.GenerateKey(sshx.Ed25519)
	server := must(gittest.Start(gittest.Options{HostKeys: []ssh.Signer{must(hostKey, err)}}))
	defer server.Close()
	repo, front := server.Create("r"), httptest.NewServer(server)
	defer front.Close()
	repo.Write("main", "a", "1")
	repo.Write("main", "a", "2")
	sshd.Run(t, "./store", front.URL+"/r")
	read := func(name string) []byte { return must(os.ReadFile(name)) }

	key := must(eyamlkeys.ParseKey(read("eyaml.key")))
	_, changed, err := eyamlkeys.SetSecret(read("common.eyaml"), "db::password", []byte("secret"), eyamlkeys.SetOptions{Key: key})
	if changed || err != nil || !bytes.Equal(key.Certificate().PEM(), read("eyaml.crt")) {
		t.Errorf("the secret or the certificate would change: %v", err)
	}
	line := must(sshx.ParseSigner(read("ssh.key"), nil)).AuthorizedKey()
	manifest := must(machineconfig.Parse(read("manifest.yaml")))[0]
	if err := manifest.Validate(machineconfig.Options{}); err != nil || !bytes.Equal(must(must(machineconfig.SSHKeys(machineconfig.Worker, line)).YAML()), read("manifest.yaml")) {
		t.Errorf("the manifest would change: %v", err)
	}

	tip := repo.Write("main", "b", "3")
	remote := must(gitclone.Open(front.URL+"/r", gitclone.Config{}))
	defer remote.Close()
	for dir, depth := range map[string]int{"full": 0, "shallow": 1} {
		must(remote.Fetch(t.Context(), must(git.PlainOpen(dir)), gitclone.FetchOptions{Depth: depth}))
		got := sshd.Run(t, "git", "-C", dir, "rev-parse", "origin/main") + sshd.Run(t, "git", "-C", dir, "fsck", "--strict", "--no-dangling") + sshd.Run(t, "git", "-C", dir, "status", "--porcelain")
		if strings.TrimSpace(got) != fmt.Sprint(tip) {
			t.Errorf("%s: git says %s, want only %v", dir, got, tip)
		}
	}
}
