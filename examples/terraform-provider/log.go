package main

import (
	"context"
	"log/slog"
	"slices"

	"github.com/hashicorp/terraform-plugin-log/tflog"
)

// terraformLog puts the library's logs under TF_LOG.
type terraformLog struct {
	ctx   context.Context // carries Terraform's logger, also once it has ended
	attrs []slog.Attr
}

func (terraformLog) Enabled(context.Context, slog.Level) bool { return true }
func (l terraformLog) WithGroup(string) slog.Handler          { return l }

func (l terraformLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return terraformLog{l.ctx, slices.Concat(l.attrs, attrs)}
}

func (l terraformLog) Handle(_ context.Context, r slog.Record) error {
	fields := map[string]any{}
	for _, a := range slices.AppendSeq(slices.Clone(l.attrs), r.Attrs) {
		fields[a.Key] = a.Value.Resolve().String()
	}

	if r.Level < slog.LevelInfo {
		tflog.Debug(l.ctx, r.Message, fields)
	} else {
		tflog.Info(l.ctx, r.Message, fields)
	}

	return nil
}
