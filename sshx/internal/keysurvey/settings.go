package keysurvey

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// connectionCriteria matches a Match line that depends on more than the account.
var connectionCriteria = regexp.MustCompile(`(?i)(^|\s)(address|host|localaddress|localport|rdomain|version)[\s=]`)

// settings holds the values of AuthorizedKeysFile.
type settings struct {
	usual []string
	// otherClients are those of Match blocks that this connection need not meet.
	otherClients      []string
	inConnectionMatch bool
}

func newSettings(openSSH bool) *settings {
	if openSSH {
		return &settings{usual: []string{".ssh/authorized_keys", ".ssh/authorized_keys2"}}
	}

	return &settings{usual: []string{".ssh/authorized_keys"}}
}

func (s *settings) note(kind, value string) {
	switch {
	case kind == "default":
		s.usual = strings.Fields(value)
	case kind == "match":
		s.inConnectionMatch = connectionCriteria.MatchString(value)
	case s.inConnectionMatch:
		value, _, _ = strings.Cut(value, " #")
		s.otherClients = append(s.otherClients, strings.Fields(strings.ReplaceAll(value, `"`, ""))...)
	}
}

// files expands the patterns as sshd does.
func (s *settings) files(a Account, patterns []string) []File {
	tokens := strings.NewReplacer("%%", "%", "%h", a.Home, "%u", a.Name, "%U", a.UID)

	var files []File
	for i, pattern := range slices.Concat(patterns, s.otherClients) {
		file := File{Path: tokens.Replace(strings.TrimPrefix(pattern, "~/")), OtherClients: i >= len(patterns)}
		file.Shared = path.IsAbs(pattern) && !strings.Contains(pattern, "%")
		if !path.IsAbs(file.Path) {
			file.Path = a.Home + "/" + file.Path
		}

		listed := slices.ContainsFunc(files, func(other File) bool { return other.Path == file.Path })
		if !listed && !strings.EqualFold(pattern, "none") && path.IsAbs(file.Path) {
			files = append(files, file)
		}
	}

	return files
}
