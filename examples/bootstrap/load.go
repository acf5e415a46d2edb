package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/secgroups"
	"github.com/latchkey/latchkey/sshx"
)

// load reads the config and every file that it names, so that a mistake in one
// shows before anything has changed.
func load(ctx context.Context, path string) (*job, error) {
	data, err := readFile(path, 1<<20)
	if err != nil {
		return nil, err
	}

	j := new(job)
	j.config, err = parseConfig(data)
	if err != nil {
		return nil, err
	}

	l := loader{dir: filepath.Dir(path)}

	if j.SSH != nil {
		j.ssh = l.loadSSH(ctx, j.SSH)
	}

	if s := j.SecurityGroup; s != nil {
		s.CloudsFile = l.resolve(s.CloudsFile)
		for _, network := range s.AdminNetworks {
			prefix, err := secgroups.ParseSource(network)
			l.note("security_group.admin_networks", err)
			j.adminNetworks = append(j.adminNetworks, prefix)
		}
	}

	for _, s := range j.allHosts() {
		j.hosts = append(j.hosts, l.loadHost(s))
	}

	if s := j.Eyaml; s != nil {
		j.eyamlKey = parseFile(&l, "eyaml.key_file", s.KeyFile, eyamlkeys.ParseKey)
		j.secret = parseFile(&l, "eyaml.secret_file", s.SecretFile, parseSecret)
	}

	if s := j.MachineConfig; s != nil {
		j.nodeKeys = parseFile(&l, "machineconfig.authorized_keys_file", s.AuthorizedKeysFile, func(data []byte) (*machineconfig.MachineConfig, error) {
			return machineconfig.SSHKeys(machineconfig.Worker, string(data))
		})
	}

	if j.Git != nil {
		if j.Eyaml != nil {
			j.Eyaml.GitPath = strings.TrimPrefix(j.Eyaml.GitPath, "./")
		}
		if j.MachineConfig != nil {
			j.MachineConfig.GitPath = strings.TrimPrefix(j.MachineConfig.GitPath, "./")
		}

		for field, path := range j.gitPaths() {
			if !fs.ValidPath(path) {
				l.note(field, errors.New("give a path inside the repository, such as hieradata/common.eyaml"))
			}
		}
	}

	return j, errors.Join(l.problems...)
}

func (l *loader) loadSSH(ctx context.Context, s *sshSection) sshx.Config {
	var c sshx.Config
	s.ConfigFile = l.resolve(s.ConfigFile)
	if s.KnownHostsFile != "" {
		c.KnownHosts = parseFile(l, "ssh.known_hosts_file", s.KnownHostsFile, sshx.ParseKnownHosts)
	}

	if s.KeyFile != "" {
		parse := func(key []byte) (*sshx.Signer, error) {
			return sshx.ParseSigner(key, []byte(os.Getenv(s.PassphraseEnv)))
		}
		c.Signers = []ssh.Signer{parseFile(l, "ssh.key_file", s.KeyFile, parse)}
	} else if !s.usesSSHConfig() {
		var err error
		c.Signers, err = sshx.AgentSigners(ctx, os.Getenv("SSH_AUTH_SOCK"), "")
		l.note("without ssh.key_file", err)
	}

	return c
}

func (l *loader) loadHost(s hostSection) *host {
	h := &host{hostSection: s}
	h.KeyDir = cmp.Or(s.KeyDir, "/etc/puppetlabs/puppet/eyaml")
	if s.SudoPasswordFile != "" {
		password := parseFile(l, "host.sudo_password_file", s.SudoPasswordFile, parseSecret)
		h.sudoPassword = func() (string, error) { return string(password), nil }
	}

	return h
}

func (j *job) gitPaths() map[string]string {
	paths := map[string]string{}
	if j.Eyaml != nil {
		paths["eyaml.git_path"] = j.Eyaml.GitPath
	}
	if j.MachineConfig != nil {
		paths["machineconfig.git_path"] = j.MachineConfig.GitPath
	}

	return paths
}

func parseSecret(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}

	secret := strings.ReplaceAll(string(data), "\r\n", "\n")
	if line := strings.TrimSuffix(secret, "\n"); !strings.Contains(line, "\n") {
		if strings.TrimSpace(line) != line || line == "" {
			return nil, errors.New("the secret is empty, or starts or ends with a space; remove it, since it would become part of the secret")
		}
		secret = line
	}

	return []byte(secret), nil
}

// A loader collects problems, so that one run reports them all.
type loader struct {
	dir      string
	problems []error
}

func (l *loader) note(field string, err error) {
	if err != nil {
		l.problems = append(l.problems, fmt.Errorf("%s: %w", field, err))
	}
}

func (l *loader) resolve(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		l.note(path, err)
		return filepath.Join(home, rest)
	}

	if path == "" || filepath.IsAbs(path) {
		return path
	}

	return filepath.Join(l.dir, path)
}

func parseFile[T any](l *loader, field, path string, parse func([]byte) (T, error)) (value T) {
	// The error for a missing file would print a key that was pasted as its name.
	if strings.Contains(path, "\n") || strings.Contains(path, "PRIVATE KEY") || len(path) > 255 {
		l.note(field, errors.New("give the file's path, not its contents"))
		return value
	}

	data, err := readFile(l.resolve(path), maxFileSize)
	if err == nil {
		value, err = parse(data)
	}

	l.note(field, err)
	return value
}
