package transfer

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

var (
	ownerName  = regexp.MustCompile(`^[\w][\w.@$-]*(:[\w][\w.@$-]*)?$`)
	ownerReply = regexp.MustCompile(`^(\d+):(\d+):([^:]+):([^:]+)$`)
)

// An Owner is who a file belongs to. A user or group without a name is its number.
type Owner struct {
	User, Group string
	UID, GID    int
}

// String returns user:group.
func (o Owner) String() string { return o.User + ":" + o.Group }

// Matches reports whether o is what owner asks for, which is written as for
// Options.Owner, with names or numbers. Every Owner matches the empty string.
func (o Owner) Matches(owner string) bool {
	user, group, _ := strings.Cut(owner, ":")
	return (user == "" || user == o.User || user == strconv.Itoa(o.UID)) &&
		(group == "" || group == o.Group || group == strconv.Itoa(o.GID))
}

// ReadOwner returns the owner of a file or folder. It follows a link, and needs
// a shell on the host. An absent path gives [io/fs.ErrNotExist].
func ReadOwner(ctx context.Context, c *sshx.Client, path string, o Options) (Owner, error) {
	remote, err := remotePath(path)
	if err == nil && c == nil {
		err = errNoClient
	}
	if err != nil {
		return Owner{}, pathError("read", path, err)
	}
	s := startScript(ctx, c, o.Sudo)
	defer s.finish() //nolint:errcheck // it returns nil
	reply, err := s.call(fileshell.Request{Op: fileshell.Owner, Path: remote}, nil)
	parts := ownerReply.FindStringSubmatch(text.Printable(reply.Detail))
	if err == nil && parts == nil {
		err = errors.New("the host's ls is not a POSIX one")
	}
	if err != nil {
		return Owner{}, pathError("read", path, err)
	}
	uid, _ := strconv.Atoi(parts[1]) // past the range of an int it gives the largest
	gid, _ := strconv.Atoi(parts[2])
	return Owner{User: parts[3], Group: parts[4], UID: uid, GID: gid}, nil
}
