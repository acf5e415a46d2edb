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

// sshSettings is what the provider block says about hosts and the bastion.
type sshSettings struct {
	given        sshx.Config
	passphrase   string
	sudoPassword string
	usesConfig   bool
	complete     completer

	bastionAddress string
	bastionUser    string
	bastionSigners []ssh.Signer
	bastionHostKey string
	bastions       bastions
}

func (b block) signers(prefix string) []ssh.Signer {
	key := prefix + "_private_key"
	passphrase := prefix + "_passphrase"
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

// setUpSSH decides how hosts, the bastion and Git servers are reached. It connects to none.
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

	s.ssh.given = sshx.Config{User: b.get("ssh_user"), Signers: slices.Concat(b.signers("ssh"), agent), SudoPassword: b.secret("sudo_password"), Logger: s.log}
	if b.get("ssh_known_hosts") != "" {
		s.ssh.given.KnownHosts = b.knownHosts("ssh_known_hosts")
	}

	s.ssh.passphrase = b.get("ssh_passphrase")
	s.ssh.sudoPassword = b.get("sudo_password")

	s.ssh.bastionAddress = b.get("bastion_address")
	s.ssh.bastionUser = b.get("bastion_user")
	s.ssh.bastionSigners = b.signers("bastion")
	s.ssh.bastionHostKey = b.get("bastion_host_key")
	if s.ssh.bastionHostKey != "" {
		_, err := new(sshx.KnownHosts).PinKey(s.ssh.bastionHostKey)
		b.check("bastion_host_key", err)
	}

	s.ssh.usesConfig = b.on("ssh_config") || b.get("ssh_config_file") != ""
	if s.ssh.usesConfig {
		s.ssh.complete = withSSHConfig(sshconfig.Options{File: b.get("ssh_config_file"), Logger: s.log}, s.ssh.passphrase)
	}
}

// A completer fills in what the given Config leaves out.
type completer func(ctx context.Context, address string, given sshx.Config) (sshx.Config, error)

func withoutSSHConfig(_ context.Context, _ string, given sshx.Config) (sshx.Config, error) {
	given.KnownHosts = cmp.Or(given.KnownHosts, new(sshx.KnownHosts))

	return given, nil
}

func withSSHConfig(options sshconfig.Options, passphrase string) completer {
	if passphrase != "" {
		options.Passphrase = func(string) ([]byte, error) { return []byte(passphrase), nil }
	}

	loader := sshconfig.NewLoader(options)

	return func(ctx context.Context, address string, given sshx.Config) (sshx.Config, error) {
		c, err := loader.Load(ctx, address)
		c.User = cmp.Or(given.User, c.User)
		c.Signers = slices.Concat(given.Signers, c.Signers)
		c.KnownHosts = cmp.Or(given.KnownHosts, c.KnownHosts)
		c.SudoPassword = given.SudoPassword

		return c, err
	}
}
