package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/transfer"
)

type hostModel struct {
	fileSetModel
	Address     string     `tfsdk:"address"`
	Sudo        types.Bool `tfsdk:"sudo"`
	WaitForBoot types.Bool `tfsdk:"wait_for_boot"`
}

type hostFile struct {
	Content string       `tfsdk:"content"`
	Mode    types.String `tfsdk:"mode"`
}

var replaces = []planmodifier.String{stringplanmodifier.RequiresReplace()}

func newHostFiles() resource.Resource {
	return &fileSet[hostFile]{base: base{name: "host_files"}, open: openHost, schema: schema.Schema{
		Description: "Files on a host, written over SSH through the provider's bastion.",
		Attributes: map[string]schema.Attribute{
			"address":       schema.StringAttribute{Required: true, PlanModifiers: replaces, Description: "host or host:port, as the bastion sees it."},
			"sudo":          schema.BoolAttribute{Optional: true, Description: "Works as root."},
			"wait_for_boot": schema.BoolAttribute{Optional: true, Description: "Retries the first login until the provider's timeout."},
			"files": schema.MapNestedAttribute{
				Description: "The files, by absolute path.",
				Required:    true, Validators: []validator.Map{mapvalidator.NoNullValues(), mapvalidator.KeysAre(check(plainPath))},
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"content": schema.StringAttribute{Required: true},
					"mode":    schema.StringAttribute{Optional: true, Validators: []validator.String{onElement{parses(parseMode)}}, Description: `The default is "0600".`},
				}},
			},
		},
	}}
}

// plainPath refuses paths that could name one file twice, or another file once
// the provider's user changes.
func plainPath(p string) error {
	if !path.IsAbs(p) || path.Clean(p) != p {
		return errors.New(`a path must be absolute, without "..", "." or spare slashes`)
	}
	return nil
}

func parseMode(s string) (fs.FileMode, error) {
	mode, err := strconv.ParseUint(s, 8, 9)
	if err != nil || mode == 0 {
		return 0, errors.New(`a mode must be octal, from "0001" to "0777"`)
	}
	return fs.FileMode(mode), nil
}

func (f hostFile) mode() fs.FileMode {
	if f.Mode.IsNull() {
		return 0o600
	}
	mode, _ := parseMode(f.Mode.ValueString()) // the schema has checked it
	return mode
}

type host struct {
	client, bastion *sshx.Client
	options         transfer.Options
}

func openHost(ctx context.Context, s *settings, attributes tfsdk.State, creating bool) (place[hostFile], error) {
	m, err := decode[hostModel](ctx, attributes)
	if err != nil {
		return nil, err
	}
	if s.host.User == "" || s.host.Signers == nil {
		return nil, unset("ssh_user and ssh_private_key")
	}
	dial := sshx.Dial
	if creating && m.WaitForBoot.ValueBool() {
		dial = func(ctx context.Context, addr string, c sshx.Config) (*sshx.Client, error) {
			return sshx.Wait(ctx, addr, c, sshx.WaitOptions{})
		}
	}
	h, config := &host{options: transfer.Options{Sudo: m.Sudo.ValueBool(), SkipUnchanged: true}}, s.host
	if s.bastionAddress != "" {
		if h.bastion, err = dial(ctx, s.bastionAddress, s.bastion); err != nil {
			return nil, at(root("address"), fmt.Errorf("at the provider's bastion_address: %w", err))
		}
		config.DialContext = h.bastion.DialContext
	}
	if h.client, err = dial(ctx, m.Address, config); err != nil {
		h.Close()
		return nil, at(root("address"), err)
	}
	return h, nil
}

func (h *host) Close() (err error) {
	for _, c := range []*sshx.Client{h.client, h.bastion} {
		if c != nil {
			err = errors.Join(err, c.Close())
		}
	}
	return err
}

func (h *host) inspect(ctx context.Context, paths []string, held map[string]hostFile) (map[string]condition, error) {
	found := map[string]condition{}
	for _, p := range paths {
		sum := sha256.New() // the file may have grown to any size
		mode, err := transfer.Read(ctx, h.client, p, sum, h.options)
		switch f, ours := held[p]; {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, atFile(p, err)
		case !ours || [sha256.Size]byte(sum.Sum(nil)) != sha256.Sum256([]byte(f.Content)):
			found[p] = foreign
		case mode != f.mode():
			found[p] = otherMode
		default:
			found[p] = intact
		}
	}
	return found, nil
}

func (h *host) carryOut(ctx context.Context, e *edit[hostFile]) error {
	found, err := h.inspect(ctx, e.paths(), e.held)
	if err == nil {
		err = e.decide(found)
	}
	if err != nil {
		return err
	}
	// Removal comes first: through a linked folder, an old path may name a new file.
	removed, err := transfer.Remove(ctx, h.client, e.remove, h.options)
	for _, p := range slices.Concat(removed.Changed, removed.Unchanged) {
		delete(e.held, p)
	}
	if err != nil {
		return at(root("files"), err)
	}
	var files []transfer.File
	for _, p := range slices.Sorted(maps.Keys(e.want)) {
		files = append(files, transfer.File{Path: p, Mode: e.want[p].mode(), Content: strings.NewReader(e.want[p].Content)})
	}
	written, err := transfer.Upload(ctx, h.client, files, h.options)
	for _, p := range slices.Concat(written.Changed, written.Unchanged) {
		e.held[p] = e.want[p]
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return atFile(failed.Path, err)
	}
	return at(root("address"), err)
}
