package transfer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/latchkey/latchkey/sshx"
)

const (
	defaultFileMode   fs.FileMode = 0o600
	defaultFolderMode fs.FileMode = 0o700
	// maxBuffered is the size up to which content that can be read only once is compared in memory.
	maxBuffered = 1 << 20
)

var ownerName = regexp.MustCompile(`^[\w][\w.@$-]*(:[\w][\w.@$-]*)?$`)

// A File is one thing to upload.
type File struct {
	Path string
	// Mode is set whatever the host's umask. Zero means 0600. With [fs.ModeDir]
	// the File is a folder, which has no Content, and zero means 0700.
	Mode fs.FileMode
	// Owner, if set, takes the place of Options.Owner.
	Owner string
	// Content is read to its end, and an error from it leaves the old file.
	//
	// A reader that can seek, a [bytes.Buffer] and the content from [Tree] are not used
	// up, so the File can be retried or sent to many hosts, also at once. Any other reader
	// is spent after one Upload, and using it again is an error.
	Content io.Reader `json:"-"`

	keepExisting bool // a folder that exists keeps its mode and owner
}

// Format prints the path and the mode, and never the content.
func (f File) Format(s fmt.State, _ rune) { fmt.Fprintf(s, "%s (%s)", f.Path, f.Mode) }

// Upload writes files, many at a time. Each file is atomic, and the set of them is not.
// The report holds each File's Path.
//
// Upload first looks at every path, and writes nothing if it finds a folder or a link where a
// file should go. A replaced file keeps its ACL, security label and other extended attributes,
// or Upload refuses it. As with chmod, the group bits of Mode become the ACL's mask. The file
// does not keep its hard links. A host that has only SFTP, or busybox without getfacl, shows no
// ACL. There, a file whose group has more access than others, before and after, needs
// Options.InPlace, since that access may come from an ACL.
//
// Missing parent folders are created with mode 0755, or over SFTP as the host's umask says.
// List a folder to choose its mode. A parent that is created inside a folder of the
// file's Owner belongs to that Owner.
//
// A file is written beside its path as .latchkey-RANDOM, so the folder must be writable.
// Such files that a killed upload left are removed by a later upload into the same folder,
// once they have been untouched for an hour.
func Upload(ctx context.Context, c *sshx.Client, files []File, o Options) (Report, error) {
	items, err := planUpload(files, o)
	if err != nil {
		return Report{}, err
	}

	// The items have their own owners by now. The job looks at o.Owner only to see whether it needs the shell.
	for _, item := range items {
		o.Owner = cmp.Or(o.Owner, item.Owner)
	}

	prefer := preferSFTP
	if o.SkipUnchanged {
		prefer = preferShell
	}

	u := &upload{job: newJob(c, o, opUpload, givenPaths(items)), items: items}
	return u.run(ctx, prefer, func() error {
		if err := u.inspect(ctx); err != nil {
			return err
		}
		if err := u.putFolders(ctx); err != nil {
			return err
		}
		return u.putFiles(ctx)
	})
}

// An uploadItem is a File with its defaults filled in, and its Path as the host gets it.
type uploadItem struct {
	File
	given string
	old   fileState
}

func givenPaths(items []*uploadItem) []string {
	paths := make([]string, len(items))
	for i, item := range items {
		paths[i] = item.given
	}
	return paths
}

// planUpload checks what can be checked without the host.
func planUpload(files []File, o Options) ([]*uploadItem, error) {
	if err := validateOwner(o.Owner); err != nil {
		return nil, fmt.Errorf("transfer: Options: %w", err)
	}

	var items []*uploadItem
	isFolder := map[string]bool{}
	for _, given := range files {
		f, err := given.withDefaults(o)
		if err != nil {
			return nil, pathError(opUpload, given.Path, err)
		}
		if _, seen := isFolder[f.Path]; seen {
			return nil, pathError(opUpload, given.Path, errors.New("it is listed twice"))
		}

		isFolder[f.Path] = f.Mode.IsDir()
		items = append(items, &uploadItem{File: f, given: given.Path})
	}

	for _, item := range items {
		for i, r := range item.Path {
			if r != '/' {
				continue
			}

			parentIsFolder, listed := isFolder[item.Path[:i]]
			if listed && !parentIsFolder {
				return nil, pathError(opUpload, item.given, errors.New("one of its parents is listed as a file"))
			}
		}
	}

	return items, nil
}

func validateOwner(owner string) error {
	if owner != "" && !ownerName.MatchString(owner) {
		return errors.New("the Owner must be user or user:group")
	}
	return nil
}

func (f File) withDefaults(o Options) (File, error) {
	remote, err := remotePath(f.Path)
	if err != nil {
		return File{}, err
	}
	if err := validateOwner(f.Owner); err != nil {
		return File{}, err
	}

	isFolder := f.Mode.IsDir()
	switch {
	case f.Mode&^(modeBits|fs.ModeDir) != 0:
		return File{}, errors.New("the mode is not that of a file or folder; write it in octal, as in 0o644, and use fs.ModeSetuid and the like for special bits")
	case isFolder && f.Content != nil:
		return File{}, errors.New("a folder cannot have Content")
	case !isFolder && f.Content == nil:
		return File{}, errors.New("it has no Content; give an empty reader for an empty file")
	case !isFolder && strings.HasSuffix(f.Path, "/"):
		return File{}, errors.New("the path ends in a slash; add the file's name")
	}

	f.Path = remote
	f.Owner = cmp.Or(f.Owner, o.Owner)
	if isFolder {
		f.Mode = fs.ModeDir | cmp.Or(f.Mode&modeBits, defaultFolderMode)
	} else {
		f.Mode = cmp.Or(f.Mode, defaultFileMode)
	}

	return f, nil
}

