package machineconfig

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const (
	maxUnpacked = 64 << 20
	forceFile   = "/run/machine-config-daemon-force"
	unitAdvice  = "is also written by a systemd unit or drop-in"
)

func (c *checker) storage(config *tree.Node) {
	units, lists := unitPaths(config), map[string]string{}
	for _, list := range storageShape.rivals {
		for at, entry := range each(config, configPath, "storage", list) {
			n := entry.Get("path")
			where := cmp.Or(n, entry)
			switch p := n.Text(); {
			case !path.IsAbs(p) || p == "/":
				c.add(Refused, where, at+".path", "must be an absolute path below /")
			case path.Clean(p) != p && c.version >= 30:
				c.add(Refused, where, at+".path", "must be clean: no //, . or .., and no / at the end")
			case path.Clean(p) != p || strings.ContainsFunc(p, unicode.IsControl) || strings.TrimSpace(p) != p:
				c.add(Suspect, where, at+".path", "is not clean, or holds a control character or a space at its end")
			case lists[p] != "" && lists[p] != list:
				c.add(Refused, where, at+".path", "is also among the %s", lists[p])
			case units[p] && !c.inPool:
				c.add(Refused, where, at+".path", unitAdvice)
			case p == forceFile:
				c.add(InstallOnly, where, at+".path", forceAdvice)
			}
			lists[n.Text()] = list
			if c.version < 30 && entry.Get("filesystem").Text() != "root" {
				c.add(Refused, entry, at+".filesystem", `must be "root" in Ignition 2`)
			}
			if list == "links" && entry.Get("target") == nil && !c.inPool {
				c.add(Suspect, entry, at+".target", "is missing")
			}
			c.owners(entry, at)
			c.mode(entry.Get("mode"), at+".mode", list == "files")
			if list == "files" {
				c.file(entry, at)
			}
		}
	}
}

const (
	forceAdvice  = "is the operator's own switch, and a running cluster refuses it"
	appendAdvice = "is refused by a running cluster, and blocks every later change to the pool; write the whole file"
)

func unitPaths(config *tree.Node) map[string]bool {
	paths := map[string]bool{}
	for _, unit := range config.Get("systemd", "units").Items() {
		p := "/etc/systemd/system/" + unit.Get("name").Text()
		paths[p] = unit.Get("contents").Text() != ""
		for _, dropIn := range unit.Get("dropins").Items() {
			paths[p+".d/"+dropIn.Get("name").Text()] = dropIn.Get("contents").Text() != ""
		}
	}
	return paths
}

func (c *checker) owners(entry *tree.Node, at string) {
	for _, who := range []string{"user", "group"} {
		n := entry.Get(who)
		if n.Get("id") != nil && n.Get("name").Text() != "" {
			c.add(Refused, n, at+"."+who, "has both an id and a name; give one, the same way in every config")
		} else if id, _ := n.Get("id").Int(); id < 0 || strings.ContainsAny(n.Get("name").Text(), ": \t\n") {
			c.add(Suspect, n, at+"."+who, "is not the name or number of one %s", who)
		}
	}
}

func (c *checker) mode(n *tree.Node, at string, file bool) {
	mode, _ := n.Int()
	limit, severity := int64(0o7777), Refused
	if file {
		limit = 0o777
	}
	// Read as decimal, these four give modes such as 0620, which nobody means.
	odd := !n.Octal() && (mode == 400 || mode == 440 || mode == 444 || mode == 500)
	if mode >= 0 && mode <= limit && !odd {
		return
	}
	if odd || c.release < 10 && mode >= 0 && mode <= 0o7777 {
		severity = Suspect
	}
	if meant, err := strconv.ParseUint(n.Text(), 8, 9); err == nil && !n.Octal() {
		c.add(severity, n, at, "%d is decimal, and means %#o; write %#o", mode, mode, meant)
	} else {
		c.add(severity, n, at, "must be permission bits up to %#o; the operator refuses setuid, setgid and sticky files", limit)
	}
}

var hashPattern = regexp.MustCompile(`^(sha512-[0-9a-fA-F]{128}|sha256-[0-9a-fA-F]{64})$`)

