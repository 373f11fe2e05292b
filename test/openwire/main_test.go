package openwire

import (
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
