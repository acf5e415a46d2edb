package yamlsrc

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// maxPathDepth is how many segments a [Path] may have.
const maxPathDepth = 100

// A Key is a mapping key or a list index, as Ruby compares them: the integer 1
// is not the string "1".
type Key struct {
	Name    string // in decimal for an integer
	Integer bool
}

// A Segment is one step of a [Path].
type Segment struct {
	Key
	Quoted bool
}

// A Path leads from the top of a document to one value.
type Path []Segment

var (
	firstSegment   = regexp.MustCompile(`^(?:\s*"([^"]+)"\s*|\s*'([^']+)'\s*|([^'".]+))`)
	integerSegment = regexp.MustCompile(`^[+-]?[0-9]+$`)

	errPathSyntax = errors.New(`the hiera key has a stray dot or quote; write it like db.password, or like hosts."web.example.com" to make dots literal`)
)

// ParsePath reads a name as "puppet lookup" does. Dots separate the segments,
// and single or double quotes around a segment make its dots literal.
func ParsePath(name string) (Path, error) {
	if !strings.ContainsAny(name, `."'`) {
		return Path{{Key: Key{Name: name}}}, nil
	}

	var path Path
	for {
		match := firstSegment.FindStringSubmatch(name)
		if match == nil {
			return nil, errPathSyntax
		}

		segment, err := parseSegment(match[1]+match[2], match[3])
		if err != nil {
			return nil, err
		}

		path = append(path, segment)

		name = name[len(match[0]):]
		if name == "" {
			break
		}
		if name[0] != '.' {
			return nil, errPathSyntax
		}

		name = name[1:]
	}

	if path[0].Integer {
		return nil, errors.New("the hiera key starts with a number, which Puppet cannot look up; put that segment in quotes")
	}
	if len(path) > maxPathDepth {
		return nil, fmt.Errorf("the hiera key has more than %d segments", maxPathDepth)
	}

	return path, nil
}

func parseSegment(quoted, bare string) (Segment, error) {
	if quoted != "" {
		return Segment{Key: Key{Name: quoted}, Quoted: true}, nil
	}

	bare = strings.Trim(bare, " \t\n\v\f\r\x00") // Ruby's String#strip

	// Puppet reads a segment such as :1 as the integer 0.
	digits, symbol := strings.CutPrefix(bare, ":")
	if !integerSegment.MatchString(digits) {
		return Segment{Key: Key{Name: bare}}, nil
	}

	number, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || symbol {
		return Segment{}, errors.New("the hiera key has a segment that Puppet reads as another number; put it in quotes")
	}

	return Segment{Key: Key{Name: strconv.FormatInt(number, 10), Integer: true}}, nil
}

// A PathSet finds paths that cannot be set together. Its zero value is empty.
type PathSet struct {
	children map[Key]*PathSet
	name     string // of the first path that leads here
	leaf     bool
}

// Add records a path under a name. If an earlier path is the same, or one of the
// two leads through the other, Add returns the earlier one's name.
func (s *PathSet) Add(name string, path Path) (conflict string) {
	for _, segment := range path {
		if s.leaf {
			return s.name
		}
		if s.children == nil {
			s.children = map[Key]*PathSet{}
		}
		if s.children[segment.Key] == nil {
			s.children[segment.Key] = &PathSet{name: name}
		}

		s = s.children[segment.Key]
	}

	if s.name != name {
		return s.name
	}

	s.leaf = true
	return ""
}
