package cluster

import (
	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/operator"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// This package works on the types of the internal packages, and returns those of machineconfig.

func manifestOf(m *machineconfig.MachineConfig) *tree.Node { return (*manifest.Handle)(m).Root() }

func publicConfig(m *tree.Node) *machineconfig.MachineConfig {
	return (*machineconfig.MachineConfig)(manifest.NewHandle(m))
}

func publicConfigs(configs manifest.Set) []*machineconfig.MachineConfig {
	var out []*machineconfig.MachineConfig
	for _, m := range configs {
		out = append(out, publicConfig(m))
	}
	return out
}

func publicProblems(problems problem.List) []machineconfig.Problem {
	var out []machineconfig.Problem
	for _, p := range problems {
		severity := machineconfig.Severity(p.Severity)
		out = append(out, machineconfig.Problem{Config: p.Config, Field: p.Field, Line: p.Line, Severity: severity, Message: p.Message})
	}
	return out
}

// validationError is nil if there are no problems.
func validationError(problems problem.List) error {
	if len(problems) == 0 {
		return nil
	}

	err := &machineconfig.ValidationError{Problems: publicProblems(problems)}
	if problems.Has(problem.TooLarge) {
		return errs.Mark(machineconfig.ErrTooLarge, err)
	}

	return err
}

func parseError(e *tree.Error) error {
	err := &machineconfig.ParseError{Line: e.Line, Message: e.Message}
	if e.TooLarge {
		return errs.Mark(machineconfig.ErrTooLarge, err)
	}
	return err
}

func publicReport(pool string, preview operator.Report, facts operator.PoolFacts) machineconfig.Report {
	report := machineconfig.Report{
		Role:          machineconfig.Role(pool),
		Refusals:      publicProblems(preview.Refusals),
		Warnings:      publicProblems(preview.Warnings),
		Reboot:        preview.Disruption == operator.Reboot || preview.Disruption == operator.MayReboot,
		ClusterPolicy: facts.Policy != nil || facts.RebootsAlways,
		Lockout:       preview.Lockout,
	}
	if preview.Disruption == operator.MayReboot {
		report.RebootUnknown = facts.Unknown
	}

	for _, c := range preview.Changes {
		report.Changes = append(report.Changes, machineconfig.Change{
			Action:     machineconfig.Action(c.Action),
			Subject:    string(c.Subject),
			Name:       c.Name,
			Detail:     c.Detail,
			Disruption: machineconfig.Disruption(c.Disruption),
		})
	}

	return report
}
