package neutron

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey/latchkey/internal/text"
)

const (
	maxErrorBytes   = 64 << 10
	maxMessageBytes = 1000
)

// A Refusal is an error reply from Neutron, or from a proxy in front of it.
// Its texts are printable, and hold no token.
type Refusal struct {
	StatusCode               int
	Type, Message, RequestID string
	RetryAfter               time.Duration
}

func (e Refusal) Error() string {
	s := fmt.Sprintf("Neutron answered %d %s", e.StatusCode, e.Type)
	if e.Type == "" {
		s += http.StatusText(e.StatusCode)
	}
	if e.Message != "" {
		s += ": " + e.Message
	}
	if e.RetryAfter > 0 {
		s += fmt.Sprintf(" (retry after %v)", e.RetryAfter.Round(time.Second))
	}

	return s
}

// Refused returns the Refusal in err, or the zero one.
func Refused(err error) Refusal {
	e, _ := errors.AsType[Refusal](err)
	return e
}

// A lostError is a request that got no whole reply.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

// Unsure reports whether a request that failed with err may have taken effect.
func Unsure(err error) bool {
	_, lost := errors.AsType[lostError](err)
	return lost || Refused(err).StatusCode >= http.StatusInternalServerError
}

// hidden reports whether err means that the cloud lacks what was asked for, or
// keeps it from this user.
func hidden(err error) bool {
	status := Refused(err).StatusCode
	return status == http.StatusNotFound || status == http.StatusForbidden
}

func readRefusal(reply *http.Response, token string) Refusal {
	var body struct {
		NeutronError struct{ Type, Message string }
	}
	// A proxy's error page is not JSON, and its status says enough.
	_ = json.NewDecoder(io.LimitReader(reply.Body, maxErrorBytes)).Decode(&body)
	clean := func(s string) string {
		if len(token) >= 8 { // a shorter one is a dummy, and would match plain words
			s = strings.ReplaceAll(s, token, "[token]")
		}
		return text.Printable(strings.Join(strings.Fields(s[:min(len(s), maxMessageBytes)]), " "))
	}

	e := Refusal{
		StatusCode: reply.StatusCode,
		Type:       clean(body.NeutronError.Type),
		Message:    clean(body.NeutronError.Message),
		RequestID:  clean(reply.Header.Get("X-Openstack-Request-Id")),
	}
	after := reply.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		e.RetryAfter = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(after); err == nil {
		e.RetryAfter = time.Until(date)
	}

	return e
}
