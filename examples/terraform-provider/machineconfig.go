package main

import (
	"cmp"
	"errors"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/machineconfig"
)

// A manifestModel holds what was applied, and not what was found: someone may have put a secret there.
type manifestModel struct {
	rolloutModel
	Manifest types.String `tfsdk:"manifest"`
	Drifted  types.Bool   `tfsdk:"drifted"`
}

func newMachineConfig() resource.Resource {
	return &clusterConfig[manifestModel]{base: base{name: "machine_config"}, subject: "manifest", schema: schema.Schema{
		Description: "A whole MachineConfig on a running cluster.",
		Attributes: map[string]schema.Attribute{
			"manifest": schema.StringAttribute{
				Description: "One MachineConfig, as YAML or JSON. It is in the state, with the contents of its files.",
				Required:    true, Validators: []validator.String{parses(parseManifest)},
			},
			"drifted": schema.BoolAttribute{
				Computed: true, Default: booldefault.StaticBool(false), Description: "True if the config was changed outside, until an apply repairs it.",
			},
		},
	}}
}

func parseManifest(manifest string) (*machineconfig.MachineConfig, error) {
	configs, err := machineconfig.Parse([]byte(manifest))
	if err != nil {
		return nil, err
	}
	if len(configs) != 1 || configs[0].Name() == "" {
		return nil, errors.New("the manifest must hold exactly one MachineConfig, with a name; use for_each for several")
	}

	configs[0].DropServerMetadata()
	return configs[0], nil
}

func (m manifestModel) name() (string, error) {
	config, err := m.wanted(nil)
	if err != nil {
		return "", err
	}
	return config.Name(), nil
}

func (m manifestModel) wanted(*machineconfig.MachineConfig) (*machineconfig.MachineConfig, error) {
	return parseManifest(m.Manifest.ValueString())
}

func (manifestModel) remainder(*machineconfig.MachineConfig) (*machineconfig.MachineConfig, error) {
	return nil, nil
}

func (m manifestModel) refreshed(live *machineconfig.MachineConfig) (configModel, error) {
	if m.Manifest.IsNull() { // an import
		live.DropServerMetadata()
		manifest, err := live.YAML()
		m.Manifest = types.StringValue(string(manifest))
		m.Drifted = types.BoolValue(false)
		return m, err
	}

	config, err := m.wanted(live)
	if err != nil {
		return nil, err
	}

	// Others' labels are no drift. They are dropped only if there is another reason to write.
	labels := live.Labels()
	maps.DeleteFunc(labels, func(name, _ string) bool { _, ours := config.Labels()[name]; return !ours })
	changes, err := differences(live, config)
	m.Drifted = types.BoolValue(len(changes) > 0 || !maps.Equal(labels, config.Labels()))
	return m, err
}

// differences is what nodes would see if after took the place of before.
func differences(before *machineconfig.MachineConfig, after ...*machineconfig.MachineConfig) ([]machineconfig.Change, error) {
	report, err := machineconfig.Preview([]*machineconfig.MachineConfig{before}, after, cmp.Or(before.Role(), machineconfig.Worker), machineconfig.Options{})
	return report.Changes, err
}
