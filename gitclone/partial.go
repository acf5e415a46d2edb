package gitclone

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/attributes"
	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/lfs"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
)

// The settings with which git marks the remote of a partial clone.
const promisorOption, filterOption = "promisor", "partialclonefilter"

// usePartialFilter returns the filter to fetch with, or nothing unless repo is a partial
// clone. If it is one, the packs that it receives from now on are marked as git needs.
func usePartialFilter(repo *store.Repo) (string, error) {
	settings, err := repo.Config("remote", "extensions")
	if err != nil {
		return "", err
	}

	remote := settings.Section("remote").Subsection(origin)
	isPartial := store.IsTrue(remote.Options, promisorOption, false) || settings.Section("extensions").HasOption("partialClone")
	if !isPartial {
		return "", nil
	}

	repo.MarkPromisor()

	// Whatever else git's filter would bring, it fetches by itself when it needs it.
	if strings.Contains(remote.Option(filterOption), "tree:") {
		return wire.NoTrees, nil
	}

	return wire.NoBlobs, nil
}

// isGitsOwnFile reports whether a file is one that is read even where it is not checked out.
func isGitsOwnFile(name string) bool {
	return path.Base(name) == attributes.FileName || name == ".gitmodules" || name == lfs.ConfigFile
}

// partialContents returns the files of a tree that a new partial clone needs.
func partialContents(ctx context.Context, repo *store.Repo, tree plumbing.Hash, selection names.Selection) ([]store.Entry, error) {
	files, err := store.List(ctx, repo, tree, names.Selection{})
	if err != nil {
		return nil, err
	}

	return slices.DeleteFunc(files, func(file store.Entry) bool {
		folder := path.Dir(file.Name)
		isAbove := folder == "." || selection.Enters(folder)

		return !selection.Covers(file.Name) && (!isAbove || !isGitsOwnFile(file.Name))
	}), nil
}

// completePartial fetches what a checkout needs and a partial clone lacks.
func (c *client) completePartial(ctx context.Context, repo *store.Repo, checkout *store.Switch) error {
	filter, err := usePartialFilter(repo)
	if filter == "" || err != nil {
		return err
	}

	upload := c.server.Upload(ctx)
	defer upload.Close()

	changes, err := checkout.Changes()
	if errors.Is(err, fault.ErrIncomplete) {
		request := wire.Fetch{Wants: checkout.Trees().Sorted(), Filter: wire.NoBlobs}
		if _, err := upload.Fetch(request, repo); err != nil {
			return err
		}
		changes, err = checkout.Changes()
	}

	if err != nil {
		return err
	}

	var files []store.Entry
	for _, change := range changes {
		isAdded := change.New.Name != ""
		if isAdded && (checkout.Includes(change.New) || isGitsOwnFile(change.Path)) {
			files = append(files, change.New)
		}
	}

	if err := fetchBlobs(upload, files, repo); err != nil {
		return err
	}

	return repo.StoreReceived()
}
