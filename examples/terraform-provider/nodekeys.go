package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/machineconfig"
)

type keysModel struct {
	rolloutModel
	Role types.String `tfsdk:"role"`
	Name types.String `tfsdk:"name"`
	Keys []string     `tfsdk:"keys"`
}

func newNodeKeys() resource.Resource {
	isKey := check(func(key string) error {
		_, err := machineconfig.SSHKeys(machineconfig.Worker, key)
		return err
	})
	return &clusterConfig[keysModel]{base: base{name: "node_keys"}, subject: "keys", schema: schema.Schema{
		Description: "The SSH keys of user core in one MachineConfig on a running cluster. Other configs' keys, and the rest of an imported config, are left alone.",
		Attributes: map[string]schema.Attribute{
			"role": schema.StringAttribute{Required: true, Description: `The pool: "worker", "master" or a custom pool's name.`},
			"name": schema.StringAttribute{Optional: true, Description: "The MachineConfig's name. The default is `99-ROLE-latchkey-ssh`, beside the installer's `99-ROLE-ssh`."},
			"keys": schema.SetAttribute{
				Description: "Public keys, or whole authorized_keys files.",
				Required:    true, ElementType: types.StringType,
				Validators: []validator.Set{setvalidator.NoNullValues(), setvalidator.SizeAtLeast(1), setvalidator.ValueStringsAre(isKey)},
			},
		},
	}}
}

func (m keysModel) name() (string, error) {
	return cmp.Or(m.Name.ValueString(), "99-"+m.Role.ValueString()+"-latchkey-ssh"), nil
}

func (m keysModel) wanted(live *machineconfig.MachineConfig) (*machineconfig.MachineConfig, error) {
	role := machineconfig.Role(m.Role.ValueString())
	if live != nil && live.Role() == role {
		_, err := live.ReplaceKeys(m.Keys...)
		return live, err
	}

	name, _ := m.name()
	if rest, err := m.remainder(live); err != nil || rest != nil {
		return nil, cmp.Or(err, fmt.Errorf("%s is for role %s, and holds more than keys; choose another name", name, live.Role()))
	}

	return machineconfig.Builder{Name: name, Role: role, Keys: m.Keys}.Build()
}

func (keysModel) remainder(live *machineconfig.MachineConfig) (*machineconfig.MachineConfig, error) {
	if live == nil {
		return nil, nil
	}

	content, err := differences(live)
	if err != nil || !slices.ContainsFunc(content, func(c machineconfig.Change) bool { return c.Subject != "key" }) {
		return nil, err
	}
	if keys := coreKeys(live); len(keys) > 0 {
		_, err = live.RemoveKeys(keys...)
	}

	return live, err
}

// coreKeys returns the config's sorted key lines for user core.
func coreKeys(config *machineconfig.MachineConfig) []string {
	lines := []string{}
	for _, key := range config.Keys() {
		if key.User == "core" && key.Path == "" {
			lines = append(lines, cmp.Or(key.Text, "(a line that may be secret)"))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(lines)))
}

func (m keysModel) refreshed(live *machineconfig.MachineConfig) (configModel, error) {
	m.Role = types.StringValue(string(live.Role()))
	if name, _ := m.name(); name != live.Name() {
		m.Name = types.StringValue(live.Name())
	}
	// The user's text stays while it gives the same lines.
	if held, err := machineconfig.SSHKeys(machineconfig.Worker, m.Keys...); err != nil || !slices.Equal(coreKeys(held), coreKeys(live)) {
		m.Keys = append([]string{}, coreKeys(live)...)
	}

	return m, nil
}
