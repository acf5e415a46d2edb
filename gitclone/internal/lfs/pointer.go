// Package lfs speaks Git LFS: its pointer files, and its batch API with basic transfers.
//
// # Limits
//
// A pointer is shorter than 1,024 bytes, and a reply of the batch API 8 MiB.
package lfs

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strconv"

	"github.com/latchkey/latchkey/internal/errs"
)

const (
	// Filter is the name that .gitattributes gives the filter.
	Filter = "lfs"
	// ConfigFile is the file in which a repository can name another LFS server.
	ConfigFile = ".lfsconfig"
	// MaxPointerSize bounds a pointer file.
	MaxPointerSize = 1024
)

// A Pointer stands in the repository for content that is kept on an LFS server.
type Pointer struct {
	OID  string `json:"oid"` // the content's SHA-256, in hex
	Size int64  `json:"size"`
}

// NewPointer returns the pointer to content.
func NewPointer(content []byte) Pointer {
	sum := sha256.Sum256(content)

	return Pointer{OID: hex.EncodeToString(sum[:]), Size: int64(len(content))}
}

// Encode returns the pointer file.
func (p Pointer) Encode() []byte {
	return fmt.Appendf(nil, "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", p.OID, p.Size)
}

// StorePath returns where, in a Git folder, git-lfs keeps the content.
func (p Pointer) StorePath() string {
	return path.Join("lfs", "objects", p.OID[:2], p.OID[2:4], p.OID)
}

const versionLine = `^\s*version (?:https://(?:git-lfs|hawser)\.github\.com/spec/v1|http://git-media\.io/v/2)\r?\n`

var (
	pointerStart = regexp.MustCompile(versionLine)
	wholePointer = regexp.MustCompile(versionLine + `oid sha256:([0-9a-f]{64})\r?\nsize ([0-9]{1,18})\s*$`)
)

// IsPointer reports whether content starts as a pointer does, and is short enough for one.
func IsPointer(content []byte) bool {
	return len(content) < MaxPointerSize && pointerStart.Match(content)
}

// ParsePointer reads content for which [IsPointer] is true.
func ParsePointer(content []byte) (Pointer, error) {
	match := wholePointer.FindSubmatch(content)
	if match == nil {
		return Pointer{}, errs.Newf(errors.ErrUnsupported, "its Git LFS pointer is malformed, or uses an extension")
	}

	size, _ := strconv.ParseInt(string(match[2]), 10, 64) // 18 digits always fit

	return Pointer{OID: string(match[1]), Size: size}, nil
}

var urlSetting = regexp.MustCompile(`(?im)(^|\])\s*(lfs)?(push)?url\s*=`)

// NamesAServer reports whether a Git config file's LFS settings name a server.
func NamesAServer(config []byte) bool {
	return urlSetting.Match(config)
}
