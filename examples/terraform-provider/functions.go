package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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
		Summary: "Derives hiera-eyaml's public_key.pkcs7.pem from its private key.",
		Description: "Older versions of eyaml open a value only if the certificate has the issuer and serial that the value names. " +
			"If you have encrypted values already, pass the contents of their files, and the certificate gets that identity.",
		Parameters:        []function.Parameter{function.StringParameter{Name: "private_key"}},
		VariadicParameter: function.StringParameter{Name: "hieradata"},
		Return:            function.StringReturn{},
	}
}

func (eyamlCertificate) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var pem string
	var hieradata []string
	resp.Error = req.Arguments.Get(ctx, &pem, &hieradata)
	if resp.Error != nil {
		return
	}

	key, err := eyamlkeys.ParseKey([]byte(pem))
	if err != nil {
		resp.Error = function.NewArgumentFuncError(0, err.Error())
		return
	}

	certificate, err := certificateFor(key, hieradata)
	if err != nil {
		resp.Error = function.NewArgumentFuncError(1, err.Error())
		return
	}

	resp.Error = resp.Result.Set(ctx, string(certificate.PEM()))
}

// certificateFor returns a certificate under which Puppet opens every value in the files.
func certificateFor(key *eyamlkeys.Key, hieradata []string) (*eyamlkeys.Certificate, error) {
	var certificate *eyamlkeys.Certificate
	for i, file := range hieradata {
		tokens, err := eyamlkeys.Tokens([]byte(file))
		if err != nil {
			return nil, fmt.Errorf("file %d: %w", i+1, err)
		}

		for _, token := range tokens {
			if token.Place != eyamlkeys.InValue || token.Value == "" {
				continue
			}

			own, err := key.CertificateFor(token.Value)
			if err != nil {
				return nil, fmt.Errorf("file %d, line %d: %w", i+1, token.Line, err)
			}

			certificate = cmp.Or(certificate, own)
			if !slices.Contains(token.Identities, certificate.Identity()) {
				return nil, fmt.Errorf("file %d, line %d names %v, and an earlier value %v; no one certificate fits both, so rotate them first", i+1, token.Line, own.Identity(), certificate.Identity())
			}
		}
	}

	return cmp.Or(certificate, key.Certificate()), nil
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
	resp.Error = req.Arguments.Get(ctx, &role, &list)
	if resp.Error != nil {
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
