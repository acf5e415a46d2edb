package sshxtest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/latchkey/latchkey/sshx/internal/fileshell"
	"github.com/latchkey/latchkey/sshx/internal/launch"
)

var octalEscape = regexp.MustCompile(`\\[0-3][0-7][0-7]`)

// parseCommand is the reverse of [launch.Spec.Command]. It reports whether command is one that a Spec gives.
func parseCommand(command string) (launch.Spec, bool) {
	words := splitWords(command)
	if len(words) < 5 {
		return launch.Spec{}, false
	}

	// The command ends with the mode, the nonce, the user, the supervisor and the line.
	args := words[len(words)-5:]
	spec := launch.Spec{Mode: launch.Mode(args[0]), Nonce: args[1], User: args[2], Line: fromOctal(args[4])}
	spec.LineInHeader = spec.Line == ""
	return spec, spec.Command() == command
}

// readHeader is the reverse of [launch.Spec.Header]. It fills in Line and Env.
func readHeader(spec *launch.Spec, stdin *bufio.Reader) error {
	header, err := stdin.ReadString('\n')
	if err != nil {
		return err
	}

	if spec.LineInHeader {
		words := splitWords(strings.TrimSuffix(header, "\n"))
		spec.Line = strings.TrimPrefix(words[len(words)-1], "set --;")
		spec.Env = map[string]string{}
		if first := slices.Index(words, "export"); first >= 0 {
			// Each variable is "export NAME=value ;".
			for i := first; i+2 < len(words); i += 3 {
				name, value, _ := strings.Cut(words[i+1], "=")
				spec.Env[name] = value
			}
		}
	}

	if spec.Header() != header {
		return errors.New("the input does not start with a header")
	}

	return nil
}

// fromOctal is the reverse of [launch.Octal].
func fromOctal(format string) string {
	return octalEscape.ReplaceAllStringFunc(format, func(escape string) string {
		c, _ := strconv.ParseUint(escape[1:], 8, 8) // the pattern admits nothing else
		return string([]byte{byte(c)})
	})
}

// splitWords knows only the quoting that package launch writes.
func splitWords(text string) []string {
	const lineBreak = `"$1"`

	var words []string
	var word strings.Builder
	for text != "" {
		switch {
		case text[0] == ' ':
			words = append(words, word.String())
			word.Reset()
			text = text[1:]
		case text[0] == '\'':
			quoted, rest, _ := strings.Cut(text[1:], "'")
			word.WriteString(quoted)
			text = rest
		case strings.HasPrefix(text, lineBreak):
			word.WriteByte('\n')
			text = text[len(lineBreak):]
		case text[0] == '\\' && len(text) > 1:
			word.WriteByte(text[1])
			text = text[2:]
		default:
			word.WriteByte(text[0])
			text = text[1:]
		}
	}

	return append(words, word.String())
}

// readRequest is the reverse of [fileshell.Request.Line], and reads the data that follows.
func readRequest(stdin *bufio.Reader, marker string) (*request, error) {
	line, err := stdin.ReadString('\n')
	if err != nil {
		return nil, err
	}

	fields := strings.Fields(line)
	if len(fields) != 8 || fields[0] != marker {
		return nil, errors.New("this is no request")
	}

	size, sizeErr := strconv.ParseUint(fields[2], 10, 63)
	mode, modeErr := strconv.ParseUint(fields[3], 8, 12)
	if err := errors.Join(sizeErr, modeErr); err != nil {
		return nil, err
	}

	r := &request{Request: fileshell.Request{
		Op:    fileshell.Op(fields[1]),
		Size:  int64(size),
		Mode:  fromChmodBits(uint32(mode)),
		Owner: strings.TrimPrefix(fields[4], "-"),
		Temp:  fields[6],
		Path:  fromOctal(fields[7]),
	}}
	for flag := range strings.SplitSeq(fields[5], ",") {
		r.Flags = append(r.Flags, fileshell.Flag(flag))
	}

	switch r.Op {
	case fileshell.Load:
		r.data, err = readLines(stdin, 1)
	case fileshell.Stat:
		r.data, err = readLines(stdin, int(r.Size))
	case fileshell.Begin, fileshell.Append:
		r.data, err = readBytes(stdin, r.Size)
	}

	return r, err
}

func readBytes(from io.Reader, count int64) ([]byte, error) {
	var data bytes.Buffer
	_, err := io.CopyN(&data, from, count)
	return data.Bytes(), err
}

func readLines(from *bufio.Reader, count int) ([]byte, error) {
	var lines []byte
	for range count {
		line, err := from.ReadBytes('\n')
		if err != nil {
			return nil, err
		}
		lines = append(lines, line...)
	}

	return lines, nil
}

// specialModes are in the order of chmod's bits 04000, 02000 and 01000.
var specialModes = []fs.FileMode{fs.ModeSetuid, fs.ModeSetgid, fs.ModeSticky}

func fromChmodBits(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	for i, special := range specialModes {
		if bits&(0o4000>>i) != 0 {
			mode |= special
		}
	}
	return mode
}

// formatMode writes a mode as ls does.
func formatMode(mode fs.FileMode) string {
	text := []byte((mode & (fs.ModeDir | fs.ModePerm)).String())
	if mode&fs.ModeSymlink != 0 {
		text[0] = 'l'
	}

	for i, special := range specialModes {
		execute := &text[3*i+3]
		switch {
		case mode&special == 0:
		case *execute == 'x':
			*execute = "sst"[i]
		default:
			*execute = "SST"[i]
		}
	}

	return string(text)
}
