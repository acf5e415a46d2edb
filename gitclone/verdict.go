package gitclone

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
)

// An answer is what the server said to the push of one ref.
type answer int

const (
	accepted    answer = iota
	hookRefused        // which is never tried again
	locked             // refused in the words of a lock or a lost race
	refused            // for any other reason
	denied             // the request was turned away as a whole
	unanswered         // whatever came back is not the server's verdict
)

var (
	saysHook = regexp.MustCompile(`(?i)\bhook\b`)
	// Since 2.51.1 git words a held lock as "reference already exists".
	saysLocked = regexp.MustCompile(`(?i)(cannot|failed to|unable to) (lock|update ref)|\.lock'|TF401028|reference already exists|atomic transaction failed`)
	// A branch a is in the way of a/b, and waiting will not help.
	saysObstacle = regexp.MustCompile(`exists; cannot create|blocking reference`)
)

// classify also returns the error to give if the answer stands.
func classify(name string, reply wire.Answer, err error) (answer, error) {
	status := 0
	if said, ok := errors.AsType[*wire.SaidError](err); ok {
		status = said.StatusCode
	}
	reason, isRefused := reply.Refused[name]
	rejected := &RejectedError{Branch: shortBranch(name), Reason: reason, Message: reply.Message}
	switch {
	// A gateway that gives up on a server still at work says 408, 499 or any of the 500s.
	case errors.Is(err, ErrAuth), status/100 == 4 && status != http.StatusRequestTimeout && status < 440:
		return denied, err
	case err != nil:
		return unanswered, err
	case !isRefused:
		return accepted, nil
	// A lost race may name the branch, and that may be called web-hook.
	case saysHook.MatchString(strings.ReplaceAll(reason, name, "")):
		return hookRefused, rejected
	case saysLocked.MatchString(reason) && !saysObstacle.MatchString(reason+reply.Message):
		return locked, rejected
	}
	return refused, rejected
}

// A sighting is what the ref showed when it was read again after the push.
type sighting struct {
	unread bool // it could not be read, or was not
	holds  bool // it is at what was pushed, or has built on that
	moved  bool // it is not where it was before
}

// An outcome is what became of the push of one ref.
type outcome int

const (
	landed    outcome = iota
	overtaken         // nothing was written; start again from the new tip
	blocked           // nothing was written; try again when the lock may be free
	mayLand           // nothing is written yet; send it again, and watch for the first
	failed            // nothing was written, and trying again will not help
	dropped           // the server accepted it, and does not show it
	unknown
)

// verdict weighs the server's answer against the ref. Servers word a lost race in many
// ways, so it is the ref that tells a race from a refusal.
func verdict(said answer, seen sighting) outcome {
	switch said {
	case accepted:
		if seen.holds || seen.unread { // then the server's word is all there is
			return landed
		}
		return dropped
	case locked, refused:
		// Writers who make one change in the same second make the same commit, so after a
		// refusal it is someone else's even if the ref holds it, and an edit has to go on top.
		if seen.moved {
			return overtaken
		} else if said == locked && !seen.unread {
			return blocked
		}
	case denied:
		if seen.holds {
			return landed
		}
	case unanswered:
		switch {
		case seen.holds:
			return landed
		case seen.unread:
			return unknown
		case seen.moved: // so the push, which names the old tip, can no longer land
			return overtaken
		}
		return mayLand
	}
	return failed
}

// inspect reads the refs of a push again. edge holds the commits that the push built on.
func (c *client) inspect(ctx context.Context, commands []wire.Command, said []answer, edge []plumbing.Hash) []sighting {
	u := c.server.Upload(ctx)
	defer u.Close()
	var prefixes []string
	for _, command := range commands {
		prefixes = append(prefixes, command.Name)
	}
	refs, err := u.Poll(prefixes...)
	seen := make([]sighting, len(commands))
	for i, command := range commands {
		if err != nil {
			seen[i].unread = true
			continue
		}
		tip := refs.Tips[command.Name]
		seen[i] = sighting{holds: tip == command.New, moved: tip != command.Old}
		if seen[i].holds || !seen[i].moved || tip.IsZero() || command.New.IsZero() || said[i] != accepted && said[i] != unanswered {
			continue
		}
		// Another writer may have built on it already.
		var since store.Snapshot
		take, _ := c.into(ctx, &since)
		haves := store.SetOf(append([]plumbing.Hash{command.Old, command.New}, edge...)...).Sorted()
		if _, err := u.Fetch(wire.Fetch{Wants: []plumbing.Hash{tip}, Haves: haves, Filter: wire.NoBlobs, Last: true}, take); err != nil {
			seen[i] = sighting{unread: true}
		} else {
			seen[i].holds = since.Descends(tip, command.New)
		}
	}
	return seen
}
