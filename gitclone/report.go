package gitclone

import (
	"errors"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
)

// A Report says what [Remote.Fetch] or [Remote.Push] did.
type Report struct {
	// Commit is the one that FetchOptions.Ref names, if that was set.
	Commit plumbing.Hash
	// Updates is sorted by name, and empty if no ref changed. For a fetch they are
	// local refs, and for a push the server's.
	Updates []Update
	// UpToDate holds the refs of a push that were as wanted already, sorted.
	UpToDate []plumbing.ReferenceName
	// Failed holds the refs that were refused or not confirmed, each with its error.
	Failed map[plumbing.ReferenceName]error
}

// An Update is a ref that was moved, created (Old is zero) or removed (New is zero).
type Update struct {
	Name     plumbing.ReferenceName
	Old, New plumbing.Hash
}

func (r *Report) fail(name string, err error) {
	if r.Failed == nil {
		r.Failed = map[plumbing.ReferenceName]error{}
	}
	r.Failed[plumbing.ReferenceName(name)] = exportError(err)
}

// maxJoinedFailures keeps the error of a call with very many refs readable.
const maxJoinedFailures = 20

// err joins the distinct errors of the refs that failed. It leaves out none that is unconfirmed.
func (r *Report) err() error {
	var failures []error
	seen := map[string]bool{}

	for _, name := range slices.Sorted(maps.Keys(r.Failed)) {
		failure := r.Failed[name]
		isNews := !seen[failure.Error()] && len(failures) < maxJoinedFailures
		if isNews || errors.Is(failure, ErrUnconfirmed) {
			seen[failure.Error()] = true
			failures = append(failures, failure)
		}
	}

	return errors.Join(failures...)
}
