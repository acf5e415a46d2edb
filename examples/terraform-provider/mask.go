package main

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	masked = "[secret]"
	// A shorter text is masked only where it stands alone, as it is a part of so many words.
	shortestSubstring = 4
	// A secret of several words also has each word of this length masked, in case only that is printed.
	shortestSecretWord = 6
)

// shellWord matches what no shell splits or quotes when it prints a command.
var shellWord = regexp.MustCompile("[^\\s'\"`\\\\;&|<>(){}$=,:]+")

// A mask is the texts to hide in what a command prints.
type mask map[string]bool

func newMask(secrets []string) mask {
	m := mask{}
	for _, secret := range secrets {
		for line := range strings.Lines(secret) {
			m[strings.TrimSpace(line)] = true
		}
		for _, word := range shellWord.FindAllString(secret, -1) {
			m[word] = m[word] || len(word) >= shortestSecretWord
		}
	}

	return m
}

// withWords adds every word of a command. Terraform does not tell a provider which are sensitive.
func (m mask) withWords(command string) mask {
	for _, word := range shellWord.FindAllString(command, -1) {
		m[word] = true
	}

	return m
}

func (m mask) apply(text string) string {
	hidden := make([]bool, len(text))
	hide := func(from, to int) {
		for i := from; i < to; i++ {
			hidden[i] = true
		}
	}

	for secret, wanted := range m {
		if !wanted || len(secret) < shortestSubstring {
			continue
		}
		for at := 0; strings.Contains(text[at:], secret); at++ {
			at += strings.Index(text[at:], secret)
			hide(at, at+len(secret))
		}
	}

	for _, word := range shellWord.FindAllStringIndex(text, -1) {
		if m[text[word[0]:word[1]]] {
			hide(word[0], word[1])
		}
	}

	var out strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString(masked)
		}
	}

	return out.String()
}

// applyToTrace masks only the lines that set -x prints.
func (m mask) applyToTrace(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "+") {
			line = m.apply(line)
		}
		out.WriteString(line)
	}

	return out.String()
}

// A tail keeps the end of a stream. It keeps far more than is shown, so that a secret
// is masked before it is cut.
type tail struct {
	data []byte
	cut  bool
}

const tailBytes = 256 << 10

func (t *tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p...)
	if len(t.data) > 2*tailBytes {
		t.data = slices.Clone(t.data[len(t.data)-tailBytes:])
		t.cut = true
	}

	return len(p), nil
}

func (t *tail) String() string {
	text := string(t.data)
	if _, rest, found := strings.Cut(text, "\n"); t.cut && found && rest != "" {
		return rest
	}

	return text
}

func lastBytes(text string, n int) string {
	return strings.ToValidUTF8(text[max(0, len(text)-n):], "\uFFFD")
}

// printable keeps a command's output from driving the terminal that shows it.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsPrint(r) {
			return r
		}
		return -1
	}, strings.TrimRight(text, "\n"))
}
