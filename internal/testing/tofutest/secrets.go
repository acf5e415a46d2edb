package tofutest

import (
	"archive/zip"
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// remember keeps a command's output, and the state and plan as it left them.
func (w *Workspace) remember(command string, output []byte) {
	w.tb.Helper()
	keep := func(name string, data []byte, err error) {
		if !errors.Is(err, fs.ErrNotExist) {
			w.check(err)
			w.written[fmt.Sprintf("%s after %s (%d)", name, command, len(w.written))] = data
		}
	}
	keep("output", output, nil)
	data, err := os.ReadFile(filepath.Join(w.Dir, stateFile))
	keep(stateFile, data, err)

	plan, err := zip.OpenReader(filepath.Join(w.Dir, planFile))
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	w.check(err)
	defer plan.Close()
	for _, f := range plan.File {
		data, err := fs.ReadFile(plan, f.Name)
		keep(planFile+"/"+f.Name, data, err)
	}
}

// Watch adds to what Find searches.
func (w *Workspace) Watch(name string, data []byte) { w.written[name] = data }

// Find names each state, part of a saved plan and output so far that holds the
// secret or a plain hash of it. The secret is a PEM key, or text that JSON
// leaves as it is.
func (w *Workspace) Find(secret string) (places []string) {
	signs := []string{secret}
	if lines := strings.Split(secret, "\n"); strings.HasPrefix(secret, "-----") {
		signs[0] = lines[len(lines)/2] // past the public half, and free of line breaks
	}
	forms := [][]byte{[]byte(secret)}
	for _, h := range []hash.Hash{md5.New(), sha1.New(), sha256.New(), sha512.New()} {
		h.Write([]byte(secret))
		forms = append(forms, h.Sum(nil))
	}
	for _, form := range forms {
		signs = append(signs, hex.EncodeToString(form), base64.RawStdEncoding.EncodeToString(form))
	}
	for name, data := range w.written {
		if slices.ContainsFunc(signs, func(s string) bool { return bytes.Contains(data, []byte(s)) }) {
			places = append(places, name)
		}
	}
	slices.Sort(places)
	return places
}

// Hides fails the test if Find finds any of the secrets.
func (w *Workspace) Hides(secrets ...string) {
	w.tb.Helper()
	for i, secret := range secrets {
		if places := w.Find(secret); places != nil {
			w.tb.Errorf("secret %d is in %q", i+1, places)
		}
	}
}
