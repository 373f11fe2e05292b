package devices

import (
	"bytes"
	"strings"
	"testing"

	trackerfrontend "github.com/mooring/mooring/internal/frontend/tracker"
	"github.com/mooring/mooring/pkg/device/devicetest"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// foreignCode authenticates the van with a code that another server has issued.
var foreignCode = devicetest.Hex("7e 0102 0002 013900000001 0001 3132 3a 7e")

func TestARefusedCodeNamesItsRemedy(t *testing.T) {
	d := start(t, nil)
	tracker := dial(d, "jt808")
	tracker.write(foreignCode)
	if f, raw := tracker.read(); f.Body[4] != 1 {
		t.Errorf("answered with %x, want a failure", raw)
	}
	reply, err := ask(d, trackerfrontend.ServiceName, "refused", "")()
	d.Check(err)
	if !bytes.Contains(reply.Body, []byte(phone)) || !bytes.Contains(reply.Body, []byte("auth=any")) {
		t.Errorf("refused: %s", reply.Body)
	}
	d.AwaitWho(van, "refused", func(who *wire.Terminal) bool { return strings.Contains(who.GetRefusal(), "auth=any") })
}

func TestTrackersMoveInUnderOneName(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.Devices[0].Options = []string{"auth=any", "short_id=true"} })
	next := followPositions(d)
	before := dial(d, "jt808")
	before.write(foreignCode)
	if f, raw := before.read(); f.Body[4] != 0 {
		t.Errorf("answered with %x, want success", raw)
	}

	upgraded := logIn(d, "jt808", "00000000"+phone)
	before.awaitClose()
	upgraded.write(upgraded.terminal.Report(somewhere))
	if m := next(); m.From != van {
		t.Errorf("the position is from %s, want %s", m.From, van)
	}
}
