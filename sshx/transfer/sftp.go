package transfer

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"net"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/latchkey/latchkey/sshx"
)

const (
	// inFlight is both the files at a time and the requests for each. Round trips,
	// not bytes, are what an SFTP transfer waits for.
	inFlight      = 64
	statsInFlight = 256
	maxReadBuffer = 1 << 20
	// cleanupTimeout is how long a cancelled call may spend removing temporary files.
	cleanupTimeout = 500 * time.Millisecond
)

// dropbear runs OpenSSH's SFTP server too.
var openSSHVersion = regexp.MustCompile(`^SSH-[\d.]+-(OpenSSH|dropbear)`)

// An sftpHost does the work through the SFTP subsystem.
type sftpHost struct {
	*sftp.Client
	process *sshx.Process
	release func() // ends the session
	openSSH bool
	proFTPD bool

	mkdirs   singleflight.Group
	sweeping sync.WaitGroup

	budget      atomic.Int64 // the bytes that the server may still send
	temporaries atomic.Int64 // files that a cancelled call has to remove
}

func startSFTP(ctx context.Context, c *sshx.Client) (*sftpHost, error) {
	// The session outlives ctx for a moment, to remove temporary files.
	session, abort := context.WithCancel(context.WithoutCancel(ctx))
	version := c.Negotiated().ServerVersion
	h := &sftpHost{openSSH: openSSHVersion.MatchString(version), proFTPD: strings.Contains(version, "mod_sftp")}
	h.budget.Store(math.MaxInt64)
	stop := context.AfterFunc(ctx, func() {
		if h.temporaries.Load() == 0 {
			abort()
		} else {
			time.AfterFunc(cleanupTimeout, abort)
		}
	})
	h.release = func() {
		stop()
		abort()
	}

	var err error
	h.process, err = c.Start(session, sshx.Command{Line: "sftp", Subsystem: true})
	if err != nil {
		h.release()
		return nil, err
	}

	replies := &budgetReader{reader: h.process.StdoutPipe(), budget: &h.budget}
	requests := &requestWriter{WriteCloser: h.process.StdinPipe()}
	h.Client, err = sftp.NewClientPipe(replies, requests, sftp.MaxPacket(packetSize))
	if err != nil {
		h.release()
		h.process.Close()
		return nil, err
	}

	return h, nil
}

// A budgetReader fails once it has read more than its budget.
type budgetReader struct {
	reader io.Reader
	budget *atomic.Int64
}

func (r *budgetReader) Read(p []byte) (int, error) {
	n, err := r.reader.Read(p)
	if r.budget.Add(-int64(n)) < 0 {
		return 0, errTooMany
	}
	return n, err
}

func (*sftpHost) parallel() int { return inFlight }

func (h *sftpHost) close() error {
	h.sweeping.Wait()
	h.release()
	err := h.process.Wait()
	h.Close()

	if errors.Is(err, sshx.ErrConnectionLost) || errors.Is(err, net.ErrClosed) {
		return err
	}

	return nil
}

func (h *sftpHost) startsAtRoot() bool {
	if !h.openSSH {
		return false
	}
	dir, _ := h.Getwd() // a failure shows again
	return dir == "/"
}

func (h *sftpHost) stat(paths []string, _ bool) ([]fileState, error) {
	states := make([]fileState, len(paths))
	var all errgroup.Group
	all.SetLimit(statsInFlight)
	for i, path := range paths {
		all.Go(func() error {
			states[i] = h.lstat(path)
			return nil
		})
	}

	return states, all.Wait()
}

func (h *sftpHost) lstat(path string) fileState {
	info, err := h.Lstat(path)
	absent := errors.Is(err, fs.ErrNotExist)
	if err != nil && !absent {
		return fileState{err: err}
	}

	var state fileState
	if !absent {
		state = fileState{exists: true, Info: Info{Mode: info.Mode(), Size: info.Size(), Owner: sftpOwner(info)}}
	}

	// ProFTPD's Lstat follows links, so any other server is asked again.
	if !state.isLink() && h.openSSH {
		return state
	}

	target, err := h.ReadLink(path)

	// Some servers answer for a plain file too, with its own name.
	ownName := target == path || target == path[strings.LastIndexByte(path, '/')+1:]
	if err == nil && (state.isLink() || !ownName) {
		state.exists = true
		state.Mode = fs.ModeSymlink | state.Mode.Perm()
		state.Link = h.linkText(path, target)
	}

	return state
}

// linkText undoes what ProFTPD does to a relative link, whose folder it puts in front.
func (h *sftpHost) linkText(link, target string) string {
	if !h.proFTPD || strings.HasPrefix(target, "/") {
		return target
	}

	relative, err := filepath.Rel(parent(link), target)
	if err != nil {
		return target
	}

	return filepath.ToSlash(relative)
}

func sftpOwner(info fs.FileInfo) Owner {
	stat, ok := info.Sys().(*sftp.FileStat)
	if !ok {
		return Owner{}
	}

	uid := int(stat.UID)
	gid := int(stat.GID)
	return Owner{User: strconv.Itoa(uid), Group: strconv.Itoa(gid), UID: uid, GID: gid}
}

func (h *sftpHost) get(ctx context.Context, path string, w io.Writer) (fs.FileMode, error) {
	// Opening a FIFO would block the server, so look first.
	info, err := h.Stat(path)
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, errNotFile
	}

	file, err := h.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()

	untilCancelled := writerFunc(func(p []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		return w.Write(p)
	})
	buffer := make([]byte, min(max(info.Size(), packetSize), maxReadBuffer))
	_, err = io.CopyBuffer(untilCancelled, io.NewSectionReader(wholeReads{file}, 0, math.MaxInt64), buffer)
	return info.Mode(), err
}

// wholeReads asks again after a short read, which a server may give anywhere.
// pkg/sftp's parallel reads take one for the end of the file, or skip the rest.
type wholeReads struct{ file *sftp.File }

func (r wholeReads) ReadAt(p []byte, offset int64) (int, error) {
	total := 0
	for size := len(p); total < len(p); size = packetSize {
		n, err := r.file.ReadAt(p[total:min(total+size, len(p))], offset+int64(total))
		total += n

		// A read of one packet is the kind whose EOF can be believed.
		doubtfulEOF := size > packetSize && errors.Is(err, io.EOF)
		if err != nil && !doubtfulEOF {
			return total, err
		}
	}

	return total, nil
}

func (h *sftpHost) list(ctx context.Context, root string) ([]entry, error) {
	info, err := h.Stat(root)
	if err != nil {
		return nil, err
	}

	// pkg/sftp collects a folder's entries for as long as the server sends them.
	h.budget.Store(maxListing)
	defer h.budget.Store(math.MaxInt64)

	entries := []entry{{path: ".", mode: info.Mode()}}
	for i := 0; i < len(entries); i++ {
		dir := entries[i]
		if !dir.mode.IsDir() {
			continue
		}

		children, err := h.ReadDirContext(ctx, root+"/"+dir.path)
		if h.budget.Load() < 0 || len(entries)+len(children) > maxEntries || depth(dir.path) >= maxDepth {
			return nil, errTooMany
		}
		if err != nil {
			return nil, err
		}

		for _, child := range children {
			entries = append(entries, entry{path: strings.TrimPrefix(dir.path+"/"+child.Name(), "./"), mode: child.Mode()})
		}
	}

	return entries, nil
}
