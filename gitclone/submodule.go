package gitclone

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	format "github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/errs"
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

func (c *client) cloneSubmodules(ctx context.Context, storer storage.Storer, worktree billy.Filesystem, modules []submodule, o CloneOptions, nesting int) error {
	if len(modules) == 0 {
		return nil
	}
	if nesting == maxSubmoduleNesting {
		return errs.Newf(fault.ErrLimit, "submodules are nested more than %d deep", maxSubmoduleNesting)
	}

	settings, err := storer.Config()
	if err != nil {
		return err
	}

	for _, m := range modules {
		l, err := c.url.Resolve(m.URL)
		if err == nil {
			err = c.cloneSubmodule(ctx, storer, worktree, m, l, o, nesting+1)
		}
		if err != nil {
			return fmt.Errorf("submodule %q: %w", m.Path, err)
		}

		settings.Submodules[m.Name] = &config.Submodule{Name: m.Name, URL: l.String()}
	}

	return storer.SetConfig(settings)
}

// readGitmodules returns nothing if the tree has no such file.
func readGitmodules(tree *store.Tree, objects pack.Objects) ([]byte, error) {
	file, err := tree.File(".gitmodules")
	if file.Name == "" || err != nil {
		return nil, err
	}

	content, err := store.ReadBlob(objects, file, maxGitmodules)

	return text.Decode(content), err
}

// listSubmodules returns the selected submodules of a tree that git would clone.
func listSubmodules(objects pack.Objects, root plumbing.Hash, selection names.Selection) ([]submodule, error) {
	tree := store.NewTree(objects, root)
	content, err := readGitmodules(tree, objects)
	if len(content) == 0 || err != nil {
		return nil, err
	}

	typed := config.NewModules()
	if err := typed.Unmarshal(content); err != nil {
		return nil, err
	}

	raw := format.New() // the typed form leaves out "update"
	if err := format.NewDecoder(bytes.NewReader(content)).Decode(raw); err != nil {
		return nil, err
	}

	var modules []submodule
	for _, name := range slices.Sorted(maps.Keys(typed.Submodules)) {
		m := typed.Submodules[name]
		entry, err := tree.Nearest(m.Path)
		if err != nil {
			return nil, err
		}

		inTree := entry.Name == m.Path && entry.Mode == filemode.Submodule
		disabled := raw.Section("submodule").Subsection(name).Option("update") == "none"
		if !inTree || disabled || !selection.Enters(m.Path) {
			continue
		}

		if err := errors.Join(m.Validate(), names.CheckPath(m.Name)); err != nil {
			return nil, err
		}

		modules = append(modules, submodule{Submodule: m, commit: entry.Hash})
	}

	return modules, checkSubmoduleNames(modules)
}

// checkSubmoduleNames refuses a name inside another. Each is a folder under .git/modules, so
// a/hooks would write into a's.
func checkSubmoduleNames(modules []submodule) error {
	taken := map[string]bool{}
	for _, m := range modules {
		taken[strings.ToLower(m.Name)] = true
	}

	for name := range taken {
		for folder := range names.Parents(name) {
			if taken[folder] {
				return fmt.Errorf("the submodule name %q lies inside %q", name, folder)
			}
		}
	}

	return nil
}

func (c *client) cloneSubmodule(ctx context.Context, parent storage.Storer, worktree billy.Filesystem, m submodule, url wire.URL, o CloneOptions, nesting int) error {
	if err := checkSubmoduleFolder(worktree, m.Path); err != nil {
		return err
	}

	sub := &client{url: url, config: c.config, server: c.server.Sibling(url)}
	sharesConnection := url.Origin() == c.url.Origin() && url.User() == c.url.User()
	if !sharesConnection {
		var err error
		sub.config, err = c.submoduleConfig(url, o.SubmoduleConfig)
		if err != nil {
			return err
		}

		sub.server, err = sub.config.server(url)
		if err != nil {
			return err
		}
		defer sub.server.Close()
	}

	files, err := worktree.Chroot(m.Path)
	if err != nil {
		return err
	}

	storer, err := submoduleStorage(parent, m.Name)
	if err != nil {
		return err
	}

	o.Ref = m.commit.String()
	o.OnBranch = ""
	o.Paths = nil
	if err := sub.clone(ctx, storer, files, o, nesting); err != nil {
		return fmt.Errorf("%s: %w", url, err)
	}

	return nil
}

func checkSubmoduleFolder(worktree billy.Filesystem, folder string) error {
	// Where names ignore case, a symbolic link can stand in for one of the folders.
	for dir := folder; dir != "."; dir = path.Dir(dir) {
		info, err := worktree.Lstat(dir)
		if err != nil || !info.IsDir() {
			return errs.Newf(ErrInvalidPath, "%q is not a folder", dir)
		}
	}

	if entries, _ := worktree.ReadDir(folder); len(entries) > 0 {
		return errs.Newf(ErrInvalidPath, "its folder is in use already")
	}

	return nil
}

func submoduleStorage(parent storage.Storer, name string) (storage.Storer, error) {
	disk, onDisk := parent.(*filesystem.Storage)
	if !onDisk {
		return parent.Module(name)
	}

	gitDir, err := disk.Filesystem().Chroot(path.Join("modules", name))
	if err != nil {
		return nil, err
	}

	return store.DiskStorage(gitDir), nil
}

// submoduleConfig keeps the route and the trusted certificates for another host, but no credential.
func (c *client) submoduleConfig(url wire.URL, choose ConfigFunc) (Config, error) {
	if url.Origin() == c.url.Origin() {
		return c.config, nil
	}

	if choose != nil {
		config, err := choose(url.String())
		config.Logger = cmp.Or(config.Logger, c.config.Logger)

		return config, err
	}

	own := c.config.HTTP
	if url.SSH() || own.Transport != nil {
		return Config{}, errs.Newf(ErrAuth, "%s is on another host, port or scheme, where credentials do not follow; set CloneOptions.SubmoduleConfig", url)
	}

	anonymous := HTTPConfig{CABundle: own.CABundle, SystemRoots: own.SystemRoots, Proxy: own.Proxy, DialContext: own.DialContext}

	return Config{HTTP: anonymous, MaxMemory: c.config.MaxMemory, Logger: c.config.Logger}, nil
}
