package wire

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/latchkey/latchkey/internal/stall"
	"github.com/latchkey/latchkey/sshx"
)

// An Upload is the git-upload-pack side of one call: lists of refs, and then packs. It
// starts the service when first used, and again whenever the last run is exhausted.
//
// Do not keep one to poll with. git answers a second list in a session from its
// cache, with the old tips.
type Upload struct {
	server  *Server
	ctx     context.Context
	session *session
	first   advertisement // of the first session
}

// Upload uses no network yet. The result must be closed.
func (s *Server) Upload(ctx context.Context) *Upload {
	return &Upload{server: s, ctx: ctx}
}

// Close ends the service. A later request would start it again.
func (u *Upload) Close() {
	if u.session != nil {
		_ = u.session.end(nil) // it only explains errors
		u.session = nil
	}
}

// Reset is Close, and also makes the next list of refs a fresh one.
func (u *Upload) Reset() {
	u.Close()
	u.first = advertisement{}
}

// do runs one request. It repeats the request if a cached advertisement or a kept
// connection was to blame for its failure.
func (u *Upload) do(request func(*session) error) error {
	for {
		c, err := u.ensureSession()
		if err != nil {
			return err
		}

		err = request(c)
		if err == nil {
			return nil
		}

		u.session = nil
		err = c.end(err)

		if c.resumed && u.ctx.Err() == nil && !isRefusalOfClient(err) {
			// The repository may have moved, or its server may have changed.
			u.server.cached = nil
			u.first = advertisement{}
			continue
		}

		if !errors.Is(err, sshx.ErrConnectionLost) || !u.server.shouldRedial(c, err) {
			return err
		}
	}
}

func (u *Upload) ensureSession() (*session, error) {
	if u.session != nil && u.session.exhausted {
		u.Close()
	}

	if u.session == nil {
		session, err := u.server.begin(u.ctx, UploadPack, true)
		if err != nil {
			return nil, err
		}
		u.session = session
	}

	if !u.first.version2 && u.first.refs == nil {
		u.first = u.session.advertisement
	}

	return u.session, nil
}

// isRefusalOfClient reports whether the server rejected the login or the rate of
// requests, or went silent. Sending another request would only make that worse.
func isRefusalOfClient(err error) bool {
	serverErr, ok := errors.AsType[*ServerMessageError](err)
	if !ok {
		return errors.Is(err, stall.ErrSilent)
	}

	rateLimited := serverErr.RetryAfter > 0 || serverErr.StatusCode == http.StatusTooManyRequests

	return rateLimited || errors.Is(err, sshx.ErrAuth)
}

// Refs lists at least the refs that start with one of prefixes, or all if there are none.
func (u *Upload) Refs(prefixes ...string) (*Refs, error) {
	return u.listRefs(prefixes, false)
}

// Poll is Refs for a caller that will probably fetch nothing. It saves a round trip.
func (u *Upload) Poll(prefixes ...string) (*Refs, error) {
	if u.session == nil {
		session, err := u.server.resume(u.ctx)
		if err != nil {
			return nil, err
		}
		u.session = session
	}

	return u.listRefs(prefixes, true)
}

func (u *Upload) listRefs(prefixes []string, last bool) (*Refs, error) {
	if u.first.refs != nil {
		return u.first.refs, nil
	}

	var refs *Refs
	err := u.do(func(c *session) (err error) {
		if !c.version2 {
			refs = c.refs
			return nil
		}

		refs, err = c.lsRefs(prefixes, last)

		return err
	})

	return refs, err
}

func (c *session) lsRefs(prefixes []string, last bool) (*Refs, error) {
	started := time.Now()

	var r request
	r.line("command=ls-refs")
	r.WriteString(delimiter)
	r.line("peel")
	r.line("symrefs")
	if slices.Contains(c.features("ls-refs"), "unborn") {
		r.line("unborn")
	}

	for _, prefix := range prefixes {
		r.line("ref-prefix", prefix)
	}

	r.WriteString(flush)

	if err := c.send(body{head: r.String()}, last); err != nil {
		return nil, err
	}

	refs, err := readRefs(c.in)
	if err != nil {
		return nil, err
	}

	refs.Complete = len(prefixes) == 0

	c.log.DebugContext(c.ctx, "gitclone: refs listed", "prefixes", prefixes, "refs", len(refs.Tips), "took", time.Since(started))

	return refs, nil
}

// Capabilities are what a server offers to a fetch.
type Capabilities struct {
	Filter bool
	// AnyWant means that an object that is no ref's tip is worth asking for.
	AnyWant bool
	// Reachable means that the server has promised every commit that a ref leads to.
	Reachable bool
	Version2  bool
}

// FetchesBlobs reports whether contents can be left out of a fetch, and asked for by
// their hashes later. A server that has filters does not always allow the second step.
func (c Capabilities) FetchesBlobs() bool {
	return c.Filter && (c.Version2 || c.Reachable)
}

// Capabilities returns what the server offers, once refs have been listed.
func (u *Upload) Capabilities() Capabilities {
	ad := u.first
	reachable := ad.has("allow-reachable-sha1-in-want")

	return Capabilities{
		Filter:    slices.Contains(ad.features("fetch"), "filter") && !u.server.refusedFilters[NoBlobs],
		AnyWant:   ad.version2 || reachable || ad.has("allow-tip-sha1-in-want"),
		Reachable: reachable,
		Version2:  ad.version2,
	}
}
