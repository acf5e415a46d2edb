package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/machineconfig/cluster"
	"github.com/latchkey/latchkey/secgroups"
)

// settings are one provider block, parsed. Credentials live here because a
// refresh or a destroy sees nothing of a resource but its state.
type settings struct {
	// pending means that the block depends on something yet to be created, such
	// as the bastion. Resources are planned from their state, with no refresh.
	pending bool
	timeout time.Duration
	log     *slog.Logger

	eyaml     *eyamlkeys.Key
	ssh       sshSettings
	git       gitclone.Config
	gitSigner ssh.Signer
	groups    *secgroups.Client
	cluster   *cluster.Client // its writes take turns, so two resources cannot each count on the other's keys

	claims       *claims
	mutualGroups mutualGroups
}

// A block reads the provider's attributes, and collects what is wrong with them.
type block struct {
	values map[string]tftypes.Value
	diags  *diag.Diagnostics
}

// known reports whether every attribute with the prefix has its final value.
func (b block) known(prefix string) bool {
	for name, value := range b.values {
		if strings.HasPrefix(name, prefix) && !value.IsKnown() {
			return false
		}
	}
	return true
}

func (b block) get(attribute string) (s string) {
	_ = b.values[attribute].As(&s) // an unknown value counts as unset
	return s
}

func (b block) on(attribute string) (on bool) {
	_ = b.values[attribute].As(&on) // as in get
	return on
}

func (b block) secret(attribute string) func() (string, error) {
	if value := b.get(attribute); value != "" {
		return func() (string, error) { return value, nil }
	}
	return nil
}

func (b block) check(attribute string, err error) {
	report(b.diags, "Invalid "+attribute, at(root(attribute), err))
}

func newSettings(ctx context.Context, b block) *settings {
	s := &settings{pending: !b.known(""), log: slog.New(terraformLog{ctx: ctx}), claims: newClaims()}
	s.ssh.complete = withoutSSHConfig
	var err error
	s.timeout, err = parseDuration(cmp.Or(b.get("timeout"), "5m"))
	if err != nil {
		b.check("timeout", err)
		s.timeout = time.Minute // to find the block's other mistakes
	}

	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()

	if key := b.get("eyaml_private_key"); key != "" {
		s.eyaml, err = eyamlkeys.ParseKey([]byte(key))
		b.check("eyaml_private_key", err)
	}

	if !s.pending {
		s.setUpSSH(ctx, b)
	}
	// These two serve a plan even while the rest is pending.
	if b.known("kubernetes_") {
		s.setUpCluster(b)
	}
	if b.known("openstack_") && !b.diags.HasError() {
		s.setUpOpenStack(ctx, b)
	}

	return s
}

func parseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(s)
	if err != nil || d <= 0 {
		return 0, errors.New(`it must be a positive duration, such as "90s"`)
	}
	return d, nil
}
