// Package conformance runs the suite of internal/testkit/conformance for every front end.
// Each protocol has one file here, with a small client and the capabilities that it declares.
package conformance

import (
	"flag"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // The cases mostly wait. The command line is parsed later, and wins.
	goleak.VerifyTestMain(m)
}
