package comparison

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/git"
	"github.com/fluxcd/pkg/git/gogit"
	"github.com/fluxcd/pkg/git/repository"
	extgogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/google/go-cmp/cmp"

	"github.com/latchkey/latchkey/examples/flux"
)

type newClient func(tb testing.TB, auth git.AuthOptions, singleBranch bool) repository.Client

func ours(tb testing.TB, auth git.AuthOptions, singleBranch bool) repository.Client {
	c := must(flux.NewClient(tb.TempDir(), &auth, flux.WithSingleBranch(singleBranch)))
	tb.Cleanup(c.Close)
	return c
}

func theirs(tb testing.TB, auth git.AuthOptions, singleBranch bool) repository.Client {
	return must(gogit.NewClient(tb.TempDir(), &auth, gogit.WithDiskStorage(), gogit.WithSingleBranch(singleBranch)))
}

func same[T any](t *testing.T, what string, ours, theirs T) {
	t.Helper()
	if diff := cmp.Diff(theirs, ours); diff != "" {
		t.Errorf("%s (-want +ours):\n%s", what, diff)
	}
}

// kinds lists all that a caller could find in an error.
func kinds(err error) (found []string) {
	if err == nil {
		return nil
	}
	for _, kind := range []error{
		git.ErrNoGitRepository, git.ErrNoStagedFiles, extgogit.NoErrAlreadyUpToDate, extgogit.ErrUnstagedChanges,
		extgogit.ErrRepositoryAlreadyExists, plumbing.ErrObjectNotFound, plumbing.ErrReferenceNotFound, transport.ErrRepositoryNotFound,
		transport.ErrEmptyRemoteRepository, transport.ErrAuthenticationRequired, transport.ErrAuthorizationFailed,
	} {
		if errors.Is(err, kind) {
			found = append(found, kind.Error())
		}
	}
	if errors.Is(err, extgogit.NoMatchingRefSpecError{}) {
		found = append(found, "NoMatchingRefSpecError")
	}
	if _, ok := errors.AsType[git.ErrRepositoryNotFound](err); ok {
		found = append(found, "git.ErrRepositoryNotFound")
	}
	for _, words := range []string{"non-fast-forward", "no match found for semver", "semver parse error", "pre-receive hook declined"} {
		if strings.Contains(err.Error(), words) {
			found = append(found, words)
		}
	}
	return append(found, "an error")
}

// sameKinds wants both to succeed, or ours to be every kind of error that Flux's is.
func sameKinds(t *testing.T, ours, theirs error) {
	t.Helper()
	if (ours == nil) != (theirs == nil) || slices.ContainsFunc(kinds(theirs), func(kind string) bool { return !slices.Contains(kinds(ours), kind) }) {
		t.Fatalf("ours: %v %q\nFlux's: %v %q", ours, kinds(ours), theirs, kinds(theirs))
	}
}

// files describes a worktree.
func files(dir string) map[string]string {
	found := map[string]string{}
	must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch name := strings.TrimPrefix(path, dir+"/"); {
		case err != nil:
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Name() == ".git" || entry.IsDir():
		case entry.Type() == fs.ModeSymlink:
			found[name] = "-> " + must(os.Readlink(path))
		default:
			found[name] = (must(entry.Info()).Mode() & 0o700).String() + " " + string(must(os.ReadFile(path)))
		}
		return err
	}))
	return found
}
