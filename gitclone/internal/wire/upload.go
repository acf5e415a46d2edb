package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/sshx"
)

// An Upload is the reading side of one call: lists of refs, and then packs. It
// starts the service when first used, and again whenever the last run is spent.
//
// Do not keep one to poll with. git answers a second list in a session from its
// cache, with the old tips.
type Upload struct {
	server  *Server
	ctx     context.Context
	session *session
	first   greeting
}

// Upload uses no network yet. The result must be closed.
func (s *Server) Upload(ctx context.Context) *Upload { return &Upload{server: s, ctx: ctx} }

// Close ends the service. A later request would start it again.
func (u *Upload) Close() {
	if u.session != nil {
		_ = u.session.end(nil) // it only explains errors
		u.session = nil
	}
}

func (u *Upload) do(f func(*session) error) (err error) {
	for {
		if u.session != nil && u.session.spent {
			u.Close()
		}
		if u.session == nil {
			if u.session, err = u.server.begin(u.ctx, UploadPack, true); err != nil {
				return err
			}
		}
		c := u.session
		if !u.first.version2 && u.first.refs == nil {
			u.first = c.greeting
		}
		if err = f(c); err == nil {
			return nil
		}
		u.session, err = nil, c.end(err)
		said, _ := errors.AsType[*SaidError](err)
		if c.resumed && u.ctx.Err() == nil && (said == nil || said.RetryAfter == 0 && said.StatusCode != http.StatusTooManyRequests && !errors.Is(err, sshx.ErrAuth)) {
			u.server.greeted, u.first = nil, greeting{} // the repository may have moved, or its server changed
		} else if !errors.Is(err, sshx.ErrConnectionLost) || !u.server.redial(c, err) {
			return err
		}
	}
}

// Refs lists at least the refs that start with one of prefixes, or all if there are none.
func (u *Upload) Refs(prefixes ...string) (*Refs, error) { return u.refs(prefixes, false) }

// Poll is Refs for a caller that will probably fetch nothing. It saves a round trip.
func (u *Upload) Poll(prefixes ...string) (_ *Refs, err error) {
	if u.session == nil {
		if u.session, err = u.server.resume(u.ctx); err != nil {
			return nil, err
		}
	}
	return u.refs(prefixes, true)
}

func (u *Upload) refs(prefixes []string, last bool) (refs *Refs, err error) {
	if u.first.refs != nil {
		return u.first.refs, nil
	}
	err = u.do(func(c *session) error {
		if refs = c.refs; !c.version2 {
			return nil
		}
		started := time.Now()
		var r request
		r.line("command=ls-refs")
		r.WriteString(delimiter)
		r.line("peel")
		r.line("symrefs")
		for _, prefix := range prefixes {
			r.line("ref-prefix", prefix)
		}
		r.WriteString(flush)
		if err := c.send(body{head: r.String()}, last); err != nil {
			return err
		}
		if refs, err = readRefs(c.in); err != nil {
			return err
		}
		refs.Complete = len(prefixes) == 0
		c.log.DebugContext(c.ctx, "gitclone: refs listed", "prefixes", prefixes, "refs", len(refs.Tips), "took", time.Since(started))
		return nil
	})
	return refs, err
}

// Abilities are what a server offers to a fetch.
type Abilities struct {
	Filter bool
	// AnyWant says that an object that is no ref's tip is worth asking for.
	AnyWant bool
	// Reachable says that the server has promised every commit that a ref leads to.
	Reachable bool
	Version2  bool
}

// Can returns the server's abilities, once refs have been listed.
func (u *Upload) Can() Abilities {
	g := u.first
	reachable := g.has("allow-reachable-sha1-in-want")
	return Abilities{
		Filter: slices.Contains(g.fetchFeatures(), "filter"), Reachable: reachable, Version2: g.version2,
		AnyWant: g.version2 || reachable || g.has("allow-tip-sha1-in-want"),
	}
}

// The filters of a [Fetch].
const (
	NoBlobs = "blob:none"
	NoTrees = "tree:0"
)

// A Fetch asks for a pack. What the server does not offer is left out.
type Fetch struct {
	Wants, Haves []plumbing.Hash
	// Shallows are the commits that we have without their parents.
	Shallows []plumbing.Hash
	Depth    int
	Filter   string
	// Thin allows deltas against what we have. It also makes git leave out the files
	// of a shallow commit of ours.
	Thin bool
	// Tags asks for the annotated tags of the commits that are sent.
	Tags     bool
	Progress io.Writer
	// Last says that no request is likely to follow.
	Last bool
}

