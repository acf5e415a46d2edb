package store

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/internal/errs"
)

// A HeadMove says where HEAD is, and where it should go.
type HeadMove struct {
	OldHead  *plumbing.Reference
	From, To plumbing.Hash // commits; From is zero on a branch that has none yet
	// Branch, if set, is moved from OldTip to To, and HEAD then names it.
	Branch plumbing.ReferenceName
	OldTip plumbing.Hash
}

// A Switch moves a worktree that is in use to another commit, as git checkout does.
//
// It checks every path before it writes any. Then it replaces each file in one step, then
// the index, and then the refs. A file that has its new content already counts as
// unchanged, so a Switch that was cut short can be run again.
type Switch struct {
	repo     *Repo
	move     HeadMove
	from, to plumbing.Hash // trees
	files    worktreeFiles
	// Includes reports whether a sparse checkout has a file.
	Includes func(Entry) bool
}

// NewSwitch reads the repository's settings. paths is the sparse checkout of a repository
// in memory; one on disk has git's own patterns.
func (r *Repo) NewSwitch(worktree billy.Filesystem, move HeadMove, paths names.Selection) (*Switch, error) {
	s := &Switch{
		repo:     r,
		move:     move,
		files:    worktreeFiles{Filesystem: worktree, traits: DiskTraits{KeepsModes: true, HasSymlinks: true}},
		Includes: func(e Entry) bool { return isCheckedOut(e, paths) },
	}

	var err error
	s.from, err = r.treeOf(move.From)
	if err != nil {
		return nil, err
	}

	s.to, err = r.treeOf(move.To)
	if err != nil {
		return nil, err
	}

	if d, onDisk := r.backend.(*disk); onDisk {
		err = s.useDisk(d)
	}

	return s, err
}

func (r *Repo) treeOf(commit plumbing.Hash) (plumbing.Hash, error) {
	if commit.IsZero() {
		return plumbing.ZeroHash, nil
	}

	c, err := ReadCommit(r, commit)

	return c.Tree, err
}

func (s *Switch) useDisk(d *disk) error {
	root, err := filepath.EvalSymlinks(s.files.Root())
	if err != nil {
		return err
	}

	core, err := d.coreOptions()
	if err != nil {
		return err
	}

	s.files = worktreeFiles{
		Filesystem: DiskWorktree(root),
		disk:       d,
		traits: DiskTraits{
			IgnoresCase: d.ignoresCase(),
			KeepsModes:  IsTrue(core, "filemode", true),
			HasSymlinks: IsTrue(core, "symlinks", true),
		},
	}

	// After git clone --no-checkout there is no index, and every file has to be written.
	if !exists(d.path(d.worktreeFile("index"))) {
		s.from = plumbing.ZeroHash
	}

	s.Includes = func(Entry) bool { return true }
	if IsTrue(core, "sparseCheckout", false) {
		content, err := os.ReadFile(d.path(d.worktreeFile("info/sparse-checkout")))
		if err != nil && !isAbsent(err) {
			return err
		}

		if err == nil {
			patterns := parseSparsePatterns(content)
			s.Includes = func(e Entry) bool { return patterns.includes(e.Name) }
		}
	}

	return d.checkNotInUse(s.move)
}

// Trees returns the root trees of the two commits.
func (s *Switch) Trees() Set {
	return SetOf(s.from, s.to)
}

// Changes returns what differs between the two commits.
func (s *Switch) Changes() ([]Change, error) {
	return Diff(s.repo.ctx, s.repo, s.from, s.to, names.Selection{})
}

// Apply returns [fault.ErrConflict], and writes nothing, if local work is in the way.
func (s *Switch) Apply() error {
	changes, err := s.Changes()
	if err != nil {
		return err
	}

	return s.repo.withIndexLock(func() error {
		if err := s.checkRefs(); err != nil {
			return err
		}

		if len(changes) > 0 {
			if err := s.updateWorktree(changes); err != nil {
				return err
			}
		}

		return s.updateRefs()
	})
}

// checkRefs makes sure that no other writer has committed or switched since the move was planned.
func (s *Switch) checkRefs() error {
	head, err := s.repo.Head()
	if err != nil {
		return err
	}

	refs, err := s.repo.Refs()
	if err != nil {
		return err
	}

	headMoved := *head != *s.move.OldHead || cmp.Or(head.Hash(), refs[head.Target().String()]) != s.move.From
	if headMoved {
		return staleRef(plumbing.HEAD)
	}
	if s.move.Branch != "" && refs[s.move.Branch.String()] != s.move.OldTip {
		return staleRef(s.move.Branch)
	}

	return nil
}

func (s *Switch) updateRefs() error {
	head := plumbing.NewHashReference(plumbing.HEAD, s.move.To)
	if s.move.Branch != "" {
		head = plumbing.NewSymbolicReference(plumbing.HEAD, s.move.Branch)
	}

	if s.move.Branch != "" && s.move.OldTip != s.move.To {
		if _, err := s.repo.UpdateRefs([]Update{{Name: s.move.Branch, Old: s.move.OldTip, New: s.move.To}}); err != nil {
			return err
		}
	}

	if *head == *s.move.OldHead {
		return nil
	}

	return s.repo.setHead(head)
}

// A switchPlan is what is to be written.
type switchPlan struct {
	index    worktreeIndex
	removals map[string]bool
	writes   []Entry
	// deleted holds, where the disk ignores case, the deleted files by their paths in lower case.
	// A file that is renamed from Readme to README is found under its new name.
	deleted map[string]Entry
}

