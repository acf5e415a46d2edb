package gittest

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage"
)

func (s *Server) speaksVersion2(service, asked string) bool {
	return s.options.Version2 && service == "git-upload-pack" && slices.Contains(strings.Split(asked, ":"), "version=2")
}

func (s *Server) greet(out io.Writer) error {
	fetch := "fetch=shallow"
	if s.options.Filter {
		fetch += " filter"
	}
	return send(out, "version 2", "ls-refs=unborn", fetch, "object-format=sha1", "")
}

// readCommand returns the lines up to a flush. go-git's scanner knows no delimiter.
func readCommand(in io.Reader) (lines []string, err error) {
	for {
		var head [4]byte
		if _, err := io.ReadFull(in, head[:]); errors.Is(err, io.EOF) && lines == nil {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		n, err := strconv.ParseUint(string(head[:]), 16, 16)
		if err != nil || n == 0 {
			return lines, err
		}
		line := make([]byte, max(n, 4)-4)
		if _, err := io.ReadFull(in, line); err != nil {
			return nil, err
		}
		lines = append(lines, strings.TrimSuffix(string(line), "\n"))
	}
}

// commands serves version 2 until the client has no more. Like git, it reads the refs
// once a session, so that a second list is stale.
func (s *Server) commands(repo *Repo, in io.Reader, out io.Writer) error {
	var refs map[string]string
	for {
		lines, err := readCommand(in)
		switch {
		case err != nil || len(lines) == 0:
			return err
		case slices.Contains(lines, "command=ls-refs"):
			if refs == nil {
				repo.With(func(store storage.Storer) { refs = refLines(store) })
			}
			err = listRefs(refs, lines, out)
		case slices.Contains(lines, "command=fetch"):
			err = s.fetch(repo, lines, out)
		default:
			err = fmt.Errorf("fatal: invalid command %q", lines[0])
		}
		if err != nil {
			return err
		}
	}
}

func refLines(store storage.Storer) map[string]string {
	lines := map[string]string{}
	for name, hash := range refsOf(store) {
		lines[name] = hash.String() + " " + name
		if tag, err := object.GetTag(store, hash); err == nil {
			lines[name] += " peeled:" + tag.Target.String()
		}
	}
	if head := must(store.Reference(plumbing.HEAD)).Target(); !tip(store, head).IsZero() {
		lines["HEAD"] = tip(store, head).String() + " HEAD symref-target:" + head.String()
	} else {
		lines["HEAD"] = "unborn HEAD symref-target:" + head.String()
	}
	return lines
}

func listRefs(refs map[string]string, arguments []string, out io.Writer) error {
	var prefixes, lines []string
	for _, argument := range arguments {
		if prefix, ok := strings.CutPrefix(argument, "ref-prefix "); ok {
			prefixes = append(prefixes, prefix)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if strings.HasPrefix(refs[name], "unborn") && !slices.Contains(arguments, "unborn") {
			continue
		}
		if prefixes == nil || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			lines = append(lines, refs[name])
		}
	}
	return send(out, append(lines, "")...)
}

func (s *Server) fetch(repo *Repo, arguments []string, out io.Writer) error {
	r, tips := request{shallow: hashes{}, capabilities: []string{"side-band-64k"}}, hashes{}
	repo.With(func(store storage.Storer) {
		for hash := range maps.Values(refsOf(store)) {
			tips[hash] = true
		}
	})
	for _, argument := range arguments {
		word, value, _ := strings.Cut(argument, " ")
		switch hash := plumbing.NewHash(value); {
		case word == "want" && s.options.TipsOnly && !tips[hash]:
			return errors.Join(send(out, "ERR want "+value+" not valid"), errors.New("fatal: not valid"))
		case word == "want" && !repo.has(hash):
			return errors.Join(send(out, "ERR upload-pack: not our ref "+value), errors.New("fatal: not our ref"))
		case word == "want":
			r.wants = append(r.wants, hash)
		case word == "have" && repo.has(hash):
			r.haves = append(r.haves, hash)
		case word == "shallow":
			r.shallow[hash] = true
		case word == "deepen":
			r.depth, _ = strconv.Atoi(value)
		case word == "filter" && !s.options.Filter:
			return fmt.Errorf("fatal: unexpected line: %q", argument)
		case word == "filter":
			r.filter = value
		default:
			r.capabilities = append(r.capabilities, word)
		}
	}
	wanted, update := r.walk(repo)
	var err error
	if !r.asks("done") && len(r.haves) == 0 {
		return send(out, "acknowledgments", "NAK", "")
	}
	if !r.asks("done") { // ready as soon as anything is common
		acknowledgments := []string{"acknowledgments"}
		for _, hash := range r.haves {
			acknowledgments = append(acknowledgments, "ACK "+hash.String())
		}
		err = section(out, append(acknowledgments, "ready"))
	}
	if r.depth > 0 {
		err = errors.Join(err, section(out, append([]string{"shallow-info"}, update...)))
	}
	return errors.Join(err, send(out, "packfile"), r.sendPack(repo, wanted, out))
}

func section(out io.Writer, lines []string) error {
	err := send(out, lines...)
	if err == nil {
		_, err = io.WriteString(out, "0001")
	}
	return err
}
