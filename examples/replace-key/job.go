package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/sshx"
)

// A job is one run over all places.
type job struct {
	options
	login func(ctx context.Context, host string) (sshx.Config, error)

	mu       sync.Mutex
	progress io.Writer
}

// A place is a host, the repository or the cluster.
type place struct {
	name string
	// plan writes nothing, and returns a line for each change.
	plan func(context.Context) ([]string, error)
	// apply returns what it proved, also with an error.
	apply func(context.Context) ([]string, error)

	lines []string
	err   error
}

func (j *job) run(ctx context.Context, out io.Writer) error {
	var hosts, others []*place
	for _, host := range j.hosts {
		if !slices.ContainsFunc(hosts, func(p *place) bool { return p.name == host }) {
			hosts = append(hosts, j.hostPlace(host))
		}
	}

	// The repository comes before the cluster, or a GitOps controller would bring the key back.
	if j.repository != "" {
		others = append(others, j.repositoryPlace())
	}
	if j.cluster != "" {
		others = append(others, j.clusterPlace())
	}
	places := slices.Concat(hosts, others)

	j.forEach(places, j.parallel, "planned", func(p *place) { p.lines, p.err = p.plan(ctx) })
	printPlan(out, places)
	if !j.apply {
		fmt.Fprintln(out, "Nothing was changed. Add -apply to carry this out.")
		return failures(places, "cannot be done as things stand")
	}

	// A place whose plan failed is tried all the same: each refuses what is unsafe by itself,
	// and one unreadable file is no reason to leave the key in the others.
	apply := func(p *place) { p.lines, p.err = p.apply(ctx) }
	j.forEach(hosts, j.parallel, "done", apply)
	j.forEach(others, 1, "done", apply)

	if err := printTable(out, places); err != nil {
		return err
	}

	return failures(places, "not done")
}

// forEach works on places in order, up to limit at once, and reports each as it ends.
func (j *job) forEach(places []*place, limit int, success string, work func(*place)) {
	var group errgroup.Group
	group.SetLimit(limit)

	finished := 0
	for _, p := range places {
		group.Go(func() error {
			work(p)

			state := success
			if p.err != nil {
				state = "failed"
			}

			j.mu.Lock()
			defer j.mu.Unlock()
			finished++
			fmt.Fprintf(j.progress, "[%d/%d] %s: %s\n", finished, len(places), p.name, state)

			return nil
		})
	}

	_ = group.Wait() // each place keeps its own error
}

func printPlan(out io.Writer, places []*place) {
	for _, p := range places {
		fmt.Fprintln(out, p.name)
		if p.err == nil && len(p.lines) == 0 {
			fmt.Fprintln(out, "  no changes")
		}
		for _, line := range p.details() {
			fmt.Fprintln(out, " ", line)
		}
	}

	fmt.Fprintln(out)
}

func printTable(out io.Writer, places []*place) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PLACE\tRESULT\tPROOF")

	for _, p := range places {
		result := "done"
		if p.err != nil {
			result = "NOT DONE"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", p.name, result, strings.Join(p.details(), "\n\t\t"))
	}

	return table.Flush()
}

func (p *place) details() []string {
	if p.err == nil {
		return p.lines
	}

	return slices.Concat(p.lines, strings.Split("error: "+p.err.Error(), "\n"))
}

func failures(places []*place, state string) error {
	var names []string
	for _, p := range places {
		if p.err != nil {
			names = append(names, p.name)
		}
	}
	if names == nil {
		return nil
	}

	return fmt.Errorf("%d of %d places %s: %s", len(names), len(places), state, strings.Join(names, ", "))
}
