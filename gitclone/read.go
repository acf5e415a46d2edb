package gitclone

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/internal/errs"
)

// A Snapshot is some files of one commit.
type Snapshot struct {
	Commit plumbing.Hash
	Files  map[string]File // by path from the root of the repository
}

// A File is a file or a symbolic link, whose Content is its target.
type File struct {
	Content []byte
	Mode    fs.FileMode // 0o644, 0o755 or fs.ModeSymlink|0o777
}

// Read returns the files at ref that are at or under paths, or all of them if
// none is given. The ref and the paths are as in [CloneOptions]. Where the server
// allows filters, only the contents of those files are fetched. A submodule inside a
// folder is left out.
//
// Contents come as they are stored, except that a file in Git LFS comes with its real
// content, checked against its hash. See [Config.KeepLFSPointers].
//
// If a path gives no file, Read returns the other files along with an error. That joins an
// [*fs.PathError] for each such path. It matches [fs.ErrNotExist] if nothing is at the
// path, and [ErrInvalidPath] if the path leads into a submodule or through a symbolic link.
//
// With any other error the Snapshot is empty. To write back what was read, use [Remote.Edit].
func (r *Remote) Read(ctx context.Context, ref string, paths ...string) (Snapshot, error) {
	var result Snapshot
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		selection, err := names.Select(paths)
		if err != nil {
			return err
		}

		defer c.compactCache(ctx)

		upload := c.server.Upload(ctx)
		defer upload.Close()

		s, err := locate(upload, ref)
		if err != nil {
			return err
		}
		if err := c.load(ctx, s, need{contents: true, paths: selection}); err != nil {
			return err
		}

		var unreadable []error
		result, unreadable, err = c.readFiles(ctx, s, selection)
		if err != nil {
			return err
		}

		return errors.Join(unreadable...)
	})

	return result, err
}

// readFiles unpacks the selected files of the cached commit, which is that of s. It also
// returns an error for each path that cannot be read.
func (c *client) readFiles(ctx context.Context, s source, selection names.Selection) (_ Snapshot, unreadable []error, _ error) {
	entries, err := store.List(ctx, c.cache, c.cache.Tree, selection)
	if err != nil {
		return Snapshot{}, nil, err
	}

	files, err := unpackFiles(ctx, c.cache, entries, c.config.maxMemory())
	if err != nil {
		return Snapshot{}, nil, err
	}

	unreadable, err = explainEmptyPaths(store.NewTree(c.cache, c.cache.Tree), selection, files)
	if err != nil {
		return Snapshot{}, nil, err
	}

	if !c.config.KeepLFSPointers {
		if err := c.resolveLFSPointers(ctx, s, files); err != nil {
			return Snapshot{}, nil, err
		}
	}

	return Snapshot{Commit: c.cache.Hash, Files: files}, unreadable, nil
}

func unpackFiles(ctx context.Context, objects pack.Objects, entries []store.Entry, maxMemory int64) (map[string]File, error) {
	files := make(map[string]File, len(entries))
	var total int64

	for _, entry := range entries {
		if entry.Mode == filemode.Submodule {
			continue
		}

		o, err := objects.Open(entry.Hash)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", entry.Name, err)
		}

		total += o.Size + int64(len(entry.Name)) + pack.Overhead
		switch {
		case o.Type != plumbing.BlobObject:
			return nil, fmt.Errorf("the file %q is a %s", entry.Name, o.Type)
		case o.Size > maxMemory:
			return nil, fmt.Errorf("%q: %w", entry.Name, pack.TooLarge(maxMemory))
		case total > maxMemory:
			return nil, store.ErrFilesTooLarge
		}

		content := bytes.NewBuffer(make([]byte, 0, o.Size))
		if err := o.Copy(pack.WithContext(ctx, content)); err != nil {
			return nil, err
		}

		mode, _ := entry.Mode.ToOSFileMode() // it is one of git's own
		files[entry.Name] = File{Content: content.Bytes(), Mode: mode}
	}

	return files, nil
}

// explainEmptyPaths returns an error for each selected path that gave no file.
func explainEmptyPaths(tree *store.Tree, selection names.Selection, files map[string]File) ([]error, error) {
	if selection.IsAll() {
		return nil, nil
	}

	hasFiles := map[string]bool{}
	for path := range files {
		hasFiles[path] = true
		for folder := range names.Parents(path) {
			hasFiles[folder] = true
		}
	}

	var problems []error
	for _, path := range selection.Paths() {
		if hasFiles[path] {
			continue
		}

		nearest, err := tree.Nearest(path)
		if err != nil {
			return nil, err
		}

		switch nearest.Mode {
		case filemode.Submodule:
			problems = append(problems, readError(path, ErrInvalidPath, "%q is a submodule; open its own repository", nearest.Name))
		case filemode.Symlink:
			problems = append(problems, readError(path, ErrInvalidPath, "%q is a symbolic link; name its target", nearest.Name))
		case filemode.Dir:
			problems = append(problems, readError(path, ErrInvalidPath, "the folder holds nothing but submodules"))
		default:
			problems = append(problems, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist})
		}
	}

	return problems, nil
}

func readError(path string, kind error, format string, args ...any) error {
	return &fs.PathError{Op: "read", Path: path, Err: errs.Newf(kind, format, args...)}
}
