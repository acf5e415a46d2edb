package gitclone

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/gitclone/internal/lfs"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
)

const maxLFSConfig = 1 << 20

// otherLFSServer is the error for a repository whose LFS server we would not find. Content
// that went to the Git server's own would be lost to everyone else.
func otherLFSServer(path, where string) error {
	return errs.Newf(errors.ErrUnsupported, "%q is kept in Git LFS, on a server that %s names; gitclone uses only the Git server's own", path, where)
}

// checkLFSConfig refuses the LFS file at path if config, which may be the zero Entry, names a server.
func checkLFSConfig(objects pack.Objects, config store.Entry, path string) error {
	if config.Name == "" {
		return nil
	}

	content, err := store.ReadBlob(objects, config, maxLFSConfig)
	if err == nil && lfs.NamesAServer(text.Decode(content)) {
		return otherLFSServer(path, lfs.ConfigFile)
	}

	return err
}

// checkLFSServer is checkLFSConfig for the commit of s, once change has been applied.
func (c *client) checkLFSServer(ctx context.Context, s source, tree *store.Tree, change Change, path string) error {
	if change.replaces(lfs.ConfigFile) {
		if lfs.NamesAServer(text.Decode(change.Write[lfs.ConfigFile])) {
			return otherLFSServer(path, lfs.ConfigFile)
		}

		return nil
	}

	config, err := tree.File(lfs.ConfigFile)
	if config.Name == "" || err != nil {
		return err
	}
	if err := c.loadFiles(ctx, s, []store.Entry{config}); err != nil {
		return err
	}

	return checkLFSConfig(c.cache, config, path)
}

// findLFSPointers returns the paths among the cached commit's files whose real content is in Git LFS.
func (c *client) findLFSPointers(ctx context.Context, s source, tree *store.Tree, files map[string]File) ([]string, error) {
	var paths []string
	for path, file := range files {
		if file.Mode.IsRegular() && lfs.IsPointer(file.Content) {
			paths = append(paths, path)
		}
	}

	slices.Sort(paths)

	attrs, err := c.matchAttributes(ctx, s, tree, paths, Change{})
	if err != nil {
		return nil, err
	}

	return slices.DeleteFunc(paths, func(path string) bool { return attrs[path].Filter() != lfs.Filter }), nil
}

// resolveLFSPointers replaces each pointer among the cached commit's files with its content.
func (c *client) resolveLFSPointers(ctx context.Context, s source, files map[string]File) error {
	tree := store.NewTree(c.cache, c.cache.Tree)
	paths, err := c.findLFSPointers(ctx, s, tree, files)
	if len(paths) == 0 || err != nil {
		return err
	}
	if err := c.checkLFSServer(ctx, s, tree, Change{}, paths[0]); err != nil {
		return err
	}

	left := c.config.maxMemory()
	for _, file := range files {
		left -= int64(len(file.Content))
	}

	pointers := map[string]lfs.Pointer{}
	for _, path := range paths {
		pointers[path], err = lfs.ParsePointer(files[path].Content)
		if err != nil {
			return fmt.Errorf("%q: %w", path, err)
		}

		left -= pointers[path].Size
		if left < 0 {
			return fmt.Errorf("%q: %w", path, store.ErrFilesTooLarge)
		}
	}

	s.upload.Close() // a connection runs one command at a time
	if err := c.downloadLFS(ctx, pointers); err != nil {
		return err
	}

	for path, pointer := range pointers {
		files[path] = File{Content: bytes.Clone(c.lfsCache[pointer]), Mode: files[path].Mode}
	}

	return nil
}

// downloadLFS makes the cache hold the contents of these pointers, and no others.
func (c *client) downloadLFS(ctx context.Context, pointers map[string]lfs.Pointer) error {
	contents := map[lfs.Pointer][]byte{}
	var missing []*lfs.Object

	for _, path := range slices.Sorted(maps.Keys(pointers)) {
		pointer := pointers[path]
		if _, seen := contents[pointer]; seen {
			continue
		}

		content, cached := c.lfsCache[pointer]
		contents[pointer] = content
		if !cached && pointer.Size > 0 {
			missing = append(missing, &lfs.Object{Pointer: pointer, Path: path})
		}
	}

	c.lfsCache = nil
	if err := lfs.Download(ctx, c.server, missing); err != nil {
		return err
	}

	for _, o := range missing {
		contents[o.Pointer] = o.Content
	}

	c.lfsCache = contents

	return nil
}

// cleanLFS returns what git-lfs would store for a file, and the object that the server then
// needs. An empty file and a pointer are stored as they are.
func cleanLFS(path string, content []byte) ([]byte, *lfs.Object) {
	if len(content) == 0 {
		return content, nil
	}

	if lfs.IsPointer(content) {
		if pointer, err := lfs.ParsePointer(content); err == nil {
			return content, &lfs.Object{Pointer: pointer, Path: path}
		}
	}

	open := func() (io.ReaderAt, func(), error) { return bytes.NewReader(content), func() {}, nil }
	o := &lfs.Object{Pointer: lfs.NewPointer(content), Path: path, Open: open}

	return o.Encode(), o
}

// lfsUploads sends each object once in a call.
type lfsUploads map[lfs.Pointer]bool

// pending returns the distinct objects that have not been sent.
func (sent lfsUploads) pending(objects []*lfs.Object) []*lfs.Object {
	byPointer := map[lfs.Pointer]*lfs.Object{}
	for _, o := range objects {
		earlier := byPointer[o.Pointer]
		if !sent[o.Pointer] && (earlier == nil || earlier.Open == nil) {
			byPointer[o.Pointer] = o
		}
	}

	return slices.SortedFunc(maps.Values(byPointer), func(a, b *lfs.Object) int { return strings.Compare(a.Path, b.Path) })
}

func (sent lfsUploads) send(ctx context.Context, c *client, ref string, objects []*lfs.Object) error {
	objects = sent.pending(objects)
	if err := lfs.Upload(ctx, c.server, ref, objects); err != nil {
		return err
	}

	for _, o := range objects {
		sent[o.Pointer] = true
	}

	return nil
}

// openLocalLFS returns the way to the content that git-lfs keeps in a clone.
func openLocalLFS(repo *store.Repo, pointer lfs.Pointer) func() (io.ReaderAt, func(), error) {
	return func() (io.ReaderAt, func(), error) {
		file, err := repo.OpenFile(pointer.StorePath())
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil, lfs.ErrNoContent
		}
		if err != nil {
			return nil, nil, err
		}

		return file, func() { file.Close() }, nil
	}
}
