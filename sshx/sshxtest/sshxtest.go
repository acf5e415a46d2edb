// Package sshxtest is an SSH server for the tests of code that uses sshx.
//
// [Start] a server, and dial its Addr with its [Server.Config]. The server
// listens on loopback, and needs no program and no root. It runs no command and
// touches no file of this machine: Options.Run answers commands, and transfers
// go into a file system in memory. It is a bastion for other test servers.
//
// The file system has files, folders, symbolic links, modes and owners, and no ACLs.
// It enforces no mode: only Options.RootOnly refuses anyone.
package sshxtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

// Options describe a server. The zero value works.
type Options struct {
	// User is the only account. Empty means "test". Its home is /home/USER, or /root.
	User string
	// Authorized are keys that may log in, beside the one in [Server.Config].
	Authorized []ssh.PublicKey
	// Run answers a command and returns its exit status. Calls may overlap, and
	// ctx ends when the client gives up. Nil answers every command with status 127.
	Run func(ctx context.Context, c *Command) int
	// Files are there from the start, with their folders. A relative path is in the home.
	Files map[string]File
	// Reach lists loopback addresses that tunnels may reach, beside other SSH test servers.
	Reach []string

	// SudoPassword, if set, is what sudo asks for.
	SudoPassword string `json:"-"`
	// RootOnly lists files and folders that a transfer can reach only with Sudo.
	RootOnly []string
	// BindMounts lists files onto which nothing can be renamed, so that a transfer needs InPlace.
	BindMounts []string
	// DiskSize is how many bytes the files may hold. Zero means 1 GiB.
	DiskSize int64
	// SHA1Only makes the server so old that every dial gives [sshx.ErrSHA1Only].
	SHA1Only bool
	// NoSFTP and NoTunnels turn those off.
	NoSFTP, NoTunnels bool
}

// A Command is what a client asked the server to run. Transfers are not commands.
type Command struct {
	// Line is as in [sshx.Command], also with Sudo and variables.
	Line           string
	Sudo, Terminal bool
	// User is the account that Sudo was asked to run as. Empty means root.
	User string
	// Env holds the variables from [sshx.Command.WithEnv].
	Env            map[string]string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// A File is a file on the server, or with [fs.ModeDir] a folder.
type File struct {
	Content []byte
	Mode    fs.FileMode // in Options.Files, zero means 0644, or 0755 for a folder
	Owner   string      // user:group; in Options.Files, empty means the User's
	Link    string      // if not empty, this is a symbolic link that leads there
}

// A Server listens until Close. It is safe for concurrent use.
type Server struct {
	Addr string // host:port

	options Options
	server  *sshtest.Server
	disk    *disk
	key     *sshx.Signer
	keyFile func() []byte

	refusing    atomic.Bool
	wrongSudo   atomic.Int64
	commandsMu  sync.Mutex
	commandsLog []Command
}

// Start starts a server with a new host key and a new key for its user.
func Start(o Options) (*Server, error) {
	o.User = cmp.Or(o.User, "test")
	hostKey, _, hostErr := sshx.GenerateKey(sshx.Ed25519)
	key, keyFile, keyErr := sshx.GenerateKey(sshx.Ed25519)
	files, diskErr := newDisk(o)
	if err := errors.Join(hostErr, keyErr, diskErr); err != nil {
		return nil, fmt.Errorf("sshxtest: %w", err)
	}

	s := &Server{options: o, disk: files, key: key, keyFile: func() []byte { return keyFile }}
	inner := sshtest.Options{
		HostKeys: []ssh.Signer{hostKey}, Authorized: append(slices.Clip(o.Authorized), key.PublicKey()),
		Exec: s.exec, Configure: s.configure, Forward: !o.NoTunnels,
		Reachable: func(addr string) bool { return sshtest.Listening(addr) || slices.Contains(o.Reach, addr) },
	}
	if !o.NoSFTP {
		inner.SFTP = s.serveSFTP
	}

	var err error
	s.server, err = sshtest.Start(inner)
	if err != nil {
		return nil, fmt.Errorf("sshxtest: %w", err)
	}

	s.Addr = s.server.Addr
	return s, nil
}

func (s *Server) configure(c *ssh.ServerConfig) {
	if s.options.SHA1Only {
		c.KeyExchanges = []string{ssh.InsecureKeyExchangeDH14SHA1}
	}

	authorized := c.PublicKeyCallback
	c.PublicKeyCallback = func(conn ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if conn.User() != s.options.User || s.refusing.Load() {
			return nil, errors.New("refused")
		}
		return authorized(conn, key)
	}
}

// Close stops the server, and waits for Options.Run to return.
func (s *Server) Close() { s.server.Close() }

// Config returns a Config that logs in to s. It has Options.SudoPassword too.
func (s *Server) Config() sshx.Config {
	hosts, _ := sshx.ParseKnownHosts(s.KnownHosts()) // the line is our own
	c := sshx.Config{User: s.options.User, Signers: []ssh.Signer{s.key}, KnownHosts: hosts}
	if password := s.options.SudoPassword; password != "" {
		c.SudoPassword = func() (string, error) { return password, nil }
	}
	return c
}

// KnownHosts returns the server's known_hosts line, for code that reads its own.
func (s *Server) KnownHosts() []byte { return s.server.KnownHosts() }

// PrivateKey returns the user's key file, for code that reads its own.
func (s *Server) PrivateKey() []byte { return bytes.Clone(s.keyFile()) }

// File returns a copy of what is at path now. A relative path is in the home.
func (s *Server) File(path string) (File, bool) { return s.disk.file(s.disk.abs(path)) }

// WriteFile sets a file's content as another writer on the host would. A new file is as in Options.Files.
func (s *Server) WriteFile(path string, content []byte) error {
	if err := s.disk.writeFile(s.disk.abs(path), content, s.options.User); err != nil {
		return fmt.Errorf("sshxtest: %q: %w", path, err)
	}
	return nil
}

// Files returns a copy of every file and link, but no folder, by its absolute path.
func (s *Server) Files() map[string]File { return s.disk.files() }

// Commands returns the commands so far, in order and without their streams.
func (s *Server) Commands() []Command {
	s.commandsMu.Lock()
	defer s.commandsMu.Unlock()
	return slices.Clone(s.commandsLog)
}

// Logins counts those that succeeded. One counts before its first command,
// transfer or tunnel is served.
func (s *Server) Logins() int { return len(s.server.Logins()) }

// WrongSudoPasswords counts those that sudo was given.
func (s *Server) WrongSudoPasswords() int { return int(s.wrongSudo.Load()) }

// RefuseLogins makes logins give [sshx.ErrAuth], as on a host whose keys are not
// installed yet, or with false admits them again.
func (s *Server) RefuseLogins(refuse bool) { s.refusing.Store(refuse) }

// Drop hangs up on every client, as a reboot does, and goes on listening.
func (s *Server) Drop() { s.server.Drop() }
