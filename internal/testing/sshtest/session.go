package sshtest

import (
	"context"
	"io"
	"net"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

// A Session is one command, as Options.Exec sees it.
type Session struct {
	Login
	// Context ends with a signal, the session or the connection.
	Context        context.Context
	Command        string
	Terminal       bool
	Env            map[string]string // from the client's env requests
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// HangUp closes the whole connection at once.
	HangUp func()
}

func (s *Server) session(ctx context.Context, offer ssh.NewChannel, login Login, raw net.Conn) {
	ch, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer ch.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	session := &Session{Login: login, Context: ctx, Env: map[string]string{}, Stdin: ch, Stdout: ch, Stderr: ch.Stderr(), HangUp: func() { raw.Close() }}

	for request := range requests {
		var payload struct{ Text string }
		_ = ssh.Unmarshal(request.Payload, &payload) // other requests leave it empty
		var run func(*Session) int
		switch {
		case request.Type == "exec":
			session.Command = payload.Text
			run = s.options.Exec
		case request.Type == "subsystem" && s.options.SFTP != nil:
			run = s.options.SFTP
		case request.Type == "subsystem" && payload.Text == "sftp" && s.options.Dir != "":
			run = s.serveSFTP
		case request.Type == "env":
			var variable struct{ Name, Value string }
			if ssh.Unmarshal(request.Payload, &variable) == nil {
				session.Env[variable.Name] = variable.Value
			}
		case request.Type == "pty-req":
			session.Terminal = true
		}

		_ = request.Reply(run != nil || request.Type == "pty-req" || request.Type == "signal", nil)
		if request.Type == "signal" {
			cancel()
		}
		if run == nil {
			continue
		}

		s.running.Go(func() {
			status := run(session)
			_, _ = ch.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
			ch.Close()
		})
	}

	// The client has answered our close, so it has everything that we sent.
	if s.options.OneCommand {
		raw.Close()
	}
}

func (s *Server) serveSFTP(session *Session) int {
	server, err := sftp.NewServer(struct {
		io.Reader
		io.Writer
		io.Closer
	}{session.Stdin, session.Stdout, io.NopCloser(nil)}, sftp.WithServerWorkingDirectory(s.options.Dir))
	if err != nil || server.Serve() != nil {
		return 1
	}

	return 0
}
