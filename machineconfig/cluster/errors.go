package cluster

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
)

var (
	// ErrNotFound means that the cluster has no such config or pool.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that someone else changed the config, or owns the fields to be changed.
	ErrConflict = errors.New("changed by someone else")
	// ErrDegraded means that the operator could not render a pool, or a node could not take it.
	ErrDegraded = errors.New("degraded")
	// ErrPaused means that a pool is paused, so its nodes do not get the change yet.
	ErrPaused = errors.New("paused")
	// ErrEmptyPool means that a pool has the change, but no machines to give it to.
	ErrEmptyPool = errors.New("no machines")
	// ErrNoPool means that no pool selects a config, so it reaches no node.
	ErrNoPool = errors.New("no pool selects it")

	// errRaced is a conflict that reading again settles.
	errRaced = errors.New("raced")
)

// A StatusError is a request that the API server refused.
type StatusError struct {
	Code int
	// Reason is the server's, such as "Forbidden". Message is too, less any hashes and data URLs.
	Reason, Message string

	request string
	raced   bool
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("cluster: %s: %d: %s", e.request, e.Code, e.Message)
}

// Is matches [ErrNotFound] and [ErrConflict].
func (e *StatusError) Is(target error) bool {
	return target == ErrNotFound && e.Code == http.StatusNotFound ||
		target == ErrConflict && e.Code == http.StatusConflict ||
		target == errRaced && e.raced
}

func statusError(r request, reply *http.Response) error {
	var status struct {
		Kind, Reason, Message string
		Details               struct{ Causes []struct{ Reason string } }
	}
	// A proxy's error page may echo the request, so only the API server's own words are kept.
	if json.NewDecoder(io.LimitReader(reply.Body, 1<<20)).Decode(&status) != nil || status.Kind != "Status" {
		status.Reason, status.Message = "", ""
	}
	e := &StatusError{
		Code: reply.StatusCode, Reason: scrub(status.Reason), request: r.String(),
		Message: cmp.Or(scrub(status.Message), http.StatusText(reply.StatusCode)),
	}
	switch causes := status.Details.Causes; {
	case len(causes) > 0 && causes[0].Reason == "FieldManagerConflict":
		e.Message += "; someone else set those fields, so set Force to overwrite them, or use RotateKeys to keep their keys"
	case e.Code == http.StatusConflict, e.Code == http.StatusNotFound && r.method == http.MethodPut:
		e.raced = true
	case e.Code == http.StatusNotFound && r.name == "":
		e.Message += "; is this an OpenShift cluster's API server?"
	}
	return e
}

// The operator and the API server quote what they cannot take.
var secrets = regexp.MustCompile(`\$[0-9a-z]{1,8}\$[\w./$=,+-]+|data:[^\s"]*,[^\s"]+|(?s:-----BEGIN .*)`)

func scrub(message string) string {
	message = text.Printable(secrets.ReplaceAllString(message, "(hidden)"))
	if len(message) > 2000 {
		return strings.ToValidUTF8(message[:2000], "") + "…"
	}
	return message
}

// A transportError is a request without a whole reply. A write may have happened.
type transportError struct {
	request string
	cause   error
}

func (e *transportError) Error() string {
	return fmt.Sprintf("cluster: %s: %v", e.request, text.Printable(e.cause.Error()))
}
func (e *transportError) Unwrap() error { return e.cause }

// transient reports whether a read may work later, as when a rollout reboots the
// control plane under us.
func transient(err error) bool {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Code >= http.StatusInternalServerError || e.Code == http.StatusTooManyRequests || e.Code == http.StatusGone
	}
	_, lost := errors.AsType[*transportError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return lost && !untrusted
}
