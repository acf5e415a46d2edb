package main

import (
	"bytes"
	"cmp"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"
)

// A hostFile has exactly one of its four kinds of content. In a state, the
// write-only ones are null and ContentHash stands for them.
type hostFile struct {
	Content         types.String `tfsdk:"content"`
	ContentBase64   types.String `tfsdk:"content_base64"`
	ContentWO       types.String `tfsdk:"content_wo"`
	ContentBase64WO types.String `tfsdk:"content_base64_wo"`
	ContentHash     types.String `tfsdk:"content_hash"`
	Mode            types.String `tfsdk:"mode"`
	Owner           types.String `tfsdk:"owner"`
}

func (f hostFile) secret() bool { return !f.ContentWO.IsNull() || !f.ContentBase64WO.IsNull() }

func (f hostFile) content() []byte {
	binary, _ := parseBase64(cmp.Or(f.ContentBase64.ValueString(), f.ContentBase64WO.ValueString())) // the schema has checked it
	return append(binary, cmp.Or(f.Content.ValueString(), f.ContentWO.ValueString())...)
}

func (f hostFile) sum() []byte {
	sum := sha256.Sum256(f.content())
	return sum[:]
}

// holds reports whether f's content has that SHA-256.
func (f hostFile) holds(sum []byte) bool {
	if f.ContentHash.IsNull() {
		return bytes.Equal(f.sum(), sum)
	}
	stored := f.ContentHash.ValueString()
	salt, _, _ := strings.Cut(strings.TrimPrefix(stored, hashPrefix), "$")
	return stored == saltedHash(salt, sum)
}

// The rounds make guessing a short secret from a state slow. They are part of the stored format.
const (
	hashRounds = 100_000
	hashPrefix = "pbkdf2-sha256$100000$"
)

func saltedHash(salt string, sum []byte) string {
	key, _ := pbkdf2.Key(sha256.New, string(sum), []byte(salt), hashRounds, sha256.Size) // the length is valid
	return fmt.Sprintf("%s%s$%x", hashPrefix, salt, key)
}

func (f hostFile) newHash() types.String { return types.StringValue(saltedHash(rand.Text(), f.sum())) }

func parseBase64(s string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(s)
	if err != nil {
		return nil, errors.New("the content must be base64, as filebase64() gives it")
	}
	return data, nil
}

// plainPath refuses paths that could name one file twice, or another file once
// the provider's user changes.
func plainPath(p string) error {
	if !path.IsAbs(p) || path.Clean(p) != p {
		return errors.New(`a path must be absolute, without "..", "." or spare slashes`)
	}
	return nil
}

func parseMode(s string) (fs.FileMode, error) {
	mode, err := strconv.ParseUint(s, 8, 9)
	if err != nil || mode == 0 {
		return 0, errors.New(`a mode must be octal, from "0001" to "0777"`)
	}
	return fs.FileMode(mode), nil
}

func (f hostFile) mode() fs.FileMode {
	if f.Mode.IsNull() {
		return 0o600
	}
	mode, _ := parseMode(f.Mode.ValueString()) // the schema has checked it
	return mode
}
