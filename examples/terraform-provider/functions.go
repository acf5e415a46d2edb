package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/machineconfig"
)

type eyamlCertificate struct{}

func (eyamlCertificate) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "eyaml_certificate"
}

func (eyamlCertificate) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Summary:    "Derives hiera-eyaml's public_key.pkcs7.pem from its private key.",
		Parameters: []function.Parameter{function.StringParameter{Name: "private_key"}},
		Return:     function.StringReturn{},
	}
}

func (eyamlCertificate) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var pem string
	if resp.Error = req.Arguments.Get(ctx, &pem); resp.Error != nil {
		return
	}
	key, err := eyamlkeys.ParseKey([]byte(pem))
	if err != nil {
		resp.Error = function.NewArgumentFuncError(0, err.Error())
		return
	}
	resp.Error = resp.Result.Set(ctx, string(key.Certificate().PEM()))
}

type sshMachineConfig struct{}

func (sshMachineConfig) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "ssh_machineconfig"
}

func (sshMachineConfig) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Summary: "Returns the YAML of the MachineConfig that gives a pool's nodes these SSH keys.",
		Parameters: []function.Parameter{
			function.StringParameter{Name: "role"},
			function.ListParameter{Name: "keys", ElementType: types.StringType},
		},
		Return: function.StringReturn{},
	}
}

func (sshMachineConfig) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var role string
	var list []types.String // decoding a null into a string would be reported as a bug of ours
	if resp.Error = req.Arguments.Get(ctx, &role, &list); resp.Error != nil {
		return
	}
	keys := make([]string, len(list))
	for i, key := range list {
		if key.IsNull() {
			resp.Error = function.NewArgumentFuncError(1, fmt.Sprintf("keys[%d] is null", i))
			return
		}
		keys[i] = key.ValueString()
	}
	config, err := machineconfig.SSHKeys(machineconfig.Role(role), keys...)
	if err != nil {
		argument := int64(1)
		// The role makes the name and the label, and the keys all the rest.
		if invalid, ok := errors.AsType[*machineconfig.ValidationError](err); ok && strings.HasPrefix(invalid.Problems[0].Field, "metadata.") {
			argument = 0
		}
		resp.Error = function.NewArgumentFuncError(argument, err.Error())
		return
	}
	manifest, err := config.YAML()
	if err != nil {
		resp.Error = function.NewFuncError(err.Error())
		return
	}
	resp.Error = resp.Result.Set(ctx, string(manifest))
}
