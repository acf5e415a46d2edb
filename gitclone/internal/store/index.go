package store

import (
	"encoding/binary"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/pjbgf/sha1cd"

	"github.com/latchkey/latchkey/gitclone/internal/names"
)

// An indexLine is an entry of git's index, which lists the worktree's files.
type indexLine struct {
	Entry
	stat    fileStat
	skipped bool // by a sparse checkout
}

// A fileStat is what lets git status pass over a file without reading it.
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
func indexVersion(files []indexLine) uint32 {
	if slices.ContainsFunc(files, func(file indexLine) bool { return file.skipped }) {
		return 3
	}
	return 2
}

// encodeIndex follows git's gitformat-index. go-git's encoder would take a tenth of a clone's time.
func encodeIndex(files []indexLine) []byte {
	const extended, skipWorktree, longName = 0x4000, 0x4000, 0xfff
	be := binary.BigEndian
	out := be.AppendUint32(be.AppendUint32(append(make([]byte, 0, 32+128*len(files)), "DIRC"...), indexVersion(files)), uint32(len(files)))
	for _, file := range files {
		start, s := len(out), file.stat
		for _, n := range [...]uint32{s.changed[0], s.changed[1], s.modified[0], s.modified[1], s.device, s.inode, uint32(file.Mode), s.user, s.group, s.size} {
			out = be.AppendUint32(out, n)
		}
		out = append(out, file.Hash[:]...)
		if flags := uint16(min(len(file.Name), longName)); file.skipped {
			out = be.AppendUint16(be.AppendUint16(out, flags|extended), skipWorktree)
		} else {
			out = be.AppendUint16(out, flags)
		}
		out = append(out, file.Name...)
		out = append(out, make([]byte, 8-(len(out)-start)%8)...)
	}
	sum, _ := sha1cd.Sum(out) // only a checksum
	return append(out, sum[:]...)
}

func goGitIndex(files []indexLine) *index.Index {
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
	for _, path := range selection {
		patterns = append(patterns, "/"+patternQuoter.Replace(path)+"\n"...)
	}
	return patterns
}
