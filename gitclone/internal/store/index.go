package store

import (
	"encoding/binary"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/pjbgf/sha1cd"

	"github.com/latchkey/latchkey/gitclone/internal/names"
)

// An indexEntry is an entry of git's index, which lists the worktree's files.
type indexEntry struct {
	Entry
	stat    fileStat
	skipped bool // by a sparse checkout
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
	return fileStat{modified: [2]uint32{uint32(info.ModTime().Unix()), uint32(info.ModTime().Nanosecond())}, size: uint32(info.Size())}, nil
}

// indexVersion is 3 only where a skipped file needs it.
func indexVersion(files []indexEntry) uint32 {
	if slices.ContainsFunc(files, func(file indexEntry) bool { return file.skipped }) {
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

// The flags of an index entry. The last belongs to the extended ones.
const (
	nameLengthMask   = 0x0fff
	extendedFlag     = 0x4000
	skipWorktreeFlag = 0x4000
)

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
	if file.skipped {
		out = binary.BigEndian.AppendUint16(out, flags|extendedFlag)
		out = binary.BigEndian.AppendUint16(out, skipWorktreeFlag)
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
			Name: file.Name, Hash: file.Hash, Mode: file.Mode, Size: file.stat.size, SkipWorktree: file.skipped,
			ModifiedAt: time.Unix(int64(file.stat.modified[0]), int64(file.stat.modified[1])),
		})
	}

	return all
}

var patternQuoter = strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `)

// sparsePatterns keeps git's later checkouts to the same paths.
func sparsePatterns(selection names.Selection) (patterns []byte) {
	for _, path := range selection.Paths() {
		patterns = append(patterns, "/"+patternQuoter.Replace(path)+"\n"...)
	}
	return patterns
}
