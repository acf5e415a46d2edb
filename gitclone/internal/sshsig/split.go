package sshsig

import "bytes"

// SplitCommit returns a commit without its signature, and the signature, of any kind.
// As in git, every header whose name starts with gpgsig is left out of what is signed.
func SplitCommit(commit []byte) (signed []byte, signature string) {
	var inside, ours, inMessage bool
	var armored []byte
	for line := range bytes.Lines(commit) {
		if inMessage = inMessage || line[0] == '\n'; inMessage {
			inside = false
		} else if line[0] != ' ' {
			inside, ours = bytes.HasPrefix(line, []byte("gpgsig")), bytes.HasPrefix(line, []byte("gpgsig "))
			if ours {
				line = line[len("gpgsig"):]
			}
		}
		if !inside {
			signed = append(signed, line...)
		} else if ours {
			armored = append(armored, line[1:]...)
		}
	}
	return signed, string(armored)
}

// SplitTag does the same for a tag, whose signature ends its message.
func SplitTag(tag []byte) (signed []byte, signature string) {
	start := len(tag)
	at := 0
	for line := range bytes.Lines(tag) {
		for _, kind := range []string{"SSH SIGNATURE", "PGP SIGNATURE", "PGP MESSAGE", "SIGNED MESSAGE"} {
			if bytes.HasPrefix(line, []byte("-----BEGIN "+kind+"-----")) {
				start = at
			}
		}
		at += len(line)
	}
	signed, _ = SplitCommit(tag[:start])
	return signed, string(tag[start:])
}
