package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshconfig"
)

func (b block) signers(prefix string) []ssh.Signer {
	key, passphrase := prefix+"_private_key", prefix+"_passphrase"
	if b.get(key) == "" {
		return nil
	}
	signer, err := sshx.ParseSigner([]byte(b.get(key)), []byte(b.get(passphrase)))
	if errors.Is(err, sshx.ErrPassphrase) && b.get(passphrase) != "" {
		key = passphrase
	}
	b.check(key, err)
	return []ssh.Signer{signer}
}

func (b block) knownHosts(attribute string) *sshx.KnownHosts {
	hosts, err := sshx.ParseKnownHosts([]byte(b.get(attribute)))
	b.check(attribute, err)
	return hosts
}

// setUpSSH settles how hosts, the bastion and Git servers are reached. It connects to none.
func (s *settings) setUpSSH(ctx context.Context, b block) {
	var agent []ssh.Signer
	if b.on("ssh_agent") {
		var err error
		agent, err = sshx.AgentSigners(ctx, os.Getenv("SSH_AUTH_SOCK"), "")
		b.check("ssh_agent", err)
	}

	gitKey := b.signers("git")
	s.git = gitclone.Config{
		SSH:    sshx.Config{Signers: slices.Concat(gitKey, agent), KnownHosts: b.knownHosts("git_known_hosts"), Logger: s.log},
		HTTP:   gitclone.HTTPConfig{Password: b.secret("git_password")},
		Logger: s.log,
	}
	if signing := slices.Concat(b.signers("git_signing"), gitKey); signing != nil {
		s.gitSigner = signing[0]
	}

	given := sshx.Config{
		User: b.get("ssh_user"), Signers: slices.Concat(b.signers("ssh"), agent), KnownHosts: b.knownHosts("ssh_known_hosts"),
		SudoPassword: b.secret("sudo_password"), Logger: s.log,
	}
	complete := s.completer(b)
	s.host = func(ctx context.Context, address string) (sshx.Config, error) {
		c, err := complete(ctx, address, given)
		if s.bastion != nil {
			c.DialContext = s.bastion
		}
		return c, err
	}

	bastion := given
	bastion.User = cmp.Or(b.get("bastion_user"), given.User)
	if own := b.signers("bastion"); own != nil {
		bastion.Signers = own
	}
	if address := b.get("bastion_address"); address != "" && !b.diags.HasError() {
		bastion, err := complete(ctx, address, bastion)
		b.check("bastion_address", err)
		if key := b.get("bastion_host_key"); key != "" {
			bastion.KnownHosts, err = bastion.KnownHosts.PinKey(key)
			b.check("bastion_host_key", err)
		}
		s.bastion = sshx.Jump(address, bastion)
	}
}

// completer returns a func that fills in from ssh_config what the block leaves out, if the block asks for that.
func (s *settings) completer(b block) func(context.Context, string, sshx.Config) (sshx.Config, error) {
	if !b.on("ssh_config") && b.get("ssh_config_file") == "" {
		return func(_ context.Context, _ string, given sshx.Config) (sshx.Config, error) { return given, nil }
	}
	o := sshconfig.Options{File: b.get("ssh_config_file"), Logger: s.log}
	if passphrase := b.get("ssh_passphrase"); passphrase != "" {
		o.Passphrase = func(string) ([]byte, error) { return []byte(passphrase), nil }
	}
	loader, ownKnownHosts := sshconfig.NewLoader(o), b.get("ssh_known_hosts") != ""
	return func(ctx context.Context, address string, given sshx.Config) (sshx.Config, error) {
		c, err := loader.Load(ctx, address)
		c.User, c.Signers, c.SudoPassword = cmp.Or(given.User, c.User), slices.Concat(given.Signers, c.Signers), given.SudoPassword
		if ownKnownHosts {
			c.KnownHosts = given.KnownHosts
		}
		return c, err
	}
}
