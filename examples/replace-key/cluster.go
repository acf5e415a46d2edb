package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
	"github.com/latchkey/latchkey/sshx/authorizedkeys"
)

var roles = []machineconfig.Role{machineconfig.Master, machineconfig.Worker}

func (j *job) clusterPlace() *place {
	return &place{name: "cluster", plan: j.planCluster, apply: j.rotateCluster}
}

func (j *job) planCluster(ctx context.Context) ([]string, error) {
	client, err := cluster.New(http.DefaultClient, j.cluster, cluster.Options{})
	if err != nil {
		return nil, err
	}

	configs, err := client.List(ctx)
	if err != nil {
		return nil, err
	}

	changed, err := machineconfig.RotateKeys(configs, machineconfig.RotateOptions{Add: j.add, Roles: roles, Remove: j.remove})

	var lines []string
	for _, config := range changed {
		lines = append(lines, "~ MachineConfig "+config.Name())
	}

	return lines, err
}

// rotateCluster removes the old keys only after the nodes have the new ones.
func (j *job) rotateCluster(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, j.rolloutTimeout)
	defer cancel()

	client, err := cluster.New(http.DefaultClient, j.cluster, cluster.Options{})
	if err != nil {
		return nil, err
	}

	var proof []string
	if len(j.add) > 0 {
		if _, err := j.rollOut(ctx, client, machineconfig.RotateOptions{Add: j.add, Roles: roles}); err != nil {
			return nil, err
		}

		proof, err = j.askNodes(ctx, j.add, true)
		if err != nil {
			return proof, fmt.Errorf("%w, so nothing was removed", err)
		}
	}

	report, err := j.rollOut(ctx, client, machineconfig.RotateOptions{Remove: j.remove})
	for _, pool := range report.Pools {
		proof = append(proof, pool.String())
	}
	if err != nil {
		return proof, err
	}

	if len(j.nodes) == 0 {
		return append(proof, "no node's sshd was asked; see -node"), nil
	}
	refusals, err := j.askNodes(ctx, j.remove, false)

	return append(proof, refusals...), err
}

func (j *job) rollOut(ctx context.Context, client *cluster.Client, o machineconfig.RotateOptions) (cluster.Report, error) {
	changes, err := client.RotateKeys(ctx, o)
	if err != nil {
		return cluster.Report{}, err
	}

	progress := func(pool cluster.PoolStatus) { fmt.Fprintln(j.progress, "cluster:", pool) }

	return client.Wait(ctx, changes, cluster.WaitOptions{Interval: j.interval, Progress: progress})
}

// askNodes fails unless every node accepts each of keys or, if want is false, none.
func (j *job) askNodes(ctx context.Context, keys []string, want bool) ([]string, error) {
	var proof []string
	var failed []error
	for _, node := range j.nodes {
		line, err := j.askNode(ctx, node, keys, want)
		if err != nil {
			failed = append(failed, fmt.Errorf("%s: %w", node, err))
			continue
		}
		proof = append(proof, node+" "+line)
	}

	return proof, errors.Join(failed...)
}

func (j *job) askNode(ctx context.Context, node string, keys []string, want bool) (string, error) {
	if slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, "SHA256:") }) {
		return "was not asked, since that takes the public key and not its fingerprint", nil
	}

	c, err := j.login(ctx, node)
	if err != nil {
		return "", err
	}

	for _, key := range keys {
		accepted, err := authorizedkeys.Accepts(ctx, node, c, key)
		switch {
		case err != nil:
			return "", err
		case accepted && !want:
			return "", authorizedkeys.ErrStillAccepted
		case !accepted && want:
			return "", errors.New("a new key is not accepted")
		}
	}

	if want {
		return "accepts the new keys", nil
	}

	return "refuses the removed keys", nil
}
