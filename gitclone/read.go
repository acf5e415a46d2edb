package gitclone

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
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
// The ref is as in [CloneOptions].
//
// With an error comes an empty Snapshot. To write back what was read, use
// [Remote.Edit].
func (r *Remote) Read(ctx context.Context, ref string, paths ...string) (Snapshot, error) {
	var result Snapshot
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		if err := checkReadPaths(paths); err != nil {
			return err
		}
		at, err := c.load(ctx, true, func(s *session) (Ref, error) { return resolve(s.refs, ref) })
		if err != nil {
			return err
		}
		result, err = at.read(ctx, paths, c.config.maxMemory())
		return err
	})
	return result, err
}

func checkReadPaths(paths []string) error {
	for _, p := range paths {
		if err := checkPath(strings.TrimSuffix(p, "/")); err != nil {
			return err
		}
	}
	return nil
}

func (s snapshot) read(ctx context.Context, paths []string, maxMemory int64) (Snapshot, error) {
	rd := reader{ctx: ctx, at: s, files: map[string]File{}, left: maxMemory}
	if s.store == nil {
		return Snapshot{Files: rd.files}, nil
	}
	if len(paths) == 0 {
		paths = []string{""}
	}
	for _, p := range paths {
		if err := rd.read("", object.TreeEntry{Mode: filemode.Dir, Hash: s.tree}, strings.TrimSuffix(p, "/")); err != nil {
			return Snapshot{}, err
		}
	}
	return Snapshot{Commit: s.commit, Files: rd.files}, nil
}

type reader struct {
	ctx   context.Context
	at    snapshot
	files map[string]File
	left  int64
}

// read collects what is at rest below the entry, whose own path is name.
func (r *reader) read(name string, entry object.TreeEntry, rest string) error {
	if entry.Mode != filemode.Dir {
		if rest != "" || entry.Mode == filemode.Submodule {
			return nil
		}
		return r.readFile(name, entry)
	}
	tree, err := object.GetTree(r.at.store, entry.Hash)
	if err != nil {
		return err
	}
	next, rest, _ := strings.Cut(rest, "/")
	for _, child := range tree.Entries {
		if next != "" && child.Name != next {
			continue
		}
		// Callers write these paths to disk.
		if strings.Contains(child.Name, "/") || leavesWorktree(child.Name) {
			return because(ErrInvalidPath, "the folder %q holds the unsafe name %q", name, child.Name)
		}
		if err := r.read(path.Join(name, child.Name), child, rest); err != nil {
			return err
		}
	}
	return r.ctx.Err()
}

func (r *reader) readFile(name string, entry object.TreeEntry) error {
	blob, err := object.GetBlob(r.at.store, entry.Hash)
	if err != nil {
		return fmt.Errorf("%q: %w", name, err)
	}
	if r.left -= blob.Size + int64(len(name)) + objectOverhead; r.left < 0 {
		return because(errLimit, "the files are larger than Config.MaxMemory")
	}
	file := File{Content: make([]byte, blob.Size)}
	if file.Mode, err = entry.Mode.ToOSFileMode(); err != nil {
		return err
	}
	content, err := blob.Reader()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.ReadFull(content, file.Content)
	r.files[name] = file
	return err
}
