package transfer

import (
	"context"
	"crypto/sha256"
	"io/fs"
	"strconv"
	"strings"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/fileshell"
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
	userMatches := user == "" || user == o.User || user == strconv.Itoa(o.UID)
	groupMatches := group == "" || group == o.Group || group == strconv.Itoa(o.GID)
	return userMatches && groupMatches
}

// An Info describes what is at a path.
type Info struct {
	Mode   fs.FileMode
	Size   int64
	Owner  Owner
	Link   string   // where a symbolic link leads
	SHA256 [32]byte // of a regular file's content
}

// Stat describes any number of paths in one session, and moves no content. The keys
// of the result are the paths as given, and an absent path has no entry. A link at
// the end of a path is described, not followed. A file that the login may not read
// is an error, since its checksum would be unknown.
//
// On a host that has only SFTP, owners have numbers for names. There, and on a host
// without sha256sum, shasum, sha256 or openssl, Stat reads files to get their checksums.
func Stat(ctx context.Context, c *sshx.Client, paths []string, o Options) (map[string]Info, error) {
	remote, err := remotePaths(opStat, paths)
	if err != nil {
		return nil, err
	}

	var states []fileState
	j := newJob(c, Options{Sudo: o.Sudo}, opStat, paths)
	_, err = j.run(ctx, preferShell, func() (err error) {
		states, err = j.stat(remote, true)
		if err != nil {
			return err
		}
		return j.each(ctx, paths, func(i int) (outcome, error) { return untouched, j.addChecksum(ctx, remote[i], &states[i]) })
	})
	if err != nil {
		return nil, err
	}

	infos := map[string]Info{}
	for i, state := range states {
		if state.exists {
			infos[paths[i]] = state.Info
		}
	}

	return infos, nil
}

// addChecksum reads a file for which the host gave no checksum.
func (j *job) addChecksum(ctx context.Context, path string, state *fileState) error {
	switch {
	case state.err != nil:
		return state.err
	case !state.isFile() || state.hasChecksum:
		return nil
	case state.unreadable:
		return fs.ErrPermission
	}

	hash := sha256.New()
	if _, err := j.host.get(ctx, path, hash); err != nil {
		return err
	}

	state.SHA256 = [sha256.Size]byte(hash.Sum(nil))
	state.hasChecksum = true
	return nil
}

// ReadOwner returns the owner of a file or folder. It follows a link, and needs
// a shell on the host. An absent path gives [fs.ErrNotExist].
func ReadOwner(ctx context.Context, c *sshx.Client, path string, o Options) (Owner, error) {
	remote, err := remotePath(path)
	if err != nil {
		return Owner{}, pathError(opRead, path, err)
	}

	var owner Owner
	j := newJob(c, o, opRead, []string{path})
	_, err = j.run(ctx, onlyShell, func() error {
		states, err := j.host.(*shellHost).statWith([]string{remote}, fileshell.Follow)
		switch {
		case err != nil:
			return pathError(opRead, path, err)
		case states[0].err != nil:
			return pathError(opRead, path, states[0].err)
		case !states[0].exists:
			return pathError(opRead, path, fs.ErrNotExist)
		}

		owner = states[0].Owner
		return nil
	})
	return owner, err
}
