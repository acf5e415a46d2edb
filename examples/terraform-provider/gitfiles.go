package main

import (
	"cmp"
	"context"
	"errors"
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
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/gitclone"
)

type gitModel struct {
	fileSetModel
	URL         string `tfsdk:"url"`
	Branch      string `tfsdk:"branch"`
	Message     string `tfsdk:"message"`
	AuthorName  string `tfsdk:"author_name"`
	AuthorEmail string `tfsdk:"author_email"`
}

func newGitFiles() resource.Resource {
	withDefault := func(value, pattern, rule string) schema.Attribute {
		return schema.StringAttribute{
			Optional: true, Computed: true, Default: stringdefault.StaticString(value),
			Validators: []validator.String{stringvalidator.RegexMatches(regexp.MustCompile(pattern), rule)},
		}
	}
	const ident, identRule = `^[^<>\s][^<>\r\n]*$`, "must be one line without < or >"
	return &fileSet[string]{base: base{name: "git_files"}, open: openBranch, schema: schema.Schema{
		Description: "Files on a Git branch. Each change is one commit.",
		Attributes: map[string]schema.Attribute{
			"url": schema.StringAttribute{Required: true, PlanModifiers: replaces},
			"branch": schema.StringAttribute{
				Description: "One that does not exist is created from the default branch.",
				Required:    true, PlanModifiers: replaces,
				Validators: []validator.String{check(branchName)},
			},
			"files": schema.MapAttribute{
				Description: "The contents, by path.",
				Required:    true, ElementType: types.StringType, Validators: []validator.Map{mapvalidator.NoNullValues()},
			},
			"message":      withDefault("Update files from Terraform", `\S`, "must not be blank"),
			"author_name":  withDefault("Terraform", ident, identRule),
			"author_email": withDefault("terraform@localhost", ident, identRule),
		},
	}}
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
}

func openBranch(ctx context.Context, s *settings, attributes tfsdk.State, _ bool) (place[string], error) {
	m, err := decode[gitModel](ctx, attributes)
	if err != nil {
		return nil, err
	}
	// The full name keeps a tag from standing in for a missing branch.
	m.Branch = plumbing.NewBranchReferenceName(m.Branch).String()
	remote, err := gitclone.Open(m.URL, s.git)
	return branch{remote, m}, at(root("url"), err)
}

func (b branch) inspect(ctx context.Context, paths []string, held map[string]string) (map[string]condition, error) {
	if len(paths) == 0 {
		return nil, nil // Read would fetch every file
	}
	snapshot, err := b.Read(ctx, b.Branch, paths...)
	if errors.Is(err, gitclone.ErrRefNotFound) {
		return nil, nil
	}
	return compare(snapshot, held), blameGit(err)
}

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
func (b branch) carryOut(ctx context.Context, e *edit[string]) error {
	if len(e.paths()) == 0 {
		return nil
	}
	var refusal error
	result, err := b.Edit(ctx, b.Branch, e.paths(), func(now gitclone.Snapshot) (gitclone.Change, error) {
		refusal = e.decide(compare(now, e.held))
		return b.change(now, e), refusal
	})
	if err != nil {
		return cmp.Or(refusal, blameGit(err))
	}
	if result.Commit.IsZero() {
		e.leave = nil // the branch is gone, and those were the default branch's files
	}
	e.held = e.want
	return nil
}

func (b branch) change(now gitclone.Snapshot, e *edit[string]) gitclone.Change {
	change := gitclone.Change{
		Message: b.Message, Author: object.Signature{Name: b.AuthorName, Email: b.AuthorEmail},
		Write: map[string][]byte{}, Modes: map[string]fs.FileMode{}, Delete: e.remove,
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
