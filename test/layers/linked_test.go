package layers

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// Paho is the tests' independent client and oracle, which it can be only while the programs have their own codec.
func TestTheProgramsDoNotLinkPaho(t *testing.T) {
	linked, err := exec.Command("go", "list", "-C", root, "-deps", "./cmd/...").Output()
	rig.Check(t, err)
	for path := range strings.Lines(string(linked)) {
		if strings.HasPrefix(path, "github.com/eclipse/paho") {
			t.Errorf("the programs link %s", path)
		}
	}
}
