package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/latchkey/latchkey/eyamlkeys"
)

type file struct {
	name, path    string // as given, and with links resolved
	before, after []byte
	report        eyamlkeys.Report
}

func rotate(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var from []string
	var flags flag.FlagSet
	flags.Func("from", "", func(path string) error { from = append(from, path); return nil })
	to := flags.String("to", "", "")
	dryRun := flags.Bool("n", false, "")
	verbose := flags.Bool("v", false, "")
	if err := parseFlags(&flags, args); err != nil {
		return err
	}
	if from == nil || *to == "" || flags.NArg() == 0 {
		return fmt.Errorf("rotate takes -from and -to, and then at least one file; %w", errUsage)
	}

	certificate, err := load(*to, eyamlkeys.ParseCertificate)
	if err != nil {
		return err
	}

	o := eyamlkeys.RotateOptions{To: certificate}
	for _, path := range from {
		key, err := load(path, eyamlkeys.ParseKey)
		if err != nil {
			return err
		}
		o.From = append(o.From, key)
	}

	level := slog.LevelInfo
	if *verbose {
		level = slog.LevelDebug
	}

	log := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: level}))
	log.Debug("rotating", "from", o.From, "to", o.To)
	files, err := rotateInMemory(ctx, flags.Args(), o, log)
	if err != nil {
		return fmt.Errorf("no file was changed:\n%w", err)
	}

	for _, f := range files {
		verb := "rotated"
		if *dryRun {
			verb = "to rotate"
		} else if len(f.report.Changed) > 0 {
			if err := f.replace(); err != nil {
				return fmt.Errorf("%s: %w\nit and the files after it are unchanged; to finish, run again with the new key as a further -from", f.name, err)
			}
		}

		fmt.Fprintf(stdout, "%s: %d %s, %d up to date, %d skipped\n", f.name, len(f.report.Changed), verb, len(f.report.Kept), len(f.report.Skipped))
		for _, token := range f.report.Skipped {
			fmt.Fprintf(stdout, "%s:%d: skipped: %v\n", f.name, token.Line, token.Err)
		}
	}

	return nil
}

// rotateInMemory goes on past a failure, so that one run shows them all.
func rotateInMemory(ctx context.Context, names []string, o eyamlkeys.RotateOptions, log *slog.Logger) (files []file, failures error) {
	var current atomic.Int64
	defer every(time.Second, func() {
		i := current.Load()
		log.Info("at work", "file", names[i], "done", i, "of", len(names))
	})()

	for i, name := range names {
		current.Store(int64(i))
		start := time.Now()
		f, err := read(name)
		if err == nil {
			if slices.ContainsFunc(files, func(other file) bool { return other.path == f.path }) {
				continue
			}
			f.after, f.report, err = eyamlkeys.Rotate(ctx, f.before, o)
		}

		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", name, err))
		}

		log.Debug("read", "file", name, "bytes", len(f.before), "took", time.Since(start))
		for _, token := range f.report.Changed {
			log.Debug("encrypted again", "file", name, "line", token.Line, "name", token.Name, "was", token.Cipher)
		}

		files = append(files, f)
	}

	return files, failures
}

// every calls f at each interval, until stop is called.
func every(interval time.Duration, f func()) (stop func()) {
	ticker := time.NewTicker(interval)
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-ticker.C:
				f()
			case <-done:
				return
			}
		}
	}()

	return func() { done <- struct{}{} }
}

func read(name string) (f file, err error) {
	f.name = name
	// Renaming over a link would leave its target under the old key.
	f.path, err = filepath.EvalSymlinks(name)
	if err != nil {
		return f, err
	}

	f.path, err = filepath.Abs(f.path)
	if err != nil {
		return f, err
	}

	f.before, err = os.ReadFile(f.path)
	return f, err
}

func (f file) replace() error {
	info, err := os.Stat(f.path)
	if err != nil {
		return err
	}

	temp, err := os.CreateTemp(filepath.Dir(f.path), ".eyaml-rotate-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())

	_, err = temp.Write(f.after)
	if err := errors.Join(err, keepOwner(temp, info), temp.Chmod(info.Mode()), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if now, err := os.ReadFile(f.path); err != nil || !bytes.Equal(now, f.before) {
		return errors.Join(errors.New("it was changed during the rotation"), err)
	}

	return os.Rename(temp.Name(), f.path)
}
