package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/transfer"
)

// A job is one run of the bootstrap.
type job struct {
	config
	// What the config's files hold.
	ssh           sshx.Config
	adminNetworks []netip.Prefix
	eyamlKey      *eyamlkeys.Key
	secret        []byte
	nodeKeys      *machineconfig.MachineConfig

	// What one step leaves for the next.
	host                *sshx.Client
	remote              *gitclone.Remote
	certificate         *eyamlkeys.Certificate
	hieradata, manifest []byte

	out     io.Writer
	log     *slog.Logger // nil without -v
	changed bool
}

func (j *job) run(ctx context.Context) (err error) {
	j.ssh.Logger = j.log
	if j.Git != nil {
		if j.remote, err = gitclone.Open(j.Git.URL, gitclone.Config{SSH: j.ssh, Logger: j.log}); err != nil {
			return err
		}
		defer j.remote.Close()
	}
	defer j.logOut()
	for _, step := range []struct {
		name   string
		wanted bool
		do     func(context.Context) (string, error)
	}{
		{"firewall", j.SecurityGroup != nil, j.openFirewall},
		{"login", j.Host != nil, j.logIn},
		{"secrets", j.Eyaml != nil, j.handOverSecrets},
		{"manifest", j.MachineConfig != nil, j.buildManifest},
		{"git", j.Git != nil, j.publish},
	} {
		if !step.wanted {
			continue
		}
		summary, err := step.do(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		j.say(step.name, summary)
	}
	for _, file := range [][]byte{j.hieradata, j.manifest} {
		if j.Git == nil && file != nil {
			fmt.Fprintf(j.out, "---\n%s", file)
		}
	}
	return nil
}

func (j *job) say(step, text string) { fmt.Fprintf(j.out, "%-9s %s\n", step, text) }

// did words a step's result, and remembers a change.
func (j *job) did(changed bool, yes, no string) string {
	if changed {
		j.changed = true
		return yes
	}
	return no
}

func (j *job) logIn(ctx context.Context) (_ string, err error) {
	c, route := j.ssh, ""
	if b := j.Host.Bastion; b != nil {
		c.User = b.User
		c.DialContext, route = sshx.Jump(b.Address, c), " through "+b.Address
	}
	if c.User = j.Host.User; j.Host.Wait {
		j.host, err = sshx.Wait(ctx, j.Host.Address, c, sshx.WaitOptions{Progress: func(err error) { j.say("waiting", err.Error()) }})
	} else {
		j.host, err = sshx.Dial(ctx, j.Host.Address, c)
	}
	if err != nil {
		return "", err
	}
	agreed := j.host.Negotiated()
	return fmt.Sprintf("%s@%s (user %s, host %s)%s", j.Host.User, j.Host.Address, agreed.Login.Algorithm, agreed.HostKeyAlgorithm, route), nil
}

func (j *job) logOut() {
	if j.host != nil {
		j.host.Close()
	}
}

const keyName, certificateName = "private_key.pkcs7.pem", "public_key.pkcs7.pem"

func (j *job) handOverSecrets(ctx context.Context) (summary string, err error) {
	if j.host != nil {
		if j.certificate, err = j.hostCertificate(ctx); err != nil {
			return "", err
		}
	}
	current, err := j.readHieradata(ctx)
	if err != nil {
		return "", err
	}
	changed, err := j.encrypt(current)
	if err != nil {
		return "", err
	}
	summary = fmt.Sprintf("%s %s for the certificate with %v", j.Eyaml.SecretName, j.did(changed, "encrypted", "already encrypted"), j.certificate.Identity())
	if j.host == nil {
		return summary, nil
	}
	report, err := transfer.Upload(ctx, j.host, []transfer.File{
		{Path: path.Join(j.Host.KeyDir, keyName), Mode: 0o600, Content: bytes.NewReader(j.eyamlKey.PrivateKeyPEM())},
		{Path: path.Join(j.Host.KeyDir, certificateName), Mode: 0o644, Content: bytes.NewReader(j.certificate.PEM())},
	}, transfer.Options{Sudo: j.Host.Sudo, Owner: j.Host.Owner, SkipUnchanged: true})
	return fmt.Sprintf("%s; key (0600) and certificate %s %s", summary, j.did(len(report.Changed) > 0, "uploaded to", "already in"), j.Host.KeyDir), err
}

// hostCertificate protects the secrets that the host can open today: it refuses
// to replace another key, and returns the host's certificate if that fits ours.
func (j *job) hostCertificate(ctx context.Context) (*eyamlkeys.Certificate, error) {
	var key, certificate bytes.Buffer
	for name, content := range map[string]io.Writer{keyName: &key, certificateName: &certificate} {
		_, err := transfer.Read(ctx, j.host, path.Join(j.Host.KeyDir, name), content, transfer.Options{Sudo: j.Host.Sudo})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if theirs, _ := eyamlkeys.ParseKey(key.Bytes()); key.Len() > 0 && !theirs.Matches(j.eyamlKey.Certificate()) {
		return nil, fmt.Errorf("the host has another key in %s, and its secrets would be lost with it; rotate them and move that key away", j.Host.KeyDir)
	}
	if theirs, _ := eyamlkeys.ParseCertificate(certificate.Bytes()); j.eyamlKey.Matches(theirs) {
		return theirs, nil
	}
	return nil, nil
}

// readHieradata returns what publish will edit, if there is any yet. Unlike Read,
// an edit that changes nothing sees what a missing branch will start with.
func (j *job) readHieradata(ctx context.Context) (current []byte, err error) {
	if j.remote != nil {
		_, err = j.remote.Edit(ctx, j.Git.Branch, []string{j.Eyaml.GitPath}, func(now gitclone.Snapshot) (gitclone.Change, error) {
			current = now.Files[j.Eyaml.GitPath].Content
			return gitclone.Change{}, nil
		})
	}
	return current, err
}

// encrypt sets the secret in the current hieradata.
func (j *job) encrypt(current []byte) (changed bool, err error) {
	// Older eyaml opens only values with its certificate's issuer and serial.
	inUse, _ := j.eyamlKey.CertificateForDocument(current)
	j.certificate = cmp.Or(j.certificate, inUse, j.eyamlKey.Certificate())
	j.hieradata, changed, err = eyamlkeys.SetSecret(current, j.Eyaml.SecretName, j.secret, eyamlkeys.SetOptions{To: j.certificate, Key: j.eyamlKey})
	return changed, err
}

func (j *job) buildManifest(context.Context) (_ string, err error) {
	var keys []string
	for _, key := range j.nodeKeys.Keys() {
		keys = append(keys, key.Fingerprint)
	}
	j.manifest, err = j.nodeKeys.YAML()
	return fmt.Sprintf("%s gives user core %s", j.nodeKeys.Name(), strings.Join(keys, ", ")), err
}

func (j *job) publish(ctx context.Context) (string, error) {
	result, err := j.remote.Edit(ctx, j.Git.Branch, slices.Collect(maps.Keys(j.files())), j.change)
	if err != nil {
		return "", err
	}

	dir, err := os.MkdirTemp("", "bootstrap-clone")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	if _, err := j.remote.Clone(ctx, dir, gitclone.CloneOptions{Ref: result.Commit.String(), Depth: 1}); err != nil {
		return "", err
	}
	for name, want := range j.files() {
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Equal(got, want) {
			return "", fmt.Errorf("the clone does not hold %s as it was committed", name)
		}
	}
	return fmt.Sprintf("%s %s %.10s, and a clone holds the same files", j.Git.Branch, j.did(result.Changed, "moved to", "stays at"), result.Commit), nil
}

func (j *job) change(now gitclone.Snapshot) (_ gitclone.Change, err error) {
	if j.Eyaml != nil {
		// Someone may have committed since the secrets were handed over.
		_, err = j.encrypt(now.Files[j.Eyaml.GitPath].Content)
	}
	author := object.Signature{Name: j.Git.AuthorName, Email: j.Git.AuthorEmail}
	return gitclone.Change{Message: "Bootstrap the cluster", Author: author, Write: j.files()}, err
}

func (j *job) files() map[string][]byte {
	files := map[string][]byte{}
	if j.Eyaml != nil {
		files[j.Eyaml.GitPath] = j.hieradata
	}
	if j.MachineConfig != nil {
		files[j.MachineConfig.GitPath] = j.manifest
	}
	return files
}
