package wire

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
)

// Refs is a server's list of refs, or the part of it that was asked for.
type Refs struct {
	// Tips holds the refs by full name. A name that git would refuse is left out,
	// since names become file names.
	Tips map[string]plumbing.Hash
	// Peeled holds what each annotated tag comes to.
	Peeled map[string]plumbing.Hash
	// Head is the commit at HEAD, or zero.
	Head plumbing.Hash
	// Shallows is where the server's own history is cut.
	Shallows []plumbing.Hash
	// Others are commits that the server has, and lists under no name.
	Others []plumbing.Hash
	// Complete says that the list was not narrowed.
	Complete bool

	headName string
}

func newRefs() *Refs {
	return &Refs{Tips: map[string]plumbing.Hash{}, Peeled: map[string]plumbing.Hash{}}
}

// Empty says whether nothing is listed.
func (r *Refs) Empty() bool { return len(r.Tips) == 0 && r.Head.IsZero() }

// Commit returns what a ref comes to once tags are followed, or zero.
func (r *Refs) Commit(name string) plumbing.Hash {
	if peeled, ok := r.Peeled[name]; ok {
		return peeled
	}
	return r.Tips[name]
}

// Under returns the names that start with prefix, sorted.
func (r *Refs) Under(prefix string) (found []string) {
	for name := range maps.Keys(r.Tips) {
		if strings.HasPrefix(name, prefix) {
			found = append(found, name)
		}
	}
	slices.Sort(found)
	return found
}

// Default returns the full name of the branch at HEAD, or nothing if HEAD is
// detached or unborn.
func (r *Refs) Default() string {
	if r.headName != "" || r.Head.IsZero() {
		return r.headName
	}
	// An older server does not say, so like git we go by the commit.
	for _, name := range append([]string{"refs/heads/main", "refs/heads/master"}, r.Under(names.Branches)...) {
		if r.Tips[name] == r.Head {
			return name
		}
	}
	return ""
}

func (r *Refs) setHeadName(name string) {
	if strings.HasPrefix(name, names.Branches) && names.ValidRef(name) {
		r.headName = name
	}
}

func (r *Refs) add(name string, hash plumbing.Hash) {
	name, peeled := strings.CutSuffix(name, "^{}")
	switch {
	case hash.IsZero():
	case name == "HEAD" && !peeled:
		r.Head = hash
	case name == ".have":
		r.Others = append(r.Others, hash)
	case !names.ValidRef(name):
	case peeled:
		r.Peeled[name] = hash
	default:
		r.Tips[name] = hash
	}
}

// A greeting is what a service says first.
type greeting struct {
	version2 bool
	// capabilities are those of version 0, or the lines of version 2.
	capabilities []string
	refs         *Refs // in version 0
}

func (g greeting) has(capability string) bool { return slices.Contains(g.capabilities, capability) }

// fetchFeatures returns what a fetch may use, such as shallow and filter.
func (g greeting) fetchFeatures() []string {
	if !g.version2 {
		return g.capabilities
	}
	for _, line := range g.capabilities {
		if features, ok := strings.CutPrefix(line, "fetch="); ok {
			return strings.Fields(features)
		}
	}
	return nil
}

// first returns the first of choices that the server has, as a list to append.
func (g greeting) first(choices ...string) []string {
	if i := slices.IndexFunc(choices, g.has); i >= 0 {
		return choices[i : i+1]
	}
	return nil
}

var errSHA256 = fault.Because(errors.ErrUnsupported, "the repository uses SHA-256 object names, which go-git cannot read")

func readGreeting(in *lines) (g greeting, err error) {
	line, end, err := in.text()
	if errors.Is(err, errNotPktLine) {
		return g, fmt.Errorf("%w; its login scripts may print something", err)
	}
	if err == nil && strings.HasPrefix(line, "# service=") {
		if line, end, err = in.text(); err == nil && end {
			line, end, err = in.text()
		}
	}
	if g.version2 = line == "version 2"; !g.version2 {
		g.refs = newRefs()
		g.refs.Complete = true
	}
	for ; err == nil && !end; line, end, err = in.text() {
		if g.version2 {
			g.capabilities = append(g.capabilities, line)
		} else if err := g.addLine(line); err != nil {
			return g, err
		}
	}
	if g.has("object-format=sha256") {
		return g, errSHA256
	}
	return g, err
}

// addLine takes a line of the version 0 list.
func (g *greeting) addLine(line string) error {
	line, capabilities, _ := strings.Cut(line, "\x00")
	if g.capabilities == nil {
		for capability := range strings.FieldsSeq(capabilities) {
			g.capabilities = append(g.capabilities, capability)
			if name, ok := strings.CutPrefix(capability, "symref=HEAD:"); ok {
				g.refs.setHeadName(name)
			}
		}
	}
	word, name, _ := strings.Cut(line, " ")
	if hash, ok := parseHash(word); ok && name != "" {
		g.refs.add(name, hash)
	} else if hash, ok := parseHash(name); ok && word == "shallow" {
		g.refs.Shallows = append(g.refs.Shallows, hash)
	} else if line != "version 1" {
		return badRefLine(line)
	}
	return nil
}

func badRefLine(line string) error {
	if strings.Index(line, " ") == 64 {
		return errSHA256
	}
	return fmt.Errorf("the server's list of refs has the line %.80q", line)
}

// readRefs reads the reply to version 2's ls-refs.
func readRefs(in *lines) (*Refs, error) {
	refs := newRefs()
	for {
		line, end, err := in.text()
		if err != nil {
			return nil, err
		} else if end {
			break
		}
		word, rest, _ := strings.Cut(line, " ")
		name, attributes, _ := strings.Cut(rest, " ")
		hash, ok := parseHash(word)
		if word == "unborn" {
			continue
		} else if !ok || name == "" {
			return nil, badRefLine(line)
		}
		refs.add(name, hash)
		for attribute := range strings.FieldsSeq(attributes) {
			key, value, _ := strings.Cut(attribute, ":")
			if peeled, ok := parseHash(value); ok && key == "peeled" {
				refs.add(name+"^{}", peeled)
			} else if key == "symref-target" && name == "HEAD" {
				refs.setHeadName(value)
			}
		}
	}
	// So a caller that asks only for HEAD learns of its branch too.
	if _, listed := refs.Tips[refs.headName]; refs.headName != "" && !listed {
		refs.add(refs.headName, refs.Head)
	}
	return refs, nil
}
