package gitclone

import (
	"bytes"
	"context"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/gitclone/internal/sshsig"
	"github.com/latchkey/latchkey/gitclone/internal/store"
)

// A Revision is a commit, and how a name led to it.
type Revision struct {
	// Ref has no Name if the commit was asked for by its hash.
	Ref    Ref
	Commit Details
	// Tag is nil unless the ref is an annotated tag.
	Tag *Details
}

// Details are what a commit or an annotated tag says.
type Details struct {
	Hash plumbing.Hash
	// For a tag, Author and Committer are both the tagger.
	Author, Committer object.Signature
	Message           string
	// Signature is the armored SSH or PGP signature, or empty.
	Signature string
	// Signed is the object without its signature, byte for byte: what a signature covers.
	Signed []byte
}

// Describe returns the commit at ref, and its annotated tag if ref names one. The ref
// is as in [CloneOptions]. Where the server allows filters it fetches nothing else.
// It checks no signature: see [VerifySSH].
func (r *Remote) Describe(ctx context.Context, ref string) (Revision, error) {
	var result Revision
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		defer c.compactCache(ctx)

		upload := c.server.Upload(ctx)
		defer upload.Close()

		s, err := locate(upload, ref)
		if err != nil {
			return err
		}

		result, err = c.describe(ctx, s)

		return err
	})

	return result, err
}

func (c *client) describe(ctx context.Context, s source) (Revision, error) {
	objects, err := c.fetchCommitOnly(ctx, s)
	if err != nil {
		return Revision{}, err
	}

	ref := s.ref
	hash, kind, tags, err := store.Peel(objects, ref.Hash)
	if err != nil {
		return Revision{}, err
	}
	if kind != plumbing.CommitObject {
		return Revision{}, store.NotACommit(ref.Hash)
	}

	ref.Commit = hash

	commit, err := readDetails(objects, hash, plumbing.CommitObject)
	if err != nil {
		return Revision{}, err
	}
	if len(tags) == 0 {
		return Revision{Ref: ref, Commit: commit}, nil
	}

	tag, err := readDetails(objects, tags[0], plumbing.TagObject)
	if err != nil {
		return Revision{}, err
	}

	return Revision{Ref: ref, Commit: commit, Tag: &tag}, nil
}

// readDetails works on the object's own bytes, since decoding and encoding it again
// could change what was signed.
func readDetails(objects pack.Objects, hash plumbing.Hash, kind plumbing.ObjectType) (Details, error) {
	content, err := store.Read(objects, hash, kind)
	if err != nil {
		return Details{}, fmt.Errorf("reading the %s: %w", kind, err)
	}

	d := Details{Hash: hash}
	if kind == plumbing.TagObject {
		d.Signed, d.Signature = sshsig.SplitTag(content)
	} else {
		d.Signed, d.Signature = sshsig.SplitCommit(content)
	}

	headers, message, _ := bytes.Cut(d.Signed, []byte("\n\n"))
	d.Message = string(message)
	for line := range bytes.SplitSeq(headers, []byte("\n")) {
		switch key, value, _ := bytes.Cut(line, []byte(" ")); string(key) {
		case "author":
			d.Author.Decode(value)
		case "committer":
			d.Committer.Decode(value)
		case "tagger":
			d.Author.Decode(value)
			d.Committer = d.Author
		}
	}

	return d, nil
}
