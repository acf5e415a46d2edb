package gitclone

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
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

// cleanFiles are files as git add would store them.
type cleanFiles struct {
	contents   map[string][]byte
	lfsObjects []*lfs.Object // that the contents point to, and the base does not
}

// cleanContents applies .gitattributes to the files that change writes on top of base,
// the commit of s.
func (c *client) cleanContents(ctx context.Context, s source, base store.Snapshot, change Change) (cleanFiles, error) {
	if change.Unfiltered {
		return cleanFiles{contents: change.Write}, nil
	}

	tree := store.NewTree(base, base.Tree)
	paths := slices.Sorted(maps.Keys(change.Write))

	attrs, err := c.matchAttributes(ctx, s, tree, paths, change)
	if err != nil {
		return cleanFiles{}, err
	}

	clean := cleanFiles{contents: maps.Clone(change.Write)}
	var needStored []store.Entry

	for _, path := range paths {
		old, err := tree.Nearest(path)
		if err != nil {
			return cleanFiles{}, err
		}

		// Attributes do not apply to a link, which can only be written back as it is.
		content := change.Write[path]
		if old.Mode == filemode.Symlink && old.Hash == plumbing.ComputeHash(plumbing.BlobObject, content) {
			continue
		}

		if err := checkSupported(path, attrs[path]); err != nil {
			return cleanFiles{}, err
		}

		switch {
		case attrs[path].Filter() == lfs.Filter:
			clean.addLFS(path, content, old)
		case old.Name == path && store.IsRegular(old.Mode) && attrs[path].NeedsStored(content):
			needStored = append(needStored, old)
		default:
			clean.contents[path] = attrs[path].Normalize(content, nil)
		}
	}

	// With text=auto, a file's stored content decides whether it keeps its CRLF.
	if err := c.loadFiles(ctx, s, needStored); err != nil {
		return cleanFiles{}, err
	}

	for _, old := range needStored {
		stored, err := store.ReadBlob(c.cache, old, c.config.maxMemory())
		if err != nil {
			return cleanFiles{}, err
		}
		clean.contents[old.Name] = attrs[old.Name].Normalize(change.Write[old.Name], stored)
	}

	if len(clean.lfsObjects) > 0 {
		err = c.checkLFSServer(ctx, s, tree, change, clean.lfsObjects[0].Path)
	}

	return clean, err
}

func (c *cleanFiles) addLFS(path string, content []byte, old store.Entry) {
	pointer, object := cleanLFS(path, content)
	c.contents[path] = pointer

	isNew := plumbing.ComputeHash(plumbing.BlobObject, pointer) != old.Hash
	if object != nil && isNew {
		c.lfsObjects = append(c.lfsObjects, object)
	}
}

// checkSupported refuses a path whose content git would transform in a way that we do not.
func checkSupported(path string, attrs attributes.Attributes) error {
	unsupported := attrs.Unsupported()
	if filter := attrs.Filter(); filter != "" && filter != lfs.Filter {
		unsupported = "filter=" + filter
	}

	if unsupported == "" {
		return nil
	}

	return errs.Newf(errors.ErrUnsupported, ".gitattributes gives %q the attribute %.100q, which gitclone does not implement; "+
		"commit it with git, or set Change.Unfiltered if the content is as it should be stored", path, unsupported)
}
