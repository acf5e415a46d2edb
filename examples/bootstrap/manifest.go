package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig"
)

// manifest returns the file to commit in place of current, and how it differs.
// A file that differs only in its layout or comments stays as it is.
func (j *job) manifest(current []byte) (content []byte, differences []string, err error) {
	content, err = j.nodeKeys.YAML()
	if err != nil {
		return nil, nil, err
	}

	configs, parseErr := machineconfig.Parse(current)
	if parseErr == nil && len(configs) == 1 {
		if theirs, _ := configs[0].YAML(); bytes.Equal(theirs, content) {
			return current, nil, nil
		}
	}

	theirKeys := describeKeys(configs...)
	ourKeys := describeKeys(j.nodeKeys)
	for _, key := range ourKeys {
		if !slices.Contains(theirKeys, key) {
			differences = append(differences, "+ key "+key)
		}
	}

	for _, key := range theirKeys {
		if !slices.Contains(ourKeys, key) {
			differences = append(differences, "- key "+key)
		}
	}

	if differences == nil {
		differences = []string{"~ its other settings, or the keys' options"}
	}

	return content, differences, nil
}

func describeKeys(configs ...*machineconfig.MachineConfig) []string {
	var keys []string
	for _, config := range configs {
		for _, key := range config.Keys() {
			keys = append(keys, fmt.Sprintf("%s %q", key.Fingerprint, key.Comment))
		}
	}

	return keys
}

func (j *job) describeManifest(context.Context) (string, error) {
	return fmt.Sprintf("%s gives user core %s", j.nodeKeys.Name(), strings.Join(describeKeys(j.nodeKeys), ", ")), nil
}
