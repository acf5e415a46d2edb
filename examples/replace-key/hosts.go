package main

import (
	"context"
	"strings"

	"github.com/latchkey/latchkey/sshx/authorizedkeys"
)

func (j *job) hostPlace(host string) *place {
	return &place{
		name:  host,
		plan:  func(ctx context.Context) ([]string, error) { return j.rotateHost(ctx, host, true) },
		apply: func(ctx context.Context) ([]string, error) { return j.rotateHost(ctx, host, false) },
	}
}

func (j *job) rotateHost(ctx context.Context, host string, dryRun bool) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, j.timeout)
	defer cancel()

	c, err := j.login(ctx, host)
	if err != nil {
		return nil, err
	}

	o := authorizedkeys.RotateOptions{Add: j.add, Remove: j.remove, Sudo: j.sudo, DryRun: dryRun}
	report, err := authorizedkeys.Rotate(ctx, host, c, o)
	if err != nil && !report.Changed() {
		return nil, err
	}

	lines := strings.Split(report.String(), "\n")
	if !j.sudo {
		lines = append(lines, "other accounts were not looked at; see -sudo")
	}

	return lines, err
}
