// Package logs keeps the library silent unless the caller gives it a logger.
package logs

import "log/slog"

var silent = slog.New(slog.DiscardHandler)

// Or returns l or, if l is nil, a logger that discards everything.
func Or(l *slog.Logger) *slog.Logger {
	if l == nil {
		return silent
	}
	return l
}
