package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"syscall"

	"github.com/latchkey/latchkey/internal/stall"
	"github.com/latchkey/latchkey/internal/text"
)

var (
	// ErrNotFound means that the cluster has no such config or pool.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that someone else changed the config, or holds the fields to be changed.
	ErrConflict = errors.New("changed by someone else")
	// ErrDegraded means that the operator could not render a pool, or a node could not take it.
	ErrDegraded = errors.New("degraded")
	// ErrPaused means that a pool is paused, so its nodes do not get the change yet.
	ErrPaused = errors.New("paused")
	// ErrEmptyPool means that the pools have the change, and none of them has a machine.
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

// Is matches [ErrNotFound] for status 404, and [ErrConflict] for 409.
func (e *StatusError) Is(target error) bool {
	switch target {
	case ErrNotFound:
		return e.Code == http.StatusNotFound
	case ErrConflict:
		return e.Code == http.StatusConflict
	}
	return target == errRaced && e.raced
}

func newStatusError(r request, reply *http.Response) error {
	// A proxy's error page may echo the request, so only the API server's own message is kept.
	var status struct{ Kind, Reason, Message string }
	err := json.NewDecoder(io.LimitReader(reply.Body, 1<<20)).Decode(&status)
	if err != nil || status.Kind != "Status" {
		status.Reason = ""
		status.Message = ""
	}

	notFound := reply.StatusCode == http.StatusNotFound
	deletedMeanwhile := notFound && r.method == http.MethodPut
	e := &StatusError{
		Code:    reply.StatusCode,
		Reason:  redact(status.Reason),
		Message: cmp.Or(redact(status.Message), http.StatusText(reply.StatusCode)),
		request: r.String(),
		raced:   reply.StatusCode == http.StatusConflict || deletedMeanwhile,
	}
	if notFound && r.name == "" {
		e.Message += "; is this an OpenShift cluster's API server?"
	}

	return e
}

func hasStatus(err error, code int) bool {
	e, ok := errors.AsType[*StatusError](err)
	return ok && e.Code == code
}

// The operator and the API server quote what they cannot take.
var secrets = regexp.MustCompile(`\$[0-9a-z]{1,8}\$[\w./$=,+-]+|data:[^\s"]*,[^\s"]+|(?s:-----BEGIN .*)`)

// redact makes a server's message fit to show.
func redact(message string) string {
	const maxLength = 2000

	message = text.Printable(secrets.ReplaceAllString(message, "(hidden)"))
	if len(message) > maxLength {
		return strings.ToValidUTF8(message[:maxLength], "") + "…"
	}
	return message
}

// logSafe is err for a log. A server's message stays out, as it may quote a config.
func logSafe(err error) string {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return fmt.Sprintf("%s: %d %s", e.request, e.Code, http.StatusText(e.Code))
	}
	return redact(err.Error())
}

// A transportError is a request without a whole reply. A write may have happened.
type transportError struct {
	request string
	cause   error
	// triedToConnect is false if the caller's transport failed by itself, as one
	// does that cannot get its credentials.
	triedToConnect bool
}

func (e *transportError) Error() string {
	return fmt.Sprintf("cluster: %s: %v", e.request, text.Printable(e.cause.Error()))
}

func (e *transportError) Unwrap() error { return e.cause }

// Is lets callers treat a silent server as any other timeout.
func (e *transportError) Is(target error) bool {
	return target == context.DeadlineExceeded && errors.Is(e.cause, stall.ErrSilent)
}

// isTransient reports whether a read may work later, as when a rollout reboots the
// control plane under us.
func isTransient(err error) bool {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Code >= http.StatusInternalServerError || e.Code == http.StatusTooManyRequests || e.Code == http.StatusGone
	}

	e, ok := errors.AsType[*transportError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return ok && !untrusted && (e.triedToConnect || isNetworkError(err))
}

// isNetworkError serves for a transport that does not report to httptrace.
func isNetworkError(err error) bool {
	for _, target := range []error{io.EOF, io.ErrUnexpectedEOF, context.DeadlineExceeded, syscall.ECONNREFUSED, syscall.ECONNRESET} {
		if errors.Is(err, target) {
			return true
		}
	}

	_, isOpError := errors.AsType[*net.OpError](err)
	return isOpError
}
