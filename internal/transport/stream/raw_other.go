//go:build !linux

package stream

import (
	"errors"
	"net"
	"syscall"
)

// Elsewhere every call goes through package net, and may wait.

func rawConn(net.Conn) syscall.RawConn                { return nil }
func read(syscall.RawConn, []byte, bool) (int, error) { return 0, errors.ErrUnsupported }
func write(syscall.RawConn, []byte) int               { return 0 }
