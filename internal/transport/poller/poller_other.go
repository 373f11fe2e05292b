//go:build !linux

package poller

import "errors"

const supported = false

// A poller is never made here.
type poller struct{}

func newPoller() (*poller, error)  { return nil, errors.ErrUnsupported }
func (*poller) close()             {}
func (*poller) load() int          { return 0 }
func (*poller) add(*Spot) error    { return errors.ErrUnsupported }
func (*poller) arm(*Spot) error    { return errors.ErrUnsupported }
func (*poller) follow(*Spot) error { return errors.ErrUnsupported }
func (*poller) remove(*Spot)       {}
