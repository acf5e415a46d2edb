package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/gitclone"
)

type gitModel struct {
	Files     types.Map  `tfsdk:"files"`
	Overwrite types.Bool `tfsdk:"overwrite"`
	Drifted   types.Set  `tfsdk:"drifted"`

	URL         types.String `tfsdk:"url"`
	Branch      types.String `tfsdk:"branch"`
	Message     types.String `tfsdk:"message"`
	AuthorName  types.String `tfsdk:"author_name"`
	AuthorEmail types.String `tfsdk:"author_email"`

	BaseBranch types.String `tfsdk:"base_branch"`
	Sign       types.Bool   `tfsdk:"sign"`
	ViaBastion types.Bool   `tfsdk:"via_bastion"`
	Hash       types.String `tfsdk:"commit"`
}

type gitFiles struct{ base }

func newGitFiles() resource.Resource {
	return &gitFiles{base{name: "git_files"}}
}

func (*gitFiles) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	withDefault := func(about, value, pattern, rule string) schema.Attribute {
		return schema.StringAttribute{
			Description: fmt.Sprintf("%s The default is %q.", about, value),
			Optional:    true, Computed: true, Default: stringdefault.StaticString(value),
			Validators: []validator.String{stringvalidator.RegexMatches(regexp.MustCompile(pattern), rule)},
		}
	}

	const ident, identRule = `^[^<>\s][^<>\r\n]*$`, "must be one line without < or >"
	resp.Schema = schema.Schema{
		Description: "Files on a Git branch. Each change is one commit.",
		Attributes: map[string]schema.Attribute{
			"url": schema.StringAttribute{Required: true, PlanModifiers: replaces, Description: "An SSH or HTTP(S) URL."},
			"branch": schema.StringAttribute{
				Description: "One that does not exist is created from base_branch.",
				Required:    true, PlanModifiers: replaces,
				Validators: []validator.String{check(branchName)},
			},
			"base_branch": schema.StringAttribute{
				Description: "Where a missing branch starts. The default is the repository's default branch. " +
					"While this one has the files as wanted, as after a merge, the branch is not made.",
				Optional: true, Validators: []validator.String{check(branchName)},
			},
			"sign":        schema.BoolAttribute{Optional: true, Description: "Signs commits with the provider's git_signing_private_key."},
			"via_bastion": schema.BoolAttribute{Optional: true, Description: "Reaches the server through the provider's bastion."},
			"commit":      schema.StringAttribute{Computed: true, Description: "The hash of a commit that has the files: the one that the last apply made or found."},
			"files": schema.MapAttribute{
				Description: "The contents, by path.",
				Required:    true, ElementType: types.StringType, Validators: []validator.Map{mapvalidator.NoNullValues()},
			},
			"message":      withDefault("The commits' message.", "Update files from Terraform", `\S`, "must not be blank"),
			"author_name":  withDefault("The commits' author.", "Terraform", ident, identRule),
			"author_email": withDefault("The author's address.", "terraform@localhost", ident, identRule),
			"overwrite":    overwriteAttribute,
			"drifted":      driftedPaths,
		},
	}
}

func branchName(s string) error {
	if s == "HEAD" || strings.HasPrefix(s, "refs/") || plumbing.NewBranchReferenceName(s).Validate() != nil {
		return errors.New(`it must be the short name of a branch, such as "main"`)
	}
	return nil
}

type branch struct {
	*gitclone.Remote
	gitModel
	bastion *bastion // nil without one
	sign    func(io.Reader) ([]byte, error)
	tip     plumbing.Hash // as last seen or made
}

