package draft

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// sign returns the armored signature of the object that encode writes.
func sign(encode func(plumbing.EncodedObject) error, signer func(io.Reader) ([]byte, error)) (string, error) {
	var unsigned plumbing.MemoryObject
	if err := encode(&unsigned); err != nil {
		return "", err
	}

	content, err := unsigned.Reader()
	if err != nil {
		return "", err
	}

	armored, err := signer(content)
	if err != nil {
		return "", err
	}
	if len(bytes.TrimSpace(armored)) == 0 || bytes.Contains(armored, []byte{0}) {
		return "", errors.New("the signature is empty or not armored")
	}

	return string(armored), nil
}

// A Tag is an annotated tag of a commit.
type Tag struct {
	Name    string
	Commit  plumbing.Hash
	Tagger  object.Signature
	Message string
	Sign    func(tag io.Reader) ([]byte, error)
}

// AddTag adds a tag object, and returns its hash.
func (d *Draft) AddTag(t Tag) (plumbing.Hash, error) {
	tag := &object.Tag{Name: t.Name, Tagger: t.Tagger, Message: t.Message, Target: t.Commit, TargetType: plumbing.CommitObject}

	if t.Sign != nil {
		signature, err := sign(tag.Encode, t.Sign)
		if err != nil {
			return plumbing.ZeroHash, fmt.Errorf("signing the tag: %w", err)
		}
		tag.PGPSignature = strings.TrimSuffix(signature, "\n") + "\n"
	}

	return d.add(tag.Encode)
}
