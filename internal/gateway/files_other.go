//go:build !unix

package gateway

import "math"

func openFileLimit() int64 { return math.MaxInt32 }
