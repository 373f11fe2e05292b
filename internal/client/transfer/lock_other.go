//go:build !unix

package transfer

import "os"

func tryLock(*os.File) bool { return true }
