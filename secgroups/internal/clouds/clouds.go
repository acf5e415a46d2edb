// Package clouds turns clouds.yaml, its companions and the OS_ variables into
// the login that the openstack command makes of them. It touches neither the
// disk nor the environment: the caller hands in both.
//
// The rules are those of openstacksdk's loader, osc-lib and keystoneauth's
// plugins. Where the command would fail and the intent is plain, a login is made
// all the same. A setting that would change the login, and is not supported, is
// an error that names it, and so is a variable that contradicts a named entry.
// No error holds a secret.
package clouds

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/latchkey/latchkey/secgroups/internal/keystone"
)

// MaxFileBytes limits each file that is read.
const MaxFileBytes = 1 << 20

// Sources is everything on which a login depends.
type Sources struct {
	Cloud   string   // in place of OS_CLOUD
	File    string   // in place of OS_CLIENT_CONFIG_FILE; it has to exist
	Environ []string // as from os.Environ
	Home    string
	GOOS    string
	// ReadFile may stop after more than MaxFileBytes. A relative path is in
	// the working folder. For a folder it returns ErrFolder.
	ReadFile func(path string) ([]byte, error)
}

// ErrFolder is what Sources.ReadFile returns for a folder.
var ErrFolder = errors.New("it is a folder")

// Settings are the result.
type Settings struct {
	Login    keystone.Login
	Endpoint keystone.Choice
	TLS      TLS
	// ProjectName, if set, is the name that the token's project must have. The
	// entry and the variables then gave a name and an ID, which only Keystone can match.
	ProjectName string
}

// TLS says how the servers are verified, and how the client shows who it is.
type TLS struct {
	Insecure             bool
	CA, Certificate, Key []byte // PEM
}

// Resolve returns the settings for a login.
func Resolve(src Sources) (Settings, error) {
	in := input{Sources: src, env: map[string]string{}}
	for _, variable := range src.Environ {
		// An openrc that was saved on Windows leaves a carriage return on each value.
		name, text, _ := strings.Cut(strings.TrimSuffix(variable, "\r"), "=")
		in.env[name] = text
	}

	in.Cloud = cmp.Or(in.Cloud, in.env["OS_CLOUD"])
	switch {
	case in.Cloud == "" && in.File != "":
		return Settings{}, fmt.Errorf("name the cloud to take from %s, or set OS_CLOUD", in.File)
	case in.Cloud == "" && in.env["OS_AUTH_URL"] == "":
		return Settings{}, errors.New("there are no OpenStack credentials; name a cloud, set OS_CLOUD, or source an openrc")
	case in.Cloud == "":
		return in.settings(table{})
	case in.Cloud == cmp.Or(in.env["OS_CLOUD_NAME"], "envvars"):
		if entry, err := in.entry(""); err == nil {
			return in.namedSettings(entry)
		}
		return in.settings(in.everyVariable())
	}

	entry, err := in.entry("")
	if err != nil {
		return Settings{}, err
	}

	s, err := in.namedSettings(entry)
	if given := in.givenFile(); errors.Is(err, errIncomplete) && given != "" {
		// The command does not look beside a file that it was given, and so would fail.
		entry, err = in.entry(filepath.Join(filepath.Dir(given), "secure.yaml"))
		if err == nil {
			return in.namedSettings(entry)
		}
	}

	return s, err
}

type input struct {
	Sources
	env map[string]string
}

func (in input) givenFile() string { return cmp.Or(in.File, in.env["OS_CLIENT_CONFIG_FILE"]) }

// settings takes a cloud's entry, which is empty for an openrc.
func (in input) settings(entry table) (Settings, error) {
	files, err := in.newConfig(entry)
	if err != nil {
		return Settings{}, err
	}

	c := files.withVariables()

	var s Settings
	s.Login = c.login()
	s.Endpoint = c.endpoint()
	s.TLS = c.tls(strings.HasPrefix(s.Login.URL, "https:"))
	if c.err != nil {
		return Settings{}, c.err
	}

	return s, nil
}

// namedSettings takes an entry from the files, which no variable may contradict.
func (in input) namedSettings(entry table) (Settings, error) {
	files, err := in.newConfig(entry)
	if err != nil {
		return Settings{}, err
	}

	// A contradiction comes first, as it may be the cause of the other error.
	s, err := in.settings(entry)
	files.refuseContradictions(s.Login)
	if err := cmp.Or(files.err, err); err != nil {
		return Settings{}, err
	}

	project := lookup(files.fromFiles).subjects().project
	if project.id.text == "" && s.Login.Project.ID != "" {
		s.ProjectName = project.name.text
	}

	return s, nil
}
