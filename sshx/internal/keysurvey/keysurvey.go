// Package keysurvey finds a host's authorized_keys files, in one run of a shell script.
//
// The script lists the accounts, and asks sshd where it looks for each one's keys. [Survey]
// turns those settings into paths, and the script then sends the files' contents.
package keysurvey

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Script is the line for sh.
//
//go:embed survey.sh
var Script string

// MaxFileSize limits one authorized_keys file.
const MaxFileSize = 16 << 20

// A Request says what to survey.
type Request struct {
	// Marker is random text that no file holds.
	Marker string
	// OpenSSH is false for dropbear, which has one fixed file.
	OpenSSH bool
	// All covers every account, and not just the script's own. It needs root.
	All bool
	// Account is looked up by name too, if All is set.
	Account string
}

// Env returns the script's variables.
func (r Request) Env() map[string]string {
	flag := func(on bool) string {
		if on {
			return "yes"
		}
		return ""
	}

	return map[string]string{
		"LATCHKEY_MARKER":  r.Marker,
		"LATCHKEY_OPENSSH": flag(r.OpenSSH),
		"LATCHKEY_ALL":     flag(r.All),
		"LATCHKEY_ACCOUNT": r.Account,
		"LATCHKEY_LIMIT":   strconv.Itoa(MaxFileSize + 1),
	}
}

// An Account is a user of the host.
type Account struct {
	Name, UID, GID, Home string
	// Files are in the order in which sshd reads them, absent ones too.
	Files []File
}

// A File is a place where sshd looks for keys.
type File struct {
	Path    string
	Content string
	Exists  bool
	// NoFolder means that the file's folder is absent too.
	NoFolder bool
	// OtherClients means that sshd reads it only for connections from or to other addresses.
	OtherClients bool
	// Shared means that the path does not depend on the account.
	Shared bool
	// Err says why the content is unknown.
	Err error
}

var (
	errUnreadable = errors.New("it cannot be read")
	errTooLarge   = errors.New("it is larger than 16 MiB")
)

// Survey talks to the script over its standard streams.
func Survey(r Request, stdin io.WriteCloser, stdout io.Reader) ([]Account, error) {
	records := newReader(stdout, r.Marker)
	accounts, err := readAccounts(records, r.OpenSSH)
	if err != nil {
		return nil, err
	}

	var paths strings.Builder
	asked := map[string]bool{}
	for _, account := range accounts {
		for _, file := range account.Files {
			if !asked[file.Path] {
				asked[file.Path] = true
				fmt.Fprintln(&paths, file.Path)
			}
		}
	}

	// The script answers while it reads. If this fails, so does the reading.
	go func() {
		_, _ = io.WriteString(stdin, paths.String())
		stdin.Close()
	}()

	found, err := readFiles(records)
	if err != nil {
		return nil, err
	}

	for i, account := range accounts {
		accounts[i].Files = fillIn(account.Files, found)
	}

	return accounts, nil
}

func readAccounts(records *reader, openSSH bool) ([]Account, error) {
	s := newSettings(openSSH)
	var accounts []Account

	for {
		rec, err := records.next()
		if err != nil {
			return nil, err
		}

		switch rec.kind {
		case "match", "setting", "default":
			s.note(rec.kind, rec.value)
		case "account":
			fields := strings.SplitN(rec.value, ":", 4)
			if len(fields) != 4 {
				return nil, errGarbled
			}
			account := Account{Name: fields[0], UID: fields[1], GID: fields[2], Home: fields[3]}
			account.Files = s.files(account, s.usual)
			accounts = append(accounts, account)
		case "files":
			if len(accounts) == 0 {
				return nil, errGarbled
			}
			last := &accounts[len(accounts)-1]
			last.Files = s.files(*last, strings.Fields(rec.value))
		case "ready":
			return accounts, nil
		}
	}
}

// readFiles returns what each path led to. One with a wildcard may lead to several files.
func readFiles(records *reader) (map[string][]File, error) {
	found := map[string][]File{}
	var pattern string

	for {
		rec, err := records.next()
		if err != nil {
			return nil, err
		}

		switch rec.kind {
		case "pattern":
			pattern = rec.value
		case "file":
			file := File{Path: rec.value, Content: rec.body, Exists: true}
			if len(rec.body) > MaxFileSize {
				file.Content = ""
				file.Err = errTooLarge
			}
			found[pattern] = append(found[pattern], file)
		case "unreadable":
			if len(found[pattern]) == 0 {
				return nil, errGarbled
			}
			found[pattern][len(found[pattern])-1].Err = errUnreadable
		case "nofolder":
			found[pattern] = append(found[pattern], File{Path: pattern, NoFolder: true})
		case "end":
			return found, nil
		}
	}
}

func fillIn(places []File, found map[string][]File) []File {
	var files []File
	for _, place := range places {
		if found[place.Path] == nil {
			files = append(files, place)
		}

		for _, file := range found[place.Path] {
			file.OtherClients = place.OtherClients
			file.Shared = place.Shared
			files = append(files, file)
		}
	}

	return files
}
