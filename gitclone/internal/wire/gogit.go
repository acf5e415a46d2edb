package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// A GoGitSession is a session in version 0 whose requests go-git makes.
type GoGitSession struct {
	session *session
	Refs    *packp.AdvRefs
}

// GoGit starts a service. The result must be ended.
func (s *Server) GoGit(ctx context.Context, service string) (*GoGitSession, error) {
	c, err := s.begin(ctx, service, false)
	if err != nil {
		return nil, err
	}

	refs := packp.NewAdvRefs()
	if err := refs.Capabilities.Decode([]byte(strings.Join(c.capabilities, " "))); err != nil {
		return nil, c.end(fmt.Errorf("the server's capabilities: %w", err))
	}

	refs.Capabilities.Delete(capability.ThinPack) // go-git cannot index one
	refs.Shallows = c.refs.Shallows
	if !c.refs.Head.IsZero() {
		refs.Head = &c.refs.Head
	}

	for name, hash := range c.refs.Tips {
		if plumbing.ReferenceName(name).Validate() == nil {
			refs.References[name] = hash
			if peeled, ok := c.refs.Peeled[name]; ok {
				refs.Peeled[name] = peeled
			}
		}
	}

	return &GoGitSession{c, refs}, nil
}

// End finishes the session, and explains err by what the server said and did.
func (g *GoGitSession) End(err error) error { return g.session.end(err) }

// Messages returns a reason made printable, and all that the server has printed.
func (g *GoGitSession) Messages(reason string) (printable, message string) {
	return g.session.messages.sanitize(reason), g.session.messages.String()
}

// Upload sends a whole request in one go, and returns the reply from the start of the pack.
func (g *GoGitSession) Upload(r *packp.UploadPackRequest) (io.Reader, packp.ShallowUpdate, error) {
	var text request
	if err := errors.Join(r.UploadRequest.Encode(&text), r.UploadHaves.Encode(&text, false)); err != nil {
		return nil, packp.ShallowUpdate{}, err
	}

	text.line("done")

	if err := g.session.send(body{head: text.String()}, true); err != nil {
		return nil, packp.ShallowUpdate{}, err
	}

	reply, err := readFetchReply(g.session.in, false)

	return g.session.in.in, packp.ShallowUpdate(reply.ShallowUpdate), err
}

// Receive sends a push, and returns the server's report if it was asked for one.
func (g *GoGitSession) Receive(r *packp.ReferenceUpdateRequest) (*packp.ReportStatus, error) {
	sideband := r.Capabilities.Supports(capability.Sideband)
	if !sideband && g.session.has("side-band-64k") { // for a hook's message
		sideband = r.Capabilities.Set(capability.Sideband64k) == nil
	}

	var commands strings.Builder
	head := *r
	head.Packfile = nil
	if err := head.Encode(&commands); err != nil {
		return nil, err
	}

	reply, err := g.session.receive(body{head: commands.String(), once: r.Packfile}, sideband, r.Progress)
	noReply := err != nil && len(reply) == 0
	if !r.Capabilities.Supports(capability.ReportStatus) || noReply {
		return nil, err
	}

	report := packp.NewReportStatus()
	if malformed := report.Decode(bytes.NewReader(reply)); malformed != nil {
		return nil, errors.Join(err, fmt.Errorf("the server's report on the push: %w", malformed))
	}

	return report, nil
}
