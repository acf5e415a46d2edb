package fileshell

import (
	"bytes"
	"errors"
	"strings"
)

const maxReply = 64 << 10

// A Status is how a request went.
type Status string

// The statuses after which the script goes on.
const (
	OK       Status = "ok"
	Same     Status = "same"     // nothing had to change
	Conflict Status = "conflict" // another writer changed the file
)

// The statuses after which the script exits.
const (
	Absent     Status = "absent"
	Denied     Status = "denied"
	NotFile    Status = "notfile"
	NotFolder  Status = "notfolder"
	NoHome     Status = "nohome"     // the path is relative, and the home folder is missing
	IsLink     Status = "link"       // the path is a link
	LinkLoop   Status = "loop"       // the path has too many links
	UnsafeLink Status = "unsafe"     // the detail is a user's link to what that user does not own
	HardLink   Status = "hardlink"   // the file has other names
	NoMode     Status = "mode"       // the file system ignores the mode
	NoOwner    Status = "owner"      // the old file's owner cannot be kept
	NoACL      Status = "attributes" // the old file's ACL or extended attributes cannot be kept
	NoTemp     Status = "notemp"     // the detail says why nothing can be created beside the file
	NoRename   Status = "norename"   // the detail is the message of mv
	Failed     Status = "failed"     // the detail is a utility's message
)

// A Reply ends the answer to a request. One that ends the script is an error too.
type Reply struct {
	Status Status
	Detail string
}

func (r Reply) Error() string { return string(r.Status) + " " + r.Detail }

func (r Reply) endsScript() bool {
	return r.Status != OK && r.Status != Same && r.Status != Conflict
}

// A splitter is a writer that parts the script's output into data and replies.
type splitter struct {
	marker  string
	onData  func([]byte) error
	onReply func(Reply)

	held []byte
}

func (s *splitter) Write(p []byte) (int, error) {
	s.held = append(s.held, p...)
	marker := []byte(s.marker + ":")

	rest := s.held
	for {
		end := bytes.Index(rest, marker)
		found := end >= 0
		if !found {
			end = max(0, len(rest)-len(marker)) // the marker may have begun
		}

		if end > 0 {
			if err := s.onData(rest[:end]); err != nil {
				return 0, err
			}
		}

		rest = rest[end:]

		line, after, whole := bytes.Cut(rest, []byte("\n"))
		if !found || !whole {
			break
		}

		status, detail, _ := strings.Cut(string(line[len(marker):]), " ")
		s.onReply(Reply{Status: Status(status), Detail: detail})
		rest = after
	}

	s.held = append(s.held[:0], rest...)
	if len(s.held) > maxReply {
		return 0, errors.New("the host's reply does not end")
	}

	return len(p), nil
}
