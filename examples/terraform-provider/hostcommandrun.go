package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/transfer"
)

const (
	outputBytes  = 16 << 10
	errorBytes   = 4 << 10
	cleanupLimit = time.Minute
)

// run uploads the files, runs the command, removes the files, and returns the masked output.
func (r *hostCommand) run(ctx context.Context, m *commandModel, entries map[string]hostFile, files remoteFiles, diags *diag.Diagnostics) (string, error) {
	setupCtx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	h, err := r.logIn(setupCtx, &m.hostLogin, m.WaitForBoot.ValueBool())
	if err != nil {
		return "", err
	}
	defer h.release()

	if len(files) > 0 {
		// Another command on this host may use the same paths.
		defer r.claims.lock("commands on " + m.Address.ValueString() + fmt.Sprint(files.paths()))()

		uploads, err := h.upload(ctx, r.timeout, files, m.Overwrite.ValueBool())
		defer r.cleanUp(ctx, h, m.hostLogin, uploads, diags)
		if err != nil {
			return "", err
		}
	}

	limit := r.timeout
	if !m.Timeout.IsNull() {
		limit, _ = parseDuration(m.Timeout.ValueString()) // the schema has checked it
	}

	commandCtx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	var stdout, stderr tail
	command := m.command()
	command.Stdout = &stdout
	command.Stderr = &stderr
	err = h.Run(commandCtx, command)

	secrets := newMask(append(m.writeOnlyValues(entries), r.ssh.sudoPassword))
	words := newMask(slices.Concat(stringsOf(m.Environment), []string{m.Input.ValueString()})).withWords(m.Command.ValueString())
	if err == nil {
		return lastBytes(words.applyToTrace(secrets.apply(stdout.String())), outputBytes), nil
	}

	// The error names no attribute, since Terraform would print the command's line with it.
	hide := func(text string) string { return words.apply(secrets.apply(text)) }
	message := describeFailure(err, limit, hide)
	for _, stream := range []struct{ name, text string }{{"stdout", stdout.String()}, {"stderr", stderr.String()}} {
		if strings.TrimSpace(stream.text) != "" {
			message += fmt.Sprintf("\n\nThe end of %s:\n%s", stream.name, printable(lastBytes(hide(stream.text), errorBytes)))
		}
	}

	return "", errors.New(message)
}

func (m commandModel) command() sshx.Command {
	command := sshx.Command{
		Line:  m.Command.ValueString(),
		Sudo:  m.Sudo.ValueBool(),
		Stdin: strings.NewReader(cmp.Or(m.Input.ValueString(), m.InputWO.ValueString())),
	}

	variables := stringMap(m.Environment)
	maps.Copy(variables, stringMap(m.EnvironmentWO))
	if len(variables) > 0 {
		command = command.WithEnv(variables)
	}

	return command
}

func (m commandModel) writeOnlyValues(entries map[string]hostFile) []string {
	values := append(stringsOf(m.EnvironmentWO), m.InputWO.ValueString())
	for _, entry := range entries {
		if entry.secret() {
			values = append(values, string(entry.content()))
		}
	}

	return values
}

func describeFailure(err error, limit time.Duration, hide func(string) string) string {
	exit, exited := errors.AsType[*sshx.ExitError](err)

	switch {
	case errors.Is(err, sshx.ErrSudoPassword):
		return "sudo wants a password, and the provider's sudo_password is missing or wrong."
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("The command did not end within %v; raise timeout if it needs longer. %s", limit, hide(err.Error()))
	case exited && exit.Signal != "":
		return fmt.Sprintf("The command on %s was ended by signal %s.", exit.Addr, exit.Signal)
	case exited:
		return fmt.Sprintf("The command on %s exited with status %d.", exit.Addr, exit.Status)
	}

	return hide(explain(err))
}

// uploads is what a command has put on its host.
type uploads struct {
	files   []string
	folders []string // the deepest first
}

func (h *host) upload(ctx context.Context, limit time.Duration, files remoteFiles, overwrite bool) (uploads, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	e := &edit[remoteFile]{held: remoteFiles{}, want: files, overwrite: overwrite}
	found, err := h.inspect(ctx, e, false)
	if err != nil {
		return uploads{}, err
	}
	if err := e.decide(found); err != nil {
		return uploads{}, err
	}

	folders := parentFolders(files.paths())
	existing, err := transfer.Stat(ctx, h.Client, folders, transfer.Options{})
	if err != nil {
		return uploads{}, blameHost(err)
	}

	folders = slices.DeleteFunc(folders, func(folder string) bool {
		_, exists := existing[folder]
		return exists
	})

	err = h.carryOut(ctx, e, transfer.Options{})

	return uploads{files: remoteFiles(e.held).paths(), folders: folders}, err
}

func parentFolders(paths []string) []string {
	var folders []string
	for _, p := range paths {
		for folder := path.Dir(p); folder != "/" && folder != "."; folder = path.Dir(folder) {
			folders = append(folders, folder)
		}
	}

	slices.Sort(folders)
	slices.Reverse(folders)

	return slices.Compact(folders)
}

// cleanUp runs after Ctrl-C too, and logs in again if the command has ended the connection.
func (r *hostCommand) cleanUp(ctx context.Context, h *host, login hostLogin, made uploads, diags *diag.Diagnostics) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupLimit)
	defer cancel()

	_, err := transfer.Remove(ctx, h.Client, made.files, transfer.Options{})
	if errors.Is(err, sshx.ErrConnectionLost) {
		h, err = r.logIn(ctx, &login, true)
		if err == nil {
			defer h.release()
			_, err = transfer.Remove(ctx, h.Client, made.files, transfer.Options{})
		}
	}

	if err != nil {
		diags.AddWarning("Files may remain on the host", fmt.Sprintf("%q were not all removed: %s", made.files, explain(err)))
		return
	}

	if len(made.folders) > 0 {
		// It fails for a folder in which the command has left something, and that one should stay.
		_ = h.Run(ctx, sshx.Command{Line: sshx.Quote(append([]string{"rmdir", "--"}, made.folders...)...)})
	}
}
