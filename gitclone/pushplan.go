package gitclone

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
)

// A wish is where one ref of the server's should be. A zero hash removes it.
type wish struct {
	name  string
	hash  plumbing.Hash
	force bool
	lease *plumbing.Hash
}

// localRefs are a repository's refs, with "HEAD" among them.
type localRefs struct {
	tips map[string]plumbing.Hash
	// branch is the full name of the current one, or empty.
	branch string
}

// specs checks what can be checked without the server.
func (o PushOptions) specs() ([]names.RefSpec, error) {
	for _, option := range o.Options {
		if option == "" || len(option) > 65000 || strings.ContainsAny(option, "\n\x00") {
			return nil, errors.New("a push option is empty, longer than 65,000 bytes, or holds a line break or a NUL byte")
		}
	}
	if len(o.RefSpecs) == 0 {
		return []names.RefSpec{{From: "HEAD"}}, nil
	}
	specs := make([]names.RefSpec, len(o.RefSpecs))
	for i, text := range o.RefSpecs {
		var err error
		if specs[i], err = names.ParseRefSpec(text); err != nil {
			return nil, err
		} else if specs[i].From == "" && specs[i].To == "" {
			return nil, fmt.Errorf("the refspec %q names no ref", text)
		}
	}
	return specs, nil
}

// matching returns the refs in tips that a short name may mean.
func matching(tips map[string]plumbing.Hash, name string) []string {
	if _, ok := tips[name]; ok {
		return []string{name}
	}
	return slices.DeleteFunc(names.Expand(name), func(full string) bool { return tips[full].IsZero() })
}

// source returns what a refspec without a * pushes, and the full name that it has here, if any.
func (l localRefs) source(from string) (name string, hash plumbing.Hash, err error) {
	found := matching(l.tips, from)
	switch {
	case from == "":
		return "", hash, nil
	case from == "HEAD" && len(found) == 1:
		return l.branch, l.tips[from], nil
	case len(found) == 1:
		return found[0], l.tips[found[0]], nil
	case len(found) > 1:
		return "", hash, fmt.Errorf("%q may mean %s or %s; write the full name", from, found[0], found[1])
	case plumbing.IsHash(from) && !plumbing.NewHash(from).IsZero():
		return "", plumbing.NewHash(from), nil
	case from == "HEAD":
		return "", hash, fault.Because(ErrRefNotFound, "the clone has no commit yet")
	}
	return "", hash, fault.Because(ErrRefNotFound, "the clone has no branch or tag %q", from)
}

// destination gives the right side of a refspec its full name, by git's rules.
func destination(spec names.RefSpec, source string, server map[string]plumbing.Hash) (string, error) {
	to := cmp.Or(spec.To, source)
	switch found := matching(server, to); {
	case to == "":
		return "", fmt.Errorf("%s is on no branch; write a refspec such as %s:refs/heads/NAME", spec.From, spec.From)
	case strings.HasPrefix(to, "refs/"):
		return to, nil
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return "", fmt.Errorf("on the server %q may mean %s or %s; write the full name", to, found[0], found[1])
	case strings.HasPrefix(source, names.Tags):
		return names.Tags + to, nil
	case to != "HEAD" && (strings.HasPrefix(source, names.Branches) || spec.From == ""):
		return names.Branches + to, nil
	}
	return "", fmt.Errorf("it is not clear what kind of ref %q is; write the full name, such as refs/heads/NAME", to)
}

// planPush returns the wishes of a push, sorted by name.
func planPush(o PushOptions, specs []names.RefSpec, local localRefs, server map[string]plumbing.Hash) ([]wish, error) {
	wishes := map[string]wish{}
	add := func(spec names.RefSpec, name string, hash plumbing.Hash) error {
		switch earlier, twice := wishes[name]; {
		case !names.ValidRef(name):
			return fmt.Errorf("%.200q is not a valid name for a ref", name)
		case twice && earlier.hash != hash:
			return fmt.Errorf("two refspecs push different things to %s", name)
		case !names.Excluded(specs, name):
			wishes[name] = wish{name: name, hash: hash, force: o.Force || spec.Force || earlier.force}
		}
		return nil
	}
	for _, spec := range specs {
		var err error
		switch {
		case spec.Negative:
		case spec.Pattern():
			spec.To = cmp.Or(spec.To, spec.From)
			for name, hash := range local.tips {
				if to, ok := spec.Map(name); ok && name != "HEAD" && !names.Excluded(specs, name) {
					err = cmp.Or(err, add(spec, to, hash))
				}
			}
		default:
			name, hash, failed := local.source(spec.From)
			if err = failed; err == nil {
				name, err = destination(spec, name, server)
			}
			if err == nil {
				err = add(spec, name, hash)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	for name, hash := range o.Leases {
		all := candidates(name)
		i := slices.IndexFunc(all, func(full string) bool { return wishes[full].name != "" })
		if i < 0 {
			return nil, fmt.Errorf("PushOptions.Leases names %.200q, which is not being pushed", name)
		}
		leased := wishes[all[i]]
		leased.lease = &hash
		wishes[all[i]] = leased
	}
	return slices.SortedFunc(maps.Values(wishes), func(a, b wish) int { return cmp.Compare(a.name, b.name) }), nil
}

// conflict says why the ref may not be moved from old, if it may not. buildsOn is asked
// only when it decides.
func (w wish) conflict(old plumbing.Hash, buildsOn func() bool) error {
	switch {
	case w.lease != nil && *w.lease != old && w.lease.IsZero():
		return fault.Because(ErrConflict, "%s exists already, against its lease", w.name)
	case w.lease != nil && *w.lease != old:
		return fault.Because(ErrConflict, "%s is not at its lease %s any more", w.name, *w.lease)
	case w.lease != nil, w.force, old.IsZero(), w.hash.IsZero():
		return nil
	case strings.HasPrefix(w.name, names.Tags):
		return fault.Because(ErrConflict, "the tag %s exists already; to move it, force the push", w.name)
	case !buildsOn():
		return fault.Because(ErrConflict, "%s has commits that the push would drop; fetch them and build on them, or force the push", w.name)
	}
	return nil
}
