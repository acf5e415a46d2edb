package gittest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/storage"
)

type hashes map[plumbing.Hash]bool

func refsOf(s storage.Storer) map[string]plumbing.Hash {
	refs := map[string]plumbing.Hash{}
	check(must(s.IterReferences()).ForEach(func(ref *plumbing.Reference) error {
		if ref.Type() == plumbing.HashReference {
			refs[ref.Name().String()] = ref.Hash()
		}
		return nil
	}))
	return refs
}

// advertise lists the refs, and returns their tips.
func (s *Server) advertise(repo *Repo, service string, out io.Writer) (hashes, error) {
	capabilities, tips := "report-status delete-refs side-band-64k ofs-delta atomic push-options no-thin", hashes{}
	var lines []string
	repo.With(func(store storage.Storer) {
		refs := refsOf(store)
		if service == "git-upload-pack" {
			capabilities = "multi_ack multi_ack_detailed thin-pack side-band-64k ofs-delta shallow no-progress include-tag"
			if s.options.AnyCommit {
				capabilities += " allow-reachable-sha1-in-want"
			}
			if s.options.Filter {
				capabilities += " filter"
			}
			if head := must(store.Reference(plumbing.HEAD)).Target(); !tip(store, head).IsZero() {
				lines, capabilities = []string{tip(store, head).String() + " HEAD"}, capabilities+" symref=HEAD:"+head.String()
			}
		}
		for _, name := range slices.Sorted(maps.Keys(refs)) {
			lines, tips[refs[name]] = append(lines, refs[name].String()+" "+name), true
			if tag, err := object.GetTag(store, refs[name]); err == nil && service == "git-upload-pack" {
				lines = append(lines, tag.Target.String()+" "+name+"^{}")
			}
		}
	})
	if len(lines) == 0 {
		lines = []string{plumbing.ZeroHash.String() + " capabilities^{}"}
	}
	offered := slices.DeleteFunc(strings.Fields(capabilities), func(c string) bool { return slices.Contains(s.options.Without, c) })
	lines[0] += "\x00" + strings.Join(offered, " ")
	return tips, send(out, append(lines, "")...)
}

// send writes lines, where an empty one is a flush.
func send(out io.Writer, lines ...string) error {
	var buffer bytes.Buffer
	for _, line := range lines {
		if line != "" {
			line += "\n"
		}
		check(pktline.NewEncoder(&buffer).EncodeString(line))
	}
	_, err := buffer.WriteTo(out)
	return err
}

// A request is what a client asked upload-pack for.
type request struct {
	wants, haves []plumbing.Hash
	shallow      hashes
	capabilities []string
	depth        int
	filter       string
}

func (r request) asks(capability string) bool { return slices.Contains(r.capabilities, capability) }
func (r request) multiACK() bool              { return r.asks("multi_ack") || r.asks("multi_ack_detailed") }

func readRequest(lines *pktline.Scanner) (request, error) {
	r := request{shallow: hashes{}}
	for lines.Scan() && len(lines.Bytes()) > 0 {
		words := append(strings.Fields(string(lines.Bytes())), "", "")
		switch words[0] {
		case "want":
			r.wants, r.capabilities = append(r.wants, plumbing.NewHash(words[1])), append(r.capabilities, words[2:]...)
		case "shallow":
			r.shallow[plumbing.NewHash(words[1])] = true
		case "deepen":
			r.depth, _ = strconv.Atoi(words[1])
		case "filter":
			r.filter = words[1]
		default:
			return r, fmt.Errorf("fatal: protocol error: %q", lines.Bytes())
		}
	}
	return r, lines.Err()
}

// upload takes any object if tips is nil: over HTTP they may have moved since.
func (s *Server) upload(repo *Repo, tips hashes, in io.Reader, out io.Writer) error {
	lines := pktline.NewScanner(in)
	r, err := readRequest(lines)
	if err != nil || len(r.wants) == 0 {
		return err
	}
	if s.options.RequireMultiACK && !r.multiACK() {
		return errors.New(MultiACKMessage)
	}
	for _, want := range r.wants {
		unlisted := tips != nil && !tips[want] && !s.options.AnyCommit
		if !repo.has(want) || unlisted {
			return errors.Join(send(out, "ERR upload-pack: not our ref "+want.String()), errors.New("fatal: not our ref"))
		}
	}
	wanted, update := r.walk(repo)
	if r.depth > 0 {
		if err := send(out, append(update, "")...); err != nil {
			return err
		}
	}
	if err := r.negotiate(repo, lines, out); err != nil {
		return err
	}
	return r.sendPack(repo, wanted, out)
}

