package cms

import "fmt"

const (
	tagInteger     = 0x02
	tagOctetString = 0x04
	tagOID         = 0x06
	tagSequence    = 0x30
	tagSet         = 0x31
	tagContext0    = 0x80
	constructed    = 0x20
	longTag        = 0x1f // the tag goes on in further bytes
	longLength     = 0x80 // the low bits count the length's digits; none means indefinite
)

var (
	errDamaged = &Error{Malformed, "its PKCS #7 envelope is cut off or damaged; restore it, or encrypt the secret again"}
	errTooDeep = &Error{TooLarge, fmt.Sprintf("the value nests more than %d levels deep", maxBERDepth)}
)

// A berReader reads a run of BER elements. encoding/asn1 takes only DER, and
// eyaml also reads the indefinite lengths that streaming encoders write.
//
// The first error sticks, is shared with the readers of nested elements, and
// makes every later read come back empty.
type berReader struct {
	rest  []byte
	depth int
	err   **Error
}

func (r *berReader) fail(err *Error) {
	if *r.err == nil {
		*r.err = err
	}
}

func (r *berReader) more() bool { return *r.err == nil && len(r.rest) > 0 }

func (r *berReader) at(tag byte) bool { return r.more() && r.rest[0] == tag }

// next consumes an element of any tag, and returns a reader of its content.
func (r *berReader) next() berReader {
	if r.depth >= maxBERDepth {
		r.fail(errTooDeep)
	}
	if *r.err != nil || len(r.rest) < 2 || r.rest[0]&longTag == longTag {
		return r.damaged()
	}

	tag := r.rest[0]
	length := int(r.rest[1])
	content := berReader{rest: r.rest[2:], depth: r.depth + 1, err: r.err}
	if length == longLength && tag&constructed != 0 {
		return r.untilEndMarker(content)
	}

	if length >= longLength {
		digits := length - longLength
		if digits == 0 || digits > len(content.rest) {
			return r.damaged()
		}

		length = decodeLength(content.rest[:digits])
		content.rest = content.rest[digits:]
	}

	if length > len(content.rest) {
		return r.damaged()
	}

	r.rest = content.rest[length:]
	content.rest = content.rest[:length]
	return content
}

// untilEndMarker consumes content of indefinite length, which ends in two zero bytes.
func (r *berReader) untilEndMarker(content berReader) berReader {
	end := content
	for end.more() && !end.at(0) {
		end.next()
	}

	if !end.at(0) || len(end.rest) < 2 || end.rest[1] != 0 {
		return r.damaged()
	}

	content.rest = content.rest[:len(content.rest)-len(end.rest)]
	r.rest = end.rest[2:]
	return content
}

// decodeLength reads big-endian digits. It saturates at a length past any input.
func decodeLength(digits []byte) int {
	length := 0
	for _, digit := range digits {
		length = min(length, maxLength>>8)<<8 | int(digit)
	}
	return length
}

// damaged fails, and returns a reader of nothing.
func (r *berReader) damaged() berReader {
	r.fail(errDamaged)
	return berReader{err: r.err}
}

// enter is next for an element that must have the given tag.
func (r *berReader) enter(tag byte) berReader {
	if !r.at(tag) {
		r.fail(errDamaged)
	}
	return r.next()
}

// whole consumes an element, and returns it with its header.
func (r *berReader) whole(tag byte) []byte {
	before := r.rest
	r.enter(tag)
	return before[:len(before)-len(r.rest)]
}

// octets appends a string to out, joining its chunks if it was streamed.
func (r *berReader) octets(tag byte, out []byte) []byte {
	if !r.at(tag | constructed) {
		return append(out, r.enter(tag).rest...)
	}
	for chunks := r.next(); chunks.more(); {
		out = chunks.octets(tagOctetString, out)
	}
	return out
}