// A Cut says how a fetch changes where history ends.
type Cut struct{ Shallows, Unshallows []plumbing.Hash }

// Fetch sends a whole request in one go, and gives the pack to take. If a kept
// connection turns out to be dead, take may be called again after it has failed.
func (u *Upload) Fetch(f Fetch, take func(pack io.Reader) error) (cut Cut, err error) {
	err = u.do(func(c *session) error {
		started, before := time.Now(), c.received
		text, banded := c.encode(f)
		if err := c.send(body{head: text}, f.Last); err != nil {
			return err
		}
		if cut, err = readCut(c.in, c.version2); err != nil {
			return err
		}
		pack := c.payload(banded, f.Progress)
		if err := take(pack); err != nil {
			return err
		}
		if banded {
			// The pack is whole. What is left is the last of the progress meter.
			_, err := io.CopyN(io.Discard, pack, maxMessage)
			c.spent = c.spent || !errors.Is(err, io.EOF)
		}
		c.log.DebugContext(c.ctx, "gitclone: pack fetched", "wants", len(f.Wants), "haves", len(f.Haves), "depth", f.Depth, "filter", f.Filter, "bytes", c.received-before, "took", time.Since(started))
		return nil
	})
	return cut, err
}

// encode returns the request, and whether the pack will come in side bands.
func (g greeting) encode(f Fetch) (text string, banded bool) {
	features := g.fetchFeatures()
	if !slices.Contains(features, "shallow") {
		// Such a server sends all history, and would take a have to include ours.
		if len(f.Shallows) > 0 {
			f.Haves = nil
		}
		f.Depth, f.Shallows = 0, nil
	}
	if !slices.Contains(features, "filter") {
		f.Filter = ""
	}
	var asked []string
	ask := func(wanted bool, capability string) {
		if wanted && (g.version2 || g.has(capability)) {
			asked = append(asked, capability)
		}
	}
	ask(true, "ofs-delta")
	ask(f.Thin, "thin-pack")
	ask(f.Tags, "include-tag")
	ask(f.Progress == nil, "no-progress")
	var r request
	if banded = g.version2; g.version2 {
		r.line("command=fetch")
		r.WriteString(delimiter)
		for _, argument := range asked {
			r.line(argument)
		}
		r.each("want", f.Wants)
	} else {
		ask(f.Depth > 0 || len(f.Shallows) > 0, "shallow")
		ask(f.Filter != "", "filter")
		band := g.first("side-band-64k", "side-band")
		banded = band != nil
		// Azure DevOps insists on multi_ack.
		r.line(slices.Concat([]string{"want", f.Wants[0].String()}, g.first("multi_ack_detailed", "multi_ack"), band, asked)...)
		r.each("want", f.Wants[1:])
	}
	r.each("shallow", f.Shallows)
	if f.Depth > 0 {
		r.line("deepen", strconv.Itoa(f.Depth))
	}
	if f.Filter != "" {
		r.line("filter", f.Filter)
	}
	if !g.version2 {
		r.WriteString(flush)
	}
	r.each("have", f.Haves)
	if r.line("done"); g.version2 {
		r.WriteString(flush)
	}
	return r.String(), banded
}

// readCut reads up to the start of the pack. It takes the replies of every ACK mode.
func readCut(in *lines, version2 bool) (cut Cut, err error) {
	for {
		// In version 0 nothing announces the pack. A flush is shorter than this, but a pack has to follow it.
		if ahead, err := in.in.Peek(5); !version2 && err == nil && (string(ahead[:4]) == "PACK" || ahead[4] <= bandError) {
			return cut, nil
		}
		line, end, err := in.text()
		if err != nil {
			return cut, err
		}
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch hash, isHash := parseHash(rest); {
		case version2 && word == "packfile":
			return cut, nil
		case version2 && end:
			return cut, errors.New("the server's reply has no pack")
		case word == "shallow" && isHash:
			cut.Shallows = append(cut.Shallows, hash)
		case word == "unshallow" && isHash:
			cut.Unshallows = append(cut.Unshallows, hash)
		case !slices.Contains([]string{"", "ACK", "NAK", "ready", "acknowledgments", "shallow-info"}, word):
			return cut, fmt.Errorf("the server sent %.80q in place of a pack", line)
		}
	}
}
