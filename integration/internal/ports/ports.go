// Package ports finds loopback ports for servers that run as other processes.
package ports

import (
	"errors"
	"strconv"
	"syscall"
)

// Reserve returns a port on 127.0.0.1 that Linux hands to no other socket while
// this process lives, even when the server is down. Until something listens
// there, connections are refused. The server has to set SO_REUSEADDR, as all do.
//
// Closing a listener to pass its port on would leave a gap, in which any other
// test's connection or listener could take it.
func Reserve() (string, error) {
	// This socket is the reservation: it is bound, never listens, and stays open.
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	reuseErr := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	bindErr := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	bound, err := syscall.Getsockname(fd)
	if err := errors.Join(reuseErr, bindErr, err); err != nil {
		return "", errors.Join(err, syscall.Close(fd))
	}
	return strconv.Itoa(bound.(*syscall.SockaddrInet4).Port), nil
}
