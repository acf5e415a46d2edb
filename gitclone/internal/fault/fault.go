// Package fault holds the kinds of error that gitclone's layers report and branch on.
package fault

// A Kind is a sentinel error. Two with the same text are equal, which lets package
// gitclone declare its own with their text in view.
type Kind string

func (k Kind) Error() string {
	return string(k)
}

// Package gitclone exports and documents these.
const (
	ErrRepositoryNotFound Kind = "gitclone: repository not found"
	ErrRefNotFound        Kind = "gitclone: ref not found"
	ErrInvalidPath        Kind = "gitclone: invalid path"
	ErrConflict           Kind = "gitclone: the branch has moved"
	ErrUnconfirmed        Kind = "gitclone: the commit is not confirmed"
)

const (
	// ErrLimit marks input that exceeds a limit, so that a retry cannot help.
	ErrLimit Kind = "limit exceeded"
	// ErrIncomplete marks a reply that lacks objects.
	ErrIncomplete Kind = "objects are missing"
	// ErrStale marks a write that was given up because another writer had changed the clone.
	ErrStale Kind = "the clone was changed by another writer"
)
