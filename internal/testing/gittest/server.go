// Package gittest is a Git server in memory, over SSH on loopback and as an
// HTTP handler, for the quick tests and the self-contained example. Unlike
// go-git's server it serves shallow fetches and compares a ref before it moves
// it. It stands in for git, and package cases holds both to the same behaviour.
package gittest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
)

// BrownoutMessage is what a server with Options.Brownout says to a SHA-1 login.
const BrownoutMessage = "remote: This login signed with ssh-rsa, which is being retired.\nremote: Use rsa-sha2-256 or rsa-sha2-512."

// MultiACKMessage is what a server with Options.RequireMultiACK says.
const MultiACKMessage = "TF401041: the client must ask for multi_ack"

// Options describe a server.
type Options struct {
	HostKeys   []ssh.Signer
	Authorized []ssh.PublicKey
	// Brownout lets a login with ssh-rsa signatures in, and blocks its commands.
	Brownout bool
	// RequireMultiACK sends no pack to a client that does not ask for multi_ack.
	RequireMultiACK bool
	// OneCommand hangs up after each command.
	OneCommand bool
	// AnyCommit gives out commits that are no ref's tip, and Filter allows
	// blob:none and tree:0. Hosted servers do both; git by default does neither.
	AnyCommit, Filter bool
	// Version2 speaks that version of the protocol to a client that asks. In it git
	// gives out any object, unless TipsOnly is set, as on JGit.
	Version2, TipsOnly bool
	// Without lists capabilities of version 0 that are not offered, such as include-tag.
	Without []string
	// Configure, if set, has the last word on algorithms and authentication.
	Configure func(*ssh.ServerConfig)
	// Intercept, if set, runs in place of each SSH command. It may change the
	// session's streams before it calls serve.
	Intercept func(s *sshtest.Session, serve func() int) int
}

// A Server listens for SSH until Close. It is an http.Handler as well.
type Server struct {
	*sshtest.Server
	options Options
	repos   sync.Map
	lfsBase atomic.Pointer[string]
}

// Start listens on a free loopback port.
func Start(o Options) (*Server, error) {
	s := &Server{options: o}
	var err error
	s.Server, err = sshtest.Start(sshtest.Options{
		HostKeys: o.HostKeys, Authorized: o.Authorized, OneCommand: o.OneCommand, Configure: o.Configure,
		Exec: func(session *sshtest.Session) int {
			if o.Intercept != nil {
				return o.Intercept(session, func() int { return s.exec(session) })
			}
			return s.exec(session)
		},
	})
	return s, err
}

// Create adds an empty repository whose default branch is main.
func (s *Server) Create(name string) *Repo {
	repo := newRepo()
	s.repos.Store(name, repo)
	return repo
}

// URL returns the ssh:// URL of a repository.
func (s *Server) URL(name string) string { return "ssh://git@" + s.Addr + "/" + name }

func (s *Server) find(path string) *Repo {
	found, _ := s.repos.Load(strings.Trim(path, "/"))
	repo, _ := found.(*Repo)
	return repo
}

// Like git-shell, the server takes only the quoting that git makes.
var (
	command  = regexp.MustCompile(`^(git-(?:upload|receive)-pack) '((?:[^']|'\\['!]')*)'$`)
	unquoter = strings.NewReplacer(`'\''`, `'`, `'\!'`, `!`)
)

func (s *Server) exec(session *sshtest.Session) int {
	fail := func(message any) int {
		fmt.Fprintln(session.Stderr, message)
		return 128
	}
	if m := lfsCommand.FindStringSubmatch(session.Command); m != nil && s.lfsBase.Load() != nil {
		_ = json.NewEncoder(session.Stdout).Encode(s.lfsLink(m[1], ""))
		return 0
	}

	m := command.FindStringSubmatch(session.Command)
	switch {
	case s.options.Brownout && (session.HostAlgorithm == ssh.KeyAlgoRSA || session.UserAlgorithm == ssh.KeyAlgoRSA):
		return fail(BrownoutMessage)
	case m == nil:
		return fail("fatal: unrecognized command")
	}
	path := unquoter.Replace(m[2])
	repo := s.find(path)
	if repo == nil {
		return fail("fatal: '" + path + "' does not appear to be a git repository")
	}
	var tips hashes
	var err error
	if s.speaksVersion2(m[1], session.Env["GIT_PROTOCOL"]) {
		if err = s.greet(session.Stdout); err == nil {
			err = s.commands(repo, session.Stdin, session.Stdout)
		}
	} else if tips, err = s.advertise(repo, m[1], session.Stdout); err == nil {
		err = s.answer(repo, m[1], tips, session.Stdin, session.Stdout)
	}
	if err != nil {
		return fail(err)
	}
	// go-git fails if the command ends before it has closed its input. git is too
	// slow for that to matter, and a server in memory is not.
	_, _ = io.Copy(io.Discard, session.Stdin)
	return 0
}

func (s *Server) answer(repo *Repo, service string, tips hashes, in io.Reader, out io.Writer) error {
	if service == "git-upload-pack" {
		return s.upload(repo, tips, in, out)
	}
	return repo.receive(in, out)
}

var route = regexp.MustCompile(`^(.*)/(info/refs|git-upload-pack|git-receive-pack)$`)

// ServeHTTP speaks the smart protocol, to anyone.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if m := lfsRoute.FindStringSubmatch(r.URL.Path); m != nil && s.lfsBase.Load() != nil {
		s.serveLFS(w, r, m[1], m[2])
		return
	}

	m := route.FindStringSubmatch(r.URL.Path)
	if m == nil || s.find(m[1]) == nil {
		http.Error(w, "no such repository", http.StatusNotFound)
		return
	}
	repo, service := s.find(m[1]), m[2]
	if service == "info/refs" {
		service = r.URL.Query().Get("service")
		w.Header().Set("Content-Type", "application/x-"+service+"-advertisement")
		if s.speaksVersion2(service, r.Header.Get("Git-Protocol")) {
			_ = s.greet(w)
			return
		}
		_ = pktline.NewEncoder(w).EncodeString("# service="+service+"\n", "")
		_, _ = s.advertise(repo, service, w) // the client sees the list cut short
		return
	}
	w.Header().Set("Content-Type", "application/x-"+service+"-result")
	var reply strings.Builder
	var err error
	if s.speaksVersion2(service, r.Header.Get("Git-Protocol")) {
		err = s.commands(repo, r.Body, &reply)
	} else {
		err = s.answer(repo, service, nil, r.Body, &reply)
	}
	if err != nil && reply.Len() == 0 {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = io.WriteString(w, reply.String())
}
