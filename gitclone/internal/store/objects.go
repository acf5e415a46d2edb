package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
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

// Sorted lists the set.
func (s Set) Sorted() []plumbing.Hash {
	return slices.SortedFunc(maps.Keys(s), func(a, b plumbing.Hash) int { return bytes.Compare(a[:], b[:]) })
}

// layers looks for an object in each of its parts in turn.
type layers []pack.Objects

func (l layers) Has(hash plumbing.Hash) bool {
	return slices.ContainsFunc(l, func(part pack.Objects) bool { return part.Has(hash) })
}

func (l layers) Open(hash plumbing.Hash) (pack.Object, error) {
	for _, part := range l {
		if o, err := part.Open(hash); !errors.Is(err, plumbing.ErrObjectNotFound) {
			return o, err
		}
	}
	return pack.Object{}, plumbing.ErrObjectNotFound
}

// A MissingError names an object that should be there. It matches [fault.ErrIncomplete].
type MissingError struct{ Hash plumbing.Hash }

func (e *MissingError) Error() string {
	return "the server's reply lacks the object " + e.Hash.String()
}
func (e *MissingError) Unwrap() error { return fault.ErrIncomplete }

func missing(hash plumbing.Hash, err error) error {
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
		return nil, missing(hash, err)
	case o.Type != kind:
		return nil, fmt.Errorf("the object %s is a %s, and should be a %s", hash, o.Type, kind)
	case o.Size > pack.MaxStructure:
		return nil, fault.Because(fault.ErrLimit, "the %s %s is larger than 128 MiB", kind, hash)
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

// hashField cuts a line "key HASH" off the start of text.
func hashField(text []byte, key string) (hash plumbing.Hash, rest []byte, ok bool) {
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
	c, ok := Commit{Hash: hash}, false
	if c.Tree, text, ok = hashField(text, "tree "); !ok {
		return Commit{}, fmt.Errorf("the commit %s names no tree", hash)
	}
	for {
		var parent plumbing.Hash
		if parent, text, ok = hashField(text, "parent "); !ok {
			break
		}
		c.Parents = append(c.Parents, parent)
	}
	_, text, _ = bytes.Cut(text, []byte("\ncommitter "))
	line, _, _ := bytes.Cut(text, []byte("\n"))
	seconds, _, _ := bytes.Cut(bytes.TrimSpace(line[bytes.LastIndexByte(line, '>')+1:]), []byte(" "))
	c.time, _ = strconv.ParseInt(string(seconds), 10, 64) // it only orders a walk
	return c, nil
}

// Peel follows tags from hash. It returns what they come to, and the tags on the way.
func Peel(from pack.Objects, hash plumbing.Hash) (target plumbing.Hash, kind plumbing.ObjectType, tags []plumbing.Hash, err error) {
	for {
		o, err := from.Open(hash)
		if err != nil {
			return hash, kind, tags, missing(hash, err)
		} else if o.Type != plumbing.TagObject {
			return hash, o.Type, tags, nil
		}
		text, err := Read(from, hash, plumbing.TagObject)
		if err != nil {
			return hash, kind, tags, err
		}
		next, _, ok := hashField(text, "object ")
		if !ok {
			return hash, kind, tags, fmt.Errorf("the tag %s names no object", hash)
		}
		hash, tags = next, append(tags, hash)
	}
}

// NotACommit is the error for a ref that names a tree or a blob.
func NotACommit(hash plumbing.Hash) error {
	return fault.Because(fault.ErrRefNotFound, "%s is not a commit", hash)
}

// eachEntry calls f for the entries of a tree, with the modes that git reads them as.
func eachEntry(from pack.Objects, tree plumbing.Hash, f func(object.TreeEntry) error) error {
	data, err := Read(from, tree, plumbing.TreeObject)
	// The names are parts of one string, which spares an allocation each.
	for text := string(data); err == nil && len(data) > 0; {
		space, end := bytes.IndexByte(data, ' '), bytes.IndexByte(data, 0)
		if space < 0 || end < space || len(data) < end+21 {
			return fmt.Errorf("the tree %s is malformed", tree)
		}
		mode, bad := strconv.ParseUint(text[:space], 8, 32)
		if bad != nil {
			return fmt.Errorf("the tree %s has a malformed mode", tree)
		}
		err = f(object.TreeEntry{Name: text[space+1 : end], Mode: canonical(mode), Hash: plumbing.Hash(data[end+1:])})
		data, text = data[end+21:], text[end+21:]
	}
	return err
}

func canonical(mode uint64) filemode.FileMode {
	switch mode &= 0o170100; {
	case mode == 0o100100:
		return filemode.Executable
	case mode>>12 == 0o10:
		return filemode.Regular
	case mode>>12 == 0o12:
		return filemode.Symlink
	case mode>>12 == 0o04:
		return filemode.Dir
	}
	return filemode.Submodule
}