// file checks what makes Ignition refuse a file.
func (c *checker) file(file *tree.Node, at string) {
	before := len(c.problems)
	contents := file.Get("contents")
	source, compression, hash := contents.Get("source"), contents.Get("compression"), contents.Get("verification", "hash")
	if compression.Text() == "gzip" {
		c.needs(10, compression, at+".contents.compression")
	} else if compression.Text() != "" {
		c.add(Refused, compression, at+".contents.compression", "must be gzip or empty")
	}
	if hash != nil && (!hashPattern.MatchString(hash.Text()) || c.version < 31 && strings.HasPrefix(hash.Text(), "sha256")) {
		c.add(Refused, hash, at+".contents.verification.hash", "must be sha512-HEX or, from Ignition 3.1.0, sha256-HEX")
	}
	if strings.HasPrefix(source.Text(), "data:") {
		if _, problem := decodeDataURL(source.Text()); problem != "" {
			c.add(Refused, source, at+".contents.source", "%s", problem)
		}
		if contents.Get("httpHeaders") != nil {
			c.add(Refused, contents, at+".contents.httpHeaders", "cannot go with a data: URL")
		}
	} else if source.Text() != "" && !remoteSource.MatchString(source.Text()) {
		c.add(Refused, source, at+".contents.source", "must be a data: URL, such as data:,hello")
	}
	switch overwrite := file.Get("overwrite"); {
	case source != nil:
	case c.version < 30:
		// The operator's conversion gives it an empty source, which nodes cannot decode.
		if c.release >= 6 && !c.inPool {
			c.add(Refused, file, at+".contents.source", sourceAdvice)
		}
	case overwrite.True() || hash != nil:
		c.add(Refused, file, at+".contents.source", sourceAdvice)
	case overwrite == nil && !c.inPool:
		c.add(Suspect, file, at+".contents.source", "is missing, which stops the pool unless an earlier config gives it")
	}
	if len(c.problems) == before && !c.inPool {
		c.onNode(file, at)
	}
	if n := file.Get("append"); n != nil && !isZero(n) {
		c.add(InstallOnly, n, at+".append", appendAdvice)
	}
}

const sourceAdvice = "is missing; for an empty file write data:,"

var remoteSource = regexp.MustCompile(`^(https?|tftp|s3|gs|arn):`)

// onNode checks what renders well and then fails when a node writes the file.
func (c *checker) onNode(file *tree.Node, at string) {
	contents := file.Get("contents")
	source, hash := contents.Get("source"), contents.Get("verification", "hash")
	if remoteSource.MatchString(source.Text()) {
		c.add(Refused, source, at+".contents.source", "is remote, and nodes read only data: URLs; put the content in the config")
		return
	}
	if source == nil {
		return
	}
	data, problem := decodeDataURL(source.Text())
	if problem != "" {
		if source.Text() == "" {
			c.add(Refused, source, at+".contents.source", sourceAdvice)
		}
		return
	}
	sum := sha512.New()
	algorithm, want, _ := strings.Cut(hash.Text(), "-")
	if algorithm == "sha256" {
		sum = sha256.New()
	}
	switch err := unpack(sum, data, contents.Get("compression").Text() == "gzip", &c.budget); {
	case errors.Is(err, ErrTooLarge):
		c.tooLarge(source, at+".contents.source", "takes the config past 64 MiB when unpacked")
	case err != nil:
		c.add(Refused, contents.Get("compression"), at+".contents.compression", "says gzip, but the content is not whole gzip data")
	case hash != nil && !strings.EqualFold(want, hex.EncodeToString(sum.Sum(nil))):
		c.add(Suspect, hash, at+".contents.verification.hash", "does not match the content, so new nodes fail to boot")
	}
}

// unpack writes a file's content to w, and takes what gzip gives off the budget.
func unpack(w io.Writer, data []byte, gzipped bool, budget *int64) error {
	if !gzipped {
		_, err := w.Write(data)
		return err
	}
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	n, err := io.Copy(w, io.LimitReader(r, *budget+1))
	if *budget -= n; *budget < 0 {
		return ErrTooLarge
	}
	return err
}

var mediaType = regexp.MustCompile(`^((text|image|audio|video|application|message|multipart|x-)[\w.+-]*/[\w.+-]+)?(;[\w.+-]+=([\w.+%-]+|"[^"]*"))*$`)

// decodeDataURL is as strict as the decoder that Ignition and the nodes use.
func decodeDataURL(s string) (data []byte, problem string) {
	rest, isData := strings.CutPrefix(s, "data:")
	header, body, hasComma := strings.Cut(rest, ",")
	header, isBase64 := strings.CutSuffix(header, ";base64")
	if !isData || !hasComma || !mediaType.MatchString(header) {
		return nil, `must start like "data:," or "data:;base64,"`
	}
	if isBase64 {
		data, err := base64.StdEncoding.DecodeString(body)
		if err != nil || strings.ContainsAny(body, "\r\n") {
			return nil, "is not base64 on one line, with its = padding"
		}
		return data, ""
	}
	plain, err := url.PathUnescape(body)
	if err != nil || strings.ContainsFunc(body, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("<>#\"{}|\\^[]`", r) }) {
		return nil, "holds a space, % or other character that must be percent-encoded"
	}
	return []byte(plain), ""
}
