package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/secgroups"
	"github.com/latchkey/latchkey/sshx"
)

// settings are one provider block, parsed. Credentials live here because a
// refresh or a destroy sees nothing of a resource but its state.
type settings struct {
	// pending means that the block depends on something yet to be created, such
	// as the bastion. Resources are planned from their state, with no refresh.
	pending bool
	timeout time.Duration

	eyaml          *eyamlkeys.Key
	host, bastion  sshx.Config
	bastionAddress string
	git            gitclone.Config
	groups         *secgroups.Client
}

func newSettings(ctx context.Context, diags *diag.Diagnostics, get func(attribute string) string) *settings {
	check := func(attribute string, err error) { report(diags, "Invalid "+attribute, at(root(attribute), err)) }
	signers := func(prefix string) []ssh.Signer {
		key, passphrase := prefix+"_private_key", prefix+"_passphrase"
		if get(key) == "" {
			return nil
		}
		signer, err := sshx.ParseSigner([]byte(get(key)), []byte(get(passphrase)))
		if errors.Is(err, sshx.ErrPassphrase) && get(passphrase) != "" {
			key = passphrase
		}
		check(key, err)
		return []ssh.Signer{signer}
	}
	knownHosts := func(attribute string) *sshx.KnownHosts {
		hosts, err := sshx.ParseKnownHosts([]byte(get(attribute)))
		check(attribute, err)
		return hosts
	}
	secret := func(attribute string) func() (string, error) {
		if value := get(attribute); value != "" {
			return func() (string, error) { return value, nil }
		}
		return nil
	}

	s := &settings{
		host:           sshx.Config{User: get("ssh_user"), Signers: signers("ssh"), KnownHosts: knownHosts("ssh_known_hosts")},
		bastionAddress: get("bastion_address"),
		git: gitclone.Config{
			SSH:  sshx.Config{Signers: signers("git"), KnownHosts: knownHosts("git_known_hosts")},
			HTTP: gitclone.HTTPConfig{Password: secret("git_password")},
		},
	}
	s.bastion = s.host
	s.bastion.User = cmp.Or(get("bastion_user"), s.host.User)
	if own := signers("bastion"); own != nil {
		s.bastion.Signers = own
	}

	var err error
	if s.timeout, err = time.ParseDuration(cmp.Or(get("timeout"), "5m")); err != nil || s.timeout <= 0 {
		check("timeout", errors.New(`it must be a positive duration, such as "90s"`))
	}
	if key := get("eyaml_private_key"); key != "" {
		s.eyaml, err = eyamlkeys.ParseKey([]byte(key))
		check("eyaml_private_key", err)
	}
	if get("openstack_auth_url") == "" || diags.HasError() {
		return s
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	s.groups, err = secgroups.Login(ctx, secgroups.Credentials{
		AuthURL: get("openstack_auth_url"), Region: get("openstack_region"),
		User: get("openstack_user"), Project: get("openstack_project"), Domain: get("openstack_domain"),
		ApplicationCredentialID: get("openstack_application_credential_id"),
		Password:                secret("openstack_password"), CABundle: []byte(get("openstack_ca_bundle")),
	}, secgroups.Options{})
	report(diags, "Cannot log in to OpenStack", blameLogin(err))
	return s
}

func blameLogin(err error) error {
	switch {
	case errors.Is(err, secgroups.ErrInvalid):
		return err // the attributes do not fit together, so it goes on their block
	case errors.Is(err, secgroups.ErrAuth):
		return at(root("openstack_password"), err)
	case errors.Is(err, secgroups.ErrNotFound):
		return at(root("openstack_region"), err)
	}
	return at(root("openstack_auth_url"), err)
}
