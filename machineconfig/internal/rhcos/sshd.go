package rhcos

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// Everyone stands for the user of a key file that sshd reads for all users.
const Everyone = "*"

// SSHD knows where a node's sshd reads keys. The zero value is a stock node.
type SSHD struct {
	files    []string          // further values of AuthorizedKeysFile
	includes []string          // the patterns of Include
	homes    map[string]string // users by their resolved home, where that is unusual
}

// The first two are OpenSSH's defaults. The nodes' ssh-key-dir reads the
// directory, less the names that start with a dot.
var stockFiles = []string{".ssh/authorized_keys", ".ssh/authorized_keys2", ".ssh/authorized_keys.d/[^.]*"}

var stockSettings = []string{"sshd_config", "sshd_config.d/*.conf"}

// MaxIncludeDepth is how deep sshd follows Include.
const MaxIncludeDepth = 16

// Configures reports whether sshd reads its settings from p.
func (s *SSHD) Configures(p string) bool {
	p = Resolve(p)
	return len(p) <= maxPath && slices.ContainsFunc(slices.Concat(stockSettings, s.includes), func(pattern string) bool {
		if !path.IsAbs(pattern) {
			pattern = "/etc/ssh/" + pattern
		}
		ok, _ := path.Match(Resolve(pattern), p)
		return ok
	})
}

var (
	keysSetting    = regexp.MustCompile(`(?im)^[ \t]*AuthorizedKeysFile[ \t=]+(.*)$`)
	includeSetting = regexp.MustCompile(`(?im)^[ \t]*Include[ \t=]+(.*)$`)
	settingWord    = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
)

// Configure takes the text of a settings file. Places are only ever added, since
// which setting wins may depend on the user and on the node's own files.
// It reports whether the text includes further files.
func (s *SSHD) Configure(settings string) (more bool) {
	known := len(s.includes)
	s.files = addValues(s.files, keysSetting, settings)
	s.includes = addValues(s.includes, includeSetting, settings)
	return len(s.includes) > known
}

func addValues(values []string, setting *regexp.Regexp, settings string) []string {
	for _, line := range setting.FindAllStringSubmatch(settings, -1) {
		for _, word := range settingWord.FindAllString(line[1], -1) {
			if word[0] == '#' {
				break
			}
			word = strings.Trim(word, `"'`)
			if word != "none" && len(word) <= maxPath && len(values) < 100 && !slices.Contains(values, word) {
				values = append(values, word)
			}
		}
	}
	return values
}

// AddHome records a user's home directory.
func (s *SSHD) AddHome(user, home string) {
	if s.homes == nil {
		s.homes = map[string]string{}
	}
	s.homes[Resolve(home)] = user
}

// UserOf is the user whom a key in the file p admits, or empty.
func (s *SSHD) UserOf(p string) string {
	if len(p) > maxPath {
		return ""
	}

	p = Resolve(p)
	for _, pattern := range slices.Concat(stockFiles, s.files) {
		if user := s.match(pattern, p); user != "" {
			return user
		}
	}

	return ""
}

func (s *SSHD) match(pattern, p string) string {
	expand := func(user string) string {
		return strings.NewReplacer("%%", "%", "%u", user, "%U", "[0-9]*").Replace(pattern)
	}

	matches := func(pattern string) bool {
		ok, _ := path.Match(Resolve(pattern), p)
		return ok
	}

	if !path.IsAbs(pattern) {
		pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "%h/"), "~/")
		for dir := range parents(p) {
			if user := s.userAt(dir); user != "" && matches(dir+"/"+expand(user)) {
				return user
			}
		}
		return ""
	}

	switch {
	case !matches(expand("*")):
		return ""
	case !strings.Contains(pattern, "%u"):
		return Everyone
	}

	for _, user := range slices.Concat([]string{"core", "root"}, strings.Split(p, "/")) {
		if user != "" && matches(expand(user)) {
			return user
		}
	}

	return Everyone
}

// userAt is the user whose home is dir, or empty.
func (s *SSHD) userAt(dir string) string {
	switch {
	case s.homes[dir] != "":
		return s.homes[dir]
	case dir == "/var/roothome":
		return "root"
	case path.Dir(dir) == "/var/home":
		return path.Base(dir)
	}
	return ""
}
