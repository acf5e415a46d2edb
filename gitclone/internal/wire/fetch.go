package wire

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/internal/errs"
)

// The filters of a [Fetch].
const (
	NoBlobs = "blob:none"
	NoTrees = "tree:0"
)

// weakerFilter is what to ask for if a server refuses a filter. NoBlobs gives way to none.
var weakerFilter = map[string]string{NoTrees: NoBlobs}

// InfiniteDepth is the Depth that unshallows a clone, as git sends it.
const InfiniteDepth = math.MaxInt32

// A Fetch asks for a pack. What the server does not offer is left out of the request.
type Fetch struct {
	Wants []plumbing.Hash
	Haves []plumbing.Hash
	// MoreHaves, if set, makes Haves only the first of two rounds. If the server finds too little
	// in common, MoreHaves gets what it did find, and returns the haves of the second.
	MoreHaves func(common []plumbing.Hash) []plumbing.Hash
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
	// Last means that no request is likely to follow.
	Last bool
}

// A ShallowUpdate says how a fetch changes where history ends.
type ShallowUpdate struct {
	Shallows   []plumbing.Hash
	Unshallows []plumbing.Hash
}

// A Sink stores the packs that a server sends.
type Sink interface {
	// Receive may be called again after it has failed, if a kept connection was dead.
	Receive(pack io.Reader) error
	Has(plumbing.Hash) bool
}

// Fetch sends a whole request in one go, and gives the pack to sink. A server may
// offer filters and still refuse some. The request is then sent again with a weaker one.
func (u *Upload) Fetch(f Fetch, sink Sink) (ShallowUpdate, error) {
	for {
		for u.server.refusedFilters[f.Filter] {
			f.Filter = weakerFilter[f.Filter]
		}

		update, err := u.negotiate(f, sink)

		mayBeTheFilter := f.Filter != "" && IsDeclined(err) && !errors.Is(err, fault.ErrRefNotFound)
		if !mayBeTheFilter {
			return update, err
		}

		u.server.log.InfoContext(u.ctx, "gitclone: fetching again without the filter", "filter", f.Filter, "cause", err.Error())
		u.server.refusedFilters[f.Filter] = messageMatches(err, matchesFilter)
		f.Filter = weakerFilter[f.Filter]
	}
}

// negotiate costs a second round trip only where the first haves were not enough. In version 0
// a server that is ready would still wait for another request, so there all haves go at once.
func (u *Upload) negotiate(f Fetch, sink Sink) (ShallowUpdate, error) {
	var reply fetchReply
	request := func(c *session) (err error) {
		if f.MoreHaves != nil && !c.version2 {
			f.Haves = f.MoreHaves(nil)
			f.MoreHaves = nil
		}

		reply, err = c.fetch(f, sink)

		return err
	}

	err := u.do(request)
	if err == nil && !reply.hasPack {
		f.Haves = f.MoreHaves(reply.common)
		f.MoreHaves = nil
		err = u.do(request)
	}

	return reply.ShallowUpdate, err
}

// FetchCommit is Fetch for a request that wants a commit by its hash. Some servers
// give out only the tips of their refs. There it fetches all history to find the commit.
func (u *Upload) FetchCommit(refs *Refs, commit plumbing.Hash, f Fetch, sink Sink) (ShallowUpdate, error) {
	isTip := commit == refs.Head || slices.Contains(slices.Collect(maps.Values(refs.Tips)), commit)
	if isTip {
		return u.Fetch(f, sink)
	}

	if can := u.Capabilities(); can.AnyWant {
		update, err := u.Fetch(f, sink)

		// In version 2, git itself gives out whatever it has, so its refusal is final.
		isFinal := can.Reachable || can.Version2 && messageMatches(err, matchesNotOurRef)
		if isFinal || !IsDeclined(err) {
			return update, err
		}
	}

	return u.fetchAllHistory(commit, f, sink)
}

func (u *Upload) fetchAllHistory(commit plumbing.Hash, f Fetch, sink Sink) (ShallowUpdate, error) {
	refs, err := u.Refs(names.Branches, names.Tags)
	if err != nil {
		return ShallowUpdate{}, err
	}

	var tips []plumbing.Hash
	for _, name := range slices.Concat(refs.Under(names.Branches), refs.Under(names.Tags)) {
		tips = append(tips, refs.Tips[name])
	}

	plumbing.HashesSort(tips)

	f.Wants = slices.Compact(tips)
	f.Depth = 0
	if len(f.Shallows) > 0 {
		f.Depth = InfiniteDepth // the commit may lie behind the shallow boundary
	}

	var update ShallowUpdate
	if len(f.Wants) > 0 {
		update, err = u.Fetch(f, sink)
		if err != nil {
			return update, err
		}
	}

	if !sink.Has(commit) {
		return update, errs.Newf(fault.ErrRefNotFound, "no branch or tag holds the commit %s", commit)
	}

	return update, nil
}

