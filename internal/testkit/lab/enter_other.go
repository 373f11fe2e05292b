//go:build !linux

package lab

import "errors"

func enter(string) (leave func(), err error) { return nil, errors.ErrUnsupported }
