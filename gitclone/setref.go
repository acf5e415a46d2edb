package gitclone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/latchkey/latchkey/gitclone/internal/draft"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/push"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/errs"
)

// A RefChange is what [Remote.SetRef] should do.
type RefChange struct {
	// Name is the full name of a branch or a tag, such as refs/tags/v1.2.0.
	// With a Message, a tag's short name will do.
	Name string
	// Target is the commit that the ref should name, as [CloneOptions.Ref] gives one.
	// Empty means the default branch.
	Target string
	// Delete removes the ref. Target and Message must then be empty.
	Delete bool
	// Old is where the ref is now, as its [Ref.Hash] or its [Ref.Commit]. A ref that exists
	// is moved or deleted only from there. Zero means that it must not exist yet.
	Old plumbing.Hash
	// Message, if set, makes an annotated tag.
	Message string
	// Tagger needs a name and an email address if there is a Message. A zero time means now.
	Tagger object.Signature
	// Sign, if set, signs the annotated tag, as [Change.Sign] signs a commit.
	Sign func(tag io.Reader) ([]byte, error) `json:"-"`
}

// SetRef creates, moves or deletes a branch or a tag, without a clone. If the ref is not at
// [RefChange.Old], the error is [ErrConflict]. [Result.Commit] is the commit that the ref
// names afterwards.
//
// A ref that is as wanted already is left alone, so running it again changes nothing. An
// annotated tag is as wanted if it has that commit, message and tagger, and a signature if
// Sign is set. Refusals and lost answers are as for [Remote.Commit].
func (r *Remote) SetRef(ctx context.Context, change RefChange) (Result, error) {
	var result Result
	err := r.call(ctx, func(ctx context.Context, c *client) (err error) {
		s := &refSetter{client: c, change: change, fixedTime: !change.Tagger.When.IsZero()}
		if err := s.change.normalize(); err != nil {
			return err
		}

		result, err = s.run(ctx)

		return err
	})

	return result, err
}

func (c *RefChange) normalize() error {
	annotated := c.Message != ""
	if annotated && !strings.HasPrefix(c.Name, "refs/") {
		c.Name = names.Tags + c.Name
	}

	name := plumbing.ReferenceName(c.Name)
	isBranchOrTag := name.IsBranch() || name.IsTag()
	switch {
	case !strings.HasPrefix(c.Name, "refs/") && names.ValidRef(names.Tags+c.Name):
		return fmt.Errorf("RefChange.Name may be a branch or a tag; write %s%.200s or %s%.200[2]s", names.Branches, c.Name, names.Tags)
	case !names.ValidRef(c.Name) || !isBranchOrTag || name.Short() == "HEAD":
		return fmt.Errorf("RefChange.Name: %.200q is not a valid name for a branch or a tag", c.Name)
	case c.Delete && (c.Target != "" || annotated):
		return errors.New("RefChange.Delete cannot be set beside Target or Message")
	case annotated && !name.IsTag():
		return errors.New("RefChange.Message is only for a tag")
	case !annotated && c.Sign != nil:
		return errors.New("RefChange.Sign needs a Message, since only an annotated tag can be signed")
	case !annotated:
		return nil
	}

	if err := normalizeSignature(&c.Tagger, "RefChange.Tagger", time.Now()); err != nil {
		return err
	}

	return normalizeMessage(&c.Message, "RefChange.Message")
}

// A refSetter is one call of SetRef.
type refSetter struct {
	*client
	change    RefChange
	fixedTime bool // the caller gave the tag's time
	loop      *push.Loop
	// target is resolved once, so that every attempt pushes the same.
	target plumbing.Hash
}

func (s *refSetter) run(ctx context.Context) (Result, error) {
	defer s.compactCache(ctx)

	s.loop = s.newPushLoop()
	if err := s.loop.Run(ctx, s.attempt); err != nil {
		s.loop.Fail(s.change.Name, err)
	}

	pushed, wasPushed := s.loop.Results[s.change.Name]
	if pushed.Err != nil && !errors.Is(pushed.Err, ErrUnconfirmed) {
		return Result{Attempts: s.loop.Attempts}, pushed.Err
	}

	return Result{Commit: s.target, Changed: wasPushed && pushed.Err == nil, Attempts: s.loop.Attempts}, pushed.Err
}

