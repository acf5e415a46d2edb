package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/latchkey/latchkey/gitclone/gitclonetest"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster/clustertest"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *sshx.Signer {
	signer, _, err := sshx.GenerateKey(sshx.Ed25519)
	return must(signer, err)
}

// A site has the old key in a repository and on a cluster. Hosts need a real sshd,
// and are tested in integration/authorizedkeys.
type site struct {
	*job
	old, fresh *sshx.Signer
	git        *gitclonetest.Server
	openshift  *clustertest.Server
	logins     map[string]sshx.Config
}

func newSite(t *testing.T) *site {
	s := &site{old: newKey(), fresh: newKey()}
	worker := must(machineconfig.SSHKeys(machineconfig.Worker, s.old.AuthorizedKey()))
	master := must(machineconfig.SSHKeys(machineconfig.Master, s.old.AuthorizedKey()))

	s.git = must(gitclonetest.Start(gitclonetest.Options{Files: map[string][]byte{"worker.yaml": must(worker.YAML()), "README": []byte("hello")}}))
	t.Cleanup(s.git.Close)
	s.openshift = must(clustertest.Start(clustertest.Options{Configs: []*machineconfig.MachineConfig{worker, master}}))
	t.Cleanup(s.openshift.Close)

	gitHost, _ := sshHost(s.git.URL)
	s.logins = map[string]sshx.Config{gitHost: s.git.Config().SSH}
	s.job = &job{progress: io.Discard, options: options{
		remove: []string{s.old.AuthorizedKey()}, add: []string{s.fresh.AuthorizedKey()}, apply: true, parallel: 2,
		repository: s.git.URL, author: "Admin <admin@example.com>", cluster: s.openshift.URL,
		timeout: time.Minute, rolloutTimeout: time.Minute, interval: time.Millisecond,
	}}
	s.login = func(_ context.Context, host string) (sshx.Config, error) {
		if c, ok := s.logins[host]; ok {
			return c, nil
		}
		return sshx.Config{}, errors.New("no route to host")
	}

	return s
}

func (s *site) expect(t *testing.T, wantErr string, wantOutput ...string) {
	t.Helper()
	var out strings.Builder
	err := s.run(t.Context(), &out)
	if (err == nil) != (wantErr == "") || err != nil && !strings.Contains(err.Error(), wantErr) {
		t.Errorf("got the error %v, want %q, after:\n%s", err, wantErr, &out)
	}

	for _, want := range wantOutput {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("%q is missing from:\n%s", want, &out)
		}
	}
}

func (s *site) expectKey(t *testing.T, key *sshx.Signer, inGit, onNodes bool) {
	t.Helper()
	if got := strings.Contains(string(s.git.Files("main")["worker.yaml"]), key.AuthorizedKey()); got != inGit {
		t.Errorf("in Git: %v, want %v", got, inGit)
	}
	for _, pool := range []string{"worker", "master"} {
		if got := strings.Contains(string(must(s.openshift.Running(pool).YAML())), key.AuthorizedKey()); got != onNodes {
			t.Errorf("on the %s nodes: %v, want %v", pool, got, onNodes)
		}
	}
}

func TestPlanApplyAndRerun(t *testing.T) {
	s := newSite(t)
	s.apply = false
	s.expect(t, "", `repository ~ "worker.yaml" cluster ~ MachineConfig`, "Nothing was changed")
	s.expectKey(t, s.old, true, true)
	s.expectKey(t, s.fresh, false, false)

	s.apply = true
	s.expect(t, "", "repository done", "cluster done", "no node's sshd was asked")
	s.expectKey(t, s.old, false, false)
	s.expectKey(t, s.fresh, true, true)

	s.expect(t, "", "repository no changes cluster no changes", "repository done", "cluster done")
	if commits := len(s.git.Log("main")); commits != 2 {
		t.Errorf("there are %d commits", commits)
	}
}

func TestAPlaceThatFailsDoesNotStopTheOthers(t *testing.T) {
	s := newSite(t)
	s.hosts = []string{"gone"}
	must(s.git.Commit("main", map[string][]byte{"notes.txt": []byte(s.old.AuthorizedKey())}))

	s.expect(t, "2 of 3 places not done: gone, repository", "gone NOT DONE error: no route to host", "notes.txt", "cluster done")
	s.expectKey(t, s.old, true, false)
}

func TestAMistypedBranchIsNotCreated(t *testing.T) {
	s := newSite(t)
	s.branch = "mian"
	s.expect(t, "not done: repository")
	if !s.git.Head("mian").IsZero() {
		t.Error("the branch was created")
	}
}

func TestNodesAreAsked(t *testing.T) {
	addNode := func(s *site, keys ...*sshx.Signer) {
		var o sshxtest.Options
		for _, key := range keys {
			o.Authorized = append(o.Authorized, key.PublicKey())
		}
		node := must(sshxtest.Start(o))
		t.Cleanup(node.Close)
		s.nodes = []string{node.Addr}
		s.logins[node.Addr] = node.Config()
	}

	s := newSite(t)
	addNode(s, s.old)
	s.expect(t, "not done: cluster", "a new key is not accepted, so nothing was removed")
	s.expectKey(t, s.old, false, true)

	addNode(s, s.old, s.fresh)
	s.expect(t, "not done: cluster", "a removed key is still accepted")

	addNode(s, s.fresh)
	s.expect(t, "", "accepts the new keys", "refuses the removed keys")
}

func TestFlags(t *testing.T) {
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "file")
		must(0, os.WriteFile(path, []byte(content), 0o600))
		return path
	}

	o, err := parseFlags([]string{"-remove", "SHA256:abc", "-hosts", file("\ufeffa\r\n\r\n# old\r\n b "), "c"}, io.Discard)
	if err != nil || !slices.Equal(o.hosts, []string{"a", "b", "c"}) || o.apply {
		t.Errorf("got %+v, %v", o, err)
	}

	for want, args := range map[string][]string{
		"give -remove":          {"a"},
		"give hosts":            {"-remove", "SHA256:abc"},
		"is empty":              {"-remove", "SHA256:abc", "-hosts", file("# none\n")},
		"is a private key":      {"-remove", file("-----BEGIN OPENSSH PRIVATE KEY-----\n"), "a"},
		"must come before":      {"-remove", "SHA256:abc", "a", "-sudo"},
		"-node needs -cluster":  {"-remove", "SHA256:abc", "-node", "n", "a"},
		"-parallel must be at ": {"-remove", "SHA256:abc", "-parallel", "0", "a"},
	} {
		if _, err := parseFlags(args, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}
