//go:build !linux

package natlab

import "errors"

func enter(string) (leave func(), err error) { return nil, errors.ErrUnsupported }
