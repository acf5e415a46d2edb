package wire

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/internal/errs"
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
	// NoThin says that the server takes no thin pack.
	NoThin bool

	headName string
}

func newRefs() *Refs {
	return &Refs{Tips: map[string]plumbing.Hash{}, Peeled: map[string]plumbing.Hash{}}
}

// Empty reports whether nothing is listed.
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

// Default returns the full name of the branch at HEAD, which may not exist yet. It
// is empty if HEAD is detached, or if the server does not name an unborn branch.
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

// An advertisement is what a service sends first.
type advertisement struct {
	version2 bool
	// capabilities are those of version 0, or the lines of version 2.
	capabilities []string
	refs         *Refs // in version 0
}

func (ad advertisement) has(capability string) bool {
	return slices.Contains(ad.capabilities, capability)
}

// features returns the options that a command takes, such as shallow and filter for fetch.
func (ad advertisement) features(command string) []string {
	if !ad.version2 {
		return ad.capabilities
	}

	for _, line := range ad.capabilities {
		if features, ok := strings.CutPrefix(line, command+"="); ok {
			return strings.Fields(features)
		}
	}

	return nil
}

// first returns the first of choices that the server has, as a list to append.
func (ad advertisement) first(choices ...string) []string {
	if i := slices.IndexFunc(choices, ad.has); i >= 0 {
		return choices[i : i+1]
	}
	return nil
}

var errSHA256 = errs.Newf(errors.ErrUnsupported, "the repository uses SHA-256 object names, which go-git cannot read")

func readAdvertisement(in *pktReader) (advertisement, error) {
	line, isFlush, err := readFirstLine(in)
	if errors.Is(err, errNotPktLine) {
		return advertisement{}, fmt.Errorf("%w; its login scripts may print something", err)
	}

	ad := advertisement{version2: line == "version 2"}
	if !ad.version2 {
		ad.refs = newRefs()
		ad.refs.Complete = true
	}

	for err == nil && !isFlush {
		if ad.version2 {
			ad.capabilities = append(ad.capabilities, line)
		} else if err := ad.addLine(line); err != nil {
			return ad, err
		}

		line, isFlush, err = in.text()
	}

	if ad.has("object-format=sha256") {
		return ad, errSHA256
	}

	return ad, err
}

// readFirstLine skips the preamble that servers send over HTTP.
func readFirstLine(in *pktReader) (line string, isFlush bool, err error) {
	line, isFlush, err = in.text()
	if err != nil || !strings.HasPrefix(line, "# service=") {
		return line, isFlush, err
	}

	line, isFlush, err = in.text()
	if err != nil || !isFlush {
		return line, isFlush, err
	}

	return in.text()
}

// addLine takes a line of the version 0 list.
func (ad *advertisement) addLine(line string) error {
	line, capabilities, _ := strings.Cut(line, "\x00")
	if ad.capabilities == nil {
		for capability := range strings.FieldsSeq(capabilities) {
			ad.capabilities = append(ad.capabilities, capability)
			if name, ok := strings.CutPrefix(capability, "symref=HEAD:"); ok {
				ad.refs.setHeadName(name)
			}
		}
	}

	word, name, _ := strings.Cut(line, " ")
	if hash, ok := parseHash(word); ok && name != "" {
		ad.refs.add(name, hash)
	} else if hash, ok := parseHash(name); ok && word == "shallow" {
		ad.refs.Shallows = append(ad.refs.Shallows, hash)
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
func readRefs(in *pktReader) (*Refs, error) {
	refs := newRefs()
	for {
		line, isFlush, err := in.text()
		if err != nil {
			return nil, err
		}
		if isFlush {
			break
		}

		if err := refs.addLine(line); err != nil {
			return nil, err
		}
	}

	// This way a caller that asks only for HEAD learns of its branch too.
	_, listed := refs.Tips[refs.headName]
	if refs.headName != "" && !listed {
		refs.add(refs.headName, refs.Head)
	}

	return refs, nil
}

// addLine takes a line of the version 2 list.
func (r *Refs) addLine(line string) error {
	word, rest, _ := strings.Cut(line, " ")
	name, attributes, _ := strings.Cut(rest, " ")

	hash, isHash := parseHash(word)
	badTarget := !isHash && word != "unborn"
	if name == "" || badTarget {
		return badRefLine(line)
	}

	r.add(name, hash)

	for attribute := range strings.FieldsSeq(attributes) {
		key, value, _ := strings.Cut(attribute, ":")
		peeled, isHash := parseHash(value)

		switch {
		case key == "peeled" && isHash:
			r.add(name+"^{}", peeled)
		case key == "symref-target" && name == "HEAD":
			r.setHeadName(value)
		}
	}

	return nil
}
