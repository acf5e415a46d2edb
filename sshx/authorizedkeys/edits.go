package authorizedkeys

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/keysurvey"
	"github.com/latchkey/latchkey/sshx/transfer"
)

// An addition is the lines that an account lacks, and the file that gets them.
type addition struct {
	account keysurvey.Account
	file    keysurvey.File
	lines   []authkeys.Line
	keys    []Key
}

func (r *rotation) planAddition() (addition, error) {
	if len(r.add) == 0 {
		return addition{}, nil
	}

	account, err := r.account()
	if err != nil {
		return addition{}, err
	}

	var present []authkeys.Line
	for _, file := range account.Files {
		if !file.OtherClients {
			// A line that is about to go does not count, nor does a key that is glued to it.
			remaining, _ := r.revoked.Strip(file.Content)
			present = append(present, authkeys.Lines(remaining)...)
		}
	}

	a := addition{account: account}
	a.lines = slices.DeleteFunc(slices.Clone(r.add), func(line authkeys.Line) bool { return hasLine(present, line) })
	if len(a.lines) == 0 {
		return a, nil
	}

	var ok bool
	a.file, ok = fileForNewKeys(account.Files)
	if !ok {
		return a, fmt.Errorf("sshd reads no file to which a key for %q could be added", account.Name)
	}
	for _, line := range a.lines {
		a.keys = append(a.keys, newKey(account.Name, a.file.Path, line))
	}

	return a, nil
}

// fileForNewKeys prefers a file of the account's own to one that opens others too,
// and then one that exists.
func fileForNewKeys(files []keysurvey.File) (keysurvey.File, bool) {
	for _, shared := range []bool{false, true} {
		for _, exists := range []bool{true, false} {
			for _, file := range files {
				usable := !file.OtherClients && file.Err == nil && !strings.ContainsAny(file.Path, "*?[")
				if usable && file.Shared == shared && file.Exists == exists {
					return file, true
				}
			}
		}
	}

	return keysurvey.File{}, false
}

func (r *rotation) addKeys(ctx context.Context, a addition) error {
	if len(a.lines) == 0 {
		return nil
	}

	options := transfer.Options{Sudo: r.Sudo}
	if r.Sudo {
		options.Owner = a.account.UID + ":" + a.account.GID
	}
	if err := r.prepareFile(ctx, a, options); err != nil {
		return err
	}

	changed, err := transfer.Edit(ctx, r.client, a.file.Path, options, func(old []byte) ([]byte, error) {
		return appendLines(string(old), a.lines), nil
	})
	if changed {
		r.report.Added = a.keys
	}

	return err
}

// prepareFile makes what is missing so that it suits StrictModes.
func (r *rotation) prepareFile(ctx context.Context, a addition, options transfer.Options) error {
	folder := path.Dir(a.file.Path)
	inHome := strings.HasPrefix(folder+"/", path.Clean(a.account.Home)+"/")

	var missing transfer.File
	switch {
	case a.file.Exists:
		return nil
	case inHome && a.file.NoFolder:
		missing = transfer.File{Path: folder, Mode: fs.ModeDir | 0o700}
	case !inHome && r.Sudo:
		// sshd reads the file as the account, which is not meant to change keys that are kept here.
		missing = transfer.File{Path: a.file.Path, Mode: 0o644, Owner: "0:0", Content: strings.NewReader("")}
	default:
		return nil
	}

	_, err := transfer.Upload(ctx, r.client, []transfer.File{missing}, options)

	return err
}

func appendLines(content string, lines []authkeys.Line) []byte {
	present := authkeys.Lines(content)
	for _, line := range lines {
		if hasLine(present, line) {
			continue
		}

		if content != "" && !strings.HasSuffix(content, "\n") {
			content += "\n"
		}
		content += line.Raw + "\n"
	}

	return []byte(content)
}

// A removal is the revoked keys in one file, which several accounts may share.
type removal struct {
	path  string
	lines []authkeys.Line
	keys  []Key
}

