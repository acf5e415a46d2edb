//go:build !unix

package main

import (
	"io/fs"
	"os"
)

// keepOwner has nothing to do where a new file inherits its folder's access rules.
func keepOwner(*os.File, fs.FileInfo) error { return nil }
