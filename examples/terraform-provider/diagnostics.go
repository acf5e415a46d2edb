package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
)

var root = path.Root

// An attributeError is an error with the attribute to show it on.
type attributeError struct {
	path path.Path
	error
}

func (e attributeError) Unwrap() error { return e.error }

// at puts err, which may be nil, on an attribute.
func at(p path.Path, err error) error {
	if err == nil {
		return nil
	}
	return attributeError{p, err}
}

// report adds err, which may be nil, to diags. The library's errors name the
// remedy and hold no secret.
func report(diags *diag.Diagnostics, summary string, err error) {
	if e, ok := errors.AsType[attributeError](err); ok {
		diags.AddAttributeError(e.path, summary, explain(err))
	} else if err != nil {
		diags.AddError(summary, explain(err))
	}
}

// attributeNames turns the Go names in the library's advice into those that a user can set.
var attributeNames = strings.NewReplacer(
	"Config.SudoPassword", "the provider's sudo_password",
	"Config.User", "ssh_user",
	"Config.SSH", "git_private_key",
	"Options.Sudo", "sudo = true",
	"Options.InPlace", "in_place = true in latchkey_host_files",
	"Options.Owner", "owner",
	"Options.ProjectID", "openstack_project_id",
	"Options.Release", "kubernetes_openshift_release",
)

// libraryOnlyAdvice matches advice to set a field that no attribute stands for.
var libraryOnlyAdvice = regexp.MustCompile(`(, or|;| or)[^;,\n]*\b\w*(Config|Options|Change|Command)\.[A-Z]\w+[^;\n]*`)

func explain(err error) string {
	return libraryOnlyAdvice.ReplaceAllString(attributeNames.Replace(err.Error()), "")
}

// decode reads attributes into a model. Null attributes give the zero model.
func decode[M any](ctx context.Context, attributes tfsdk.State, diags *diag.Diagnostics) M {
	var m M
	if !attributes.Raw.IsNull() {
		diags.Append(attributes.Get(ctx, &m)...)
	}

	return m
}

// asError turns the framework's diagnostics into one error, or nil.
func asError(diags diag.Diagnostics) (err error) {
	for _, d := range diags.Errors() {
		err = errors.Join(err, errors.New(d.Detail()))
	}
	return err
}

// failed adds more to diags, and says whether to stop.
func failed(diags *diag.Diagnostics, more diag.Diagnostics) bool {
	diags.Append(more...)
	return diags.HasError()
}

func unset(attribute string) error {
	return fmt.Errorf("this resource needs %s in its provider block", attribute)
}

// A check validates a string as soon as it is known.
type check func(string) error

func (check) Description(context.Context) string               { return "must be valid" }
func (c check) MarkdownDescription(ctx context.Context) string { return c.Description(ctx) }

func (c check) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if !req.ConfigValue.IsNull() && !req.ConfigValue.IsUnknown() {
		report(&resp.Diagnostics, "Invalid value", at(req.Path, c(req.ConfigValue.ValueString())))
	}
}

// onElement checks an attribute of a map's element, and reports on the element:
// tofu can point at nothing deeper.
type onElement struct{ check }

func (o onElement) ValidateString(ctx context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	req.Path = req.Path.ParentPath()
	o.check.ValidateString(ctx, req, resp)
}

// parses is the check that a parser makes.
func parses[T any](parse func(string) (T, error)) check {
	return func(s string) error {
		_, err := parse(s)
		return err
	}
}
