package transfer

import (
	"context"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

// A transfer that is killed leaves its temporary files. Later ones remove them,
// as far as they can and without failing over it.
const (
	// leftoverAge tells a leftover from the file of a transfer under way.
	leftoverAge = time.Hour
	// sweepTime keeps a huge folder from slowing down the upload of one file.
	sweepTime = 2 * time.Second
)

func isLeftover(info fs.FileInfo, now time.Time) bool {
	return fileshell.IsTempName(info.Name()) && info.Mode().IsRegular() && now.Sub(info.ModTime()) > leftoverAge
}

// folders returns those that hold the paths, each once.
func folders(paths []string) (dirs []string) {
	for _, p := range paths {
		dirs = append(dirs, parent(p))
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

func (h *sftpHost) sweep(ctx context.Context, dirs []string) {
	h.sweeping.Go(func() {
		var all errgroup.Group
		all.SetLimit(inFlight / 2)
		for _, dir := range dirs {
			all.Go(func() error { return h.sweepFolder(ctx, dir) })
		}
		_ = all.Wait()
	})
}

func (h *sftpHost) sweepFolder(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, sweepTime)
	defer cancel()

	found, _ := h.ReadDirContext(ctx, dir) // a part of the folder will do
	found = slices.DeleteFunc(found, func(info fs.FileInfo) bool { return !isLeftover(info, time.Now()) })
	if len(found) == 0 {
		return nil
	}

	now, err := h.clock(dir)
	if err != nil {
		return err
	}

	var all errgroup.Group
	all.SetLimit(inFlight)
	for _, info := range found {
		if isLeftover(info, now) {
			all.Go(func() error { return h.Remove(dir + info.Name()) })
		}
	}

	return all.Wait()
}

// clock returns the time on the host, which on a new one may be far behind ours.
func (h *sftpHost) clock(dir string) (time.Time, error) {
	h.temporaries.Add(1)
	defer h.temporaries.Add(-1)

	file, err := h.OpenFile(dir+fileshell.TempName(), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return time.Time{}, err
	}
	defer h.Remove(file.Name()) //nolint:errcheck // a later sweep gets it
	defer file.Close()

	info, err := file.Stat()
	if err != nil {
		return time.Time{}, err
	}

	return info.ModTime(), nil
}

func sweepLocal(root *os.Root, dir string) {
	folder, err := root.Open(dir)
	if err != nil {
		return
	}
	defer folder.Close()

	for began := time.Now(); err == nil && time.Since(began) < sweepTime; {
		var names []string
		names, err = folder.Readdirnames(1000)
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return !fileshell.IsTempName(name) }) {
			if info, err := root.Lstat(path.Join(dir, name)); err == nil && isLeftover(info, time.Now()) {
				_ = root.Remove(path.Join(dir, name))
			}
		}
	}
}
