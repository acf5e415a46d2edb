package flux

import (
	"errors"
	"io"
	"strings"

	"github.com/fluxcd/pkg/git"
	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
)

// describe reports what was checked out. It reads the clone, since on the server
// the ref may have moved on.
func describe(repo *gogit.Repository, t target) (*git.Commit, error) {
	head, err := repo.Head()
	if err != nil {
		return nil, err
	}

	c, err := repo.CommitObject(head.Hash())
	if err != nil {
		return nil, err
	}

	commit := &git.Commit{
		Hash: git.Hash(c.Hash.String()), Reference: t.reference, Message: c.Message, Signature: c.PGPSignature,
		Author: git.Signature(c.Author), Committer: git.Signature(c.Committer),
	}
	commit.Encoded, err = encode(c.EncodeWithoutSignature)
	if err != nil {
		return nil, err
	}

	if name, isTag := strings.CutPrefix(t.ref, "refs/tags/"); isTag {
		commit.ReferencingTag, err = describeTag(repo, name)
		if err != nil {
			return nil, err
		}
	} else if name, isTag := strings.CutPrefix(t.reference, "refs/tags/"); isTag {
		commit.ReferencingTag = &git.Tag{Name: name} // Flux only names a tag that is given beside a commit
	}

	return commit, nil
}

func describeTag(repo *gogit.Repository, name string) (*git.Tag, error) {
	ref, err := repo.Tag(name)
	if err != nil {
		return nil, err
	}

	t, err := repo.TagObject(ref.Hash())
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		return &git.Tag{Name: name}, nil // it is not annotated
	} else if err != nil {
		return nil, err
	}

	tag := &git.Tag{Hash: git.Hash(t.Hash.String()), Name: t.Name, Author: git.Signature(t.Tagger), Message: t.Message, Signature: t.PGPSignature}
	tag.Encoded, err = encode(t.EncodeWithoutSignature)
	return tag, err
}

func encode(write func(plumbing.EncodedObject) error) ([]byte, error) {
	var o plumbing.MemoryObject
	if err := write(&o); err != nil {
		return nil, err
	}

	r, err := o.Reader()
	if err != nil {
		return nil, err
	}

	return io.ReadAll(r)
}