// An upload is one call of Upload.
type upload struct {
	*job
	items []*uploadItem
}

// inspect learns what is at each path, and refuses what must not be replaced.
func (u *upload) inspect(ctx context.Context) error {
	states, err := u.statAndChooseProtocol(ctx)
	if err != nil {
		return err
	}

	for i, item := range u.items {
		item.old = states[i]
		if err := u.checkTarget(item); err != nil {
			return pathError(opUpload, item.given, err)
		}
	}

	return nil
}

// statAndChooseProtocol leaves the job with the shell if a file is to be replaced, because only
// that can see an ACL or make a checksum. New files are faster over SFTP.
func (u *upload) statAndChooseProtocol(ctx context.Context) ([]fileState, error) {
	paths := make([]string, len(u.items))
	for i, item := range u.items {
		paths[i] = item.Path
	}

	states, err := u.stat(paths, u.SkipUnchanged)
	if err != nil || u.needsShell() || u.noShell || u.noSFTP {
		return states, err
	}

	replaces := slices.ContainsFunc(states, fileState.isFile)
	switch {
	case replaces && !u.usesShell():
		inShell, err := u.statInShell(ctx, paths, func(i int) bool { return states[i].isFile() }, u.SkipUnchanged)
		if inShell == nil { // there is no shell, or it sees other files than SFTP does
			return states, err
		}
		return inShell, nil
	case !replaces && u.usesShell():
		if err := u.open(ctx, preferSFTP); err != nil {
			return nil, err
		}
		return u.stat(paths, u.SkipUnchanged)
	}

	return states, nil
}

func (u *upload) checkTarget(item *uploadItem) error {
	old := item.old
	wantsFolder := item.Mode.IsDir()
	switch {
	case old.err != nil:
		return old.err
	case !old.exists:
		return nil
	case old.isLink() && !wantsFolder && !u.ReplaceLinks:
		return linkError(old.Link)
	case old.isLink():
		return nil
	case wantsFolder && !old.Mode.IsDir():
		return errNotFolder
	case !wantsFolder && !old.isFile():
		return errNotFile
	}

	return nil
}

func (item *uploadItem) hasModeAndOwner() bool {
	return item.old.exists && item.old.Mode == item.Mode && item.old.Owner.Matches(item.Owner)
}

// putFolders goes a level at a time, so that a folder has its mode before anything goes into it.
func (u *upload) putFolders(ctx context.Context) error {
	var levels [][]*uploadItem
	for _, item := range u.items {
		if !item.Mode.IsDir() {
			continue
		}
		for len(levels) <= depth(item.Path) {
			levels = append(levels, nil)
		}
		levels[depth(item.Path)] = append(levels[depth(item.Path)], item)
	}

	for _, level := range levels {
		err := u.each(ctx, givenPaths(level), func(i int) (outcome, error) {
			item := level[i]
			kept := item.keepExisting && item.old.Mode.IsDir()
			if kept || item.hasModeAndOwner() {
				return untouched, nil
			}
			return u.host.putFolder(item.File)
		})
		if err != nil {
			return err
		}
	}

	return nil
}

func (u *upload) putFiles(ctx context.Context) error {
	var files []*uploadItem
	var targets []string
	for _, item := range u.items {
		if !item.Mode.IsDir() {
			files = append(files, item)
			targets = append(targets, item.Path)
		}
	}

	sweep := sync.OnceFunc(func() { u.host.sweep(ctx, folders(targets)) })
	return u.each(ctx, givenPaths(files), func(i int) (outcome, error) { return u.putFile(ctx, files[i], sweep) })
}

func (u *upload) putFile(ctx context.Context, item *uploadItem, sweep func()) (outcome, error) {
	source := newSource(item.Content)
	w := write{File: item.File, old: item.old, inPlace: u.InPlace, replaceLink: u.ReplaceLinks}

	// A file that we may replace but not read simply counts as changed.
	compare := u.SkipUnchanged && item.hasModeAndOwner() && u.addChecksum(ctx, item.Path, &item.old) == nil
	sent := sha256.New()
	switch {
	case compare && (source.reusable || item.old.Size <= maxBuffered):
		same, err := source.equals(ctx, item.old)
		if same || err != nil {
			return untouched, err
		}
	case compare && !u.InPlace:
		w.isSame = func() bool { return hasSum(sent, item.old) }
	}

	if !u.InPlace {
		sweep()
	}

	w.content = source.stream(ctx, func(pipe io.Writer) io.Writer {
		if w.isSame != nil {
			pipe = io.MultiWriter(sent, pipe)
		}
		return u.withProgress(item.given, pipe)
	})
	defer w.content.Close()

	return u.host.put(ctx, w)
}

func hasSum(h hash.Hash, state fileState) bool {
	return bytes.Equal(h.Sum(nil), state.SHA256[:])
}
