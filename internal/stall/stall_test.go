package stall

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// get sends a request to a server that writes each part after the given delay, and then goes silent.
func get(ctx context.Context, t *testing.T, delay time.Duration, parts ...string) (*http.Response, error) {
	client, server := net.Pipe()
	t.Cleanup(func() { server.Close() })
	go func() { _, _ = io.Copy(io.Discard, server) }()
	go func() {
		for _, part := range parts {
			time.Sleep(delay)
			_, _ = io.WriteString(server, part)
		}
	}()

	dial := func(context.Context, string, string) (net.Conn, error) { return client, nil }
	transport := &http.Transport{DialContext: dial}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://server.test/", strings.NewReader("question"))
	if err != nil {
		t.Fatal(err)
	}

	return Do(transport.RoundTrip, req)
}

const header = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n"

func TestSilence(t *testing.T) {
	cases := map[string]struct {
		parts    []string
		deadline time.Duration
		think    time.Duration
		want     error
		after    time.Duration
	}{
		"no header":     {want: ErrSilent, after: 2 * time.Minute},
		"half a body":   {parts: []string{header, "a"}, want: ErrSilent, after: 4 * time.Minute},
		"a slow server": {parts: []string{header, "a", "b", "c"}, after: 4 * time.Minute},
		"a slow caller": {parts: []string{header, "abc"}, think: time.Hour, after: 61 * time.Minute},
		"a deadline":    {deadline: time.Hour, want: context.DeadlineExceeded, after: time.Hour},
	}

	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx := t.Context()
				if c.deadline > 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, c.deadline)
					defer cancel()
				}
				start := time.Now()

				resp, err := get(ctx, t, time.Minute, c.parts...)
				if err == nil {
					defer resp.Body.Close()
					time.Sleep(c.think)
					_, err = io.ReadAll(resp.Body)
				}

				if !errors.Is(err, c.want) || time.Since(start) != c.after {
					t.Errorf("got %v after %v, want %v after %v", err, time.Since(start), c.want, c.after)
				}
			})
		})
	}
}
