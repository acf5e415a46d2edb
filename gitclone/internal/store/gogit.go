package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// goGit is the backend for a repository that is not in a folder, usually one in memory.
type goGit struct {
	ctx    context.Context
	mu     *sync.Mutex // a storer is not safe for concurrent use
	storer storage.Storer
}

// Calls of different Remotes on one repository in memory find the same lock here.
var (
	memoryLocks    [64]sync.Mutex
	memoryLockSeed = maphash.MakeSeed()
)

func newGoGit(ctx context.Context, s storage.Storer) *goGit {
	g := &goGit{ctx: ctx, mu: new(sync.Mutex), storer: s}
	if inMemory, ok := s.(*memory.Storage); ok {
		g.mu = &memoryLocks[maphash.Comparable(memoryLockSeed, inMemory)%uint64(len(memoryLocks))]
	}

	return g
}

func (g *goGit) Has(hash plumbing.Hash) bool {
	g.mu.Lock()
	defer g.mu.Unlock()

	return g.storer.HasEncodedObject(hash) == nil
}

func (g *goGit) Open(hash plumbing.Hash) (pack.Object, error) {
	g.mu.Lock()
	defer g.mu.Unlock()

	o, err := g.storer.EncodedObject(plumbing.AnyObject, hash)
	if err != nil {
		return pack.Object{}, err
	}

	stream := func(w io.Writer) error { return g.copyObject(w, o) }

	return pack.Object{Type: o.Type(), Size: o.Size(), Stream: stream}, nil
}

func (g *goGit) copyObject(w io.Writer, o plumbing.EncodedObject) error {
	g.mu.Lock()
	defer g.mu.Unlock()

	content, err := o.Reader()
	if err != nil {
		return err
	}
	defer content.Close()

	_, err = io.Copy(w, content)

	return err
}

func (g *goGit) stage(p *pack.Pack) (install func() error) {
	if packs, ok := g.storer.(storer.PackfileWriter); ok {
		return func() error { return g.writePack(packs, p) }
	}

	return func() error {
		for _, hash := range p.Hashes() {
			if err := cmp.Or(g.unpack(p, hash), g.ctx.Err()); err != nil {
				return err
			}
		}

		return nil
	}
}

func (g *goGit) writePack(packs storer.PackfileWriter, p *pack.Pack) error {
	w, err := packs.PackfileWriter()
	if err != nil {
		return err
	}

	_, err = io.Copy(w, p.Reader())

	return cmp.Or(err, w.Close())
}

func (g *goGit) unpack(p *pack.Pack, hash plumbing.Hash) error {
	o, err := p.Open(hash)
	if err != nil {
		return err
	}

	content, err := o.Bytes()
	if err != nil {
		return err
	}

	g.mu.Lock()
	defer g.mu.Unlock()

	_, err = g.storer.SetEncodedObject(Encoded(o.Type, content))

	return err
}

func (g *goGit) Refs() (map[string]plumbing.Hash, error) {
	g.mu.Lock()
	defer g.mu.Unlock()

	all, err := g.storer.IterReferences()
	if err != nil {
		return nil, err
	}

	refs := map[string]plumbing.Hash{}
	err = all.ForEach(func(ref *plumbing.Reference) error {
		if ref.Type() == plumbing.HashReference && ref.Name() != plumbing.HEAD {
			refs[ref.Name().String()] = ref.Hash()
		}
		return nil
	})

	return refs, err
}

func (g *goGit) Head() (*plumbing.Reference, error) {
	g.mu.Lock()
	defer g.mu.Unlock()

	return g.storer.Reference(plumbing.HEAD)
}

func (g *goGit) UpdateRefs(updates []Update) ([]Update, error) {
	g.mu.Lock()
	defer g.mu.Unlock()

	var made []Update
	var stale error

	for _, u := range updates {
		current, err := g.refValue(u.Name)
		if err != nil {
			return made, err
		}

		if current == u.New {
			continue
		}

		if current != u.Old {
			stale = cmp.Or(stale, staleRef(u.Name))
			continue
		}

		if err := g.setRef(u.Name, u.New); err != nil {
			return made, fmt.Errorf("updating %s: %w", u.Name, err)
		}

		made = append(made, u)
	}

	return made, stale
}

func (g *goGit) refValue(name plumbing.ReferenceName) (plumbing.Hash, error) {
	ref, err := g.storer.Reference(name)
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return plumbing.ZeroHash, nil
	}
	if err != nil {
		return plumbing.ZeroHash, err
	}

	return ref.Hash(), nil
}

func (g *goGit) setRef(name plumbing.ReferenceName, hash plumbing.Hash) error {
	if !hash.IsZero() {
		return g.storer.SetReference(plumbing.NewHashReference(name, hash))
	}

	head, err := g.storer.Reference(plumbing.ReferenceName(remoteHead(name.String())))
	if err == nil && head.Target() == name {
		if err := g.storer.RemoveReference(head.Name()); err != nil {
			return err
		}
	}

	return g.storer.RemoveReference(name)
}

func (g *goGit) Shallow() (Set, error) {
	g.mu.Lock()
	defer g.mu.Unlock()

	hashes, err := g.storer.Shallow()

	return SetOf(hashes...), err
}

func (g *goGit) editShallow(edit func(Set) (Set, error)) error {
	g.mu.Lock()
	defer g.mu.Unlock()

	hashes, err := g.storer.Shallow()
	if err != nil {
		return err
	}

	current := SetOf(hashes...)
	edited, err := edit(current)
	if err != nil || maps.Equal(edited, current) {
		return err
	}

	return g.storer.SetShallow(edited.Sorted())
}

// Config builds the remotes from go-git's typed settings, which its raw ones may lag behind.
func (g *goGit) Config(sections ...string) (*config.Config, error) {
	g.mu.Lock()
	defer g.mu.Unlock()

	typed, err := g.storer.Config()
	if err != nil {
		return nil, err
	}

	settings := config.New()
	for name, remote := range typed.Remotes {
		for _, url := range remote.URLs {
			settings.AddOption("remote", name, "url", url)
		}
		for _, spec := range remote.Fetch {
			settings.AddOption("remote", name, "fetch", spec.String())
		}
	}

	if typed.Raw == nil {
		return settings, nil
	}

	for _, section := range typed.Raw.Sections {
		if section.IsName("remote") {
			addUntypedOptions(settings, section)
		} else if slices.ContainsFunc(sections, section.IsName) {
			settings.Sections = append(settings.Sections, section)
		}
	}

	return settings, nil
}

func addUntypedOptions(settings *config.Config, remotes *config.Section) {
	for _, remote := range remotes.Subsections {
		for _, option := range remote.Options {
			if !option.IsKey("url") && !option.IsKey("fetch") {
				settings.AddOption("remote", remote.Name, option.Key, option.Value)
			}
		}
	}
}

func (g *goGit) setHead(head *plumbing.Reference) error {
	g.mu.Lock()
	defer g.mu.Unlock()

	return g.storer.SetReference(head)
}

func (g *goGit) withIndexLock(f func() error) error {
	return f()
}

func (g *goGit) readIndex() (worktreeIndex, error) {
	return decodeIndex(g.storer)
}

func (g *goGit) writeIndex(entries []indexEntry) error {
	return g.storer.SetIndex(goGitIndex(entries))
}

func (g *goGit) Reload() error {
	return nil
}

func (g *goGit) MergePacks() (int, error) {
	return 0, nil
}

func (g *goGit) close() {}
