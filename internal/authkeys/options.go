package authkeys

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	flagOptions = strings.Fields(`restrict cert-authority agent-forwarding port-forwarding pty user-rc x11-forwarding
		no-agent-forwarding no-port-forwarding no-pty no-user-rc no-x11-forwarding
		touch-required no-touch-required verify-required no-verify-required`)
	valueOptions  = strings.Fields(`command environment expiry-time from permitlisten permitopen principals tunnel`)
	singleOptions = strings.Fields(`command from principals`)
	quotedValue   = regexp.MustCompile(`^"(\\"|[^"])*"$`)
)

// valueForms holds the values that sshd parses along with the line.
var valueForms = map[string]struct {
	pattern *regexp.Regexp
	advice  string
}{
	"environment": {regexp.MustCompile(`^"\w+=`), `"NAME=value"`},
	"expiry-time": {
		regexp.MustCompile(`^"\d{4}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])[0-5]\d([0-5]\d|6[01])?)?(?i:z|utc)?"$`),
		`"YYYYMMDD", perhaps with HHMM or HHMMSS`,
	},
	"permitopen": {regexp.MustCompile(`^".*[:/][\w*-]+"$`), `"host:port"`},
	"tunnel":     {regexp.MustCompile(`^"(\d+|(?i:any))"$`), "a number in double quotes"},
}

// checkOptions matters because sshd skips a line whose options it cannot read.
func checkOptions(options string) string {
	seen := map[string]bool{}
	for number := 1; options != ""; number++ {
		var option string
		option, options = cutUnquoted(options, ",")
		name, value, hasValue := strings.Cut(option, "=")
		name = strings.ToLower(name)
		switch form, hasForm := valueForms[name]; {
		case seen[name] && slices.Contains(singleOptions, name):
			return fmt.Sprintf("has the option %s twice, so sshd skips it; give one", name)
		case hasForm && !form.pattern.MatchString(value):
			return fmt.Sprintf("needs its %s as %s", name, form.advice)
		case slices.Contains(valueOptions, name):
			if !quotedValue.MatchString(value) {
				return fmt.Sprintf("needs a value in double quotes for its option %s", name)
			}
		case hasValue || !slices.Contains(flagOptions, name):
			return fmt.Sprintf("has text before the key type that sshd does not know (option %d)", number)
		}

		seen[name] = true
	}

	if seen["principals"] && !seen["cert-authority"] {
		return "has the option principals, which needs cert-authority"
	}

	return ""
}

// optionValues returns the unquoted value of each option of a line that has the name.
func optionValues(line, name string) []string {
	options, _ := cutOptions(line)

	var values []string
	for options != "" {
		var option string
		option, options = cutUnquoted(options, ",")

		key, value, _ := strings.Cut(option, "=")
		if strings.EqualFold(key, name) {
			values = append(values, strings.Trim(value, `"`))
		}
	}

	return values
}

// ForcesCommand reports whether a line runs a fixed command in place of a shell.
func ForcesCommand(line string) bool { return optionValues(line, "command") != nil }

// Expired reports whether a line's expiry-time has passed. A time without a zone
// is read as UTC, which nodes and cloud images use.
func Expired(line string, now time.Time) bool {
	const layout = "20060102150405"

	for _, value := range optionValues(line, "expiry-time") {
		digits := strings.TrimRight(value, "zZutcUTC")
		expiry, err := time.Parse(layout[:min(len(digits), len(layout))], digits)
		if err != nil || now.After(expiry) {
			return true
		}
	}

	return false
}
