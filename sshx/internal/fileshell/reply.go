package fileshell

import (
	"bytes"
	"errors"
	"strings"
)

// A Status is how a request went.
type Status string

// The statuses. After any but the first two, the script exits.
const (
	OK        Status = "ok"
	Same      Status = "same" // nothing had to change
	Absent    Status = "absent"
	NotFile   Status = "notfile"
	NotFolder Status = "notfolder"
	NoHome    Status = "nohome" // the path is relative, and the home folder is missing
	Failed    Status = "failed" // the detail is a utility's message
)

// A Reply ends the answer to a request.
type Reply struct {
	Status Status
	Detail string
}

// Line returns the reply as the script writes it.
func (r Reply) Line(marker string) string {
	return marker + ":" + string(r.Status) + " " + strings.ReplaceAll(r.Detail, "\n", " ") + "\n"
}

const maxReply = 64 << 10

// A Splitter is a writer that parts the script's output into data and replies.
type Splitter struct {
	Marker string
	Data   func([]byte) error
	Reply  func(Reply)

	held []byte
}

func (s *Splitter) Write(p []byte) (int, error) {
	s.held = append(s.held, p...)
	rest, marker := s.held, []byte(s.Marker+":")
	for {
		end := bytes.Index(rest, marker)
		found := end >= 0
		if !found {
			end = max(0, len(rest)-len(marker)) // the marker may have begun
		}
		if end > 0 {
			if err := s.Data(rest[:end]); err != nil {
				return 0, err
			}
		}
		rest = rest[end:]
		line, after, whole := bytes.Cut(rest, []byte("\n"))
		if !found || !whole {
			break
		}
		status, detail, _ := strings.Cut(string(line[len(marker):]), " ")
		s.Reply(Reply{Status(status), detail})
		rest = after
	}
	if s.held = append(s.held[:0], rest...); len(s.held) > maxReply {
		return 0, errors.New("the host's reply does not end")
	}
	return len(p), nil
}

// Held returns the last bytes, which have not gone to Data yet.
func (s *Splitter) Held() []byte { return s.held }
