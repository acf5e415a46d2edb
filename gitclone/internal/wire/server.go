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
	SSH sshx.Config
	// PreferSSHUser makes SSH.User override the URL's user.
	PreferSSHUser bool
	HTTP          HTTPOptions
	Logger        *slog.Logger
}

// A Server is one repository, and the transport to its host. It serves one caller at a time.
type Server struct {
	url       URL
	transport transport
	log       *slog.Logger
	// cached is the last advertisement over HTTP, if that was in version 2 and came from the URL itself.
	cached *advertisement
	// refusedFilters holds the filters that the server has turned down.
	refusedFilters map[string]bool

	// web serves Git LFS. Beside SSH it is made of httpOptions when it is first needed.
	web         *httpTransport
	httpOptions HTTPOptions
}

// New checks o, and uses no network.
func New(url URL, o Options) (*Server, error) {
	s := &Server{url: url, log: logs.Or(o.Logger), httpOptions: o.HTTP, refusedFilters: map[string]bool{}}

	var err error
	if url.SSH() {
		s.transport, err = newSSHTransport(url, o)
	} else {
		s.transport, err = newHTTPTransport(url, o.HTTP)
	}

	return s, err
}

// Sibling returns another repository with the same origin and user, on the same connection.
func (s *Server) Sibling(url URL) *Server {
	return &Server{url: url, transport: s.transport, log: s.log, refusedFilters: map[string]bool{}}
}

// Close ends the connections. A later call would dial again.
func (s *Server) Close() {
	s.transport.close()
	if s.web != nil {
		s.web.close()
	}
}

// A transport reaches one host. It serves one stream at a time.
type transport interface {
	// open starts a service, and with version2 asks for that version of the protocol.
	open(ctx context.Context, l URL, service string, version2 bool, messages *messageLog) (stream, error)
	// connected reports whether open would use a connection that may have gone stale.
	connected() bool
	close()
}

// A stream gives a service's advertisement, and after each send the reply.
type stream interface {
	io.Reader
	// send reports whether the stream can take another request, given that last asks for none.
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
