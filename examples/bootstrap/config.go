package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"go.yaml.in/yaml/v3"
)

const maxFileSize = 32 << 20

// config is the file that example.yaml shows.
type config struct {
	SSH           *sshSection           `yaml:"ssh"`
	SecurityGroup *securityGroupSection `yaml:"security_group"`
	Host          *hostSection          `yaml:"host"`
	Hosts         []hostSection         `yaml:"hosts"`
	Eyaml         *eyamlSection         `yaml:"eyaml"`
	MachineConfig *machineConfigSection `yaml:"machineconfig"`
	Git           *gitSection           `yaml:"git"`
}

type sshSection struct {
	KeyFile        string `yaml:"key_file"`
	PassphraseEnv  string `yaml:"passphrase_env"`
	KnownHostsFile string `yaml:"known_hosts_file"`
	SSHConfig      bool   `yaml:"ssh_config"`
	ConfigFile     string `yaml:"ssh_config_file"`
}

func (s *sshSection) usesSSHConfig() bool {
	return s != nil && (s.SSHConfig || s.ConfigFile != "")
}

func (s *sshSection) passphrase(string) ([]byte, error) {
	return []byte(os.Getenv(s.PassphraseEnv)), nil
}

type securityGroupSection struct {
	Cloud         string   `yaml:"cloud"`
	CloudsFile    string   `yaml:"clouds_file"`
	Name          string   `yaml:"name"`
	AdminNetworks []string `yaml:"admin_networks"`
	ServerID      string   `yaml:"server_id"`
	ServerIDs     []string `yaml:"server_ids"`

	RemoveOtherNetworks bool `yaml:"remove_other_networks"`
}

func (s *securityGroupSection) servers() []string {
	if s.ServerID == "" {
		return s.ServerIDs
	}

	return append([]string{s.ServerID}, s.ServerIDs...)
}

type hop struct {
	Address string `yaml:"address"`
	User    string `yaml:"user"`
}

type hostSection struct {
	hop     `yaml:",inline"`
	Bastion *hop   `yaml:"bastion"`
	Wait    bool   `yaml:"wait"`
	KeyDir  string `yaml:"key_dir"`
	Sudo    bool   `yaml:"sudo"`
	Owner   string `yaml:"owner"`

	SudoPasswordFile string `yaml:"sudo_password_file"`
}

// allHosts returns host and hosts together.
func (c config) allHosts() []hostSection {
	if c.Host == nil {
		return c.Hosts
	}

	return append([]hostSection{*c.Host}, c.Hosts...)
}

type eyamlSection struct {
	KeyFile    string `yaml:"key_file"`
	SecretName string `yaml:"secret_name"`
	SecretFile string `yaml:"secret_file"`
	GitPath    string `yaml:"git_path"`
}

type machineConfigSection struct {
	AuthorizedKeysFile string `yaml:"authorized_keys_file"`
	GitPath            string `yaml:"git_path"`
}

type gitSection struct {
	URL         string `yaml:"url"`
	Branch      string `yaml:"branch"`
	AuthorName  string `yaml:"author_name"`
	AuthorEmail string `yaml:"author_email"`
}

var (
	unknownField = regexp.MustCompile(`field (.*) not found in type \S+`)
	// The parser quotes the value, which may be a key pasted in the wrong place.
	wrongKind = regexp.MustCompile(`(?s)cannot unmarshal .*? into \S+`)
)

func parseConfig(data []byte) (c config, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data)) // it reads byte order marks itself
	decoder.KnownFields(true)
	if err := decoder.Decode(&c); err != nil && !errors.Is(err, io.EOF) {
		if _, wellFormed := errors.AsType[*yaml.TypeError](err); !wellFormed {
			return c, fmt.Errorf("%w; look for tabs, no-break spaces, or ``` lines from a paste", err)
		}

		message := unknownField.ReplaceAllString(err.Error(), "unknown field $1; see -h")
		return c, errors.New(wrongKind.ReplaceAllString(message, "the wrong kind of value; see -h"))
	}

	var more map[string]yaml.Node
	err = decoder.Decode(&more)
	unreadable := err != nil && !errors.Is(err, io.EOF)
	if unreadable || len(more) > 0 {
		return c, errors.New("there is more than one YAML document; remove the --- between them")
	}

	return c, c.validate()
}

func (c config) validate() error {
	var problems []error
	need := func(field string, present bool) {
		if !present {
			problems = append(problems, fmt.Errorf("%s is missing", field))
		}
	}

	hasStep := c.SecurityGroup != nil || len(c.allHosts()) > 0 || c.Eyaml != nil || c.MachineConfig != nil || c.Git != nil
	need("a section for at least one step", hasStep)
	sshConfig := c.SSH.usesSSHConfig()
	if s := c.SSH; s != nil {
		need("ssh.known_hosts_file", s.KnownHostsFile != "" || sshConfig)
	}

	if s := c.SecurityGroup; s != nil {
		need("security_group.name", s.Name != "")
		need("security_group.admin_networks", len(s.AdminNetworks) > 0)
		need("security_group.server_id", len(s.servers()) > 0)
	}

	for _, s := range c.allHosts() {
		need("the ssh section, which host needs,", c.SSH != nil)
		need("host.address", s.Address != "")
		need("host.user", s.User != "" || sshConfig)
		need("host.bastion.address", s.Bastion == nil || s.Bastion.Address != "")
		need("host.bastion.user", s.Bastion == nil || s.Bastion.User != "" || sshConfig)
	}

	if s := c.Eyaml; s != nil {
		need("eyaml.key_file", s.KeyFile != "")
		need("eyaml.secret_name", s.SecretName != "")
		need("eyaml.secret_file", s.SecretFile != "")
		need("eyaml.git_path", s.GitPath != "" || c.Git == nil)
	}

	if s := c.MachineConfig; s != nil {
		need("machineconfig.authorized_keys_file", s.AuthorizedKeysFile != "")
		need("machineconfig.git_path", s.GitPath != "" || c.Git == nil)
	}

	if s := c.Git; s != nil {
		need("an eyaml or machineconfig section, for git to commit,", c.Eyaml != nil || c.MachineConfig != nil)
		need("git.url", s.URL != "")
		need("git.branch", s.Branch != "")
		need("git.author_name", s.AuthorName != "")
		need("git.author_email", s.AuthorEmail != "")
	}

	if c.Git != nil && c.Eyaml != nil && c.MachineConfig != nil && c.Eyaml.GitPath == c.MachineConfig.GitPath {
		problems = append(problems, errors.New("eyaml.git_path and machineconfig.git_path must differ"))
	}

	return errors.Join(problems...)
}

func readFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("the file is larger than %d MiB", limit>>20)
	}

	return data, err
}
