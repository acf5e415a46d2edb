// Package sshsig makes and checks Git's SSH signatures. The layout is that of
// OpenSSH's PROTOCOL.sshsig.
package sshsig

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/pem"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	"golang.org/x/crypto/ssh"
)

const (
	magic     = "SSHSIG"
	armor     = "SSH SIGNATURE"
	namespace = "git"
)

type envelope struct {
	Version                   uint32
	Key                       []byte
	Namespace, Reserved, Hash string
	Signature                 []byte
}

// signedBytes returns what the key signs for content.
func (e envelope) signedBytes(content io.Reader) ([]byte, error) {
	newHash := map[string]func() hash.Hash{"sha256": sha256.New, "sha512": sha512.New}[e.Hash]
	if newHash == nil {
		return nil, fmt.Errorf("the signature uses the hash %.20q, and not SHA-2", e.Hash)
	}

	digest := newHash()
	_, err := io.Copy(digest, content)
	return append([]byte(magic), ssh.Marshal(struct {
		Namespace, Reserved, Hash string
		Digest                    []byte
	}{e.Namespace, "", e.Hash, digest.Sum(nil)})...), err
}

// Sign returns the armored signature of content.
func Sign(signer ssh.Signer, content io.Reader) ([]byte, error) {
	e := envelope{Version: 1, Key: signer.PublicKey().Marshal(), Namespace: namespace, Hash: "sha512"}
	data, err := e.signedBytes(content)
	if err != nil {
		return nil, err
	}

	signature, err := signer.Sign(rand.Reader, data)
	if err != nil {
		return nil, err
	}

	e.Signature = ssh.Marshal(signature)
	return pem.EncodeToMemory(&pem.Block{Type: armor, Bytes: append([]byte(magic), ssh.Marshal(e)...)}), nil
}

// ErrSHA1 means that the signature was made with SHA-1.
var ErrSHA1 = errors.New("the signature uses SHA-1")

// Verify returns the key that made a good signature of content, whoever holds it.
func Verify(content []byte, armored string) (ssh.PublicKey, error) {
	block, _ := pem.Decode([]byte(armored))
	switch {
	case strings.TrimSpace(armored) == "":
		return nil, errors.New("there is no signature")
	case strings.Contains(armored, "-----BEGIN PGP"):
		return nil, errors.New("the signature is PGP's, and not an SSH key's")
	case block == nil || block.Type != armor:
		return nil, errors.New("the signature is not an armored SSH signature")
	}

	var e envelope
	var signature ssh.Signature
	blob, ok := bytes.CutPrefix(block.Bytes, []byte(magic))
	if !ok || ssh.Unmarshal(blob, &e) != nil || e.Version != 1 || ssh.Unmarshal(e.Signature, &signature) != nil {
		return nil, errors.New("the signature is malformed")
	}

	key, err := ssh.ParsePublicKey(e.Key)
	switch {
	case err != nil:
		return nil, errors.New("the signature's key is malformed")
	case e.Namespace != namespace:
		return nil, fmt.Errorf("the signature was made for %.40q, and not for Git", e.Namespace)
	case signature.Format == ssh.KeyAlgoRSA || signature.Format == "ssh-dss":
		return nil, ErrSHA1
	case len(signature.Rest) > 0 && !strings.HasPrefix(signature.Format, "sk-"):
		return nil, errors.New("the signature is malformed")
	}

	data, err := e.signedBytes(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	if verify(key, data, &signature) != nil {
		return nil, errors.New("the signature does not match what was signed")
	}

	return key, nil
}
