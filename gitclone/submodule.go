package gitclone

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/latchkey/latchkey/internal/text"
)

const (
	maxSubmoduleNesting = 8
	maxGitmodules       = 1 << 20
)

// A submodule is an entry of .gitmodules for which the tree names a commit.
type submodule struct {
	*config.Submodule
	commit plumbing.Hash
}

func (c *client) cloneSubmodules(ctx context.Context, repo *git.Repository, worktree billy.Filesystem, commit plumbing.Hash, o CloneOptions, nesting int) error {
	modules, err := listSubmodules(repo, commit)
	if err != nil {
		return fmt.Errorf(".gitmodules: %w", err)
	}
	if len(modules) > 0 && nesting == maxSubmoduleNesting {
		return because(errLimit, "submodules are nested more than %d deep", maxSubmoduleNesting)
	}
	settings, err := repo.Config()
	if err != nil {
		return err
	}
	for _, m := range modules {
		l, err := c.location.resolve(m.URL)
		if err == nil {
			err = c.cloneSubmodule(ctx, repo.Storer, worktree, m, l, o, nesting+1)
		}
		if err != nil {
			return fmt.Errorf("submodule %q: %w", m.Path, err)
		}
		settings.Submodules[m.Name] = &config.Submodule{Name: m.Name, URL: l.String()}
	}
	return repo.SetConfig(settings)
}

func listSubmodules(repo *git.Repository, hash plumbing.Hash) (modules []submodule, err error) {
	commit, err := repo.CommitObject(hash)
	if err != nil {
		return nil, err
	}
	tree, err := commit.Tree()
	if err != nil {
		return nil, err
	}
	file, err := tree.File(".gitmodules")
	switch {
	case errors.Is(err, object.ErrFileNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case file.Size > maxGitmodules:
		return nil, because(errLimit, "it is larger than 1 MiB")
	}
	content, err := file.Contents()
	if err != nil {
		return nil, err
	}
	listed := config.NewModules()
	if err := listed.Unmarshal(text.Decode([]byte(content))); err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(listed.Submodules)) {
		m := listed.Submodules[name]
		if entry, err := tree.FindEntry(m.Path); err == nil && entry.Mode == filemode.Submodule {
			if err := errors.Join(m.Validate(), checkPath(m.Name)); err != nil {
				return nil, err
			}
			modules, names[strings.ToLower(name)] = append(modules, submodule{m, entry.Hash}), true
		}
	}
	// The name is a folder under .git/modules, and a/hooks would write into a's.
	for name := range names {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if names[dir] {
				return nil, fmt.Errorf("the submodule name %q lies inside %q", name, dir)
			}
		}
	}
	return modules, nil
}

func (c *client) cloneSubmodule(ctx context.Context, parent storage.Storer, worktree billy.Filesystem, m submodule, l location, o CloneOptions, nesting int) error {
	// Where names ignore case, a symbolic link can stand in for one of the folders.
	for dir := m.Path; dir != "."; dir = path.Dir(dir) {
		if info, err := worktree.Lstat(dir); err != nil || !info.IsDir() {
			return because(ErrInvalidPath, "%q is not a folder", dir)
		}
	}
	if entries, _ := worktree.ReadDir(m.Path); len(entries) > 0 {
		return because(ErrInvalidPath, "its folder is in use already")
	}
	sub := &client{location: l, config: c.config, link: c.link}
	if l.origin() != c.location.origin() || l.user != c.location.user {
		var err error
		if sub.config, err = c.configFor(l, o.SubmoduleConfig); err != nil {
			return err
		}
		if sub.link, err = sub.config.link(l); err != nil {
			return err
		}
		defer sub.link.close()
	}
	files, err := worktree.Chroot(m.Path)
	if err != nil {
		return err
	}
	var store storage.Storer
	if disk, ok := parent.(*filesystem.Storage); ok {
		gitDir, err := disk.Filesystem().Chroot(path.Join("modules", m.Name))
		if err != nil {
			return err
		}
		disk = diskStorage(gitDir)
		defer disk.Close()
		store = disk
	} else if store, err = parent.Module(m.Name); err != nil {
		return err
	}
	o.Ref = m.commit.String()
	if err := sub.clone(ctx, store, files, o, nesting); err != nil {
		return fmt.Errorf("%s: %w", l, err)
	}
	return nil
}

// configFor keeps the route and the trust for another host, but no credential.
func (c *client) configFor(l location, choose ConfigFunc) (Config, error) {
	switch {
	case l.origin() == c.location.origin():
		return c.config, nil
	case choose != nil:
		return choose(l.String())
	case l.scheme == "ssh":
		return Config{}, because(ErrAuth, "%s is on another host, port or scheme, where credentials do not follow; set CloneOptions.SubmoduleConfig", l)
	}
	return Config{HTTP: HTTPConfig{CABundle: c.config.HTTP.CABundle, DialContext: c.config.HTTP.DialContext}, MaxMemory: c.config.MaxMemory}, nil
}
