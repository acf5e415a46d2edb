package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/sshx"
)

// A File is one thing to upload.
type File struct {
	Path string
	// Mode is set whatever the host's umask. Zero means 0600. With [fs.ModeDir]
	// the File is a folder, which has no Content, and zero means 0700.
	Mode fs.FileMode
	// Owner, if set, takes the place of Options.Owner.
	Owner string
	// Content is read to its end, and an error from it leaves the old file. A
	// bytes or strings Reader, a bytes Buffer, a regular [os.File] and the content
	// from [Tree] are not used up, so the File can be retried or sent to many
	// hosts. Any other reader is spent after one Upload, even one that fails.
	Content io.Reader `json:"-"`
}

// Format prints the path and the mode, and never the content.
func (f File) Format(s fmt.State, _ rune) { fmt.Fprintf(s, "%s (%s)", f.Path, f.Mode) }

// Upload writes files, many at a time, and each one atomically. It creates
// missing parent folders, which the host's umask governs over SFTP and which get
// 0755 otherwise; list a folder to choose its mode. A link at a file's path is
// replaced, not followed. The report holds each File's Path.
//
// Temporary files that a killed upload left in the same folders are removed once
// they have been untouched for an hour.
func Upload(ctx context.Context, c *sshx.Client, files []File, o Options) (Report, error) {
	if o.Owner != "" && !ownerName.MatchString(o.Owner) {
		return Report{}, errors.New("transfer: Options.Owner must be user or user:group")
	}
	type item struct {
		File
		given string
	}
	var dirs, plain []item
	var named, targets []string
	owned := o
	isFolder := map[string]bool{}
	for _, given := range files {
		f, err := given.normalized()
		if _, seen := isFolder[f.Path]; err == nil && seen {
			err = errors.New("it is listed twice")
		}
		if err != nil {
			return Report{}, pathError("upload", given.Path, err)
		}
		f.Owner = cmp.Or(f.Owner, o.Owner)
		owned.Owner = cmp.Or(owned.Owner, f.Owner) // any owner needs the shell
		isFolder[f.Path], named = f.Mode.IsDir(), append(named, given.Path)
		if f.Mode.IsDir() {
			dirs = append(dirs, item{f, given.Path})
		} else {
			plain, targets = append(plain, item{f, given.Path}), append(targets, f.Path)
		}
	}
	for _, i := range slices.Concat(dirs, plain) {
		for at, r := range i.Path {
			if folder, listed := isFolder[i.Path[:at]]; r == '/' && listed && !folder {
				return Report{}, pathError("upload", i.given, errors.New("one of its parents is listed as a file"))
			}
		}
	}

	return run(ctx, c, owned, "upload", named, func(j *job) error {
		j.host.sweep(ctx, folders(targets))
		put := func(items []item) error {
			paths := make([]string, len(items))
			for i := range items {
				paths[i] = items[i].given
			}
			return j.each(ctx, "upload", paths, func(i int) (bool, error) { return j.put(ctx, items[i].File, paths[i]) })
		}
		// A folder has its mode before anything goes into it.
		slices.SortStableFunc(dirs, func(a, b item) int { return depth(a.Path) - depth(b.Path) })
		for len(dirs) > 0 {
			n := 1
			for n < len(dirs) && depth(dirs[n].Path) == depth(dirs[0].Path) {
				n++
			}
			if err := put(dirs[:n]); err != nil {
				return err
			}
			dirs = dirs[n:]
		}
		return put(plain)
	})
}

func (f File) normalized() (File, error) {
	remote, err := remotePath(f.Path)
	switch {
	case err != nil:
		return f, err
	case f.Mode&^(modeBits|fs.ModeDir) != 0:
		return f, errors.New("the mode is not that of a file or folder; write it in octal, as in 0o644, and use fs.ModeSetuid and the like for special bits")
	case f.Owner != "" && !ownerName.MatchString(f.Owner):
		return f, errors.New("its Owner must be user or user:group")
	case f.Mode.IsDir() && f.Content != nil:
		return f, errors.New("a folder cannot have Content")
	case f.Mode.IsDir():
		f.Mode = fs.ModeDir | cmp.Or(f.Mode&modeBits, 0o700)
	case f.Content == nil:
		return f, errors.New("it has no Content; give an empty reader for an empty file")
	case strings.HasSuffix(f.Path, "/"):
		return f, errors.New("the path ends in a slash; add the file's name")
	}
	f.Path, f.Mode = remote, cmp.Or(f.Mode, 0o600)
	return f, nil
}

func (j *job) put(ctx context.Context, f File, given string) (bool, error) {
	if f.Mode.IsDir() {
		return j.host.put(ctx, f, nil)
	}
	// The pipe lets ctx end the wait for a reader that blocks.
	content, feed := io.Pipe()
	defer content.Close()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })()
	go func() {
		source := unspent(f.Content)
		_, err := io.Copy(j.counted(given, feed), struct{ io.Reader }{source})
		if lazy, ok := source.(*treeFile); ok {
			lazy.close()
		}
		if err != nil && errors.Is(err, io.EOF) {
			// pkg/sftp would take a wrapped EOF for the end of the content.
			err = errors.New(err.Error())
		}
		if err != nil {
			err = fmt.Errorf("reading its content: %w", err)
		}
		feed.CloseWithError(err)
	}()
	return j.host.put(ctx, f, content)
}
