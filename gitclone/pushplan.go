package gitclone

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/internal/errs"
)

// A refTarget is where one ref of the server's should be. A zero hash removes it.
type refTarget struct {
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

func readLocalRefs(repo *store.Repo) (localRefs, error) {
	tips, err := repo.Refs()
	if err != nil {
		return localRefs{}, err
	}

	head, err := repo.Head()
	if err != nil {
		return localRefs{}, err
	}

	local := localRefs{tips: tips}
	branch := head.Target().String()
	if hash := cmp.Or(head.Hash(), tips[branch]); !hash.IsZero() {
		local.branch = branch
		local.tips["HEAD"] = hash
	}

	return local, nil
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
		specs[i], err = names.ParseRefSpec(text)
		if err != nil {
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
		return "", hash, errs.Newf(ErrRefNotFound, "the clone has no commit yet")
	}

	return "", hash, errs.Newf(ErrRefNotFound, "the clone has no branch or tag %q", from)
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

// A pushPlan collects the targets of a push, by name.
type pushPlan struct {
	specs   []names.RefSpec
	force   bool
	targets map[string]refTarget
}

// planPush returns the targets of a push, sorted by name.
func planPush(o PushOptions, specs []names.RefSpec, local localRefs, server map[string]plumbing.Hash) ([]refTarget, error) {
	plan := pushPlan{specs: specs, force: o.Force, targets: map[string]refTarget{}}

	for _, spec := range specs {
		var err error
		switch {
		case spec.Negative:
		case spec.Pattern():
			err = plan.addPattern(spec, local)
		default:
			err = plan.addExact(spec, local, server)
		}

		if err != nil {
			return nil, err
		}
	}

	for name, hash := range o.Leases {
		if err := plan.addLease(name, hash); err != nil {
			return nil, err
		}
	}

	return slices.SortedFunc(maps.Values(plan.targets), func(a, b refTarget) int { return cmp.Compare(a.name, b.name) }), nil
}

func (p pushPlan) addPattern(spec names.RefSpec, local localRefs) error {
	spec.To = cmp.Or(spec.To, spec.From)

	for name, hash := range local.tips {
		to, matches := spec.Map(name)
		if !matches || name == "HEAD" || names.Excluded(p.specs, name) {
			continue
		}

		if err := p.add(spec, to, hash); err != nil {
			return err
		}
	}

	return nil
}

func (p pushPlan) addExact(spec names.RefSpec, local localRefs, server map[string]plumbing.Hash) error {
	from, hash, err := local.source(spec.From)
	if err != nil {
		return err
	}

	to, err := destination(spec, from, server)
	if err != nil {
		return err
	}

	return p.add(spec, to, hash)
}

func (p pushPlan) add(spec names.RefSpec, name string, hash plumbing.Hash) error {
	if !names.ValidRef(name) {
		return fmt.Errorf("%.200q is not a valid name for a ref", name)
	}

	earlier, repeated := p.targets[name]
	if repeated && earlier.hash != hash {
		return fmt.Errorf("two refspecs push different things to %s", name)
	}

	if !names.Excluded(p.specs, name) {
		p.targets[name] = refTarget{name: name, hash: hash, force: p.force || spec.Force || earlier.force}
	}

	return nil
}

func (p pushPlan) addLease(name string, hash plumbing.Hash) error {
	for _, fullName := range candidates(name) {
		if target, ok := p.targets[fullName]; ok {
			target.lease = &hash
			p.targets[fullName] = target

			return nil
		}
	}

	return fmt.Errorf("PushOptions.Leases names %.200q, which is not being pushed", name)
}

// conflict says why the ref may not be moved from old, if it may not. isFastForward is
// asked only when it decides.
func (t refTarget) conflict(old plumbing.Hash, isFastForward func() bool) error {
	leaseBroken := t.lease != nil && *t.lease != old
	mayDropCommits := t.lease != nil || t.force
	createsOrDeletes := old.IsZero() || t.hash.IsZero()

	switch {
	case leaseBroken && t.lease.IsZero():
		return errs.Newf(ErrConflict, "%s exists already, against its lease", t.name)
	case leaseBroken:
		return errs.Newf(ErrConflict, "%s is not at its lease %s any more", t.name, *t.lease)
	case mayDropCommits, createsOrDeletes:
		return nil
	case strings.HasPrefix(t.name, names.Tags):
		return errs.Newf(ErrConflict, "the tag %s exists already; to move it, force the push", t.name)
	case !isFastForward():
		return errs.Newf(ErrConflict, "%s has commits that the push would drop; fetch them and build on them, or force the push", t.name)
	}

	return nil
}
