// Package fileshell is the protocol with which package transfer moves files
// through one sh on a host.
//
// [Script] is a constant. It reads requests from its standard input, each a line
// that may be followed by data, and answers them in order. An answer is any data,
// then a random marker and a line of status. So no name is ever part of a
// command, and nothing that the login shell prints can pass for data. The script
// exits after the first request that fails.
//
// A [Client] sends the code for a kind of request just before the first of that kind,
// so that a call which changes nothing stays small.
package fileshell

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/latchkey/latchkey/sshx/internal/launch"
)

var (
	//go:embed serve.sh
	serveScript string
	//go:embed stat.sh
	statScript string
	//go:embed read.sh
	readScript string
	//go:embed write.sh
	writeScript string
)

// Script returns the line that serves requests. It needs the variables from [Env].
func Script() string { return launch.Minify(serveScript, " ") }

// MarkerVariable holds the marker that frames requests and replies.
const MarkerVariable = "LATCHKEY_MARKER"

// Env returns the script's variables.
func Env(marker string, sudo bool) map[string]string {
	env := map[string]string{MarkerVariable: marker, "LATCHKEY_SUDO": ""}
	if sudo {
		// An error masks the values of variables, so this must be no ordinary word.
		env["LATCHKEY_SUDO"] = marker
	}
	return env
}

// LockName is the folder that an edit makes beside a file while it replaces that file.
const LockName = ".latchkey-lock"

var tempName = regexp.MustCompile(`^\.latchkey-[A-Z2-7]{26}$`)

// TempName returns a new name for a file that is being written.
func TempName() string { return ".latchkey-" + rand.Text()[:26] }

// IsTempName reports whether name is one that [TempName] gives.
func IsTempName(name string) bool { return tempName.MatchString(name) }

// An Op is what a request asks for.
type Op string

// The requests.
const (
	Load    Op = "load"    // run the line of code that follows
	Stat    Op = "stat"    // describe the Size paths that follow, one on a line
	Get     Op = "get"     // send the file; the detail is its mode, as ls writes it
	List    Op = "list"    // send what [ReadListing] reads
	Begin   Op = "begin"   // create Temp beside Path, from the Size bytes that follow
	Append  Op = "append"  // add the Size bytes that follow to Temp
	Commit  Op = "commit"  // give Temp, which must have Size bytes, its Mode and Owner, and rename it to Path
	Discard Op = "discard" // remove Temp
	Folder  Op = "folder"  // make Path a folder with Mode and Owner
	Remove  Op = "remove"  // remove a file or link
	Sweep   Op = "sweep"   // remove the folder's temporary files that are an hour old
)

// code returns the script that defines the request.
func (op Op) code() string {
	switch op {
	case Stat:
		return statScript
	case Get, List:
		return readScript
	}
	return writeScript
}

// A Flag adjusts a request.
type Flag string

// The flags.
const (
	Follow      Flag = "follow"      // follow a link at the end of Path
	Sum         Flag = "sum"         // Stat: add the SHA-256 of files
	Optional    Flag = "optional"    // Get: an absent file gives Same
	Keep        Flag = "keep"        // Folder: leave one that exists as it is
	ReplaceLink Flag = "replacelink" // a link at Path is no error
	InPlace     Flag = "inplace"     // write Path itself, and not Temp
	KeepGroup   Flag = "keepgroup"   // Commit: fail if the old file's group cannot be kept
	Edit        Flag = "edit"        // Commit: keep all attributes, and give Conflict unless Path holds the Old data
	Old         Flag = "old"         // Begin, Append: the data is what an Edit expects to replace
	WasAbsent   Flag = "absent"      // Commit: an Edit expects no file
)

// A Request is one step on one path.
type Request struct {
	Op    Op
	Size  int64
	Mode  fs.FileMode
	Owner string // holds no space
	Flags []Flag
	Temp  string
	Path  string
}

// Line returns the request as the script reads it.
func (r Request) Line(marker string) string {
	flags := make([]string, len(r.Flags))
	for i, flag := range r.Flags {
		flags[i] = string(flag)
	}

	return fmt.Sprintf("%s %s %d %04o %s %s %s %s\n", marker, r.Op, r.Size, chmodBits(r.Mode),
		cmp.Or(r.Owner, "-"), cmp.Or(strings.Join(flags, ","), "-"), cmp.Or(r.Temp, "-"), encodePath(cmp.Or(r.Path, "/")))
}

func encodePath(path string) string { return launch.Octal(path, " ") }
