package stomp

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestAClientThatDiesWhileItIsNotReadIsNoticed(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.STOMP.TLS, c.Gateway.Ping = false, time.Second })
	connect(d, &wire.Claims{Name: "stuck"}).do("SUBSCRIBE|id:1|destination:/agent/stuck||")
	c := connect(d, &wire.Claims{Name: "mortal"})
	notification := text("SEND|destination:/agent/stuck|mooring.call:notify||%s", strings.Repeat("x", 64<<10))
	for err := error(nil); !os.IsTimeout(err); _, err = c.conn.Write(notification) {
		d.Check(err)
		d.Check(c.conn.SetWriteDeadline(time.Now().Add(300 * time.Millisecond)))
	}
	c.conn.Close() // its end waits behind what it has not sent
	rig.Eventually(t, "it has left", func() bool {
		terminal, err := d.Admin.Who(d.Ctx, "mortal")
		return err == nil && strings.Contains(terminal.Left, "the connection was lost")
	})
}
