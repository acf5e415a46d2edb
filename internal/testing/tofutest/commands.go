package tofutest

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	planFile  = "saved.plan"
	stateFile = "terraform.tfstate"
)

// A Result is what one command reported.
type Result struct {
	// Planned is sorted, and each entry like "update latchkey_git_files.a".
	Planned  []string
	Errors   []Diagnostic
	Warnings []Diagnostic
}

// A Diagnostic is an error or a warning.
type Diagnostic struct {
	Severity, Summary, Detail string
	Snippet                   struct {
		Code  string // the lines that it points at
		Start int    `json:"highlight_start_offset"`
		End   int    `json:"highlight_end_offset"`
	}
}

// marked returns the lines, with « and » around what tofu underlines.
func (d Diagnostic) marked() string {
	s := d.Snippet
	return s.Code[:s.Start] + "«" + s.Code[s.Start:s.End] + "»" + s.Code[s.End:]
}

func (d Diagnostic) String() string { return d.Summary + ": " + d.Detail + "\n" + d.marked() }

// Try runs a tofu command that takes -json, and leaves its errors to the caller.
func (w *Workspace) Try(command string, args ...string) (r Result) {
	w.tb.Helper()
	ctx, cancel := context.WithTimeout(w.tb.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "tofu", append([]string{command, "-json", "-input=false"}, args...)...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.Dir, w.environment(), time.Second
	out, err := cmd.CombinedOutput()
	w.remember(command, out)
	for line := range bytes.Lines(out) {
		var message struct {
			Type       string
			Diagnostic Diagnostic
			Change     struct {
				Action   string
				Resource struct{ Addr string }
			}
		}
		if json.Unmarshal(line, &message) != nil {
			w.tb.Fatalf("tofu %s printed:\n%s", command, out)
		}
		switch d := message.Diagnostic; {
		case message.Type == "planned_change" && message.Change.Action != "read":
			r.Planned = append(r.Planned, message.Change.Action+" "+message.Change.Resource.Addr)
		case d.Severity == "error":
			r.Errors = append(r.Errors, d)
		case d.Severity == "warning" && !strings.Contains(d.Summary, "development overrides"):
			r.Warnings = append(r.Warnings, d)
		}
	}
	if (err != nil) != (r.Errors != nil) {
		w.tb.Fatalf("tofu %s: %v\n%s", command, err, out)
	}
	slices.Sort(r.Planned)
	return r
}

// Raw runs a tofu command that has to succeed, and returns what it printed.
func (w *Workspace) Raw(args ...string) []byte {
	w.tb.Helper()
	cmd := exec.CommandContext(w.tb.Context(), "tofu", args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = w.Dir, w.environment(), &stderr
	out, err := cmd.Output()
	if err != nil {
		w.tb.Fatalf("tofu %v: %v\n%s%s", args, err, out, &stderr)
	}
	return out
}

// Run is Try for a command that has to succeed.
func (w *Workspace) Run(command string, args ...string) Result {
	w.tb.Helper()
	r := w.Try(command, args...)
	if r.Errors != nil {
		w.tb.Fatalf("tofu %s: %v", command, r.Errors)
	}
	return r
}

// Plan saves a plan, which must hold exactly the given changes, as in Result.Planned.
func (w *Workspace) Plan(want ...string) Result {
	w.tb.Helper()
	r := w.Run("plan", "-out="+planFile)
	if !slices.Equal(r.Planned, slices.Sorted(slices.Values(want))) {
		w.tb.Fatalf("tofu plans %q, want %q", r.Planned, want)
	}
	return r
}

// Apply is Plan, then the saved plan's apply, then a second plan that must be empty.
func (w *Workspace) Apply(want ...string) Result {
	w.tb.Helper()
	w.Plan(want...)
	r := w.Run("apply", planFile)
	w.Plan()
	return r
}

// Destroy destroys everything, and checks that the state is left empty.
func (w *Workspace) Destroy(args ...string) Result {
	w.tb.Helper()
	r := w.Run("destroy", append(args, "-auto-approve")...)
	if left := w.state().Resources; len(left) > 0 {
		w.tb.Fatalf("the state still holds %v", left)
	}
	return r
}

// Refuses applies the configuration, which must fail. For each key of want, one
// error has to point at lines that hold the key, and say its value. In a key,
// « stands for where tofu's underlining starts. No other error may occur.
func (w *Workspace) Refuses(want map[string]string) {
	w.tb.Helper()
	got := w.Try("apply", "-auto-approve").Errors
	for where, words := range want {
		if !slices.ContainsFunc(got, func(d Diagnostic) bool {
			return strings.Contains(d.marked(), where) && strings.Contains(d.Detail, words)
		}) {
			w.tb.Errorf("no error at %s says %q", where, words)
		}
	}
	if len(got) != len(want) || w.tb.Failed() {
		w.tb.Fatalf("want %d errors, got %d: %v", len(want), len(got), got)
	}
}

// Output returns an output that is a string.
func (w *Workspace) Output(name string) string {
	w.tb.Helper()
	output, ok := w.state().Outputs[name]
	if !ok {
		w.tb.Fatalf("there is no output %s", name)
	}
	return output.Value
}

type state struct {
	Outputs   map[string]struct{ Value string }
	Resources []struct{ Type, Name string }
}

func (w *Workspace) state() (s state) {
	w.tb.Helper()
	data, err := os.ReadFile(filepath.Join(w.Dir, stateFile))
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if err != nil {
		w.tb.Fatalf("reading the state: %v", err)
	}
	return s
}