func (c *session) fetch(f Fetch, sink Sink) (fetchReply, error) {
	started := time.Now()
	bytesBefore := c.bytesReceived

	text, sideband := c.encodeFetch(f)
	if err := c.send(body{head: text}, f.Last); err != nil {
		return fetchReply{}, err
	}

	reply, err := readFetchReply(c.in, c.version2)
	if err != nil {
		return fetchReply{}, err
	}
	if !reply.hasPack && f.MoreHaves == nil {
		return fetchReply{}, errors.New("the server's reply has no pack")
	}
	if !reply.hasPack {
		return reply, nil
	}

	pack := c.payload(sideband, f.Progress)
	if err := sink.Receive(pack); err != nil {
		return fetchReply{}, err
	}

	if sideband {
		// The pack is complete. What is left is the end of the progress meter.
		_, err := io.CopyN(io.Discard, pack, maxMessage)
		if !errors.Is(err, io.EOF) {
			c.exhausted = true
		}
	}

	c.log.DebugContext(c.ctx, "gitclone: pack fetched",
		"wants", len(f.Wants), "haves", len(f.Haves), "depth", f.Depth, "filter", f.Filter,
		"bytes", c.bytesReceived-bytesBefore, "took", time.Since(started))

	return reply, nil
}

// encodeFetch returns the request, and whether the pack will come in side bands.
func (ad advertisement) encodeFetch(f Fetch) (text string, sideband bool) {
	features := ad.features("fetch")
	if !slices.Contains(features, "shallow") {
		// Such a server sends all history, and would take a have to include its history.
		if len(f.Shallows) > 0 {
			f.Haves = nil
			f.MoreHaves = nil
		}
		f.Depth = 0
		f.Shallows = nil
	}

	if !slices.Contains(features, "filter") {
		f.Filter = ""
	}

	options := []string{"ofs-delta"}
	if f.Thin {
		options = append(options, "thin-pack")
	}
	if f.Tags {
		options = append(options, "include-tag")
	}
	if f.Progress == nil {
		options = append(options, "no-progress")
	}

	if ad.version2 {
		return encodeFetchV2(f, options), true
	}

	return ad.encodeFetchV0(f, options)
}

func encodeFetchV2(f Fetch, options []string) string {
	var r request
	r.line("command=fetch")
	r.WriteString(delimiter)
	for _, option := range options {
		r.line(option)
	}

	r.each("want", f.Wants)
	r.limits(f)
	r.each("have", f.Haves)
	if f.MoreHaves == nil {
		r.line("done")
	}

	r.WriteString(flush)

	return r.String()
}

func (ad advertisement) encodeFetchV0(f Fetch, options []string) (text string, sideband bool) {
	if f.Depth > 0 || len(f.Shallows) > 0 {
		options = append(options, "shallow")
	}
	if f.Filter != "" {
		options = append(options, "filter")
	}

	options = slices.DeleteFunc(options, func(option string) bool { return !ad.has(option) })

	multiACK := ad.first("multi_ack_detailed", "multi_ack") // Azure DevOps insists on one
	band := ad.first("side-band-64k", "side-band")

	var r request
	r.line(slices.Concat([]string{"want", f.Wants[0].String()}, multiACK, band, options)...)
	r.each("want", f.Wants[1:])
	r.limits(f)
	r.WriteString(flush)
	r.each("have", f.Haves)
	r.line("done")

	return r.String(), band != nil
}

// limits adds the lines that make a fetch shallow or partial.
func (r *request) limits(f Fetch) {
	r.each("shallow", f.Shallows)
	if f.Depth > 0 {
		r.line("deepen", strconv.Itoa(f.Depth))
	}
	if f.Filter != "" {
		r.line("filter", f.Filter)
	}
}

// negotiationLines are the first words of the lines before a pack that need no action.
var negotiationLines = []string{"", "ACK", "NAK", "ready", "acknowledgments", "shallow-info"}

// A fetchReply is what a server sends before a pack, or in place of one.
type fetchReply struct {
	ShallowUpdate
	common  []plumbing.Hash // the haves that it has too
	hasPack bool
}

// readFetchReply reads up to the start of the pack. It takes the replies of every ACK mode.
func readFetchReply(in *pktReader, version2 bool) (fetchReply, error) {
	var reply fetchReply
	for !reply.hasPack {
		if !version2 && in.atPack() {
			reply.hasPack = true
			break
		}

		line, isFlush, err := in.text()
		endsSection := version2 && isFlush
		if err != nil || endsSection {
			return reply, err
		}

		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		hash, isHash := parseHash(rest)

		switch {
		case version2 && word == "packfile":
			reply.hasPack = true
		case word == "ACK" && isHash:
			reply.common = append(reply.common, hash)
		case word == "shallow" && isHash:
			reply.Shallows = append(reply.Shallows, hash)
		case word == "unshallow" && isHash:
			reply.Unshallows = append(reply.Unshallows, hash)
		case !slices.Contains(negotiationLines, word):
			return reply, fmt.Errorf("the server sent %.80q in place of a pack", line)
		}
	}

	return reply, nil
}

// atPack reports whether a pack comes next, bare or in side bands. In version 0 nothing
// announces it.
func (l *pktReader) atPack() bool {
	// A flush is shorter than this, but a pack has to follow it.
	ahead, err := l.in.Peek(5)
	if err != nil {
		return false
	}

	return string(ahead[:4]) == "PACK" || ahead[4] <= bandError
}
