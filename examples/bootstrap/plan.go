package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// showPlan works out the files, makes the remaining checks, and lists every change.
func (j *job) showPlan(ctx context.Context) (string, error) {
	if err := j.chooseCertificate(); err != nil {
		return "", err
	}

	commits, err := j.planFiles(ctx)
	if err != nil {
		return "", err
	}

	var lines []string
	for _, change := range j.firewall.additions {
		lines = append(lines, change.String())
	}

	for _, h := range j.hosts {
		if h.client == nil {
			lines = append(lines, fmt.Sprintf("? %s: checked once the firewall is open, before any other write", h.Address))
			continue
		}

		uploads, err := j.planUploads(ctx, h)
		if err != nil {
			return "", err
		}

		lines = append(lines, uploads...)
	}

	lines = slices.Concat(lines, commits, j.planRemovals())
	if len(lines) == 0 {
		return "no changes", nil
	}

	return strings.Join(lines, "\n          "), nil
}