func (s *Switch) updateWorktree(changes []Change) error {
	index, err := s.repo.readIndex()
	if err != nil {
		return err
	}

	plan := &switchPlan{index: index, removals: map[string]bool{}, deleted: map[string]Entry{}}
	for _, change := range changes {
		if s.files.traits.IgnoresCase && change.New.Name == "" {
			plan.deleted[strings.ToLower(change.Path)] = change.Old
		}
	}

	for _, change := range changes {
		if err := cmp.Or(s.repo.ctx.Err(), s.planChange(plan, change)); err != nil {
			return err
		}
	}

	if err := s.checkWrites(plan); err != nil {
		return err
	}

	s.markRacyEntries(index)

	// The deepest come first, so that folders are empty when their turn comes.
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(plan.removals))) {
		if err := s.files.remove(path); err != nil {
			return err
		}
	}

	for _, file := range plan.writes {
		stat, err := s.write(file)
		if err != nil {
			return err
		}
		index.entries[file.Name] = indexEntry{Entry: file, stat: stat}
	}

	return s.repo.writeIndex(index.sorted())
}

func localChange(format string, path string) error {
	return errs.Newf(fault.ErrConflict, "the checkout would overwrite "+format+"; commit it, or move it away", path)
}

// planChange follows git's two-way merge for one path, and updates the index in memory.
func (s *Switch) planChange(plan *switchPlan, change Change) error {
	path := change.Path
	staged := plan.index.entries[path]

	// go-git leaves the entries of files that are not checked out behind, so they are no one's change.
	if !staged.skipped {
		if staged.Entry == change.New {
			return nil
		}
		if staged.Entry != change.Old {
			return localChange("the staged change to %q", path)
		}
	}

	isAdded := change.New.Name != ""
	if isAdded {
		if err := checkCheckoutPath(change.New); err != nil {
			return err
		}
	}

	wasCheckedOut := staged.Name != "" && !staged.skipped
	toCheckOut := isAdded && s.Includes(change.New)

	if wasCheckedOut || toCheckOut {
		if err := s.checkFile(plan, change, staged); err != nil {
			return err
		}
	}

	delete(plan.index.entries, path)
	if isAdded {
		plan.index.entries[path] = indexEntry{Entry: change.New, skipped: !toCheckOut}
	}

	if toCheckOut {
		plan.writes = append(plan.writes, change.New)
	} else if wasCheckedOut {
		plan.removals[path] = true
	}

	return nil
}

func checkCheckoutPath(file Entry) error {
	parts := strings.Split(file.Name, "/")
	for i, part := range parts {
		isLink := i == len(parts)-1 && file.Mode == filemode.Symlink
		if problem := names.CheckoutProblem(part, isLink); problem != "" {
			return invalidName(file.Name, problem)
		}
	}

	return nil
}

// checkFile refuses a file that has neither its old content nor its new.
func (s *Switch) checkFile(plan *switchPlan, change Change, staged indexEntry) error {
	info, err := s.files.lstat(change.Path)
	if info == nil || err != nil {
		return err
	}

	// What a folder holds is checked once all removals are known.
	if info.IsDir() {
		return nil
	}

	isUntouched := !staged.skipped && plan.index.isUnchanged(staged, info) && s.files.hasMode(info, staged.Mode)
	if isUntouched {
		return nil
	}

	for _, version := range []Entry{change.Old, change.New, staged.Entry, plan.deleted[strings.ToLower(change.Path)]} {
		same, err := s.files.holds(version, info)
		if same || err != nil {
			return err
		}
	}

	if staged.Name == "" {
		return localChange("the untracked file %q", change.Path)
	}

	return localChange("the change to %q", change.Path)
}

// checkWrites refuses to write a file whose place, or that of a folder above it, holds something else.
func (s *Switch) checkWrites(plan *switchPlan) error {
	folders := map[string]bool{}
	for path := range plan.index.entries {
		for folder := range names.Parents(path) {
			folders[folder] = true
		}
	}

	var size int64
	for _, file := range plan.writes {
		if folders[file.Name] {
			return localChange("what is staged under %q", file.Name)
		}

		for folder := range names.Parents(file.Name) {
			if _, isFile := plan.index.entries[folder]; isFile {
				return localChange("the staged file %q", folder)
			}
		}

		obstacle, err := s.files.obstacleTo(file, plan.removals)
		if err != nil {
			return err
		}
		if obstacle != "" {
			return localChange("the untracked file %q", obstacle)
		}

		if file.Mode != filemode.Submodule {
			o, err := openFile(s.repo.ctx, s.repo, file)
			if err != nil {
				return err
			}
			size += o.Size
		}
	}

	if limit := s.repo.options.MaxUnpacked; limit > 0 && size > limit {
		return ErrFilesTooLarge
	}

	return nil
}

// markRacyEntries keeps git from missing a change that was made in the same instant as the old
// index. Beside a newer index, such a file would pass for unchanged.
func (s *Switch) markRacyEntries(index worktreeIndex) {
	for path, entry := range index.entries {
		if !entry.hasContent() || !index.isRacy(entry) {
			continue
		}

		info, _ := s.files.lstat(path)
		if same, _ := s.files.holds(entry.Entry, info); !same {
			entry.stat.size = 0
			index.entries[path] = entry
		}
	}
}

func (s *Switch) write(file Entry) (fileStat, error) {
	if file.Mode == filemode.Submodule {
		return fileStat{}, s.files.makeSubmoduleFolder(file.Name)
	}

	content, err := openFile(s.repo.ctx, s.repo, file)
	if err != nil {
		return fileStat{}, err
	}

	stat, err := s.files.replace(file, content)
	if err != nil {
		return fileStat{}, fmt.Errorf("writing %q: %w", file.Name, err)
	}

	return stat, nil
}
