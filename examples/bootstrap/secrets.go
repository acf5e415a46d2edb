package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/sshx/transfer"
)

const (
	keyName         = "private_key.pkcs7.pem"
	certificateName = "public_key.pkcs7.pem"
)

// checkKey refuses a key that opens none of the secrets in Git.
func (j *job) checkKey(context.Context) (string, error) {
	hieradata := j.planned.Files[j.Eyaml.GitPath].Content
	_, _, err := eyamlkeys.SetSecret(hieradata, j.Eyaml.SecretName, j.secret, eyamlkeys.SetOptions{Key: j.eyamlKey})

	return "", err
}

// inspectKeys protects the secrets that the host can open today. It refuses to
// replace another key, and keeps the host's certificate if that fits ours.
func (j *job) inspectKeys(ctx context.Context, h *host) error {
	if j.Eyaml == nil {
		return nil
	}

	key, err := h.readKeyFile(ctx, keyName)
	if err != nil {
		return err
	}
	if theirs, _ := eyamlkeys.ParseKey(key); len(key) > 0 && !theirs.Matches(j.eyamlKey.Certificate()) {
		return fmt.Errorf("the host has another key in %s, and its secrets would be lost with it; rotate them and move that key away", h.KeyDir)
	}

	certificate, err := h.readKeyFile(ctx, certificateName)
	if theirs, _ := eyamlkeys.ParseCertificate(certificate); j.eyamlKey.Matches(theirs) {
		h.certificate = theirs
	}

	return err
}

// readKeyFile returns nothing if the file is absent.
func (h *host) readKeyFile(ctx context.Context, name string) ([]byte, error) {
	var content bytes.Buffer
	_, err := transfer.Read(ctx, h.client, path.Join(h.KeyDir, name), &content, transfer.Options{Sudo: h.Sudo})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}

	return content.Bytes(), err
}

// chooseCertificate takes the hosts' own, or else the one that the secrets in Git
// name. Older eyaml opens only values with its certificate's issuer and serial.
func (j *job) chooseCertificate() error {
	if j.Eyaml == nil {
		return nil
	}

	var onHosts *eyamlkeys.Certificate
	for _, h := range j.hosts {
		onHosts = cmp.Or(onHosts, h.certificate)
		if h.certificate != nil && h.certificate.Identity() != onHosts.Identity() {
			return fmt.Errorf("%s has a certificate with %v, and another host one with %v; give them the same", h.Address, h.certificate.Identity(), onHosts.Identity())
		}
	}

	inGit, _ := j.eyamlKey.CertificateForDocument(j.planned.Files[j.Eyaml.GitPath].Content) // it may have no secrets yet
	j.certificate = cmp.Or(onHosts, inGit, j.eyamlKey.Certificate())

	return nil
}

type keyFile struct {
	content []byte
	mode    fs.FileMode
}

func (j *job) keyFiles(h *host) map[string]keyFile {
	return map[string]keyFile{
		path.Join(h.KeyDir, keyName):         {j.eyamlKey.PrivateKeyPEM(), 0o600},
		path.Join(h.KeyDir, certificateName): {cmp.Or(h.certificate, j.certificate).PEM(), 0o644},
	}
}

func (j *job) planUploads(ctx context.Context, h *host) ([]string, error) {
	if j.Eyaml == nil {
		return nil, nil
	}

	files := j.keyFiles(h)
	paths := slices.Sorted(maps.Keys(files))
	found, err := transfer.Stat(ctx, h.client, paths, transfer.Options{Sudo: h.Sudo})
	if err != nil {
		return nil, err
	}

	var lines []string
	for _, name := range paths {
		have, exists := found[name]
		want := files[name]

		switch {
		case !exists:
			lines = append(lines, fmt.Sprintf("+ %s: %s", h.Address, name))
		case !have.Mode.IsRegular():
			return nil, fmt.Errorf("%s on %s is a link or a folder, and would not be replaced", name, h.Address)
		case have.SHA256 != sha256.Sum256(want.content) || have.Mode != want.mode || !have.Owner.Matches(h.Owner):
			lines = append(lines, fmt.Sprintf("~ %s: %s", h.Address, name))
		}
	}

	return lines, nil
}

func (j *job) handOverSecrets(ctx context.Context) (string, error) {
	// A host that the plan could not reach may have brought its certificate.
	if err := j.chooseCertificate(); err != nil {
		return "", err
	}

	hieradata, changed, err := j.encrypt(j.planned.Files[j.Eyaml.GitPath].Content)
	if err != nil {
		return "", err
	}

	j.files[j.hieradataPath()] = hieradata
	parts := []string{fmt.Sprintf("%s %s for the certificate with %v", j.Eyaml.SecretName, j.did(changed, "encrypted", "already encrypted"), j.certificate.Identity())}

	for _, h := range j.hosts {
		var files []transfer.File
		for name, file := range j.keyFiles(h) {
			files = append(files, transfer.File{Path: name, Mode: file.mode, Content: bytes.NewReader(file.content)})
		}

		report, err := transfer.Upload(ctx, h.client, files, transfer.Options{Sudo: h.Sudo, Owner: h.Owner, SkipUnchanged: true})
		if err != nil {
			return "", err
		}

		parts = append(parts, fmt.Sprintf("key (0600) and certificate %s %s on %s", j.did(len(report.Changed) > 0, "uploaded to", "already in"), h.KeyDir, h.Address))
	}

	return strings.Join(parts, "\n          "), nil
}

func (j *job) encrypt(hieradata []byte) (updated []byte, changed bool, err error) {
	return eyamlkeys.SetSecret(hieradata, j.Eyaml.SecretName, j.secret, eyamlkeys.SetOptions{To: j.certificate, Key: j.eyamlKey})
}

// replacedSecret returns the encrypted value of another secret that encrypt would
// take out of the hieradata, if there is one.
func (j *job) replacedSecret(hieradata []byte) (string, error) {
	updated, _, err := j.encrypt(hieradata)
	if err != nil {
		return "", err
	}

	before, beforeErr := eyamlkeys.Tokens(hieradata)
	after, afterErr := eyamlkeys.Tokens(updated)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return "", err
	}

	kept := map[string]bool{}
	for _, token := range after {
		kept[token.Value] = true
	}

	for _, token := range before {
		if kept[token.Value] {
			continue
		}
		if plaintext, _ := j.eyamlKey.Decrypt(token.Value); !bytes.Equal(plaintext, j.secret) {
			return token.Value, nil
		}
	}

	return "", nil
}
