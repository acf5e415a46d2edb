package yamlsrc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// An Assignment gives a path a string that needs no escaping.
type Assignment struct {
	Path Path
	// Block asks for a folded block. Set falls back to one line where a block does not fit.
	Block bool
	// Lines gives the string as the lines of a block, or as one line.
	Lines func(block bool) ([]string, error)
}

// CannotEdit is the error for a value whose place in the text is not clear.
func CannotEdit(n *yaml.Node) error {
	return fmt.Errorf("line %d: the value cannot be edited safely in this layout; write it as name: value", n.Line)
}

func cannotAdd(mapping *yaml.Node) error {
	return fmt.Errorf("line %d: a key cannot be added safely to this layout; write the mapping as name: value lines", max(mapping.Line, 1))
}

var errLayout = errors.New("the edit changes the meaning of its neighbours")

// A layout is one way to write the assignments.
type layout struct {
	blocks  bool // folded blocks are allowed
	prepend bool // new keys go before the mapping's others
}

// A pass makes one kind of edit throughout the document.
type pass struct {
	edit    func(*Document, []Assignment, layout) (*Document, error)
	layouts []layout // in order of preference
	failure func(target) error
}

var (
	replacePass = pass{
		edit:    (*Document).replace,
		layouts: []layout{{blocks: true}, {}},
		failure: func(t target) error { return CannotEdit(t.value) },
	}
	insertPass = pass{
		edit:    (*Document).insert,
		layouts: []layout{{blocks: true}, {}, {prepend: true}},
		failure: func(t target) error { return cannotAdd(t.parent) },
	}
)

// Set returns the text with the assignments made, and the meaning of everything
// else unchanged. A [PathSet] must have passed the paths. Missing keys are added
// in the order given. The text is parsed a few times, however many they are.
func (d *Document) Set(assignments []Assignment) (string, error) {
	var replacements, insertions []Assignment
	for _, a := range assignments {
		t, err := d.resolve(a.Path)
		if err != nil {
			return "", err
		}

		if t.value != nil {
			replacements = append(replacements, a)
		} else {
			insertions = append(insertions, a)
		}
	}

	d, err := replacePass.run(d, replacements)
	if err != nil {
		return "", err
	}

	d, err = insertPass.run(d, insertions)
	if err != nil {
		return "", err
	}

	return d.text, nil
}

func (p pass) run(d *Document, assignments []Assignment) (*Document, error) {
	if len(assignments) == 0 {
		return d, nil
	}

	edited, err := p.tryLayouts(d, assignments)
	if !errors.Is(err, errLayout) {
		return edited, err
	}

	// Bisect, to name a line in the error.
	for len(assignments) > 1 {
		half := len(assignments) / 2
		if _, err := p.tryLayouts(d, assignments[:half]); err != nil {
			assignments = assignments[:half]
		} else {
			assignments = assignments[half:]
		}
	}

	t, err := d.resolve(assignments[0].Path)
	if err != nil {
		return nil, err
	}

	return nil, p.failure(t)
}

func (p pass) tryLayouts(d *Document, assignments []Assignment) (*Document, error) {
	for _, l := range p.layouts {
		edited, err := p.edit(d, assignments, l)
		if !errors.Is(err, errLayout) {
			return edited, err
		}
	}
	return nil, errLayout
}

// A change is everything that is written at one target.
type change struct {
	target
	entry
}

// group gathers the assignments by the node that they edit.
func (d *Document) group(assignments []Assignment) ([]*change, error) {
	var changes []*change
	byNode := map[*yaml.Node]*change{}

	for i := range assignments {
		t, err := d.resolve(assignments[i].Path)
		if err != nil {
			return nil, err
		}

		node := cmp.Or(t.value, t.parent)
		if byNode[node] == nil {
			byNode[node] = &change{target: t}
			changes = append(changes, byNode[node])
		}

		byNode[node].add(t.missing, &assignments[i])
	}

	return changes, nil
}

func comparePositions(a, b *yaml.Node) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) }

// apply makes the edits, and checks that the result is the old tree with the
// expected nodes in place of the edited ones.
func (d *Document) apply(edits []Edit, expected map[*yaml.Node]*yaml.Node) (*Document, error) {
	var matches func(got, old *yaml.Node) bool
	matches = func(got, old *yaml.Node) bool {
		want := cmp.Or(expected[old], old)
		return sameNode(got, want) && slices.EqualFunc(got.Content, want.Content, matches)
	}

	text := string(Splice(d.text, edits...))
	roots, err := Parse(text)
	if err != nil || !slices.EqualFunc(roots, d.roots, matches) {
		return nil, errLayout
	}

	return NewDocument(text, roots)
}
