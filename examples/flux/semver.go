package flux

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/pkg/version"

	"github.com/latchkey/latchkey/gitclone"
)

// newestTag returns the full name of the highest version in a range.
func (c *client) newestTag(ctx context.Context, versions string) (string, error) {
	constraint, err := semver.NewConstraint(versions)
	if err != nil {
		return "", fmt.Errorf("semver parse error: %w", err)
	}

	refs, err := c.remote.List(ctx, "refs/tags/")
	if err != nil {
		return "", err
	}

	if len(refs) == 0 {
		if _, err := c.remote.Head(ctx, ""); errors.Is(err, gitclone.ErrEmptyRepository) {
			return "", err
		}
	}

	var highest *semver.Version
	var tags []string
	for _, ref := range refs {
		v, err := version.ParseVersion(strings.TrimPrefix(ref.Name.String(), "refs/tags/"))
		switch {
		case err != nil || !constraint.Check(v):
		case highest == nil || v.GreaterThan(highest):
			highest = v
			tags = []string{ref.Name.String()}
		case v.Equal(highest):
			tags = append(tags, ref.Name.String())
		}
	}

	switch len(tags) {
	case 0:
		return "", fmt.Errorf("no match found for semver: %s", versions)
	case 1:
		return tags[0], nil
	}

	return c.lastCommitted(ctx, tags)
}

// lastCommitted decides between versions that differ only after the +.
func (c *client) lastCommitted(ctx context.Context, tags []string) (last string, err error) {
	var latest time.Time
	for _, tag := range tags {
		revision, err := c.remote.Describe(ctx, tag)
		if err != nil {
			return "", err
		}

		if when := revision.Commit.Committer.When; !when.Before(latest) {
			last = tag
			latest = when
		}
	}

	return last, nil
}
