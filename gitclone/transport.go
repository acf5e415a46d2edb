package gitclone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

// NewTransport returns a go-git transport for SSH and HTTPS with the policy,
// routes, multi_ack and errors of a [Remote]. An application may install it for
// the whole process, with go-git's client.InstallProtocol.
//
// A call whose Auth option is an [*Auth] for its host uses that. Any other gets
// its Config from configFor, which may be nil. go-git's own auth methods and its
// proxy and TLS options are refused, since they know no host to be held to.
func NewTransport(configFor ConfigFunc) transport.Transport { return goGitTransport(configFor) }

type goGitTransport ConfigFunc

func (t goGitTransport) NewUploadPackSession(e *transport.Endpoint, auth transport.AuthMethod) (transport.UploadPackSession, error) {
	s, err := t.newSession(e, auth, uploadPack)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (t goGitTransport) NewReceivePackSession(e *transport.Endpoint, auth transport.AuthMethod) (transport.ReceivePackSession, error) {
	s, err := t.newSession(e, auth, receivePack)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// locate does not use Endpoint.String, which makes an scp-style path absolute.
func locate(e *transport.Endpoint) (location, error) {
	u := url.URL{Scheme: e.Protocol, Host: e.Host, Path: e.Path}
	if e.Port != 0 && (e.Port != 22 || e.Protocol != "ssh") {
		u.Host += ":" + strconv.Itoa(e.Port)
	}
	if e.Password != "" {
		u.User = url.UserPassword(e.User, e.Password)
	} else if e.User != "" {
		u.User = url.User(e.User)
	}
	if e.Protocol != "ssh" || strings.HasPrefix(e.Path, "/") {
		return parseURL(u.String())
	}
	if u.Host != e.Host {
		u.Host = "[" + u.Host + "]"
	}
	return parseURL(strings.TrimPrefix(e.User+"@", "@") + u.Host + ":" + e.Path)
}

func (t goGitTransport) newSession(e *transport.Endpoint, auth transport.AuthMethod, service string) (*goGitSession, error) {
	l, err := locate(e)
	if err != nil {
		return nil, fmt.Errorf("gitclone: %w", err)
	}
	var c Config
	switch ours, _ := auth.(*Auth); {
	case e.InsecureSkipTLS || len(e.CaBundle)+len(e.ClientCert)+len(e.ClientKey) > 0 || e.Proxy.URL != "":
		err = errors.New("go-git's proxy and TLS options are not used; put them in the Config")
	case auth != nil && (ours == nil || ours.config == nil):
		err = because(transport.ErrInvalidAuthMethod, "the Auth option must be empty or come from NewAuth")
	case ours != nil && l.scheme == "ssh" && ours.addr == l.addr():
		c.SSH = ours.config()
	case t != nil:
		c, err = t(l.String())
	case l.scheme == "ssh":
		err = because(ErrAuth, "no Auth was given for this host, and NewTransport has no ConfigFunc")
	}
	if err != nil {
		return nil, failure(l, err)
	}
	k, err := c.link(l)
	if err != nil {
		return nil, failure(l, err)
	}
	s := &goGitSession{link: func() link { return k }, location: l, service: service}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s, nil
}

// A goGitSession has a connection of its own, which it dials on first use,
// because only then does go-git hand over a context.
type goGitSession struct {
	link     func() link
	location location
	service  string
	ctx      context.Context
	cancel   context.CancelCauseFunc
	session  func() *session // nil before the first call and after the end
	refs     *packp.AdvRefs
}

// bind ends the session with ctx, until the result is called.
func (g *goGitSession) bind(ctx context.Context) func() bool {
	return context.AfterFunc(ctx, func() { g.cancel(ctx.Err()) })
}

// end makes an error match go-git's sentinels as well as ours.
func (g *goGitSession) end(err error) error {
	if g.session != nil {
		err, g.session = g.session().end(err), nil
	}
	if err != nil && g.ctx.Err() != nil {
		err = context.Cause(g.ctx)
	}
	g.cancel(errors.New("the session has ended"))
	g.link().close()
	switch {
	case errors.Is(err, ErrRepositoryNotFound):
		err = &cause{transport.ErrRepositoryNotFound, err}
	case errors.Is(err, ErrAuth):
		err = &cause{transport.ErrAuthenticationRequired, err}
	}
	return failure(g.location, err)
}

func (g *goGitSession) Close() error { return g.end(nil) }

func (g *goGitSession) AdvertisedReferences() (*packp.AdvRefs, error) {
	return g.AdvertisedReferencesContext(context.Background())
}

func (g *goGitSession) AdvertisedReferencesContext(ctx context.Context) (*packp.AdvRefs, error) {
	if g.refs == nil {
		defer g.bind(ctx)()
		s, err := begin(g.ctx, g.link(), g.location, g.service)
		if err != nil {
			return nil, g.end(err)
		}
		s.refs.Capabilities.Delete(capability.ThinPack) // go-git cannot index one
		g.session, g.refs = func() *session { return s }, s.refs
	}
	if g.service == uploadPack && g.refs.IsEmpty() {
		return nil, transport.ErrEmptyRemoteRepository // go-git compares with ==
	}
	return g.refs, nil
}

func (g *goGitSession) ready(ctx context.Context) (*session, error) {
	if _, err := g.AdvertisedReferencesContext(ctx); err != nil {
		return nil, err
	}
	if g.session == nil {
		return nil, failure(g.location, context.Cause(g.ctx))
	}
	return g.session(), nil
}

func (g *goGitSession) UploadPack(ctx context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	if request.IsEmpty() {
		return nil, transport.ErrEmptyUploadPackRequest
	}
	s, err := g.ready(ctx)
	if err != nil {
		return nil, err
	}
	unbind := g.bind(ctx) // the pack is read after this call returns
	update, err := s.upload(request)
	if err != nil {
		unbind()
		return nil, g.end(err)
	}
	response := packp.NewUploadPackResponseWithPackfile(request, &goGitPack{g, s.in, unbind})
	response.ShallowUpdate = update
	return response, nil
}

type goGitPack struct {
	session *goGitSession
	in      io.Reader
	unbind  func() bool
}

func (p *goGitPack) Read(b []byte) (int, error) {
	n, err := p.in.Read(b)
	if err != nil && !errors.Is(err, io.EOF) {
		err = p.session.end(err)
	}
	return n, err
}

func (p *goGitPack) Close() error {
	p.unbind()
	return p.session.Close()
}

func (g *goGitSession) ReceivePack(ctx context.Context, request *packp.ReferenceUpdateRequest) (*packp.ReportStatus, error) {
	if request.Packfile != nil {
		defer request.Packfile.Close()
	}
	s, err := g.ready(ctx)
	if err != nil {
		return nil, err
	}
	defer g.bind(ctx)()
	if !request.Capabilities.Supports(capability.Sideband) {
		s.ask(request.Capabilities, capability.Sideband64k) // for a hook's words
	}
	report, err := s.receive(request)
	if err = g.end(err); err != nil || report == nil {
		return nil, err
	}
	for _, status := range report.CommandStatuses {
		if status.Error() != nil {
			return report, failure(g.location, &RejectedError{Branch: status.ReferenceName.Short(), Reason: s.said.clean(status.Status), Message: s.said.String()})
		}
	}
	return report, failure(g.location, report.Error())
}
