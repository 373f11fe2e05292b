//go:build !linux

package transport

import "errors"

const canPoll = false

// Without epoll no poller is ever made, and every connection keeps its Receiver.
type poller struct{}

func newPoller() (*poller, error) { return nil, errors.ErrUnsupported }
func (*poller) close()            {}
func (*poller) load() int         { return 0 }
func (*poller) add(*Conn) error   { return errors.ErrUnsupported }
func (*poller) suspend(*Conn)     {}
func (*poller) resume(*Conn)      {}
func (*poller) remove(*Conn)      {}
