package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/internal/errs"
)

// A Set is a set of hashes.
type Set map[plumbing.Hash]bool

// SetOf leaves out the zero hash.
func SetOf(hashes ...plumbing.Hash) Set {
	set := make(Set, len(hashes))
	for _, h := range hashes {
		set[h] = true
	}
	delete(set, plumbing.ZeroHash)
	return set
}

// ValuesOf returns the hashes that refs point at.
func ValuesOf(refs map[string]plumbing.Hash) Set {
	return SetOf(slices.Collect(maps.Values(refs))...)
}

// Sorted lists the set.
func (s Set) Sorted() []plumbing.Hash {
	return slices.SortedFunc(maps.Keys(s), func(a, b plumbing.Hash) int { return bytes.Compare(a[:], b[:]) })
}

// A MissingError names an object that should be there. It matches [fault.ErrIncomplete].
type MissingError struct{ Hash plumbing.Hash }

func (e *MissingError) Error() string {
	return "the server's reply lacks the object " + e.Hash.String()
}
func (e *MissingError) Unwrap() error { return fault.ErrIncomplete }

func objectError(hash plumbing.Hash, err error) error {
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		return &MissingError{hash}
	}
	return fmt.Errorf("object %s: %w", hash, err)
}

// Read returns the content of a commit, a tree or a tag. It may be shared.
func Read(from pack.Objects, hash plumbing.Hash, kind plumbing.ObjectType) ([]byte, error) {
	o, err := from.Open(hash)
	switch {
	case err != nil:
		return nil, objectError(hash, err)
	case o.Type != kind:
		return nil, fmt.Errorf("the object %s is a %s, and should be a %s", hash, o.Type, kind)
	case o.Size > pack.MaxStructure:
		return nil, errs.Newf(fault.ErrLimit, "the %s %s is larger than 128 MiB", kind, hash)
	}

	return o.Bytes()
}

// Encoded gives content to go-git.
func Encoded(kind plumbing.ObjectType, content []byte) *plumbing.MemoryObject {
	o := &plumbing.MemoryObject{}
	o.SetType(kind)
	_, _ = o.Write(content) // to memory
	return o
}

// cutHashField cuts a line "key HASH" off the start of text.
func cutHashField(text []byte, key string) (hash plumbing.Hash, rest []byte, ok bool) {
	end := len(key) + 40
	if len(text) <= end || string(text[:len(key)]) != key || text[end] != '\n' {
		return hash, text, false
	}
	hash = plumbing.NewHash(string(text[len(key):end]))
	return hash, text[end+1:], !hash.IsZero()
}

// A Commit is what a walk needs of one.
type Commit struct {
	Hash, Tree plumbing.Hash
	Parents    []plumbing.Hash
	time       int64
}

// ReadCommit reads only the first lines, which is several times faster than go-git.
func ReadCommit(from pack.Objects, hash plumbing.Hash) (Commit, error) {
	text, err := Read(from, hash, plumbing.CommitObject)
	if err != nil {
		return Commit{}, err
	}

	tree, text, ok := cutHashField(text, "tree ")
	if !ok {
		return Commit{}, fmt.Errorf("the commit %s names no tree", hash)
	}

	c := Commit{Hash: hash, Tree: tree}
	for {
		parent, rest, ok := cutHashField(text, "parent ")
		if !ok {
			break
		}
		c.Parents = append(c.Parents, parent)
		text = rest
	}

	c.time = commitTime(text)

	return c, nil
}

// commitTime returns zero for a malformed date, since it only orders a walk.
func commitTime(headers []byte) int64 {
	_, line, _ := bytes.Cut(headers, []byte("\ncommitter "))
	line, _, _ = bytes.Cut(line, []byte("\n"))
	date := bytes.TrimSpace(line[bytes.LastIndexByte(line, '>')+1:])

	digits, _, _ := bytes.Cut(date, []byte(" "))
	seconds, _ := strconv.ParseInt(string(digits), 10, 64)

	return seconds
}

// ReadBlob returns a file's content, which may be shared. It refuses one of more than limit bytes.
func ReadBlob(from pack.Objects, file Entry, limit int64) ([]byte, error) {
	o, err := from.Open(file.Hash)
	switch {
	case err != nil:
		return nil, objectError(file.Hash, err)
	case o.Type != plumbing.BlobObject:
		return nil, fmt.Errorf("the file %q is a %s", file.Name, o.Type)
	case o.Size > limit:
		return nil, errs.Newf(fault.ErrLimit, "the file %q is larger than %g MiB", file.Name, float64(limit)/(1<<20))
	}

	return o.Bytes()
}

// ReadStart returns at most the first n bytes of an object.
func ReadStart(from pack.Objects, hash plumbing.Hash, n int) ([]byte, error) {
	o, err := from.Open(hash)
	if err != nil {
		return nil, objectError(hash, err)
	}

	start := prefixWriter(make([]byte, 0, n))
	if err := o.Copy(&start); err != nil && !errors.Is(err, io.ErrShortBuffer) {
		return nil, err
	}

	return start, nil
}

// A prefixWriter fills its capacity, and then fails.
type prefixWriter []byte

func (w *prefixWriter) Write(p []byte) (int, error) {
	n := min(len(p), cap(*w)-len(*w))
	*w = append(*w, p[:n]...)
	if n < len(p) {
		return n, io.ErrShortBuffer
	}

	return n, nil
}

// Peel follows tags from hash. It returns what they come to, and the tags on the way.
func Peel(from pack.Objects, hash plumbing.Hash) (target plumbing.Hash, kind plumbing.ObjectType, tags []plumbing.Hash, err error) {
	for {
		o, err := from.Open(hash)
		if err != nil {
			return hash, kind, tags, objectError(hash, err)
		} else if o.Type != plumbing.TagObject {
			return hash, o.Type, tags, nil
		}

		text, err := Read(from, hash, plumbing.TagObject)
		if err != nil {
			return hash, kind, tags, err
		}

		next, _, ok := cutHashField(text, "object ")
		if !ok {
			return hash, kind, tags, fmt.Errorf("the tag %s names no object", hash)
		}

		tags = append(tags, hash)
		hash = next
	}
}

// NotACommit is the error for a ref that names a tree or a blob.
func NotACommit(hash plumbing.Hash) error {
	return errs.Newf(fault.ErrRefNotFound, "%s is not a commit", hash)
}
