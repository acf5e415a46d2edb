package push

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/sshx"
)

// A RejectedError has the fields of gitclone.RejectedError, which documents them.
type RejectedError struct {
	Branch  string
	Reason  string
	Message string
}

func (e *RejectedError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the server refused the push to %s (%s): %s", e.Branch, e.Reason, e.Message), ": ")
}

// An answer is what the server said to the update of one ref.
type answer int

const (
	accepted     answer = iota
	hookDeclined        // which is never retried
	locked              // refused with the message of a lock or a lost race
	refused             // for any other reason
	denied              // the request was turned away as a whole
	unanswered          // whatever came back is not the server's decision
)

// Git's protocol has no codes for these, so the server's message decides.
var (
	matchesHook = regexp.MustCompile(`(?i)\bhook\b`)
	// Since 2.51.1 git reports a held lock as "reference already exists".
	matchesLocked = regexp.MustCompile(`(?i)(cannot|failed to|unable to) (lock|update ref)|\.lock'|TF401028|reference already exists|atomic transaction failed`)
	// A branch a is in the way of a/b, and waiting will not help.
	matchesNameConflict   = regexp.MustCompile(`exists; cannot create|blocking reference`)
	matchesMissingObjects = regexp.MustCompile(`(?i)missing (necessary )?(object|commit|tree|blob)|did not receive|abnormal exit|unpacker error|(object|delta) not found`)
)

func lacksObjects(report wire.PushReport) bool {
	for _, reason := range report.Refused {
		if matchesMissingObjects.MatchString(reason) {
			return true
		}
	}

	return false
}

// classify returns the answer for one ref, and the error to report if its update did not land.
func classify(name string, report wire.PushReport, err error) (answer, error) {
	if isDenial(err) {
		return denied, err
	}
	if err != nil {
		return unanswered, err
	}

	reason, isRefused := report.Refused[name]
	if !isRefused {
		return accepted, nil
	}

	rejected := &RejectedError{Branch: strings.TrimPrefix(name, names.Branches), Reason: reason, Message: report.Message}

	// The reason for a lost race may name the branch, and that may be called web-hook.
	if matchesHook.MatchString(strings.ReplaceAll(reason, name, "")) {
		return hookDeclined, rejected
	}
	if matchesLocked.MatchString(reason) && !matchesNameConflict.MatchString(reason+report.Message) {
		return locked, rejected
	}

	return refused, rejected
}

// isDenial reports whether the request was turned away before git saw it. A gateway that
// gives up on a server still at work says 408, 440 to 499 or any of the 500s.
func isDenial(err error) bool {
	if errors.Is(err, sshx.ErrAuth) {
		return true
	}

	serverErr, ok := errors.AsType[*wire.ServerMessageError](err)
	if !ok {
		return false
	}

	status := serverErr.StatusCode

	return status >= 400 && status < 440 && status != http.StatusRequestTimeout
}

// A refState is what a ref showed when it was read again after the push.
type refState int

const (
	unread         refState = iota // it could not be read, or was not
	holdsNew                       // it is at what was pushed, or has built on that
	movedElsewhere                 // it has moved, and does not hold what was pushed
	unmoved
)

// An outcome is what became of the update of one ref.
type outcome int

const (
	landed   outcome = iota
	lostRace         // nothing was written; start again from the new tip
	blocked          // nothing was written; try again when the lock may be free
	mayLand          // nothing is written yet; send it again, and watch for the first
	failed           // nothing was written, and trying again will not help
	dropped          // the server accepted it, and does not show it
	unknown          // there is no answer, and the ref cannot be read
)

// outcomes weighs the server's answer against the ref. Servers word a lost race in many
// ways, so it is the ref that tells a race from a refusal.
//
// Writers who make one change in the same second make the same commit. So after a
// refusal, a ref that holds our commit shows another writer's success.
var outcomes = map[answer]map[refState]outcome{
	accepted:     {unread: landed, holdsNew: landed, movedElsewhere: dropped, unmoved: dropped},
	hookDeclined: {unread: failed, holdsNew: failed, movedElsewhere: failed, unmoved: failed},
	locked:       {unread: failed, holdsNew: lostRace, movedElsewhere: lostRace, unmoved: blocked},
	refused:      {unread: failed, holdsNew: lostRace, movedElsewhere: lostRace, unmoved: failed},
	denied:       {unread: failed, holdsNew: landed, movedElsewhere: failed, unmoved: failed},
	unanswered:   {unread: unknown, holdsNew: landed, movedElsewhere: lostRace, unmoved: mayLand},
}
