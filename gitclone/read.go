package gitclone

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/gitclone/internal/store"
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
// none is given. A path that does not exist is simply absent, as are submodules.
// The ref and the paths are as in [CloneOptions]. Where the server allows filters,
// only the contents of those files are fetched.
//
// With an error comes an empty Snapshot. To write back what was read, use
// [Remote.Edit].
func (r *Remote) Read(ctx context.Context, ref string, paths ...string) (Snapshot, error) {
	var result Snapshot
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		selection, err := names.Select(paths)
		if err != nil {
			return err
		}
		defer c.settle(ctx)
		u := c.server.Upload(ctx)
		defer u.Close()
		refs, found, err := locateRef(u, ref)
		if err != nil {
			return err
		}
		at, err := c.load(ctx, u, refs, found, need{contents: true, paths: selection})
		if err == nil {
			result, err = c.files(ctx, at, selection)
		}
		return err
	})
	return result, err
}

// files unpacks the selected files of a commit that has been loaded, if any has.
func (c *client) files(ctx context.Context, at store.Snapshot, selection names.Selection) (Snapshot, error) {
	result := Snapshot{Commit: at.Hash, Files: map[string]File{}}
	if at.Hash.IsZero() {
		return result, nil
	}
	entries, err := store.List(ctx, at, at.Tree, selection)
	if err != nil {
		return Snapshot{}, err
	}
	left := c.config.maxMemory()
	for _, entry := range entries {
		if entry.Mode == filemode.Submodule {
			continue
		}
		o, err := at.Open(entry.Hash)
		switch left -= o.Size + int64(len(entry.Name)) + pack.Overhead; {
		case err != nil:
			return Snapshot{}, fmt.Errorf("%q: %w", entry.Name, err)
		case o.Type != plumbing.BlobObject:
			return Snapshot{}, fmt.Errorf("the file %q is a %s", entry.Name, o.Type)
		case o.Size > c.config.maxMemory():
			return Snapshot{}, fmt.Errorf("%q: %w", entry.Name, pack.TooLarge(c.config.maxMemory()))
		case left < 0:
			return Snapshot{}, store.ErrFilesTooLarge
		}
		content := bytes.NewBuffer(make([]byte, 0, o.Size))
		if err := o.Copy(pack.Watch(ctx, content)); err != nil {
			return Snapshot{}, err
		}
		mode, _ := entry.Mode.ToOSFileMode() // it is one of git's own
		result.Files[entry.Name] = File{Content: content.Bytes(), Mode: mode}
	}
	return result, nil
}