func (s *refSetter) attempt(ctx context.Context) error {
	upload := s.server.Upload(ctx)
	defer upload.Close()

	refs, err := upload.Refs(prefixesFor(s.change.Name, s.change.Target)...)
	if err != nil {
		return err
	}

	current, _ := lookup(refs, s.change.Name)
	if s.loop.SettleIfArrived(s.change.Name, current.Hash) {
		return nil
	}

	if !s.change.Delete && s.target.IsZero() {
		s.target, err = s.resolveTarget(ctx, upload, refs)
		if err != nil {
			return fmt.Errorf("RefChange.Target: %w", err)
		}
	}

	done, err := s.isAsWanted(ctx, source{upload: upload, refs: refs, ref: current})
	if done || err != nil {
		return err
	}
	if err := s.checkOld(current); err != nil {
		return err
	}

	upload.Close() // a connection runs one command at a time

	return s.push(ctx, current.Hash)
}

// resolveTarget fetches the target unless a branch shows that it is a commit.
func (s *refSetter) resolveTarget(ctx context.Context, upload *wire.Upload, refs *wire.Refs) (plumbing.Hash, error) {
	ref, err := findRef(upload, refs, s.change.Target)
	if err != nil || ref.Name.IsBranch() || ref.Hash == refs.Head {
		return ref.Commit, err
	}

	revision, err := s.describe(ctx, source{upload: upload, refs: refs, ref: ref})

	return revision.Commit.Hash, err
}

func (s *refSetter) isAsWanted(ctx context.Context, current source) (bool, error) {
	change := s.change
	if change.Message == "" {
		return current.ref.Hash == s.target, nil
	}

	isAnnotated := current.ref.Hash != current.ref.Commit
	if !isAnnotated || current.ref.Commit != s.target {
		return false, nil
	}

	revision, err := s.describe(ctx, current)
	if err != nil || revision.Tag == nil {
		return false, err
	}

	tag := revision.Tag
	sameTagger := tag.Author.Name == change.Tagger.Name && tag.Author.Email == change.Tagger.Email
	sameTime := !s.fixedTime || tag.Author.When.Unix() == change.Tagger.When.Unix()
	signedIfAsked := change.Sign == nil || tag.Signature != ""

	return tag.Message == change.Message && sameTagger && sameTime && signedIfAsked, nil
}

func (s *refSetter) checkOld(current Ref) error {
	old := s.change.Old

	switch {
	case old == current.Hash, old == current.Commit:
		return nil
	case old.IsZero():
		return errs.Newf(ErrConflict, "%s exists already, at %s; to change it, set RefChange.Old to that", current.Name, current.Hash)
	}

	return errs.Newf(ErrConflict, "%s is not at %s any more; read it again", current.Name, old)
}

func (s *refSetter) push(ctx context.Context, old plumbing.Hash) error {
	command := wire.Command{Name: s.change.Name, Old: old, New: s.target}
	request := push.Request{Bases: []plumbing.Hash{s.target}, Verify: true}

	if !s.change.Delete {
		objects := draft.New(store.Snapshot{})
		if s.change.Message != "" {
			tag := draft.Tag{
				Name:    strings.TrimPrefix(s.change.Name, names.Tags),
				Commit:  s.target,
				Tagger:  s.change.Tagger,
				Message: s.change.Message,
				Sign:    s.change.Sign,
			}

			var err error
			command.New, err = objects.AddTag(tag)
			if err != nil {
				return err
			}
		}

		// Even with no new object, the protocol wants a pack.
		p, err := objects.Pack(ctx)
		if err != nil {
			return err
		}

		request.Pack = p.Reader()
	}

	request.Commands = []wire.Command{command}

	return s.loop.Send(ctx, s.loop.UnlessMoved(request))
}
