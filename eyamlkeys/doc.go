// Package eyamlkeys makes, reads and rotates the PKCS7 secrets of hiera-eyaml,
// Puppet's encrypted data backend, from the private key alone.
//
// Start with [GenerateKey] or [ParseKey]. [Key.Certificate] derives the public
// file that eyaml also wants, [Certificate.Encrypt] makes an ENC[PKCS7,…] value
// and [Key.Decrypt] opens one. On a whole hieradata file, use [SetSecret], [SetSecrets],
// [Rotate], [DecryptDocument] and [Tokens]. Secrets are named as "puppet lookup"
// names them. Keys and certificates are safe for concurrent use,
// and printing or logging a key shows nothing secret.
//
// # Security
//
// The format has no integrity check: an altered value may decrypt to other
// bytes without an error. It also uses RSA PKCS #1 v1.5 and CBC padding, so
// whoever can submit values and learn whether they opened can recover secrets.
// Never offer Decrypt, or any other call that takes a [Key] and a value, to
// untrusted callers.
//
// # Limits
//
// Keys are RSA, of 1,024 to 16,384 bits, in a file of at most 1 MiB. A secret
// has at most 16 MiB, and a value or document at most 32 MiB. A value has at
// most 100 recipients and 16 levels of nesting. A document has at most a
// million of the characters , : - ? [ { that can start a YAML node, and is read
// as YAML to a depth of 10,000. Aliases are never expanded. The name of a secret
// has at most 100 segments and about 1,000 bytes.
package eyamlkeys

const (
	minKeyBits     = 1024 // crypto/rsa refuses less
	defaultKeyBits = 2048
	maxKeyBits     = 16384
	maxSecret      = 16 << 20
	maxText        = 32 << 20
	maxIndicators  = 1_000_000
)
