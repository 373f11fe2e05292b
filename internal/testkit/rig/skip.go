package rig

import (
	"os"
	"os/exec"
	"testing"
)

// IsLong reports whether tests run at full length: with MOORING_LONG_TESTS or CI set, and without -short.
func IsLong() bool {
	return !testing.Short() && (os.Getenv("MOORING_LONG_TESTS") != "" || os.Getenv("CI") != "")
}

// Long skips the test unless IsLong.
func Long(t testing.TB) {
	t.Helper()
	if !IsLong() {
		t.Skip("takes more than a few seconds; set MOORING_LONG_TESTS=1 to run it")
	}
}

// Need skips the test unless the programs are installed.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs the program %s", program)
		}
	}
}
