package transfer

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/latchkey/latchkey/sshx"
)

// shell works with one command for each file, using only what POSIX requires.
// The scripts are constants; everything that varies arrives as an argument.
type shell struct {
	client  *sshx.Client
	options Options
}

// parallel stays below the default MaxSessions of ten.
func (*shell) parallel() int { return 8 }
func (*shell) finish() error { return nil }

// The scripts' own exit statuses.
const (
	statusUnchanged = 80 + iota
	statusAbsent
	statusNotFile
	statusNotFolder
)

// absent tells a missing path from one in a folder that we may not search.
const shellPrelude = `set -e; LC_ALL=C; export LC_ALL; p=$1;
absent() { case $(ls -d "$p" 2>&1) in *"Permission denied") echo "Permission denied" >&2; exit 1;; esac; exit "$1"; };
owned() { [ -z "$owner" ] || { [ -n "$(find "$1" -prune -user "${owner%%:*}")" ] &&
  { [ "${owner#*:}" = "$owner" ] || [ -n "$(find "$1" -prune -group "${owner#*:}")" ]; }; }; };
`

// A broken connection looks like the end of stdin, so the content is followed by
// a random trailer, and only a file that ends with it is complete.
const putFileScript = `dir=$2 t=$3 mode=$4 owner=$5 skip=$6 trailer=$7;
if [ -d "$p" ] || { [ -e "$p" ] && [ ! -f "$p" ] && [ ! -h "$p" ]; }; then exit 82; fi;
umask 022; [ -d "$dir" ] || mkdir -p "$dir"; umask 077;
trap 'rm -f "$t"' EXIT; trap 'exit 1' HUP INT PIPE TERM;
(set -C; cat >"$t");
[ "$(tail -c ${#trailer} "$t")" = "$trailer" ];
dd if=/dev/null of="$t" bs=1 seek=$(($(wc -c <"$t") - ${#trailer})) 2>/dev/null;
if [ "$skip" = true ] && [ -n "$(find "$p" -prune -type f -perm "$mode" 2>/dev/null)" ] && owned "$p" && cmp -s "$t" "$p"; then exit 80; fi;
if [ -n "$owner" ]; then chown "$owner" "$t";
elif [ -f "$p" ] && [ ! -h "$p" ]; then set -f; set -- $(ls -ldn "$p"); chown "$3:$4" "$t" 2>/dev/null || chgrp "$4" "$t" 2>/dev/null || :; fi;
chmod "$mode" "$t"; sync "$t" 2>/dev/null || :; mv -f "$t" "$p"`

// GNU chmod keeps a folder's set-ID bits unless it is told to drop them.
const putFolderScript = `mode=$2 owner=$3;
if [ -e "$p" ] && [ ! -d "$p" ]; then exit 83; fi;
if [ -d "$p" ] && [ -n "$(find "$p/." -prune -perm "$mode")" ] && owned "$p/."; then exit 80; fi;
umask 022; mkdir -p "$p"; [ -z "$owner" ] || chown "$owner" "$p"; chmod a-s "$p"; chmod "$mode" "$p"`

const getScript = `[ -e "$p" ] || absent 81; [ -f "$p" ] || exit 82;
printf '%.10s' "$(ls -ldL "$p")"; exec cat "$p"`

const listScript = `[ -e "$p" ] || absent 81; printf '%.10s.\000' "$(ls -ldL "$p")"; [ -d "$p" ] || exit 0;
cd "$p"; exec find . ! -name . -exec sh -c 'for f; do printf "%.10s%s\\000" "$(ls -ld "$f")" "$f"; done' sh {} +`

const removeScript = `[ -e "$p" ] || [ -h "$p" ] || absent 80; [ -h "$p" ] || [ ! -d "$p" ] || exit 82; rm -f "$p"`

