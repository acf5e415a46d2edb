package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/netip"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/sshx"
)

// options are the command's flags.
type options struct {
	dryRun bool
	// replace is consent to undo what another writer has committed.
	replace bool
	out     io.Writer
	log     *slog.Logger // nil without -v
}

// A job is one run of the bootstrap. It plans every step before it writes anything.
type job struct {
	config
	options

	// What the config's files hold.
	ssh           sshx.Config
	hosts         []*host
	adminNetworks []netip.Prefix
	eyamlKey      *eyamlkeys.Key
	secret        []byte
	nodeKeys      *machineconfig.MachineConfig

	// What the plan has found.
	firewall    firewall
	remote      *gitclone.Remote
	planned     gitclone.Snapshot // the files in Git that the plan is based on
	certificate *eyamlkeys.Certificate
	files       map[string][]byte // to commit or print, by path

	changed bool
}

// A step is one part of the plan or of the work. It returns a line to print.
type step struct {
	name   string
	wanted bool
	do     func(context.Context) (string, error)
}

func (j *job) run(ctx context.Context) error {
	j.ssh.Logger = j.log
	defer j.close()

	// These only read. The hosts come last, as one may keep us waiting.
	err := j.runSteps(ctx, []step{
		{"cloud", j.SecurityGroup != nil, j.inspectCloud},
		{"git", j.Git != nil, j.readRepository},
		{"secrets", j.Eyaml != nil, j.checkKey},
		{"login", j.hosts != nil, j.logIn},
		{"plan", true, j.showPlan},
	})
	if err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}

	if j.dryRun {
		fmt.Fprintln(j.out, "Dry run: nothing was changed.")
		return nil
	}

	// The one step that can lock someone out comes last.
	err = j.runSteps(ctx, []step{
		{"firewall", j.SecurityGroup != nil, j.openFirewall},
		{"login", j.hasUnreachedHosts(), j.logIn},
		{"secrets", j.Eyaml != nil, j.handOverSecrets},
		{"manifest", j.MachineConfig != nil, j.describeManifest},
		{"git", j.Git != nil, j.publish},
		{"networks", j.firewall.oldRules != nil, j.removeOldNetworks},
	})
	if err != nil || j.Git != nil {
		return err
	}

	for _, path := range j.paths() {
		fmt.Fprintf(j.out, "---\n%s", j.files[path])
	}

	return nil
}

func (j *job) runSteps(ctx context.Context, steps []step) error {
	for _, s := range steps {
		if !s.wanted {
			continue
		}

		summary, err := s.do(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}

		j.say(s.name, summary)
	}

	return nil
}

func (j *job) close() {
	for _, h := range j.hosts {
		if h.client != nil {
			h.client.Close()
		}
	}
	if j.remote != nil {
		j.remote.Close()
	}
}

func (j *job) say(step, text string) {
	if text != "" {
		fmt.Fprintf(j.out, "%-9s %s\n", step, text)
	}
}

// did picks the words for a step's result, and remembers a change.
func (j *job) did(changed bool, yes, no string) string {
	if changed {
		j.changed = true
		return yes
	}

	return no
}