func (s *settings) openBranch(ctx context.Context, m gitModel) (*branch, error) {
	b := &branch{gitModel: m}
	config := s.git

	if m.Sign.ValueBool() {
		if s.gitSigner == nil {
			return nil, at(root("sign"), unset("git_signing_private_key or git_private_key"))
		}
		b.sign = gitclone.SignSSH(s.gitSigner)
	}

	var err error
	if m.ViaBastion.ValueBool() {
		b.bastion, err = s.ssh.bastionFor(ctx, connection{}, s.ssh.given, "", false)
		if b.bastion == nil {
			return nil, at(root("via_bastion"), cmp.Or(err, unset("bastion_address")))
		}
		config.SSH.DialContext = b.bastion.dial
		config.HTTP.DialContext = b.bastion.dial
	}

	b.Remote, err = gitclone.Open(m.URL.ValueString(), config)

	return b, at(root("url"), err)
}

// fullName keeps a tag from standing in for a missing branch.
func fullName(branch string) string { return plumbing.NewBranchReferenceName(branch).String() }

func (b *branch) inspect(ctx context.Context, paths []string, held map[string]string) (map[string]condition, error) {
	if len(paths) == 0 {
		return nil, nil // Read would fetch every file
	}

	snapshot, err := b.Read(ctx, fullName(b.Branch.ValueString()), paths...)
	if errors.Is(err, gitclone.ErrRefNotFound) && !b.BaseBranch.IsNull() {
		snapshot, err = b.Read(ctx, fullName(b.BaseBranch.ValueString()), paths...)
	}
	if errors.Is(err, gitclone.ErrRefNotFound) {
		return nil, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // the files that exist have come with it
	}

	b.tip = snapshot.Commit

	return compare(snapshot, held), blameGit(err)
}

// compare adopts nothing: a new branch starts with the default branch's files, which are someone else's.
func compare(snapshot gitclone.Snapshot, held map[string]string) map[string]condition {
	found := map[string]condition{}
	for path, f := range snapshot.Files {
		found[path] = foreign
		if content, ours := held[path]; ours && content == string(f.Content) && f.Mode&fs.ModeSymlink == 0 {
			found[path] = intact
		}
	}

	return found
}

// carryOut decides again whenever another writer got in first, since the files
// that it may replace or remove depend on what the branch holds.
func (b *branch) carryOut(ctx context.Context, e *edit[string]) error {
	if len(e.paths()) == 0 {
		return nil
	}

	var base string
	if !b.BaseBranch.IsNull() && len(e.want) > 0 { // a destroy revives no branch
		base = fullName(b.BaseBranch.ValueString())
	}

	var refusal error
	result, err := b.Edit(ctx, fullName(b.Branch.ValueString()), e.paths(), func(now gitclone.Snapshot) (change gitclone.Change, _ error) {
		// A refusal is no error yet: these may be the default branch's files, and not the base's.
		refusal = e.decide(compare(now, e.held))
		if refusal == nil {
			change = b.change(now, e)
		}
		change.Base = base
		b.tip = now.Commit
		return change, nil
	})
	if err := cmp.Or(blameGit(err), refusal); err != nil {
		return err
	}

	b.tip = cmp.Or(result.Commit, b.tip)
	if result.Commit.IsZero() {
		e.leave = nil // the branch is gone, and those were another branch's files
	}

	return nil
}

func (b *branch) change(now gitclone.Snapshot, e *edit[string]) gitclone.Change {
	change := gitclone.Change{
		Message: b.Message.ValueString(), Author: object.Signature{Name: b.AuthorName.ValueString(), Email: b.AuthorEmail.ValueString()},
		Write: map[string][]byte{}, Modes: map[string]fs.FileMode{}, Delete: e.remove, Sign: b.sign,
	}
	for path, content := range e.want {
		change.Write[path] = []byte(content)
		if now.Files[path].Mode&fs.ModeSymlink != 0 {
			change.Modes[path] = 0o644
		}
	}

	return change
}

func blameGit(err error) error {
	_, rejected := errors.AsType[*gitclone.RejectedError](err)
	switch {
	case errors.Is(err, gitclone.ErrInvalidPath):
		return at(root("files"), err)
	case rejected || errors.Is(err, gitclone.ErrConflict):
		return at(root("branch"), err)
	}

	return at(root("url"), err)
}