// run gives the script's output to read, less what the user's start-up files
// printed before it.
func (s *shell) run(ctx context.Context, script string, args []string, stdin io.Reader, read func(*bufio.Reader) error) (changed bool, err error) {
	marker := rand.Text()
	// csh cannot take a line break inside quotes.
	script = strings.ReplaceAll("echo "+marker+"; "+shellPrelude+script, "\n", " ")
	output, stdout := io.Pipe()
	defer context.AfterFunc(ctx, func() { output.Close() })()
	ended := make(chan error, 1)
	go func() {
		ended <- s.client.Run(ctx, sshx.Command{
			Line:  sshx.Quote(append([]string{"sh", "-c", script, "sh"}, args...)...),
			Stdin: stdin, Stdout: stdout, Sudo: s.options.Sudo,
		})
		stdout.Close()
	}()

	reader, started := bufio.NewReaderSize(output, 64<<10), false
	for range 1000 {
		line, err := reader.ReadSlice('\n')
		if started = strings.HasSuffix(string(line), marker+"\n"); started || err != nil {
			break
		}
	}
	var readErr error
	if started && read != nil {
		readErr = read(reader)
	} else if started {
		_, _ = reader.WriteTo(io.Discard) // it fails only when ctx ends
	}
	output.Close()
	err = <-ended

	exit, exited := errors.AsType[*sshx.ExitError](err)
	switch {
	case ctx.Err() != nil && err != nil:
		return false, ctx.Err()
	case !started && (err == nil || errors.Is(err, errors.ErrUnsupported) || exited && exit.Stderr == ""):
		return false, fmt.Errorf("%w: the host runs no shell for this user, which Sudo, Owner and a host without SFTP need", errors.ErrUnsupported)
	case readErr != nil && (err == nil || errors.Is(err, io.ErrClosedPipe)):
		return false, readErr
	case !exited || !started:
		return err == nil, err
	case exit.Status == statusUnchanged:
		return false, nil
	case exit.Status == statusAbsent:
		return false, fs.ErrNotExist
	case exit.Status == statusNotFile:
		return false, errNotFile
	case exit.Status == statusNotFolder:
		return false, errNotFolder
	case strings.Contains(exit.Stderr, "Permission denied"):
		return false, fs.ErrPermission
	}
	return false, err
}

// operand keeps a relative path from being read as an option, or searched for in CDPATH.
func operand(p string) string {
	if path.IsAbs(p) {
		return p
	}
	return "./" + p
}

var specialBits = map[fs.FileMode]fs.FileMode{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}

func (s *shell) put(ctx context.Context, f File, content io.Reader) (bool, error) {
	octal := f.Mode.Perm()
	for flag, bit := range specialBits {
		if f.Mode&flag != 0 {
			octal |= bit
		}
	}
	target, mode := operand(f.Path), fmt.Sprintf("%04o", uint32(octal))
	if f.Mode.IsDir() {
		return s.run(ctx, putFolderScript, []string{target, mode, s.options.Owner}, nil, nil)
	}
	trailer := rand.Text()
	args := []string{target, parent(target), tempName(target), mode, s.options.Owner, strconv.FormatBool(s.options.SkipUnchanged), trailer}
	return s.run(ctx, putFileScript, args, io.MultiReader(content, strings.NewReader(trailer)), nil)
}

func (s *shell) get(ctx context.Context, path string, w io.Writer) (mode fs.FileMode, err error) {
	_, err = s.run(ctx, getScript, []string{operand(path)}, nil, func(r *bufio.Reader) error {
		if mode, err = readMode(r); err == nil {
			_, err = r.WriteTo(w)
		}
		return err
	})
	return mode, err
}

func (s *shell) list(ctx context.Context, root string) (entries []entry, err error) {
	_, err = s.run(ctx, listScript, []string{operand(root)}, nil, func(r *bufio.Reader) error {
		entries, err = readListing(r)
		return err
	})
	return entries, err
}

func (s *shell) remove(ctx context.Context, path string) (bool, error) {
	return s.run(ctx, removeScript, []string{operand(path)}, nil, nil)
}
