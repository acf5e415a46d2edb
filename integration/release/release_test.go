// Package release_test holds today's library to what earlier releases stored.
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

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/sshx"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Each archive holds what testdata/store wrote when it was built inside a release.
func TestWhatReleasesStoredOpensWhole(t *testing.T) {
	for _, version := range []string{"v1", "v2"} {
		t.Run(version, func(t *testing.T) { opensWhole(t, must(filepath.Abs("testdata/"+version+".tar.gz"))) })
	}
}

func opensWhole(t *testing.T, archive string) {
	t.Chdir(t.TempDir())
	sshd.Run(t, "tar", "--no-same-owner", "-xzf", archive)

	hostKey, _, err := sshx.GenerateKey(sshx.Ed25519)
	server := must(gittest.Start(gittest.Options{HostKeys: []ssh.Signer{must(hostKey, err)}}))
	defer server.Close()
	repo, front := server.Create("r"), httptest.NewServer(server)
	defer front.Close()
	sshd.Run(t, "git", "-C", "full", "push", front.URL+"/r", "main")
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
		sshd.Run(t, "git", "-C", dir, "remote", "set-url", "origin", front.URL+"/r")
		must(remote.Fetch(t.Context(), must(git.PlainOpen(dir)), gitclone.FetchOptions{Depth: depth}))
		got := sshd.Run(t, "git", "-C", dir, "rev-parse", "origin/main") + sshd.Run(t, "git", "-C", dir, "fsck", "--strict", "--no-dangling") + sshd.Run(t, "git", "-C", dir, "status", "--porcelain")
		if strings.TrimSpace(got) != fmt.Sprint(tip) {
			t.Errorf("%s: git says %s, want only %v", dir, got, tip)
		}
	}
}
