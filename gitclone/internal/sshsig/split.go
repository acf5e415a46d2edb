package sshsig

import "bytes"

// SplitCommit returns a commit without its signature, and the signature, of any kind.
// As in git, every header whose name starts with gpgsig is left out of what is signed.
func SplitCommit(commit []byte) (signed []byte, signature string) {
	var armored []byte
	var header []byte // the name of the header that a line belongs to

	offset := 0
	for line := range bytes.Lines(commit) {
		if line[0] == '\n' { // the message starts
			signed = append(signed, commit[offset:]...)
			break
		}

		offset += len(line)

		name, value, _ := bytes.Cut(line, []byte(" "))
		if len(name) > 0 { // otherwise the line continues a header
			header = name
		}

		switch {
		case string(header) == "gpgsig":
			armored = append(armored, value...)
		case !bytes.HasPrefix(header, []byte("gpgsig")):
			signed = append(signed, line...)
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
