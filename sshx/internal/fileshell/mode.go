package fileshell

import (
	"io/fs"
	"strings"
)

// modeLength is that of a mode as ls writes it.
const modeLength = len("-rwxrwxrwx")

// specialBits are in the order of the user, group and others, in whose places ls shows them.
var specialBits = []struct {
	mode fs.FileMode
	bit  uint32
}{{fs.ModeSetuid, 0o4000}, {fs.ModeSetgid, 0o2000}, {fs.ModeSticky, 0o1000}}

func chmodBits(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for _, special := range specialBits {
		if mode&special.mode != 0 {
			bits |= special.bit
		}
	}
	return bits
}

// fileTypes are the kinds of file, as ls and as stat(2) name them.
var fileTypes = []struct {
	letter byte
	bits   uint32
	mode   fs.FileMode
}{
	{'-', 0o100000, 0},
	{'d', 0o040000, fs.ModeDir},
	{'l', 0o120000, fs.ModeSymlink},
	{'p', 0o010000, fs.ModeNamedPipe},
	{'s', 0o140000, fs.ModeSocket},
	{'b', 0o060000, fs.ModeDevice},
	{'c', 0o020000, fs.ModeDevice | fs.ModeCharDevice},
}

// fromStatMode converts the st_mode of stat(2).
func fromStatMode(bits uint32) fs.FileMode {
	const typeMask = 0o170000

	mode := fs.ModeIrregular
	for _, t := range fileTypes {
		if bits&typeMask == t.bits {
			mode = t.mode
		}
	}

	mode |= fs.FileMode(bits).Perm()
	for _, special := range specialBits {
		if bits&special.bit != 0 {
			mode |= special.mode
		}
	}

	return mode
}

// ParseMode reads the ten characters that start a line of ls -l.
func ParseMode(text string) (fs.FileMode, error) {
	if len(text) < modeLength {
		return 0, errListing
	}

	mode := fs.ModeIrregular
	for _, t := range fileTypes {
		if text[0] == t.letter {
			mode = t.mode
		}
	}

	for i, c := range []byte(text[1:modeLength]) {
		if strings.IndexByte("rwxst", c) >= 0 {
			mode |= 0o400 >> i
		}
		if strings.IndexByte("sStT", c) >= 0 {
			mode |= specialBits[i/3].mode
		}
	}

	return mode, nil
}
