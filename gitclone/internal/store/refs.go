package store

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/names"
)

// refState is all the refs of a repository on disk, as they were read.
type refState struct {
	loose    map[string]plumbing.Hash
	packed   map[string]plumbing.Hash
	symbolic map[string]string
	locked   map[string]bool // by another writer
}

// value returns where a ref is, or zero. A loose ref hides a packed one.
func (s refState) value(name string) plumbing.Hash {
	if hash, ok := s.loose[name]; ok {
		return hash
	}

	return s.packed[name]
}

func (s refState) all() map[string]plumbing.Hash {
	refs := make(map[string]plumbing.Hash, len(s.packed)+len(s.loose))
	maps.Copy(refs, s.packed)
	maps.Copy(refs, s.loose)

	return refs
}

func (d *disk) Refs() (map[string]plumbing.Hash, error) {
	state, err := d.readRefs()
	if err != nil {
		return nil, err
	}

	return state.all(), nil
}

// readRefs reads the loose refs first, since git moves refs from there into packed-refs.
func (d *disk) readRefs() (refState, error) {
	state := refState{loose: map[string]plumbing.Hash{}, symbolic: map[string]string{}, locked: map[string]bool{}}

	err := fs.WalkDir(os.DirFS(d.dir), "refs", func(name string, entry fs.DirEntry, err error) error {
		if isAbsent(err) {
			return nil
		}
		if ref, isLock := strings.CutSuffix(name, ".lock"); isLock {
			state.locked[ref] = true
		}
		if err != nil || entry.IsDir() || !names.ValidRef(name) {
			return err
		}

		ref, err := d.readLoose(name)
		switch {
		case err != nil:
			return err
		case ref.target != "":
			state.symbolic[name] = ref.target
		case !ref.hash.IsZero():
			state.loose[name] = ref.hash
		case ref.empty && !strings.HasPrefix(name, names.Branches):
			return d.removeEmptyRef(name)
		}

		return nil
	})
	if err != nil {
		return refState{}, err
	}

	state.packed, err = d.readPacked()

	return state, err
}

// A looseRef is the content of a ref's own file. It is zero if there is none.
type looseRef struct {
	hash   plumbing.Hash
	target string // of a symbolic ref
	empty  bool
}

func (d *disk) readLoose(name string) (looseRef, error) {
	data, err := os.ReadFile(d.path(name))
	if err != nil {
		info, statErr := os.Stat(d.path(name))
		isFolder := statErr == nil && info.IsDir()
		if isAbsent(err) || isAbsent(statErr) || isFolder {
			return looseRef{}, nil
		}

		return looseRef{}, err
	}

	content := strings.TrimSpace(string(data))
	if target, ok := strings.CutPrefix(content, "ref:"); ok {
		return looseRef{target: strings.TrimSpace(target)}, nil
	}
	if plumbing.IsHash(content) {
		return looseRef{hash: plumbing.NewHash(content)}, nil
	}

	return looseRef{empty: content == ""}, nil
}

// isAbsent also covers a path that leads through a file.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// removeEmptyRef removes what go-git leaves on a full disk. git and go-git both trip over it.
func (d *disk) removeEmptyRef(name string) error {
	return d.withLock(name, func() error {
		ref, err := d.readLoose(name)
		if err != nil || !ref.empty {
			return err
		}

		return removeIfExists(d.path(name))
	})
}

// A packedRefsCache spares parsing a large packed-refs once for each ref that is updated.
type packedRefsCache struct {
	content []byte
	refs    map[string]plumbing.Hash
}

// readPacked returns the refs in packed-refs. The caller must not change the map.
func (d *disk) readPacked() (map[string]plumbing.Hash, error) {
	content, err := readIfExists(d.path("packed-refs"))
	if err != nil {
		return nil, err
	}

	if d.packedRefs.refs == nil || !bytes.Equal(content, d.packedRefs.content) {
		refs, err := parsePackedRefs(string(content))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.path("packed-refs"), err)
		}
		d.packedRefs = packedRefsCache{content: content, refs: refs}
	}

	return d.packedRefs.refs, nil
}

func parsePackedRefs(content string) (map[string]plumbing.Hash, error) {
	refs := make(map[string]plumbing.Hash, len(content)/64)
	for line := range strings.Lines(content) {
		line = strings.TrimRight(line, "\r\n")
		if line == "" || line[0] == '#' || line[0] == '^' {
			continue
		}

		digits, name, _ := strings.Cut(line, " ")

		var hash plumbing.Hash
		err := io.ErrUnexpectedEOF
		if len(digits) == 2*len(hash) {
			_, err = hex.Decode(hash[:], []byte(digits))
		}
		if err != nil || hash.IsZero() || name == "" {
			return nil, fmt.Errorf("the line %.80q is not a ref", line)
		}

		refs[name] = hash
	}

	return refs, nil
}

func encodePackedRefs(refs map[string]plumbing.Hash) []byte {
	content := []byte("# pack-refs with: sorted \n")
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		hash := refs[name]
		content = hex.AppendEncode(content, hash[:])
		content = append(content, ' ')
		content = append(content, name...)
		content = append(content, '\n')
	}

	return content
}
