package ignition

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// MaxUnpacked is what the gzip files of one config, or one pool, may unpack to.
const MaxUnpacked = 64 << 20

// ErrBudget means that gzip data unpacks to more than was allowed.
var ErrBudget = errors.New("too large when unpacked")

// Unpack writes a file's content to w, and takes what gzip gives off the budget.
func Unpack(w io.Writer, data []byte, gzipped bool, budget *int64) error {
	if !gzipped {
		_, err := w.Write(data)
		return err
	}

	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}

	n, err := io.Copy(w, io.LimitReader(r, *budget+1))
	*budget -= n
	if *budget < 0 {
		return ErrBudget
	}

	return err
}

// Inline is a resource that holds data itself, with the hash of what that unpacks
// to. It has every field, since a merge fills in a missing one from an earlier config.
func Inline(data []byte, gzipped bool, budget *int64) *tree.Node {
	source := "data:,"
	compression := ""
	if len(data) > 0 {
		source = "data:;base64," + base64.StdEncoding.EncodeToString(data)
	}
	if gzipped {
		compression = "gzip"
	}

	sum := sha512.New()
	_ = Unpack(sum, data, gzipped, budget) // validation meets the same error, and reports it
	return tree.ObjectOf(
		tree.Field("compression", tree.Str(compression)),
		tree.Field("source", tree.Str(source)),
		tree.Field("verification", tree.ObjectOf(tree.Field("hash", tree.Str(fmt.Sprintf("sha512-%x", sum.Sum(nil)))))))
}

// Verify reads an inline resource as a node does. It returns the SHA-512 of the
// content, and whether the content has the hash that the resource claims, if any.
func Verify(resource *tree.Node, budget *int64) (digest string, matches bool, err error) {
	data, problem := DataURL(resource.Get("source").Text())
	if problem != "" {
		return "", false, ErrNotInline
	}

	hash := resource.Get("verification", "hash")
	algorithm, want, _ := strings.Cut(hash.Text(), "-")
	long := sha512.New()
	claimed := long
	w := io.Writer(long)
	if algorithm == "sha256" {
		claimed = sha256.New()
		w = io.MultiWriter(long, claimed)
	}

	err = Unpack(w, data, resource.Get("compression").Text() == "gzip", budget)
	return string(long.Sum(nil)), hash == nil || strings.EqualFold(want, hex.EncodeToString(claimed.Sum(nil))), err
}

// ErrNotInline means that a resource has no data: URL that can be read.
var ErrNotInline = errors.New("no readable data: URL")

// Content returns what a resource holds. It unpacks gzip data whatever the resource
// says, since another config may set the flag. It is not ok for content that cannot be seen.
func Content(resource *tree.Node, budget *int64) (content string, ok bool) {
	data, problem := DataURL(resource.Get("source").Text())

	var out strings.Builder
	err := Unpack(&out, data, IsGzip(data), budget)
	return out.String(), problem == "" && err == nil
}

// WithContent is a resource with other content. Gzip data stays packed, since another
// config may repeat the flag. It writes a hash, or the merge could bring in an earlier config's.
func WithContent(resource *tree.Node, content string) *tree.Node {
	old, _ := DataURL(resource.Get("source").Text())

	data := []byte(content)
	if IsGzip(old) {
		data = compress(data)
		resource = resource.Set(tree.Str("gzip"), "compression")
	}

	budget := int64(len(content))
	fresh := Inline(data, IsGzip(old), &budget)
	resource = resource.Set(fresh.Get("source"), "source")
	return resource.Set(fresh.Get("verification", "hash"), "verification", "hash")
}

// IsGzip reports whether data starts as a gzip stream does.
func IsGzip(data []byte) bool { return bytes.HasPrefix(data, []byte("\x1f\x8b")) }

func compress(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(data) // a Buffer cannot fail
	_ = w.Close()
	return packed.Bytes()
}
