package gittest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/memory"
)

type update struct {
	from, to plumbing.Hash
	name     plumbing.ReferenceName
}

// receive takes packs without deltas against objects that it has already.
func (r *Repo) receive(in io.Reader, out io.Writer) error {
	var updates []update
	var capabilities string
	lines := pktline.NewScanner(in)
	for lines.Scan() && len(lines.Bytes()) > 0 {
		line, asked, _ := strings.Cut(string(lines.Bytes()), "\x00")
		if words := strings.Fields(line); len(words) == 3 {
			updates = append(updates, update{plumbing.NewHash(words[0]), plumbing.NewHash(words[1]), plumbing.ReferenceName(words[2])})
		}
		capabilities += asked
	}
	if len(updates) == 0 {
		return lines.Err()
	}
	var options []string
	for strings.Contains(capabilities, "push-options") && lines.Scan() && len(lines.Bytes()) > 0 {
		options = append(options, string(lines.Bytes()))
	}
	incoming := memory.NewStorage()
	if slices.ContainsFunc(updates, func(u update) bool { return !u.to.IsZero() }) {
		if err := packfile.UpdateObjectStorage(incoming, in); err != nil {
			return fmt.Errorf("fatal: unpacking: %w", err)
		}
	}
	var hook func(string) error
	r.With(func(s storage.Storer) {
		r.pushes++
		hook, r.options, r.received = r.hook, options, len(incoming.Objects)
		for o := range maps.Values(incoming.Objects) {
			must(s.SetEncodedObject(o))
		}
	})
	report, words := []string{"unpack ok"}, ""
	batches := [][]update{updates}
	if !strings.Contains(capabilities, "atomic") {
		batches = slices.Collect(slices.Chunk(updates, 1))
	}
	for _, batch := range batches {
		reason, said := r.apply(batch, hook)
		for _, u := range batch {
			if reason == "" {
				report = append(report, "ok "+u.name.String())
			} else {
				report = append(report, "ng "+u.name.String()+" "+reason)
			}
		}
		if reason != "" {
			words += said + "\n"
		}
	}
	var status bytes.Buffer
	check(send(&status, append(report, "")...))
	if !strings.Contains(capabilities, "side-band-64k") {
		_, err := status.WriteTo(out)
		return err
	}
	bands := sideband.NewMuxer(sideband.Sideband, out)
	_, _ = bands.WriteChannel(sideband.ProgressMessage, []byte(words))
	_, err := status.WriteTo(bands)
	return errors.Join(err, send(out, ""))
}

// apply makes all of the updates or none. It runs the hook unlocked, as git does, so
// that a hook can play another writer.
func (r *Repo) apply(updates []update, hook func(string) error) (reason, words string) {
	for _, u := range updates {
		if hook != nil {
			if err := hook(u.name.String()); err != nil {
				return "pre-receive hook declined", err.Error()
			}
		}
	}
	r.With(func(s storage.Storer) {
		for _, u := range updates {
			if reason, words = u.check(s); reason != "" {
				return
			}
		}
		for _, u := range updates {
			check(setRef(s, u.name, u.to))
		}
	})
	return reason, words
}

func (u update) check(s storage.Storer) (reason, words string) {
	if !u.to.IsZero() {
		history, _ := commits(s, []plumbing.Hash{u.to}, hashes{u.from: true}, 0)
		for hash := range withFiles(s, history, false) {
			if s.HasEncodedObject(hash) != nil {
				return "missing necessary objects", "fatal: missing object " + hash.String()
			}
		}
	}
	if at := tip(s, u.name); at != u.from {
		return "failed to update ref", fmt.Sprintf("error: cannot lock ref '%s': is at %s but expected %s", u.name, at, u.from)
	}
	return "", ""
}
