package session

import (
	"strings"
)

const (
	mask = "***"
	// A shorter value, such as 1, is masked only where it stands as a word.
	minMaskedAnywhere = 4
)

// maskedTail returns the last size bytes of output, with the values of env masked.
func maskedTail(output string, env map[string]string, size int) string {
	hidden := make([]bool, len(output))
	for _, value := range env {
		hide(hidden, output, value)

		// A program may print one line of a value, and a shell's trace escapes its quotes.
		for _, part := range strings.FieldsFunc(value, isRewrittenByTrace) {
			part = strings.TrimSpace(part)
			if len(part) >= minMaskedAnywhere {
				hide(hidden, output, part)
			}
		}
	}

	var masked strings.Builder
	start := max(0, len(output)-size)
	for i := start; i < len(output); i++ {
		if !hidden[i] {
			masked.WriteByte(output[i])
		} else if i == start || !hidden[i-1] {
			masked.WriteString(mask)
		}
	}

	return masked.String()
}

func isRewrittenByTrace(r rune) bool {
	return r < ' ' || strings.ContainsRune(`'"\`, r)
}

// hide marks where secret occurs in output.
func hide(hidden []bool, output, secret string) {
	if strings.TrimSpace(secret) == "" {
		return
	}

	for from := 0; ; {
		offset := strings.Index(output[from:], secret)
		if offset < 0 {
			return
		}

		start := from + offset
		end := start + len(secret)
		from = end

		isWord := !isWordByte(output, start-1) && !isWordByte(output, end)
		if len(secret) < minMaskedAnywhere && !isWord {
			continue
		}

		for i := start; i < end; i++ {
			hidden[i] = true
		}
	}
}

func isWordByte(s string, i int) bool {
	if i < 0 || i >= len(s) {
		return false
	}
	c := s[i]
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
