package gitclone

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/storer"
)

type hashSet map[plumbing.Hash]bool

func setOf(hashes ...plumbing.Hash) hashSet {
	set := hashSet{}
	for _, h := range hashes {
		set[h] = true
	}
	delete(set, plumbing.ZeroHash)
	return set
}

func (s hashSet) sorted() []plumbing.Hash {
	hashes := slices.Collect(maps.Keys(s))
	plumbing.HashesSort(hashes)
	return hashes
}

// A download asks for objects and stores them. It moves no ref.
type download struct {
	store           storer.Storer
	wants           []plumbing.Hash
	haves, shallows hashSet
	depth           int
	// thin lets the server send deltas against our objects. It also makes git
	// leave out what a shallow commit of ours has, but go-git cannot index such
	// a pack on disk.
	thin      bool
	noBlobs   bool // only if the server has the filter capability
	tags      bool
	progress  io.Writer
	maxMemory int64
}

func (d download) run(s *session) (update packp.ShallowUpdate, err error) {
	request := packp.NewUploadPackRequest()
	request.Wants, request.Haves, request.Shallows = d.wants, d.haves.sorted(), d.shallows.sorted()
	request.Depth = packp.DepthCommits(d.depth)
	asked := request.Capabilities
	s.ask(asked, capability.MultiACKDetailed, capability.MultiACK) // Azure DevOps insists
	s.ask(asked, capability.Sideband64k, capability.Sideband)
	s.ask(asked, capability.OFSDelta)
	for c, wanted := range map[capability.Capability]bool{
		capability.Shallow:    d.depth > 0 || len(d.shallows) > 0,
		capability.ThinPack:   d.thin,
		capability.Filter:     d.noBlobs,
		capability.IncludeTag: d.tags,
		capability.NoProgress: d.progress == nil,
	} {
		if wanted {
			s.ask(asked, c)
		}
	}
	if asked.Supports(capability.Filter) {
		request.Filter = packp.FilterBlobNone()
	}
	if !asked.Supports(capability.Shallow) {
		// Such a server sends all history, and would take a have to include ours.
		if len(d.shallows) > 0 {
			request.Haves = nil
		}
		request.Depth, request.Shallows = packp.DepthCommits(0), nil
	}
	if update, err = s.upload(request); err != nil {
		return update, err
	}
	return update, storePack(s.ctx, d.store, s.payload(asked, d.progress), d.maxMemory)
}

// wantsFor returns what to ask for to get ref. Many servers give out only the
// tips of their refs, so an older commit has to be looked for in all history.
func wantsFor(refs *packp.AdvRefs, ref Ref) (wants []plumbing.Hash, direct bool) {
	direct = ref.Name != "" || refs.Capabilities.Supports(capability.AllowReachableSHA1InWant) || ref.Hash == *cmp.Or(refs.Head, &plumbing.ZeroHash)
	for name, hash := range refs.References {
		direct = direct || hash == ref.Hash
		if strings.HasPrefix(name, branchPrefix) || strings.HasPrefix(name, tagPrefix) {
			wants = append(wants, hash)
		}
	}
	if direct || len(wants) == 0 {
		return []plumbing.Hash{ref.Hash}, true
	}
	return wants, false
}

// found says whether a search through all history turned up hash.
func found(store storer.EncodedObjectStorer, hash plumbing.Hash) error {
	err := store.HasEncodedObject(hash)
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		return because(ErrRefNotFound, "no branch or tag holds the commit %s", hash)
	}
	return err
}
