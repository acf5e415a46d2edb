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
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/errs"
)

// NewTransport returns a go-git transport for SSH and HTTPS with the policy,
// routes, multi_ack and errors of a [Remote]. An application may install it for
// the whole process, with go-git's client.InstallProtocol.
//
// A call whose Auth option is an [*Auth] for its host uses that. Any other gets
// its Config from configFor, which may be nil. go-git's own auth methods and its
// proxy and TLS options are refused, since nothing ties them to one host.
func NewTransport(configFor ConfigFunc) transport.Transport { return goGitTransport(configFor) }

type goGitTransport ConfigFunc

func (t goGitTransport) NewUploadPackSession(e *transport.Endpoint, auth transport.AuthMethod) (transport.UploadPackSession, error) {
	s, err := t.newSession(e, auth, wire.UploadPack)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (t goGitTransport) NewReceivePackSession(e *transport.Endpoint, auth transport.AuthMethod) (transport.ReceivePackSession, error) {
	s, err := t.newSession(e, auth, wire.ReceivePack)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// endpointURL does not use Endpoint.String, which makes an scp-style path absolute.
func endpointURL(e *transport.Endpoint) (wire.URL, error) {
	u := url.URL{Scheme: e.Protocol, Host: e.Host, Path: e.Path}
	isDefaultPort := e.Port == 0 || e.Protocol == "ssh" && e.Port == 22
	if !isDefaultPort {
		u.Host += ":" + strconv.Itoa(e.Port)
	}

	if e.Password != "" {
		u.User = url.UserPassword(e.User, e.Password)
	} else if e.User != "" {
		u.User = url.User(e.User)
	}

	isSCPStyle := e.Protocol == "ssh" && !strings.HasPrefix(e.Path, "/")
	if !isSCPStyle {
		return wire.ParseURL(u.String())
	}
	if u.Host != e.Host {
		u.Host = "[" + u.Host + "]"
	}

	return wire.ParseURL(strings.TrimPrefix(e.User+"@", "@") + u.Host + ":" + e.Path)
}

func (t goGitTransport) newSession(e *transport.Endpoint, auth transport.AuthMethod, service string) (*goGitSession, error) {
	parsed, err := endpointURL(e)
	if err != nil {
		return nil, fmt.Errorf("gitclone: %w", err)
	}

	config, err := t.configFor(parsed, e, auth)
	if err != nil {
		return nil, wrapError(parsed, err)
	}

	server, err := config.server(parsed)
	if err != nil {
		return nil, wrapError(parsed, err)
	}

	s := &goGitSession{server: func() *wire.Server { return server }, url: parsed, service: service}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())

	return s, nil
}

func (t goGitTransport) configFor(url wire.URL, e *transport.Endpoint, auth transport.AuthMethod) (Config, error) {
	hasTLSOptions := e.InsecureSkipTLS || len(e.CaBundle) > 0 || len(e.ClientCert) > 0 || len(e.ClientKey) > 0
	if hasTLSOptions || e.Proxy.URL != "" {
		return Config{}, errors.New("go-git's proxy and TLS options are not used; put them in the Config")
	}

	ours, _ := auth.(*Auth)
	fromNewAuth := ours != nil && ours.config != nil

	switch {
	case auth != nil && !fromNewAuth:
		return Config{}, errs.Newf(transport.ErrInvalidAuthMethod, "the Auth option must be empty or come from NewAuth")
	case fromNewAuth && url.SSH() && ours.addr == url.Addr():
		return Config{SSH: ours.config()}, nil
	case t != nil:
		return t(url.String())
	case url.SSH():
		return Config{}, errs.Newf(ErrAuth, "no Auth was given for this host, and NewTransport has no ConfigFunc")
	}

	return Config{}, nil
}

// A goGitSession has a connection of its own, which it dials on first use,
// because only then does go-git hand over a context.
type goGitSession struct {
	server  func() *wire.Server
	url     wire.URL
	service string
	ctx     context.Context
	cancel  context.CancelCauseFunc
	session func() *wire.GoGitSession // nil before the first call and after the end
	refs    *packp.AdvRefs
}

// bind ends the session with ctx, until the result is called.
func (g *goGitSession) bind(ctx context.Context) func() bool {
	return context.AfterFunc(ctx, func() { g.cancel(ctx.Err()) })
}

// end makes an error match go-git's sentinels as well as ours.
func (g *goGitSession) end(err error) error {
	if g.session != nil {
		err = g.session().End(err)
		g.session = nil
	}

	if err != nil && g.ctx.Err() != nil {
		err = context.Cause(g.ctx)
	}

	g.cancel(errors.New("the session has ended"))
	g.server().Close()
	switch {
	case errors.Is(err, ErrRepositoryNotFound):
		err = errs.Mark(transport.ErrRepositoryNotFound, err)
	case errors.Is(err, ErrAuth):
		err = errs.Mark(transport.ErrAuthenticationRequired, err)
	}

	return wrapError(g.url, err)
}

func (g *goGitSession) Close() error { return g.end(nil) }

func (g *goGitSession) AdvertisedReferences() (*packp.AdvRefs, error) {
	return g.AdvertisedReferencesContext(context.Background())
}

func (g *goGitSession) AdvertisedReferencesContext(ctx context.Context) (*packp.AdvRefs, error) {
	if g.refs == nil {
		unbind := g.bind(ctx)
		defer unbind()

		s, err := g.server().GoGit(g.ctx, g.service)
		if err != nil {
			return nil, g.end(err)
		}

		g.session = func() *wire.GoGitSession { return s }
		g.refs = s.Refs
	}

	if g.service == wire.UploadPack && g.refs.IsEmpty() {
		return nil, transport.ErrEmptyRemoteRepository // go-git compares with ==
	}

	return g.refs, nil
}

func (g *goGitSession) ready(ctx context.Context) (*wire.GoGitSession, error) {
	if _, err := g.AdvertisedReferencesContext(ctx); err != nil {
		return nil, err
	}
	if g.session == nil {
		return nil, wrapError(g.url, context.Cause(g.ctx))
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
	pack, update, err := s.Upload(request)
	if err != nil {
		unbind()
		return nil, g.end(err)
	}

	response := packp.NewUploadPackResponseWithPackfile(request, &goGitPack{g, pack, unbind})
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

	unbind := g.bind(ctx)
	defer unbind()

	report, err := s.Receive(request)
	if err = g.end(err); err != nil || report == nil {
		return nil, err
	}

	for _, status := range report.CommandStatuses {
		if status.Error() != nil {
			reason, message := s.Messages(status.Status)
			return report, wrapError(g.url, &RejectedError{Branch: status.ReferenceName.Short(), Reason: reason, Message: message})
		}
	}

	return report, wrapError(g.url, report.Error())
}
