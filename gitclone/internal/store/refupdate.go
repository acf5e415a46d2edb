package store

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/internal/errs"
)

// maxLoose is how many fetched refs may have files of their own. More go into packed-refs.
const maxLoose = 64

// A refTransaction applies updates, each only if its ref is still at the old value.
type refTransaction struct {
	*disk
	made  []Update
	stale error // names the first ref that another writer had moved
}

func staleRef(name plumbing.ReferenceName) error {
	return errs.Newf(fault.ErrStale, "another writer moved %s in the clone", name)
}

func (d *disk) UpdateRefs(updates []Update) ([]Update, error) {
	if len(updates) == 0 {
		return nil, nil
	}

	if err := d.checkFormat(); err != nil {
		return nil, err
	}

	state, err := d.readRefs()
	if err != nil {
		return nil, err
	}

	updates, conflict := withoutNameConflicts(updates, state)

	t := &refTransaction{disk: d}
	if d.needsPackedRefs(updates, state) {
		err = t.updatePacked(updates, state)
	} else {
		err = t.updateLoose(updates)
	}

	slices.SortFunc(t.made, func(a, b Update) int { return cmp.Compare(a.Name, b.Name) })

	return t.made, cmp.Or(err, t.stale, conflict)
}

// needsPackedRefs reports whether the updates go into packed-refs, and not into files of their own.
func (d *disk) needsPackedRefs(updates []Update, state refState) bool {
	fetched := 0
	for name := range state.loose {
		if isFetched(name) {
			fetched++
		}
	}

	// Without the lock on packed-refs, git pack-refs could bring a deleted ref back.
	deletes := slices.ContainsFunc(updates, func(u Update) bool { return u.New.IsZero() })

	// Where the disk ignores case, the refs Fix and fix would share one file.
	return deletes || len(updates) > maxLoose || fetched > maxLoose || d.ignoresCase()
}

func isFetched(name string) bool {
	return strings.HasPrefix(name, names.Remotes) || strings.HasPrefix(name, names.Tags)
}

// applies reports whether u should be written, given where its ref is now.
func (t *refTransaction) applies(u Update, current plumbing.Hash) bool {
	if current != u.Old && current != u.New {
		t.stale = cmp.Or(t.stale, staleRef(u.Name))
	}

	return current == u.Old
}

func (t *refTransaction) updateLoose(updates []Update) error {
	for _, u := range updates {
		err := t.withLock(u.Name.String(), func() error { return t.writeLoose(u) })
		if err != nil {
			return fmt.Errorf("updating %s: %w", u.Name, err)
		}
	}

	return nil
}

// writeLoose needs the ref's lock.
func (t *refTransaction) writeLoose(u Update) error {
	name := u.Name.String()

	loose, err := t.readLoose(name)
	if err != nil {
		return err
	}

	packed, err := t.readPacked()
	if err != nil {
		return err
	}

	if !t.applies(u, cmp.Or(loose.hash, packed[name])) {
		return nil
	}

	removeEmptyFolders(t.path(name))
	if err := t.replace(name, fmt.Appendln(nil, u.New)); err != nil {
		return err
	}

	t.made = append(t.made, u)

	return nil
}

// updatePacked does not hold the lock of each ref, since there may be many thousands. It
// waits for those that another writer holds.
func (t *refTransaction) updatePacked(updates []Update, state refState) error {
	for _, u := range updates {
		if !state.locked[u.Name.String()] {
			continue
		}
		if err := t.withLock(u.Name.String(), func() error { return nil }); err != nil {
			return fmt.Errorf("updating %s: %w", u.Name, err)
		}
	}

	return t.withLock("packed-refs", func() error { return t.writePacked(updates) })
}

// writePacked rewrites packed-refs with the updates and the fetched loose refs, and needs
// its lock. A loose file hides its packed ref, so until it is removed that ref just
// keeps its old value.
func (t *refTransaction) writePacked(updates []Update) error {
	state, err := t.readRefs()
	if err != nil {
		return err
	}

	packed := maps.Clone(state.packed)
	toPrune := map[string]bool{}
	for name, hash := range state.loose {
		if isFetched(name) {
			packed[name] = hash
			toPrune[name] = true
		}
	}

	var applied []Update
	for _, u := range updates {
		name := u.Name.String()
		if state.locked[name] {
			t.stale = cmp.Or(t.stale, staleRef(u.Name))
			continue
		}
		if !t.applies(u, state.value(name)) {
			continue
		}

		applied = append(applied, u)
		toPrune[name] = !state.loose[name].IsZero() || state.symbolic[name] != ""

		if !u.New.IsZero() {
			packed[name] = u.New
			continue
		}

		delete(packed, name)
		if err := t.prepareDeletion(name, state); err != nil {
			return err
		}
	}

	if err := t.replace("packed-refs", encodePackedRefs(packed)); err != nil {
		return fmt.Errorf("updating refs: %w", err)
	}

	return t.pruneAndRecord(toPrune, applied, state)
}

