//go:build !linux

package gitclone

import "net"

var dialTCP = new(net.Dialer).DialContext
