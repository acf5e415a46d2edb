package store

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/pjbgf/sha1cd"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
)

// An indexEntry is an entry of git's index, which lists the worktree's files.
type indexEntry struct {
	Entry
	stat     fileStat
	skipped  bool // by a sparse checkout
	intended bool // by git add -N
}

// hasContent reports whether the worktree has a file or a link for the entry.
func (e indexEntry) hasContent() bool {
	return !e.skipped && e.Mode != filemode.Submodule
}

// A fileStat is what lets git status skip a file without reading it.
type fileStat struct {
	changed, modified                [2]uint32 // seconds and nanoseconds
	device, inode, user, group, size uint32
}

func portableStat(info fs.FileInfo, err error) (fileStat, error) {
	if err != nil {
		return fileStat{}, err
	}
	return fileStat{modified: indexTime(info.ModTime()), size: uint32(info.Size())}, nil
}

// indexVersion is 3 only where an entry needs it.
func indexVersion(files []indexEntry) uint32 {
	if slices.ContainsFunc(files, func(file indexEntry) bool { return file.extendedFlags() != 0 }) {
		return 3
	}
	return 2
}

// encodeIndex follows git's gitformat-index. go-git's encoder would take a tenth of a clone's time.
func encodeIndex(files []indexEntry) []byte {
	out := make([]byte, 0, 32+128*len(files))
	out = append(out, "DIRC"...)
	out = binary.BigEndian.AppendUint32(out, indexVersion(files))
	out = binary.BigEndian.AppendUint32(out, uint32(len(files)))

	for _, file := range files {
		out = appendIndexEntry(out, file)
	}

	checksum, _ := sha1cd.Sum(out) // a collision would not matter here

	return append(out, checksum[:]...)
}

// The flags of an index entry. The last two belong to the extended ones.
const (
	nameLengthMask   = 0x0fff
	extendedFlag     = 0x4000
	skipWorktreeFlag = 0x4000
	intentToAddFlag  = 0x2000
)

func (e indexEntry) extendedFlags() uint16 {
	var flags uint16
	if e.skipped {
		flags |= skipWorktreeFlag
	}
	if e.intended {
		flags |= intentToAddFlag
	}

	return flags
}

func appendIndexEntry(out []byte, file indexEntry) []byte {
	start := len(out)

	s := file.stat
	fields := [...]uint32{
		s.changed[0], s.changed[1], s.modified[0], s.modified[1],
		s.device, s.inode, uint32(file.Mode), s.user, s.group, s.size,
	}
	for _, field := range fields {
		out = binary.BigEndian.AppendUint32(out, field)
	}

	out = append(out, file.Hash[:]...)

	flags := uint16(min(len(file.Name), nameLengthMask))
	if extended := file.extendedFlags(); extended != 0 {
		out = binary.BigEndian.AppendUint16(out, flags|extendedFlag)
		out = binary.BigEndian.AppendUint16(out, extended)
	} else {
		out = binary.BigEndian.AppendUint16(out, flags)
	}

	out = append(out, file.Name...)

	padding := 8 - (len(out)-start)%8

	return append(out, make([]byte, padding)...)
}

func goGitIndex(files []indexEntry) *index.Index {
	all := &index.Index{Version: indexVersion(files)}
	for _, file := range files {
		all.Entries = append(all.Entries, &index.Entry{
			Name:         file.Name,
			Hash:         file.Hash,
			Mode:         file.Mode,
			Size:         file.stat.size,
			ModifiedAt:   file.stat.modTime(),
			SkipWorktree: file.skipped,
			IntentToAdd:  file.intended,
		})
	}

	return all
}

func (s fileStat) modTime() time.Time {
	return time.Unix(int64(s.modified[0]), int64(s.modified[1]))
}

func indexTime(t time.Time) [2]uint32 {
	if t.IsZero() {
		return [2]uint32{}
	}

	return [2]uint32{uint32(t.Unix()), uint32(t.Nanosecond())}
}

// A worktreeIndex is an index that was read.
type worktreeIndex struct {
	entries map[string]indexEntry
	written time.Time // zero if it is not known
}

func decodeIndex(storer storer.IndexStorer) (worktreeIndex, error) {
	decoded, err := storer.Index()
	if err != nil {
		return worktreeIndex{}, fmt.Errorf("reading the index, which must be neither split nor sparse: %w", err)
	}

	entries := make(map[string]indexEntry, len(decoded.Entries))
	for _, e := range decoded.Entries {
		if e.Stage != 0 {
			return worktreeIndex{}, errs.Newf(fault.ErrConflict, "%q has a merge conflict; resolve it first", e.Name)
		}

		entries[e.Name] = indexEntry{
			Entry: Entry{Name: e.Name, Mode: e.Mode, Hash: e.Hash},
			stat: fileStat{
				changed: indexTime(e.CreatedAt), modified: indexTime(e.ModifiedAt),
				device: e.Dev, inode: e.Inode, user: e.UID, group: e.GID, size: e.Size,
			},
			skipped:  e.SkipWorktree,
			intended: e.IntentToAdd,
		}
	}

	return worktreeIndex{entries: entries}, nil
}

func (x worktreeIndex) sorted() []indexEntry {
	return slices.SortedFunc(maps.Values(x.entries), func(a, b indexEntry) int { return strings.Compare(a.Name, b.Name) })
}

// isRacy reports whether a file may have changed again in the instant in which the index was written.
func (x worktreeIndex) isRacy(entry indexEntry) bool {
	return !x.written.IsZero() && !entry.stat.modTime().Before(x.written)
}

// isUnchanged reports whether a file's size and time show it to be as the index has it.
func (x worktreeIndex) isUnchanged(entry indexEntry, info fs.FileInfo) bool {
	sameStat := entry.stat.size == uint32(info.Size()) && entry.stat.modTime().Equal(info.ModTime())

	return sameStat && !x.written.IsZero() && !x.isRacy(entry)
}

func (d *disk) withIndexLock(f func() error) error {
	return d.withLock(d.worktreeFile("index"), f)
}

func (d *disk) readIndex() (worktreeIndex, error) {
	x, err := decodeIndex(d.storer)
	if info, statErr := os.Stat(d.path(d.worktreeFile("index"))); statErr == nil {
		x.written = info.ModTime()
	}

	return x, err
}

func (d *disk) writeIndex(entries []indexEntry) error {
	return d.replace(d.worktreeFile("index"), encodeIndex(entries))
}
