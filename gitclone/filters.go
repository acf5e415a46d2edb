package gitclone

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/attributes"
	"github.com/latchkey/latchkey/gitclone/internal/lfs"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/internal/errs"
)

// attributeFiles returns the attributes files of a tree that may apply to paths, by path.
func attributeFiles(tree *store.Tree, paths []string) (map[string]store.Entry, error) {
	files := map[string]store.Entry{}
	for _, path := range paths {
		for _, candidate := range attributes.FilesAbove(path) {
			file, err := tree.File(candidate)
			if err != nil {
				return nil, err
			}

			if file.Name != "" {
				files[candidate] = file
			}
		}
	}

	return files, nil
}

// parseAttributes returns nil for the zero Entry.
func parseAttributes(objects pack.Objects, file store.Entry) (*attributes.File, error) {
	if file.Name == "" {
		return nil, nil
	}

	content, err := store.ReadBlob(objects, file, attributes.MaxFileSize)
	if err != nil {
		return nil, err
	}

	return attributes.Parse(content), nil
}

// matchAttributes returns the attributes of paths in the commit of s, as they are once
// change has been applied. It fetches only the attributes files above those paths.
func (c *client) matchAttributes(ctx context.Context, s source, tree *store.Tree, paths []string, change Change) (map[string]attributes.Attributes, error) {
	stored, err := attributeFiles(tree, paths)
	if err != nil {
		return nil, err
	}

	maps.DeleteFunc(stored, func(path string, _ store.Entry) bool { return change.replaces(path) })
	if err := c.loadFiles(ctx, s, slices.Collect(maps.Values(stored))); err != nil {
		return nil, err
	}

	matcher := attributes.NewMatcher(func(path string) (*attributes.File, error) {
		if content, written := change.Write[path]; written {
			return attributes.Parse(content), nil
		}

		return parseAttributes(c.cache, stored[path])
	})

	found := make(map[string]attributes.Attributes, len(paths))
	for _, path := range paths {
		found[path], err = matcher.Match(path)
		if err != nil {
			return nil, err
		}
	}

	return found, nil
}

// replaces reports whether the change writes or deletes the file at path.
func (c Change) replaces(path string) bool {
	if _, written := c.Write[path]; written || slices.Contains(c.Delete, path) {
		return true
	}

	for folder := range names.Parents(path) {
		if slices.Contains(c.Delete, folder+"/") {
			return true
		}
	}

	return false
}

// cleanContents returns what git add would store for the files that change writes on
// top of base, the commit of s.
func (c *client) cleanContents(ctx context.Context, s source, base store.Snapshot, change Change) (map[string][]byte, error) {
	if change.Unfiltered {
		return change.Write, nil
	}

	tree := store.NewTree(base, base.Tree)
	paths := slices.Sorted(maps.Keys(change.Write))

	attrs, err := c.matchAttributes(ctx, s, tree, paths, change)
	if err != nil {
		return nil, err
	}

	// With text=auto, a file's stored content decides whether it keeps its CRLF.
	stored := map[string]store.Entry{}
	for _, path := range paths {
		old, err := tree.Nearest(path)
		if err != nil {
			return nil, err
		}

		_, setsMode := change.Modes[path]
		if old.Name == path && old.Mode == filemode.Symlink && !setsMode {
			attrs[path] = nil // they do not apply to a link
		}

		if err := checkSupported(path, attrs[path]); err != nil {
			return nil, err
		}
		if old.Name == path && store.IsRegular(old.Mode) && attrs[path].NeedsStored(change.Write[path]) {
			stored[path] = old
		}
	}

	if err := c.loadFiles(ctx, s, slices.Collect(maps.Values(stored))); err != nil {
		return nil, err
	}

	cleaned := make(map[string][]byte, len(paths))
	for _, path := range paths {
		var old []byte
		if file, ok := stored[path]; ok {
			old, err = store.ReadBlob(c.cache, file, c.config.maxMemory())
			if err != nil {
				return nil, err
			}
		}

		cleaned[path] = attrs[path].Normalize(change.Write[path], old)
	}

	return cleaned, nil
}

// checkSupported refuses a path whose content git would transform in a way that we do not.
func checkSupported(path string, attrs attributes.Attributes) error {
	unsupported := attrs.Unsupported()
	if filter := attrs.Filter(); filter != "" {
		unsupported = "filter=" + filter
	}

	if unsupported == "" {
		return nil
	}

	return errs.Newf(errors.ErrUnsupported, ".gitattributes gives %q the attribute %.100q, which gitclone does not implement; "+
		"commit it with git, or set Change.Unfiltered if the content is as it should be stored", path, unsupported)
}

// findLFSPointers returns the paths among the cached commit's files whose real content is in Git LFS.
func (c *client) findLFSPointers(ctx context.Context, s source, files map[string]File) ([]string, error) {
	var paths []string
	for path, file := range files {
		if file.Mode.IsRegular() && lfs.IsPointer(file.Content) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)

	attrs, err := c.matchAttributes(ctx, s, store.NewTree(c.cache, c.cache.Tree), paths, Change{})
	if err != nil {
		return nil, err
	}

	return slices.DeleteFunc(paths, func(path string) bool { return attrs[path].Filter() != lfs.Filter }), nil
}
