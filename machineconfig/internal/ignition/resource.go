package ignition

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// checkResource checks anything that has a source.
func (c checker) checkResource(n *tree.Node, at string) {
	source := n.Get("source")
	hash := n.Get("verification", "hash")
	if compression := n.Get("compression").Text(); compression != "" && compression != "gzip" {
		c.refuseField(n, at, "compression", "must be gzip or empty")
	}

	algorithm, sum, _ := strings.Cut(hash.Text(), "-")
	isSHA512 := algorithm == "sha512" && len(sum) == 128
	isSHA256 := algorithm == "sha256" && len(sum) == 64 && c.version >= 31
	if hash != nil && !isSHA512 && !isSHA256 {
		c.refuseField(n, at, "verification.hash", "must be sha512-HEX or, from Ignition 3.1.0, sha256-HEX")
	}
	if hash != nil && source == nil && c.version >= 30 {
		c.refuseField(n, at, "source", SourceAdvice)
	}
	if problem := c.sourceProblem(source.Text()); problem != "" {
		c.refuseField(n, at, "source", "%s", problem)
	}
	if n.Get("httpHeaders") != nil && !isHTTP(source.Text()) {
		c.refuseField(n, at, "httpHeaders", "can go only with an http: or https: source")
	}

	for at, header := range schema.Each(n, at, "httpHeaders") {
		if header.Get("name").Text() == "" {
			c.refuseField(header, at, "name", "is missing")
		}
		if value := header.Get("value"); value != nil && value.Text() == "" {
			c.refuseField(header, at, "value", "is empty; to take an earlier header back, leave the value out")
		}
	}
}

func isHTTP(s string) bool {
	u, err := url.Parse(s)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https")
}

func (c checker) sourceProblem(source string) string {
	if source == "" {
		return ""
	}

	if strings.HasPrefix(source, "data:") {
		_, problem := DataURL(source)
		return problem
	}

	u, err := url.Parse(source)
	if err != nil {
		u = &url.URL{}
	}

	since, known := schemes[u.Scheme]
	isOldOEM := u.Scheme == "oem" && !c.asVersion3
	id, hasID := u.Query()["versionId"]

	switch {
	case !known && !isOldOEM:
		return "must be a data: URL, such as data:,hello, or a URL that Ignition fetches"
	case c.version < since:
		return fmt.Sprintf("has a scheme that needs Ignition %s or later", since)
	case u.Scheme == "arn" && !isS3Object(u.Opaque):
		return "must be the ARN of an S3 object"
	case (u.Scheme == "s3" || u.Scheme == "arn") && hasID && id[0] == "":
		return "has an empty versionId"
	}

	return ""
}

// schemes holds the first version that fetches each.
var schemes = map[string]schema.Version{"http": 20, "https": 20, "tftp": 21, "s3": 21, "gs": 32, "arn": 34}

// isS3Object takes what follows "arn:".
func isS3Object(arn string) bool {
	parts := strings.SplitN(arn, ":", 5)
	if len(parts) < 5 || parts[1] != "s3" {
		return false
	}
	slashes := strings.Count(arn, "/")
	return slashes >= 2 || slashes == 1 && !strings.HasPrefix(parts[4], "accesspoint/")
}

const token = "[\\w!#$%&'*+.^`{|}~-]"

var (
	parameter  = regexp.MustCompile(`;` + token + `+=(` + token + `+|"(?:[^"\\]|\\.)*")`)
	dataHeader = regexp.MustCompile(`^data:(?:(?:[xX]-|text|image|audio|video|application|message|multipart)` + token + `*/` + token + `*)?` +
		`(?:` + parameter.String() + `)*(?:;base64)?,`)
)

// DataURL decodes s as strictly as Ignition and the nodes do.
func DataURL(s string) (data []byte, problem string) {
	header := dataHeader.FindString(s)
	if !validHeader(header) {
		return nil, `must start like "data:," or "data:;base64,"`
	}

	body := s[len(header):]
	if strings.HasSuffix(header, ";base64,") {
		data, err := base64.StdEncoding.DecodeString(body)
		if err != nil || strings.ContainsAny(body, "\r\n") {
			return nil, "is not base64 on one line, with its = padding"
		}
		return data, ""
	}

	plain, err := url.PathUnescape(body)
	if err != nil || strings.ContainsFunc(body, needsPercentEncoding) {
		return nil, "holds a space, % or other character that must be percent-encoded"
	}

	return []byte(plain), ""
}

func needsPercentEncoding(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune("<>#\"{}|\\^[]`", r)
}

func validHeader(header string) bool {
	_, err := url.Parse(header)
	for _, match := range parameter.FindAllStringSubmatch(header, -1) {
		unquote := url.PathUnescape
		if match[1][0] == '"' {
			unquote = strconv.Unquote
		}
		_, valueErr := unquote(match[1])
		err = cmp.Or(err, valueErr)
	}

	return header != "" && err == nil && !strings.ContainsFunc(header, func(r rune) bool { return r > '~' })
}

// Remote reports whether a source is a URL to be fetched.
func Remote(source string) bool {
	scheme, _, _ := strings.Cut(source, ":")
	_, known := schemes[strings.ToLower(scheme)]
	return known || strings.EqualFold(scheme, "oem")
}
