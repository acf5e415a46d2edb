package main

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

// A sandbox is what a user would bring: servers, keys and a config file. None of
// this file is needed to use the library.
type sandbox struct {
	dir, configFile   string
	config            config
	neutron           *neutrontest.Server
	bastion, sha1Host *sshtest.Server
	host              *sshxtest.Server
	git               *gittest.Server
	repo              *gittest.Repo
	cleanups          []func()
}

// newSandbox returns a sandbox to close, also with an error.
func newSandbox() (s *sandbox, err error) {
	s = new(sandbox)
	s.dir, err = os.MkdirTemp("", "bootstrap-demo")
	if err != nil {
		return s, err
	}

	s.cleanups = append(s.cleanups, func() { os.RemoveAll(s.dir) })

	// A sourced openrc would contradict the stand-in's clouds.yaml.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OS_") {
			os.Unsetenv(name)
		}
	}

	user, userFile, userErr := throwawayKey()
	host, _, hostErr := throwawayKey()
	eyamlKey, err := eyamlkeys.GenerateKey()
	if err := errors.Join(userErr, hostErr, err); err != nil {
		return s, err
	}
	if err := s.startServers(user, host); err != nil {
		return s, err
	}

	const serverID = "5f0c1a52-8c0e-4b53-9d0b-3f6a1e2b7c44"
	s.neutron.AddServer(serverID, 1)
	s.config = config{
		SSH: &sshSection{KeyFile: "id_rsa", KnownHostsFile: "known_hosts"},
		SecurityGroup: &securityGroupSection{
			Cloud: neutrontest.CloudName, CloudsFile: "clouds.yaml",
			Name: "admin-access", AdminNetworks: []string{"192.0.2.0/24"}, ServerID: serverID,
		},
		Host:          &hostSection{hop: hop{s.host.Addr, "core"}, Bastion: &hop{s.bastion.Addr, "core"}, KeyDir: "puppet/eyaml"},
		Eyaml:         &eyamlSection{KeyFile: "eyaml.pem", SecretName: "db::password", SecretFile: "secret", GitPath: "hieradata/common.eyaml"},
		MachineConfig: &machineConfigSection{AuthorizedKeysFile: "id_rsa.pub", GitPath: "manifests/99-worker-ssh.yaml"},
		Git:           &gitSection{URL: s.git.URL("cluster.git"), Branch: "main", AuthorName: "bootstrap", AuthorEmail: "bootstrap@example.org"},
	}
	s.configFile = filepath.Join(s.dir, "bootstrap.yaml")
	return s, errors.Join(
		s.write("id_rsa", userFile),
		s.write("id_rsa.pub", ssh.MarshalAuthorizedKey(user.PublicKey())),
		s.write("known_hosts", slices.Concat(s.bastion.KnownHosts(), s.host.KnownHosts(), s.sha1Host.KnownHosts(), s.git.KnownHosts())),
		s.write("clouds.yaml", s.neutron.CloudsYAML()),
		s.write("eyaml.pem", eyamlKey.PrivateKeyPEM()),
		s.write("secret", []byte(rand.Text())),
		s.writeConfig(),
	)
}

// startServers gives the bastion and the Git server an RSA key that is willing to sign with SHA-1.
func (s *sandbox) startServers(user, host ssh.Signer) (err error) {
	sha1Only, err := ssh.NewSignerWithAlgorithms(host.(ssh.AlgorithmSigner), []string{ssh.KeyAlgoRSA})
	if err != nil {
		return err
	}

	hostKeys := []ssh.Signer{host}
	authorized := []ssh.PublicKey{user.PublicKey()}
	for server, o := range map[**sshtest.Server]sshtest.Options{
		&s.bastion: {HostKeys: hostKeys, Forward: true},

		&s.sha1Host: {HostKeys: []ssh.Signer{sha1Only}},
	} {
		o.Authorized = authorized
		*server, err = sshtest.Start(o)
		if err != nil {
			return err
		}
		s.cleanups = append(s.cleanups, (*server).Close)
	}

	// This host keeps its files in memory, as the local disk may have no modes.
	s.host, err = sshxtest.Start(sshxtest.Options{User: "core", Authorized: authorized})
	if err != nil {
		return err
	}

	s.cleanups = append(s.cleanups, s.host.Close)

	s.git, err = gittest.Start(gittest.Options{HostKeys: hostKeys, Authorized: authorized, Brownout: true})
	if err != nil {
		return err
	}

	s.cleanups = append(s.cleanups, s.git.Close)
	s.repo = s.git.Create("cluster.git")
	s.neutron, err = neutrontest.Start(neutrontest.Options{})
	if err != nil {
		return err
	}

	s.cleanups = append(s.cleanups, s.neutron.Close)
	return nil
}

// throwawayKey has 2,048 bits, since a larger key can take seconds to find.
func throwawayKey() (ssh.Signer, []byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, nil, err
	}

	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, nil, err
	}

	signer, err := ssh.NewSignerFromKey(key)
	return signer, pem.EncodeToMemory(block), err
}

func (s *sandbox) write(name string, content []byte) error {
	return os.WriteFile(filepath.Join(s.dir, name), content, 0o600)
}

func (s *sandbox) writeConfig() error {
	data, err := yaml.Marshal(s.config)
	return errors.Join(err, os.WriteFile(s.configFile, data, 0o600))
}

func (s *sandbox) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}
