package cms

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/rsa"
	"slices"
)

// Seal encrypts plaintext for one recipient under AES-256-CBC, and returns DER.
func Seal(public *rsa.PublicKey, id ID, plaintext []byte) ([]byte, error) {
	key := make([]byte, 32)
	iv := make([]byte, aes.BlockSize)
	rand.Read(key)
	rand.Read(iv)
	wrapped, err := rsa.EncryptPKCS1v15(rand.Reader, public, key) //nolint:staticcheck // eyaml reads no other padding
	if err != nil {
		return nil, err
	}

	block, _ := aes.NewCipher(key) // fails only for another key length
	padding := aes.BlockSize - len(plaintext)%aes.BlockSize
	content := slices.Concat(plaintext, bytes.Repeat([]byte{byte(padding)}, padding))
	cipher.NewCBCEncrypter(block, iv).CryptBlocks(content, content)
	return marshalEnvelope(recipient{id, wrapped}, aes256, iv, content)
}
