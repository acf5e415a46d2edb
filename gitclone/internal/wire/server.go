// Package wire talks to a Git server: URLs, links over SSH and HTTP, and versions
// 0 and 2 of Git's protocol. It passes packs on as bytes, and stores nothing.
//
// [Server.Upload] lists refs and fetches, and [Server.Push] pushes. go-git's own
// sessions cannot be used: they filter capabilities through a global list, and take
// an empty reply for success.
package wire

import (
	"context"
	"io"
	"log/slog"
	"strings"

	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/sshx"
)

// The two services of a Git server.
const (
	UploadPack  = "git-upload-pack"
	ReceivePack = "git-receive-pack"
)

// Options say how to reach a server. The URL decides which of SSH and HTTP is used.
type Options struct {
	SSH    sshx.Config
	HTTP   HTTPOptions
	Logger *slog.Logger
}

// A Server is one repository, and the link to its host. It serves one caller at a time.
type Server struct {
	url  URL
	link link
	log  *slog.Logger
	// greeted is the last greeting over HTTP, if that was in version 2 and came from the URL itself.
	greeted *greeting
}

// New checks o, and uses no network.
func New(url URL, o Options) (*Server, error) {
	s := &Server{url: url, log: logs.Or(o.Logger)}
	var err error
	if url.SSH() {
		s.link, err = newSSHLink(url, o.SSH, o.Logger)
	} else {
		s.link, err = newHTTPLink(url, o.HTTP)
	}
	return s, err
}

// Beside returns another repository with the same origin and user, on the same link.
func (s *Server) Beside(url URL) *Server { return &Server{url: url, link: s.link, log: s.log} }

// Close ends the connection. A later call would dial again.
func (s *Server) Close() { s.link.close() }

// A link reaches one host. It serves one stream at a time.
type link interface {
	// open starts a service, and with version2 asks for that version of the protocol.
	open(ctx context.Context, l URL, service string, version2 bool, said *transcript) (stream, error)
	// connected says whether open would use a connection that may have gone stale.
	connected() bool
	close()
}

// A stream gives a service's greeting, and after each send the reply.
type stream interface {
	io.Reader
	// send says whether the stream can take another request, given that last asks for none.
	send(request body, last bool) (more bool, err error)
	// finish releases the stream, and says how the service ended.
	finish() error
}

// A body is a request that can be sent again, as HTTP may need after a challenge.
type body struct {
	head string
	pack *io.SectionReader
	once io.Reader // in place of pack: one of unknown length
}

func (b body) reader() io.Reader {
	switch {
	case b.pack != nil:
		return io.MultiReader(strings.NewReader(b.head), io.NewSectionReader(b.pack, 0, b.pack.Size()))
	case b.once != nil:
		return io.MultiReader(strings.NewReader(b.head), b.once)
	}
	return strings.NewReader(b.head)
}

func (b body) size() int64 {
	if b.pack == nil {
		return int64(len(b.head))
	}
	return int64(len(b.head)) + b.pack.Size()
}
