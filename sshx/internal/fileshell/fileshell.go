// Package fileshell is the protocol with which package transfer moves files
// through one sh on a host.
//
// [Script] is a constant. It reads requests from its standard input, each a line
// that may be followed by data, and answers them in order. An answer is any data,
// then a random marker and a line of status. So no name is ever part of a
// command, and nothing that the login shell prints can pass for data. The script
// answers once when it starts, and exits after the first request that fails.
package fileshell

import (
	"bufio"
	"cmp"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/latchkey/latchkey/sshx/internal/launch"
)

// Script serves requests. It needs the variables from [Env].
//
//go:embed serve.sh
var Script string

// MarkerVariable holds the marker that frames requests and replies.
const MarkerVariable = "LATCHKEY_MARKER"

// Env returns the script's variables.
func Env(marker string, sudo bool) map[string]string {
	return map[string]string{MarkerVariable: marker, "LATCHKEY_SUDO": map[bool]string{true: "yes"}[sudo]}
}

var tempName = regexp.MustCompile(`^\.latchkey-[A-Z2-7]{26}$`)

// TempName returns a new name for a file that is being written.
func TempName() string { return ".latchkey-" + rand.Text()[:26] }

// IsTempName reports whether name is one that [TempName] gives.
func IsTempName(name string) bool { return tempName.MatchString(name) }

// An Op is what a request asks for.
type Op string

// The requests.
const (
	Begin  Op = "begin"  // create Temp beside Path, from the Size bytes that follow
	Append Op = "append" // add the Size bytes that follow to Temp
	Commit Op = "commit" // give Temp its Mode and Owner, and rename it to Path
	Folder Op = "folder" // make Path a folder with Mode and Owner
	Get    Op = "get"    // send the file; the detail is its mode, as ls writes it
	List   Op = "list"   // send what [ReadListing] reads
	Owner  Op = "owner"  // the detail is UID:GID:USER:GROUP
	Remove Op = "remove" // remove a file or link
	Sweep  Op = "sweep"  // remove the folder's temporary files that are an hour old
)

// A Request is one step on one path.
type Request struct {
	Op    Op
	Size  int
	Mode  fs.FileMode
	Owner string // holds no space
	Skip  bool   // leave a file alone that is as wanted
	Temp  string
	Path  string
}

var specialBits = map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}

// Line returns the request as the script reads it.
func (r Request) Line(marker string) string {
	mode := uint32(r.Mode.Perm())
	for flag, bit := range specialBits {
		if r.Mode&flag != 0 {
			mode |= bit
		}
	}
	if !path.IsAbs(r.Path) {
		r.Path = "./" + r.Path // so that it cannot be read as an option
	}
	return fmt.Sprintf("%s %s %d %04o %s %t %s %s\n", marker, r.Op, r.Size, mode, cmp.Or(r.Owner, "-"), r.Skip, cmp.Or(r.Temp, "-"), launch.Octal(r.Path, " "))
}

// ReadRequest is the reverse of [Request.Line], for a server that has no shell.
func ReadRequest(from *bufio.Reader, marker string) (Request, error) {
	line, err := from.ReadString('\n')
	if err != nil {
		return Request{}, err
	}
	f := strings.Fields(line)
	if len(f) != 8 || f[0] != marker {
		return Request{}, errors.New("this is no request")
	}
	size, sizeErr := strconv.ParseUint(f[2], 10, 30)
	mode, modeErr := strconv.ParseUint(f[3], 8, 12)
	r := Request{
		Op: Op(f[1]), Size: int(size), Mode: FileMode(uint32(mode)), Owner: strings.TrimPrefix(f[4], "-"),
		Skip: f[5] == "true", Temp: strings.TrimPrefix(f[6], "-"), Path: f[7],
	}
	return r, errors.Join(sizeErr, modeErr)
}

// FileMode converts the twelve bits that chmod takes.
func FileMode(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	for flag, bit := range specialBits {
		if bits&bit != 0 {
			mode |= flag
		}
	}
	return mode
}
