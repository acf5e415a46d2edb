package store

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// goGit is the backend for a repository that is not in a folder, usually one in memory.
type goGit struct {
	ctx    context.Context
	mu     sync.Mutex // a storer is not safe to share
	storer storage.Storer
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
	return pack.Object{Type: o.Type(), Size: o.Size(), Stream: func(w io.Writer) error {
		g.mu.Lock()
		defer g.mu.Unlock()
		content, err := o.Reader()
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.Copy(w, content)
		return err
	}}, nil
}

func (g *goGit) stage(p *pack.Pack) func() error {
	return func() error {
		if packs, ok := g.storer.(storer.PackfileWriter); ok {
			w, err := packs.PackfileWriter()
			if err != nil {
				return err
			}
			_, err = io.Copy(w, p.Reader())
			return cmp.Or(err, w.Close())
		}
		for _, hash := range p.Hashes() {
			if err := cmp.Or(g.unpack(p, hash), g.ctx.Err()); err != nil {
				return err
			}
		}
		return nil
	}
}

func (g *goGit) unpack(p *pack.Pack, hash plumbing.Hash) error {
	o, err := p.Open(hash)
	if err != nil {
		return err
	}
	content, err := o.Bytes()
	if err == nil {
		_, err = g.storer.SetEncodedObject(Encoded(o.Type, content))
	}
	return err
}

func (g *goGit) Refs() (map[string]plumbing.Hash, error) {
	all, err := g.storer.IterReferences()
	if err != nil {
		return nil, err
	}
	refs := map[string]plumbing.Hash{}
	return refs, all.ForEach(func(ref *plumbing.Reference) error {
		if ref.Type() == plumbing.HashReference && ref.Name() != plumbing.HEAD {
			refs[ref.Name().String()] = ref.Hash()
		}
		return nil
	})
}

func (g *goGit) Move(updates []Update) (made []Update, err error) {
	for _, u := range updates {
		if u.New.IsZero() {
			err = g.remove(u.Name)
		} else {
			err = g.storer.SetReference(plumbing.NewHashReference(u.Name, u.New))
		}
		if err != nil {
			return made, fmt.Errorf("updating %s: %w", u.Name, err)
		}
		made = append(made, u)
	}
	return made, nil
}

func (g *goGit) remove(name plumbing.ReferenceName) error {
	if head, err := g.storer.Reference(plumbing.ReferenceName(remoteHead(name.String()))); err == nil && head.Target() == name {
		if err := g.storer.RemoveReference(head.Name()); err != nil {
			return err
		}
	}
	return g.storer.RemoveReference(name)
}

// remoteHead names the symbolic ref that may point at a remote-tracking branch.
func remoteHead(name string) string {
	remote, _, _ := strings.Cut(strings.TrimPrefix(name, names.Remotes), "/")
	return names.Remotes + remote + "/HEAD"
}

func (g *goGit) Shallow() (Set, error) {
	hashes, err := g.storer.Shallow()
	return SetOf(hashes...), err
}

func (g *goGit) SetShallow(shallow Set) error { return g.storer.SetShallow(shallow.Sorted()) }

func (g *goGit) Remote(name string) (urls, fetch []string, err error) {
	settings, err := g.storer.Config()
	if err != nil || settings.Remotes[name] == nil {
		return nil, nil, err
	}
	for _, spec := range settings.Remotes[name].Fetch {
		fetch = append(fetch, spec.String())
	}
	return settings.Remotes[name].URLs, fetch, nil
}

func (g *goGit) Tidy() (int, error) { return 0, nil }
func (g *goGit) close()             {}