// planRemovals also learns the public keys of those that were given by their fingerprint.
func (r *rotation) planRemovals() []removal {
	byPath := map[string]removal{}
	for _, account := range r.accounts {
		for _, file := range account.Files {
			for _, line := range authkeys.Lines(file.Content) {
				if _, found := r.revoked.Strip(line.Raw); !found {
					continue
				}

				rm := byPath[file.Path]
				rm.path = file.Path
				rm.lines = append(rm.lines, line)
				rm.keys = append(rm.keys, r.revokedKey(account.Name, file.Path, line))
				byPath[file.Path] = rm
			}
		}
	}

	return slices.SortedFunc(maps.Values(byPath), func(a, b removal) int { return strings.Compare(a.path, b.path) })
}

// emptiedAccounts returns those whose every key is revoked, and that get no new one.
func (r *rotation) emptiedAccounts(a addition) []string {
	var names []string
	for _, account := range r.accounts {
		losesKey := false
		keepsKey := account.Name == a.account.Name
		for _, file := range account.Files {
			rest, found := r.revoked.Strip(file.Content)
			losesKey = losesKey || found
			keepsKey = keepsKey || len(authkeys.Lines(rest)) > 0
		}

		if losesKey && !keepsKey {
			names = append(names, account.Name)
		}
	}
	slices.Sort(names)

	return names
}

// revokedKey describes the line's own key or, if that stays, the revoked one that is glued to its end.
func (r *rotation) revokedKey(account, file string, line authkeys.Line) Key {
	key := newKey(account, file, line)
	for fingerprint := range r.revoked {
		public := authkeys.PublicKey(line.Raw, fingerprint)
		if public == nil {
			continue
		}

		r.publicKeys[fingerprint] = public
		if !r.revoked[key.Fingerprint] {
			key = Key{Account: account, File: file, Type: public.Type(), Fingerprint: fingerprint}
		}
	}

	return key
}

// removeKeys goes on after a file that it cannot edit.
func (r *rotation) removeKeys(ctx context.Context, removals []removal) error {
	failures := map[string]error{}
	for _, rm := range removals {
		_, err := transfer.Edit(ctx, r.client, rm.path, transfer.Options{Sudo: r.Sudo}, func(old []byte) ([]byte, error) {
			if rest, found := r.revoked.Strip(string(old)); found {
				return []byte(rest), nil
			}
			return old, nil
		})

		switch {
		case err == nil:
			r.report.Removed = append(r.report.Removed, rm.keys...)
		case ctx.Err() != nil || errors.Is(err, sshx.ErrConnectionLost):
			return err
		default:
			failures[rm.path] = err
		}
	}
	if len(failures) == 0 {
		return nil
	}

	return r.stillInFiles(ctx, failures)
}

// stillInFiles looks again, since a link that may not be followed can lead to a file that was edited.
func (r *rotation) stillInFiles(ctx context.Context, failures map[string]error) error {
	var err error
	r.accounts, err = survey(ctx, r.client, r.Sudo, r.Account)
	if err != nil {
		return errors.Join(append(slices.Collect(maps.Values(failures)), err)...)
	}

	var all []error
	for _, rm := range r.planRemovals() {
		all = append(all, errors.Join(errs.Newf(ErrStillAccepted, "%v was not removed", rm.keys[0]), failures[rm.path]))
	}

	return errors.Join(all...)
}

// restoreKeys undoes the removals, at the end of each file.
func (r *rotation) restoreKeys(ctx context.Context, removals []removal) error {
	var all []error
	for _, rm := range removals {
		_, err := transfer.Edit(ctx, r.client, rm.path, transfer.Options{Sudo: r.Sudo}, func(old []byte) ([]byte, error) {
			return appendLines(string(old), rm.lines), nil
		})
		if err == nil {
			r.report.Removed = slices.DeleteFunc(r.report.Removed, func(k Key) bool { return k.File == rm.path })
		}
		all = append(all, err)
	}

	return errors.Join(all...)
}
