package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// appendLines returns a flag's handler, which adds a file's lines to list.
// Blank lines and comments are left out.
func appendLines(list *[]string) func(file string) error {
	return func(file string) error {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}

		text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
		if err != nil {
			return err
		}
		if strings.Contains(text, "PRIVATE KEY") {
			return fmt.Errorf("%s is a private key; give its .pub file", file)
		}

		before := len(*list)
		for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
			line = strings.TrimSpace(line)
			if line != "" && !strings.HasPrefix(line, "#") {
				*list = append(*list, line)
			}
		}
		if len(*list) == before {
			return fmt.Errorf("%s is empty", file)
		}

		return nil
	}
}
