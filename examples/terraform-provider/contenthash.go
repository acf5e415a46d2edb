package main

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
)

// A checksum is the SHA-256 of a file's content. It is never stored.
type checksum = [sha256.Size]byte

// The rounds make guessing a short secret from a state slow. The files of a large
// folder get fewer, so that a plan stays quick.
const (
	hashRounds    = 100_000
	minHashRounds = 1000
	folderRounds  = 1_000_000
)

// newHash returns pbkdf2-sha256$ROUNDS$SALT$HEX, the form that states hold.
func newHash(sum checksum, filesInFolder int) string {
	rounds := min(max(folderRounds/filesInFolder, minHashRounds), hashRounds)

	return saltedHash(sum, rounds, rand.Text())
}

func saltedHash(sum checksum, rounds int, salt string) string {
	key, _ := pbkdf2.Key(sha256.New, string(sum[:]), []byte(salt), rounds, sha256.Size) // the length is valid

	return fmt.Sprintf("pbkdf2-sha256$%d$%s$%x", rounds, salt, key)
}

func hashMatches(hash string, sum checksum) bool {
	fields := strings.Split(hash, "$")
	if len(fields) != 4 {
		return false
	}

	rounds, err := strconv.Atoi(fields[1])

	return err == nil && rounds <= hashRounds && hash == saltedHash(sum, rounds, fields[2])
}
