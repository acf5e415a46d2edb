//go:build !linux

package wire

import "net"

var dialTCP = new(net.Dialer).DialContext
