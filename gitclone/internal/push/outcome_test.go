package push

import (
	"errors"
	"io"
	"testing"

	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/sshx"
)

// A gap in the table would read as landed.
func TestEveryAnswerAndStateHasAnOutcome(t *testing.T) {
	for a := accepted; a <= unanswered; a++ {
		for state := unread; state <= unmoved; state++ {
			got, ok := outcomes[a][state]
			if !ok {
				t.Errorf("answer %d with state %d has no outcome", a, state)
			}
			if got == landed && a != accepted && state != holdsNew {
				t.Errorf("answer %d with state %d counts as landed, with no evidence", a, state)
			}
		}
	}
}

func TestClassify(t *testing.T) {
	const name = "refs/heads/web-hook"
	for reason, want := range map[string]answer{
		"pre-receive hook declined":                       hookDeclined,
		"failed to update ref":                            locked,
		"reference already exists":                        locked,
		"cannot lock ref '" + name + "': is at 1":         locked,
		"TF401028: the reference has already been update": locked,
		"cannot lock ref: 'a' exists; cannot create":      refused,
		"incorrect old value provided":                    refused,
		"TF402455: use a pull request":                    refused,
	} {
		if got, err := classify(name, wire.PushReport{Refused: map[string]string{name: reason}}, nil); got != want || !errors.As(err, new(*RejectedError)) {
			t.Errorf("%q is answer %d (%v), want %d", reason, got, err, want)
		}
	}
	status := func(code int) error { return &wire.ServerMessageError{StatusCode: code} }
	for want, errs := range map[answer][]error{
		accepted:   {nil},
		denied:     {sshx.ErrAuth, status(400), status(413), status(429)},
		unanswered: {io.ErrUnexpectedEOF, status(0), status(302), status(408), status(460), status(499), status(500), status(504), status(524)},
	} {
		for _, err := range errs {
			if got, _ := classify(name, wire.PushReport{}, err); got != want {
				t.Errorf("%v is answer %d, want %d", err, got, want)
			}
		}
	}
}
