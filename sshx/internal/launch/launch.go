// Package launch writes the command that starts a line in sh on a host: under
// sudo, with variables, or both.
//
// Three shells stand between the SSH server and the line. The session leader stays
// the login user's, so that the server can signal it. Its child becomes sudo, which
// starts the supervisor. The supervisor prints its markers, runs the line, and stops
// it if the leader dies. A lost connection kills none of them.
//
// The server hands the command to the user's login shell, and csh and fish do not
// quote as sh does. So the command is one line of printable ASCII. Anything else goes
// in octal, or in a header on standard input, which no other process can see. The line
// runs only once the whole header has arrived.
package launch

import (
	_ "embed"
	"maps"
	"slices"
	"strings"
)

// The exit keeps sh from replacing itself with its child. A Ctrl-C on the line's terminal is the line's to handle.
const leaderScript = `trap : INT QUIT; sh -c "$@" $$; exit`

var (
	//go:embed tty.sh
	ttyScript string
	//go:embed elevate.sh
	elevateScript string
	//go:embed supervise.sh
	superviseScript string
)

// A Mode says as whom the line runs.
type Mode string

// The modes.
const (
	AsLogin    Mode = "login" // as the login user
	AsRoot     Mode = "root"  // as root, which the login user is already
	SudoSilent Mode = "sudo"  // through a sudo or doas that may not ask for a password
	SudoAsking Mode = "ask"   // through a sudo that may ask, with MarkPrompt
)

// The markers, each of which follows the nonce. None occurs in the command, which
// a shell that traces would print.
const (
	MarkPIDs   = ":pids "  // on stderr, before sudo runs; "LEADER SUDO;" follows
	MarkPrompt = "%ask"    // on stderr: sudo waits for the password
	MarkReady  = ":ready"  // on stderr: what follows is the line's
	MarkOutput = ":output" // on stdout: what follows is the line's
)

// FrameStart comes before the nonce in a frame of a [Spec] with TTY.
const FrameStart = "\036"

// A Spec is a line for sh, and the way to start it.
type Spec struct {
	Line  string
	Env   map[string]string
	Mode  Mode
	User  string // for sudo; empty means root
	Nonce string
	// LineInHeader keeps Line out of the command, and so out of sudo's log.
	LineInHeader bool
	// TTY carries the streams in frames over a terminal, for sudo's requiretty.
	TTY bool
}

// UsesSudo reports whether sudo, or doas in its place, starts the line.
func (s Spec) UsesSudo() bool {
	return s.Mode == SudoSilent || s.Mode == SudoAsking
}

// Command returns what the login shell gets.
func (s Spec) Command() string {
	leader := leaderScript
	if s.TTY {
		leader = Minify(ttyScript, " ")
	}

	line := ""
	if !s.LineInHeader {
		line = Octal(s.Line, "")
	}

	words := []string{
		"exec sh -c", Quote(leader), "sh", Quote(Minify(elevateScript, " ")), "sh",
		string(s.Mode), s.Nonce, Quote(s.User), Quote(Minify(superviseScript, " ")), "'" + line + "'",
	}
	return strings.Join(words, " ")
}

// The header is one line, in which $1 stands for a line break.
const (
	headerStart      = `unset latchkey; set -- "$(printf '\nx')"; set -- "${1%x}"; `
	headerOfArgument = `unset latchkey; eval "set --;$(printf "$1")"`
)

var headerQuoter = strings.NewReplacer(`'`, `'\''`, "\n", `'"$1"'`)

func headerWord(text string) string {
	return "'" + headerQuoter.Replace(text) + "'"
}

// Header returns what goes ahead of the line's own standard input. Env needs LineInHeader.
func (s Spec) Header() string {
	if !s.LineInHeader {
		return headerOfArgument + "\n"
	}

	var header strings.Builder
	header.WriteString(headerStart)
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		header.WriteString("export " + headerWord(name+"="+s.Env[name]) + " ; ")
	}

	// With an eval of its own, a syntax error in the line shows no value.
	header.WriteString("eval " + headerWord("set --;"+s.Line) + "\n")
	return header.String()
}

// Conceal cuts a message off where it starts to repeat the command, as sudo's
// refusal and a shell's trace do. It reports whether it cut.
func Conceal(message string) (string, bool) {
	before, _, found := strings.Cut(message, "sh -c ")
	if !found {
		return message, false
	}
	return before + "sh -c …", true
}
