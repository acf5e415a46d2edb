// Package operator is a model of OpenShift's Machine Config Operator and of its
// daemon on the nodes, for the releases from 4.1 on.
//
// [Validate] checks one config. [Merge] renders a pool from its configs, and
// [Preview] says what a change does to the pool. [Pending] compares a pool with
// what the real operator has rendered.
package operator

import (
	"fmt"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// Options describes the cluster that configs are checked for.
type Options struct {
	Release Release
	// AtInstall admits what only the installer can set up.
	AtInstall bool
	// OnNodes holds the paths that look read-only, and that the nodes have all the
	// same. See [ReadOnlyPaths].
	OnNodes map[string]bool
	// FromGo says that the config was written in Go, which changes some advice.
	FromGo bool
}

// Validate returns the problems of one manifest.
func Validate(m *tree.Node, o Options) problem.List {
	c := newChecker(manifest.Name(m), o)
	c.checkManifest(m)
	return c.problems
}

// A checker gathers the problems of one config.
type checker struct {
	Options
	config string
	// inPool puts off, until after the merge, what another config could still set right.
	inPool bool
	// refusedFields holds the fields that Ignition refuses, which need no second problem.
	refusedFields map[string]bool
	unpackBudget  int64
	problems      problem.List
}

func newChecker(name string, o Options) *checker {
	if name != "" {
		name = schema.SafeName(name)
	}
	return &checker{Options: o, config: name, refusedFields: map[string]bool{}, unpackBudget: ignition.MaxUnpacked}
}

func (c *checker) add(p problem.Problem) {
	if p.Severity == problem.InstallOnly && (c.AtInstall || c.inPool) {
		return
	}

	p.Config = c.config
	c.problems.Add(p)
}

// refuse reports what stops the API server, the operator or the nodes.
func (c *checker) refuse(at *tree.Node, field, format string, args ...any) {
	c.refuseAs(problem.Invalid, at, field, fmt.Sprintf(format, args...))
}

func (c *checker) refuseAs(code problem.Code, at *tree.Node, field, message string) {
	c.add(problem.Problem{Severity: problem.Refused, Code: code, Line: at.Line(), Field: field, Message: message})
}

// warn reports what rolls out, and does not do what was meant.
func (c *checker) warn(at *tree.Node, field, format string, args ...any) {
	c.add(problem.Problem{Severity: problem.Suspect, Line: at.Line(), Field: field, Message: fmt.Sprintf(format, args...)})
}

// installOnly reports what a running cluster refuses.
func (c *checker) installOnly(at *tree.Node, field, message string) {
	c.add(problem.Problem{Severity: problem.InstallOnly, Line: at.Line(), Field: field, Message: message})
}

func (c *checker) needsRelease(first Release, at *tree.Node, field string) {
	if c.Release < first {
		c.refuseAs(problem.WrongRelease, at, field, fmt.Sprintf("needs OpenShift %s or later", first))
	}
}

// addFinding takes what the decoder and Ignition's rules find.
func (c *checker) addFinding(f schema.Finding) {
	severity := problem.Suspect
	if f.Refused {
		severity = problem.Refused
		c.refusedFields[f.Field] = true
	}
	c.add(problem.Problem{Severity: severity, Line: f.Line, Field: f.Field, Message: f.Message})
}

func (c *checker) decode(n *tree.Node, shape *schema.Shape, field string) *tree.Node {
	return schema.Decode(n, shape, schema.Latest, field, c.addFinding)
}