// prepareDeletion removes what must be gone before packed-refs is written.
func (t *refTransaction) prepareDeletion(name string, state refState) error {
	t.removeUpwards("logs/" + name)

	if head := remoteHead(name); state.symbolic[head] == name {
		if _, err := t.pruneLoose(head, plumbing.ZeroHash); err != nil {
			return err
		}
	}

	// The file of a would be in the way of a new a/b. It can go now if it hides no packed value.
	if state.packed[name].IsZero() {
		_, err := t.pruneLoose(name, state.loose[name])
		return err
	}

	return nil
}

// pruneAndRecord removes the loose files whose refs are now packed or deleted. An update
// takes effect only then.
func (t *refTransaction) pruneAndRecord(toPrune map[string]bool, applied []Update, state refState) error {
	var failed error
	for name, prune := range toPrune {
		if !prune || failed != nil {
			continue
		}

		var pruned bool
		pruned, failed = t.pruneLoose(name, state.loose[name])
		toPrune[name] = !pruned
	}

	for _, u := range applied {
		if stillHidden := toPrune[u.Name.String()]; stillHidden {
			t.stale = cmp.Or(t.stale, staleRef(u.Name))
		} else {
			t.made = append(t.made, u)
		}
	}

	return failed
}

// pruneLoose removes a ref's file, unless another writer has moved the ref away from hash.
// The hash of a symbolic ref is zero.
func (d *disk) pruneLoose(name string, hash plumbing.Hash) (pruned bool, err error) {
	defer d.removeUpwards(path.Dir(name))

	err = d.withLock(name, func() error {
		current, err := d.readLoose(name)
		if err != nil {
			return err
		}

		if current == (looseRef{}) {
			pruned = true
			return nil
		}

		if current.hash != hash {
			return nil
		}

		err = removeIfExists(d.path(name))
		pruned = err == nil

		return err
	})

	return pruned, err
}

// withoutNameConflicts leaves out the new refs that would make a name both a file and a folder.
func withoutNameConflicts(updates []Update, state refState) (free []Update, conflict error) {
	createsRefs := slices.ContainsFunc(updates, func(u Update) bool { return u.Old.IsZero() })
	if !createsRefs {
		return updates, nil
	}

	existing := state.all()
	for _, u := range updates {
		if u.New.IsZero() {
			delete(existing, u.Name.String())
		}
	}

	taken := refNames{refs: map[string]bool{}, folders: map[string]string{}}
	for name := range existing {
		taken.add(name)
	}

	for _, u := range updates {
		if !u.New.IsZero() {
			if obstacle := taken.obstacleTo(u.Name.String()); obstacle != "" {
				conflict = cmp.Or(conflict, fmt.Errorf("updating %s: the ref %s is in its way; if that is stale, set FetchOptions.Prune", u.Name, obstacle))
				continue
			}
			taken.add(u.Name.String())
		}

		free = append(free, u)
	}

	return free, conflict
}

// refNames knows which names are refs, and which are folders of refs.
type refNames struct {
	refs    map[string]bool
	folders map[string]string // each with one ref below it
}

func (n refNames) add(name string) {
	n.refs[name] = true
	for folder := range names.Parents(name) {
		if n.folders[folder] != "" {
			break
		}
		n.folders[folder] = name
	}
}

// obstacleTo returns a ref that keeps name from being created, or nothing.
func (n refNames) obstacleTo(name string) string {
	if n.refs[name] {
		return ""
	}

	for folder := range names.Parents(name) {
		if n.refs[folder] {
			return folder
		}
	}

	return n.folders[name]
}

// remoteHead names the symbolic ref that may point at a remote-tracking branch.
func remoteHead(name string) string {
	remote, _, _ := strings.Cut(strings.TrimPrefix(name, names.Remotes), "/")

	return names.Remotes + remote + "/HEAD"
}

// removeUpwards removes a reflog or an empty folder, and the folders that this empties,
// which would block a ref of their name. Those of the kinds of ref and of the remotes stay.
func (d *disk) removeUpwards(name string) {
	for strings.Count(strings.TrimPrefix(name, "logs/"), "/") > 2 {
		// Another writer may have put a ref in the place of a folder.
		remove := syscall.Rmdir
		if strings.HasPrefix(name, "logs/") {
			remove = os.Remove
		}

		if remove(d.path(name)) != nil {
			return
		}

		name = path.Dir(name)
	}
}

func removeEmptyFolders(dir string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return
	}

	for _, entry := range entries {
		removeEmptyFolders(filepath.Join(dir, entry.Name()))
	}

	_ = os.Remove(dir) // fails, rightly, if it holds a file
}
