package eyamlkeys

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/latchkey/latchkey/internal/text"
)

// A source is a document's text. Changes are spliced into it, as writing YAML
// back out would lose its layout.
type source struct {
	text     string
	encoding text.Encoding
}

func readSource(document []byte) (source, error) {
	if len(document) > maxText {
		return source{}, fmt.Errorf("%w: a document has at most %d MiB", ErrTooLarge, maxText>>20)
	}

	decoded, encoding, err := text.Open(document)
	// Tokens could hide in such a file, and rewriting it could lose bytes.
	if err != nil || bytes.IndexByte(decoded, 0) >= 0 {
		return source{}, errors.New("eyamlkeys: the document is binary, or its encoding is damaged or unmarked; save it as UTF-8")
	}
	if err := checkNodes(decoded); err != nil {
		return source{}, err
	}

	return source{string(decoded), encoding}, nil
}

// checkNodes bounds the memory for parsing, which takes some hundred bytes a node.
func checkNodes(document []byte) error {
	indicators := 0
	for _, c := range []byte(",:-?[{") {
		indicators += bytes.Count(document, []byte{c})
	}

	if indicators > maxIndicators {
		return fmt.Errorf("%w: a document has at most %d of the characters , : - ? [ {", ErrTooLarge, maxIndicators)
	}

	return nil
}
