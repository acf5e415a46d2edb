// Package sshtest is an SSH server on loopback, for the quick tests and the
// self-contained example. It stands in for OpenSSH and confines nothing: whoever
// holds an authorized key acts as the user of this process.
package sshtest

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
)

// Options describe a server.
type Options struct {
	HostKeys   []ssh.Signer
	Authorized []ssh.PublicKey
	// Exec runs a command and returns its exit status. Nil refuses commands.
	Exec func(s *Session) int
	// Dir is the working folder of the SFTP subsystem. Empty refuses SFTP.
	Dir string
	// SFTP, if set, runs the subsystem instead.
	SFTP func(s *Session) int
	// Forward allows tunnels to loopback addresses.
	Forward bool
	// Reachable, if set, says which of them are up, as far as tunnels go.
	Reachable func(addr string) bool
	// MaxSessions is the number of sessions a connection may hold; 0 is any.
	MaxSessions int
	// OneCommand hangs up after a connection's first command, and starts no other.
	OneCommand bool
	// Configure, if set, has the last word on algorithms and authentication.
	Configure func(*ssh.ServerConfig)
}

// A Login is what the server saw of one successful login.
type Login struct {
	User          string
	UserAlgorithm string // of the signature; empty without a key
	HostAlgorithm string
	KeyExchange   string
}

// A Server listens until Close.
type Server struct {
	Addr string

	options  Options
	config   *ssh.ServerConfig
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	conns   map[net.Conn]bool
	logins  []Login
	refused int
}

var listening sync.Map

// Listening reports whether addr is that of a running Server of this process.
func Listening(addr string) bool {
	_, ok := listening.Load(addr)
	return ok
}

// Start listens on a free loopback port.
func Start(o Options) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}

	s := &Server{Addr: listener.Addr().String(), options: o, listener: listener, conns: map[net.Conn]bool{}}
	s.config = &ssh.ServerConfig{
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if slices.ContainsFunc(o.Authorized, func(k ssh.PublicKey) bool { return slices.Equal(k.Marshal(), key.Marshal()) }) {
				return &ssh.Permissions{}, nil
			}
			return nil, errors.New("unknown key")
		},
		VerifiedPublicKeyCallback: func(_ ssh.ConnMetadata, _ ssh.PublicKey, _ *ssh.Permissions, algorithm string) (*ssh.Permissions, error) {
			return &ssh.Permissions{Extensions: map[string]string{"algorithm": algorithm}}, nil
		},
		AuthLogCallback: func(_ ssh.ConnMetadata, method string, err error) {
			if method != "none" && err != nil {
				s.locked(func() { s.refused++ })
			}
		},
	}
	for _, key := range o.HostKeys {
		s.config.AddHostKey(key)
	}

	if o.Configure != nil {
		o.Configure(s.config)
	}

	listening.Store(s.Addr, s)
	s.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}

			s.locked(func() {
				s.conns[conn] = true
				if s.closed {
					conn.Close()
				}
			})
			s.running.Go(func() { s.serve(conn) })
		}
	})
	return s, nil
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// KnownHosts returns a line for each host key.
func (s *Server) KnownHosts() []byte {
	var lines []byte
	for _, key := range s.options.HostKeys {
		lines = append(lines, "["+strings.Replace(s.Addr, ":", "]:", 1)+" "...)
		lines = append(lines, ssh.MarshalAuthorizedKey(key.PublicKey())...)
	}
	return lines
}

// Logins returns the successful logins so far. One shows here before its first
// command or tunnel is served.
func (s *Server) Logins() (logins []Login) {
	s.locked(func() { logins = slices.Clone(s.logins) })
	return logins
}

// Refused counts the credentials that were turned down.
func (s *Server) Refused() (n int) {
	s.locked(func() { n = s.refused })
	return n
}

// Connections counts those that are open.
func (s *Server) Connections() (n int) {
	s.locked(func() { n = len(s.conns) })
	return n
}

// Drop hangs up on every client, and goes on listening.
func (s *Server) Drop() {
	s.locked(func() {
		for conn := range s.conns {
			conn.Close()
		}
	})
}

// Close stops the server and waits for its commands.
func (s *Server) Close() {
	s.locked(func() { s.closed = true })
	listening.CompareAndDelete(s.Addr, s)
	s.listener.Close()
	s.Drop()
	s.running.Wait()
}

func (s *Server) serve(raw net.Conn) {
	defer s.locked(func() { delete(s.conns, raw) })
	defer raw.Close()

	conn, channels, requests, err := ssh.NewServerConn(raw, s.config)
	if err != nil {
		return
	}

	algorithms := conn.Conn.(ssh.AlgorithmsConnMetadata).Algorithms()
	login := Login{User: conn.User(), HostAlgorithm: algorithms.HostKey, KeyExchange: algorithms.KeyExchange}
	if conn.Permissions != nil {
		login.UserAlgorithm = conn.Permissions.Extensions["algorithm"]
	}

	s.locked(func() { s.logins = append(s.logins, login) })
	s.running.Go(func() { ssh.DiscardRequests(requests) })

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	sessions := 0
	spent := false
	for offer := range channels {
		full := false
		s.locked(func() { full = s.options.MaxSessions > 0 && sessions >= s.options.MaxSessions })
		switch {
		case offer.ChannelType() == "direct-tcpip" && s.options.Forward:
			s.running.Go(func() { s.forward(offer) })
		case offer.ChannelType() != "session":
			_ = offer.Reject(ssh.Prohibited, "open failed")
		case spent: // gets no answer: the first command's end hangs up
		case full:
			_ = offer.Reject(ssh.ConnectionFailed, "open failed")
		default:
			spent = s.options.OneCommand
			s.locked(func() { sessions++ })
			s.running.Go(func() {
				s.session(ctx, offer, login, raw)
				s.locked(func() { sessions-- })
			})
		}
	}
}

func (s *Server) forward(offer ssh.NewChannel) {
	var to struct {
		Host string
		Port uint32
		Rest []byte `ssh:"rest"`
	}
	if ssh.Unmarshal(offer.ExtraData(), &to) != nil || !net.ParseIP(to.Host).IsLoopback() {
		_ = offer.Reject(ssh.Prohibited, "only loopback addresses")
		return
	}

	addr := &net.TCPAddr{IP: net.ParseIP(to.Host), Port: int(to.Port)}
	if s.options.Reachable != nil && !s.options.Reachable(addr.String()) {
		_ = offer.Reject(ssh.ConnectionFailed, "Connection refused")
		return
	}

	target, err := net.DialTCP("tcp", nil, addr)
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, "Connection refused")
		return
	}
	defer target.Close()

	ch, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer ch.Close()

	s.running.Go(func() {
		_, _ = io.Copy(target, ch)
		_ = target.CloseWrite()
		ssh.DiscardRequests(requests)
		target.Close()
	})
	_, _ = io.Copy(ch, target)
}
