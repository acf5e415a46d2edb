package wire

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
)

const maxURL = 8 << 10

// A URL is a repository's address, parsed.
type URL struct {
	scheme     string // ssh, https or http
	host, port string
	user       string               // of SSH
	userinfo   func() *url.Userinfo // of HTTP; nil if there is none
	path       string               // what an SSH server is asked for
	// The URL as the user wrote it, less credentials, is prefix + rawPath.
	prefix, rawPath string
}

// String returns the URL as it was written, less any credentials.
func (l URL) String() string { return l.prefix + l.rawPath }

// Addr returns the host and the port.
func (l URL) Addr() string { return net.JoinHostPort(l.host, l.port) }

// SSH reports whether the scheme is SSH, and not HTTP or HTTPS.
func (l URL) SSH() bool { return l.scheme == "ssh" }

// User returns the user that an SSH URL names.
func (l URL) User() string { return l.user }

// Origin is what credentials are bound to: the scheme, the host and the port.
func (l URL) Origin() string { return l.scheme + "://" + l.Addr() }

// No error repeats the URL, which may hold a password.
var (
	errURLForm     = errors.New("the URL must be ssh://[user@]host[:port]/path, [user@]host:path or https://host/path")
	errURLPassword = errors.New("an SSH URL cannot hold a password; use Config.SSH")
)

var (
	urlForm = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://([^/]*)(.*)$`)
	// [user@]host:path, [user@][IPv6]:path and [[user@]host:port]:path.
	scpForm      = regexp.MustCompile(`^((?:[^/:\[]*@)?(?:\[[^/\]]+\]|[^/:@\[]+)):(.*)$`)
	scpPassword  = regexp.MustCompile(`^[^/]*@[^/]*[:/]`)
	windowsDrive = regexp.MustCompile(`^[A-Za-z]:[/\\]`)
	mistyped     = regexp.MustCompile(`(?i)\s|^(https?|ssh)$`) // a pasted command, or a slash short
	// A slash in a password makes a host and port of the user and what precedes it.
	splitPassword = regexp.MustCompile(`^[^/]*//[^/@\[]*:[0-9]*/[^/@]+@[^/]+/`)
	hostName      = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)
	percentCode   = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
)

// ParseURL reads the forms that git takes for SSH and HTTP.
func ParseURL(raw string) (URL, error) {
	if len(raw) > maxURL {
		return URL{}, errs.Newf(fault.ErrLimit, "the URL is longer than 8 KiB")
	}

	raw = strings.TrimSpace(string(text.Decode([]byte(raw))))
	if strings.ContainsFunc(raw, unicode.IsControl) {
		return URL{}, errors.New("the URL holds a line break or another control character")
	}

	match := urlForm.FindStringSubmatch(raw)
	if match == nil {
		return parseSCPStyle(raw)
	}
	scheme := match[1]
	authority := match[2]
	rawPath := match[3]

	switch strings.ToLower(scheme) {
	case "https", "http":
		withoutCredentials := authority[strings.LastIndex(authority, "@")+1:]
		return parseHTTP(raw, scheme+"://"+withoutCredentials, rawPath)
	case "ssh", "git+ssh", "ssh+git":
		path := unescape(rawPath)
		if strings.HasPrefix(path, "/~") {
			path = path[1:]
		}

		return parseSSH(unescape(authority), URL{prefix: scheme + "://" + authority, rawPath: rawPath, path: path})
	}

	return URL{}, errURLForm
}

func parseSCPStyle(raw string) (URL, error) {
	match := scpForm.FindStringSubmatch(raw)
	if match == nil {
		return URL{}, errURLForm
	}
	authority := match[1]
	path := match[2]

	namesHelper := strings.HasPrefix(path, ":") // as in ext::command
	if namesHelper || windowsDrive.MatchString(raw) || mistyped.MatchString(authority) {
		return URL{}, errURLForm
	}
	if !strings.Contains(authority, "@") && scpPassword.MatchString(path) {
		return URL{}, errURLPassword
	}

	l := URL{prefix: authority + ":", rawPath: path, path: path}

	// Brackets hold either an IPv6 address, or a host and its port.
	before, inside, hasBrackets := strings.Cut(authority, "[")
	if hasBrackets && strings.Count(inside, ":") < 2 {
		authority = before + inside[:len(inside)-1]
	}

	return parseSSH(authority, l)
}

// unescape leaves a stray % alone, as git does.
func unescape(s string) string {
	return percentCode.ReplaceAllStringFunc(s, func(code string) string {
		decoded, _ := url.PathUnescape(code) // the pattern admits only valid codes
		return decoded
	})
}

func parseSSH(authority string, l URL) (URL, error) {
	l.scheme = "ssh"
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		l.user = authority[:at]
		authority = authority[at+1:]
	}

	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(authority, "["), "]")
	}

	switch {
	case strings.Contains(l.user, ":"):
		return URL{}, errURLPassword
	case strings.Trim(l.path, "/") == "":
		return URL{}, errors.New("the URL names no repository")
	case strings.HasPrefix(l.path, "-") || strings.ContainsFunc(l.path+l.user, unicode.IsControl):
		return URL{}, errors.New("the URL's path starts with a dash, or it encodes a control character")
	}

	return l.withAddress(host, cmp.Or(port, "22"))
}

func parseHTTP(raw, prefix, rawPath string) (URL, error) {
	u, err := url.Parse(raw)
	if err != nil || strings.ContainsAny(raw, "?#") || splitPassword.MatchString(raw) {
		return URL{}, errors.New("the HTTP URL is malformed or has a query; percent-encode any of / ? # % @ in a password")
	}
	if splitPassword.MatchString(prefix + rawPath) {
		rawPath = strings.ReplaceAll(rawPath, "@", "%40") // or the URL, once stored without its user, would be refused
	}

	l := URL{scheme: u.Scheme, prefix: prefix, rawPath: rawPath}
	if u.User != nil {
		l.userinfo = func() *url.Userinfo { return u.User }
	}

	return l.withAddress(u.Hostname(), httpPort(u))
}

func httpPort(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}

func (l URL) withAddress(host, port string) (URL, error) {
	host = strings.ToLower(host)
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return URL{}, errors.New("the URL's port must be a number from 1 to 65535; after ssh:// a slash, not a colon, starts the path")
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		return URL{}, errURLForm
	}

	l.host = host
	l.port = strconv.FormatUint(number, 10)
	return l, nil
}

// Resolve parses a submodule's URL, which may be relative to l.
func (l URL) Resolve(ref string) (URL, error) {
	if !strings.HasPrefix(ref, "./") && !strings.HasPrefix(ref, "../") {
		return ParseURL(ref)
	}

	path, rooted := strings.CutPrefix(strings.TrimRight(l.rawPath, "/"), "/")
	parts := strings.Split(path, "/")
	for part := range strings.SplitSeq(strings.TrimRight(ref, "/"), "/") {
		switch {
		case part == ".." && len(parts) == 0:
			return URL{}, errors.New("the relative URL climbs out of the host")
		case part == "..":
			parts = parts[:len(parts)-1]
		case part != "." && part != "":
			parts = append(parts, part)
		}
	}

	path = strings.Join(parts, "/")
	if rooted || l.scheme != "ssh" {
		path = "/" + path
	}

	return ParseURL(l.prefix + path)
}

// git-shell and hosted servers parse the command themselves, and know only the
// escapes that git makes.
var gitQuoter = strings.NewReplacer(`'`, `'\''`, `!`, `'\!'`)

func (l URL) command(service string) string {
	return service + " '" + gitQuoter.Replace(l.path) + "'"
}
