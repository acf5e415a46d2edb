package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
)

// DeleteOptions configures [Client.Delete].
type DeleteOptions struct {
	// DryRun has the server check the deletion, and delete nothing.
	// [Changes.Previews] then tells what the deletion would do.
	DryRun bool
	// AllowLockout is consent to take the last usable key from a pool.
	AllowLockout bool
}

// Delete removes a config, if the cluster has it. If a pool would lose its last
// key, the error matches [machineconfig.ErrLastKey].
func (c *Client) Delete(ctx context.Context, name string, o DeleteOptions) (Changes, error) {
	changes := Changes{DryRun: o.DryRun, holds: func(now configSet) bool { return now.get(name) == nil }}
	if err := checkName(name); err != nil {
		return changes, err
	}
	err := c.write(ctx, func() error {
		s, err := c.state(ctx)
		if err != nil {
			return err
		}
		live := s.configs.get(name)
		changes.Pools = s.poolsOf(live)
		for _, p := range s.pools {
			if slices.Contains(include(p.Spec.Configuration.sources(), p.Status.Configuration.sources()...), name) {
				changes.Pools = include(changes.Pools, p.Metadata.Name)
			}
		}
		if err := s.review(s.configs.without(name), &changes, o.AllowLockout); err != nil || live == nil {
			return err
		}
		// With a body, the server reads the options from there and not from the query.
		options := struct {
			DryRun        []string          `json:"dryRun,omitempty"`
			Preconditions map[string]string `json:"preconditions"`
		}{Preconditions: map[string]string{"resourceVersion": objectOf(live).resourceVersion}}
		if o.DryRun {
			options.DryRun = []string{"All"}
		}
		body, _ := json.Marshal(options)
		_, err = c.send(ctx, request{method: http.MethodDelete, resource: configsPath, name: name, body: body, dryRun: o.DryRun})
		if err == nil {
			changes.Deleted = []string{name}
		} else if errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
	return changes, err
}