// walk returns the commits that are wanted, and the lines that move the client's cut.
func (r request) walk(repo *Repo) (wanted hashes, update []string) {
	var cut hashes
	repo.With(func(store storage.Storer) {
		if r.depth > 0 {
			wanted, cut = commits(store, r.wants, nil, r.depth)
		} else {
			wanted, _ = commits(store, r.wants, r.shallow, 0)
		}
	})
	for hash := range wanted {
		if cut[hash] && !r.shallow[hash] {
			update = append(update, "shallow "+hash.String())
		} else if r.depth > 0 && !cut[hash] && r.shallow[hash] {
			update = append(update, "unshallow "+hash.String())
		}
	}
	return wanted, update
}

func (r request) sendPack(repo *Repo, wanted hashes, out io.Writer) error {
	repo.With(func(storage.Storer) { repo.packs++ })
	var pack []byte
	repo.With(func(store storage.Storer) { pack = r.pack(store, wanted) })
	if !r.asks("side-band-64k") {
		_, err := out.Write(pack)
		return err
	}
	if !r.asks("no-progress") {
		_, _ = sideband.NewMuxer(sideband.Sideband, out).WriteChannel(sideband.ProgressMessage, []byte("Counting objects: 50%\rCounting objects: 100%, done.\n"))
	}
	_, err := sideband.NewMuxer(sideband.Sideband, out).Write(pack)
	return errors.Join(err, send(out, ""))
}

func (r *Repo) has(hash plumbing.Hash) (ok bool) {
	r.With(func(s storage.Storer) { ok = s.HasEncodedObject(hash) == nil })
	return ok
}

func (r *request) negotiate(repo *Repo, lines *pktline.Scanner, out io.Writer) error {
	for lines.Scan() {
		var reply []string
		switch word, hex, _ := strings.Cut(strings.TrimSpace(string(lines.Bytes())), " "); {
		case word == "have" && repo.has(plumbing.NewHash(hex)):
			if r.haves = append(r.haves, plumbing.NewHash(hex)); r.asks("multi_ack_detailed") {
				reply = []string{"ACK " + hex + " common"}
			} else if r.multiACK() {
				reply = []string{"ACK " + hex + " continue"}
			} else if len(r.haves) == 1 {
				reply = []string{"ACK " + hex}
			}
		case word == "" && (r.multiACK() || len(r.haves) == 0):
			reply = []string{"NAK"}
		case word == "done" && len(r.haves) == 0:
			return send(out, "NAK")
		case word == "done" && r.multiACK():
			return send(out, "ACK "+r.haves[len(r.haves)-1].String())
		case word == "done":
			return nil
		}
		if err := send(out, reply...); err != nil {
			return err
		}
	}
	return errors.New("fatal: the remote end hung up unexpectedly")
}

// commits walks from tips down to shallow or, if it is not zero, to depth. The
// result holds tag objects too.
func commits(s storage.Storer, tips []plumbing.Hash, shallow hashes, depth int) (seen, cut hashes) {
	seen, cut = hashes{}, hashes{}
	for level := 1; len(tips) > 0; level++ {
		var next []plumbing.Hash
		for _, hash := range tips {
			if tag, err := object.GetTag(s, hash); err == nil {
				seen[hash], hash = true, tag.Target
			}
			if seen[hash] {
				continue
			}
			seen[hash] = true
			if commit, err := object.GetCommit(s, hash); level == depth {
				cut[hash] = true
			} else if err == nil && !shallow[hash] {
				next = append(next, commit.ParentHashes...)
			}
		}
		tips = next
	}
	return seen, cut
}

// withFiles adds the trees and blobs of each commit. It skips what is
// missing, so that tests can serve a damaged repository.
func withFiles(s storage.Storer, commits hashes, noBlobs bool) hashes {
	all := maps.Clone(commits)
	var walk func(plumbing.Hash)
	walk = func(hash plumbing.Hash) {
		if all[hash] {
			return
		}
		all[hash] = true
		if tree, err := object.GetTree(s, hash); err == nil {
			for _, e := range tree.Entries {
				wantedBlob := e.Mode != filemode.Submodule && !noBlobs
				if e.Mode == filemode.Dir || wantedBlob {
					walk(e.Hash)
				}
			}
		}
	}
	for hash := range commits {
		if commit, err := object.GetCommit(s, hash); err == nil {
			walk(commit.TreeHash)
		}
	}
	return all
}

func (r request) pack(s storage.Storer, wanted hashes) []byte {
	held, _ := commits(s, r.haves, r.shallow, 0)
	held = withFiles(s, held, false)
	objects := maps.Clone(wanted)
	if r.filter != "tree:0" {
		objects = withFiles(s, wanted, r.filter != "")
	}
	for _, hash := range refsOf(s) {
		if tag, err := object.GetTag(s, hash); err == nil && r.asks("include-tag") && wanted[tag.Target] && !held[tag.Target] {
			objects[hash] = true
		}
	}
	maps.DeleteFunc(objects, func(hash plumbing.Hash, _ bool) bool { return held[hash] || s.HasEncodedObject(hash) != nil })
	var pack bytes.Buffer
	must(packfile.NewEncoder(&pack, s, false).Encode(slices.Collect(maps.Keys(objects)), 0))
	return pack.Bytes()
}
