// Package gitclonetest is a Git server for the tests of code that uses gitclone.
//
// [Start] a server, and open its URL with its [Server.Config]. The server listens
// on loopback, and needs no program and no root. It holds one repository in
// memory, whose default branch is main.
//
// Like a hosted server, it speaks version 2 of Git's protocol, and serves shallow
// fetches, filters and any commit. It has no Git LFS.
package gitclonetest

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/sshx"
)

// Options describe a server. The zero value serves an empty repository over SSH.
type Options struct {
	// Files, if any, are the first commit on main.
	Files map[string][]byte
	// HTTPS serves an https:// URL that wants a user and a password, and no ssh:// URL.
	HTTPS bool
	// Authorized are keys that may log in, beside the one in [Server.Config].
	Authorized []ssh.PublicKey
	// Azure plays Azure DevOps in a brownout. The host's key and the user's are RSA.
	// A login that signs with SHA-1 is let in, and then its commands are blocked. The
	// server speaks only version 0, wants multi_ack, and hangs up after each command.
	Azure bool
}

// A Server listens until Close. It is safe for concurrent use.
type Server struct {
	URL string // of the repository

	git     *gittest.Server
	https   *httptest.Server
	repo    *gittest.Repo
	key     *sshx.Signer
	secrets func() (keyFile []byte, password string)

	mu      sync.Mutex
	refusal string
	rivals  []rival
	pushes  []string
}

const (
	name = "repository.git"
	user = "git"
)

// Start starts a server with new keys and a new password.
func Start(o Options) (*Server, error) {
	hostKey, _, hostErr := generateKey(o.Azure)
	key, keyFile, keyErr := generateKey(o.Azure)
	if err := errors.Join(hostErr, keyErr); err != nil {
		return nil, fmt.Errorf("gitclonetest: %w", err)
	}

	inner := gittest.Options{Version2: true, AnyCommit: true, Filter: true}
	if o.Azure {
		inner = gittest.Options{Brownout: true, RequireMultiACK: true, OneCommand: true, Filter: true, Without: []string{"include-tag", "ofs-delta"}}
	}

	inner.HostKeys = []ssh.Signer{hostKey}
	inner.Authorized = append(slices.Clip(o.Authorized), key.PublicKey())
	git, err := gittest.Start(inner)
	if err != nil {
		return nil, fmt.Errorf("gitclonetest: %w", err)
	}

	password := rand.Text()
	s := &Server{URL: git.URL(name), git: git, repo: git.Create(name), secrets: func() ([]byte, string) { return keyFile, password }}
	s.repo.SetHook(s.hook)
	if o.HTTPS {
		s.https = httptest.NewUnstartedServer(http.HandlerFunc(s.serveHTTP))
		s.https.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
		s.https.StartTLS()
		s.URL = s.https.URL + "/" + name
	}

	s.key, err = sshx.Pin(key)
	if err == nil && len(o.Files) > 0 {
		_, err = s.Commit("main", o.Files)
	}

	if err != nil {
		s.Close()
		return nil, err
	}

	return s, nil
}

// generateKey makes RSA keys itself: a host must be able to sign with SHA-1, which
// the keys of sshx refuse.
func generateKey(useRSA bool) (ssh.Signer, []byte, error) {
	if !useRSA {
		return sshx.GenerateKey(sshx.Ed25519)
	}

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, nil, err
	}

	signer, err := ssh.NewSignerFromKey(key)
	return signer, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), err
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	_, password := s.secrets()
	if u, p, _ := r.BasicAuth(); u != user || p != password {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "wrong user or password", http.StatusUnauthorized)
		return
	}
	s.git.ServeHTTP(w, r)
}

// Close stops the server.
func (s *Server) Close() {
	if s.https != nil {
		s.https.Close()
	}
	s.git.Close()
}

// Config returns a Config that reaches URL.
func (s *Server) Config() gitclone.Config {
	if s.https != nil {
		_, password := s.secrets()
		return gitclone.Config{HTTP: gitclone.HTTPConfig{
			User: user, Password: func() (string, error) { return password, nil },
			CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.https.Certificate().Raw}),
		}}
	}

	hosts, _ := sshx.ParseKnownHosts(s.KnownHosts()) // the line is our own
	return gitclone.Config{SSH: sshx.Config{User: user, Signers: []ssh.Signer{s.key}, KnownHosts: hosts}}
}

// KnownHosts returns the server's known_hosts line, for code that reads its own.
func (s *Server) KnownHosts() []byte { return s.git.KnownHosts() }

// PrivateKey returns the user's key file, for code that reads its own.
func (s *Server) PrivateKey() []byte {
	keyFile, _ := s.secrets()
	return bytes.Clone(keyFile)
}

// Downloads counts the times that the server has sent commits or files. Listing
// refs, as [gitclone.Remote.Head] does, is no download.
func (s *Server) Downloads() int { return s.repo.Packs() }

// Pushes returns the full name of each ref that a client has pushed, in order.
// Pushes that were refused or lost a race are among them.
func (s *Server) Pushes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.pushes)
}
