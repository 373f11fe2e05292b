package conformance

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/frontend/tracker/gt06"
	"github.com/mooring/mooring/internal/frontend/tracker/jt808"
	"github.com/mooring/mooring/internal/testkit/conformance"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
)

// A terminal builds the frames of one simulated tracker.
type terminal interface {
	Hello() []byte
	Report(device.Position) []byte
	Take(device.Frame, device.Position) (answer []byte, online bool, err error)
}

// A trackerProtocol is what differs between the vendors' protocols, as far as the suite sees.
type trackerProtocol struct {
	*device.Protocol
	id, unlistedID   string
	newTerminal      func(id string) (terminal, error)
	commandType      string // of a command that carries a text
	textOffset       int    // where that text starts in the frame's body
	answersPositions bool
}

func TestTrackers(t *testing.T) {
	t.Parallel()
	for _, p := range []trackerProtocol{
		{
			Protocol: jt808.Protocol(), id: "013900000001", unlistedID: "013900000002",
			newTerminal: func(id string) (terminal, error) { return jt808.NewTerminal(id) },
			commandType: "text", textOffset: 1, answersPositions: true,
		},
		{
			Protocol: gt06.Protocol(), id: "860000000000001", unlistedID: "860000000000002",
			newTerminal: func(id string) (terminal, error) { return gt06.NewTerminal(id) },
			commandType: "command", textOffset: 5,
		},
	} {
		t.Run(p.Name, func(t *testing.T) {
			t.Parallel()
			can := conformance.AllowList | conformance.Positions | conformance.Takeover
			if p.answersPositions {
				can |= conformance.PositionReceipts
			}
			conformance.Run(t, conformance.FrontEnd{
				Can: can, Listener: p.Name, Connect: p.connect, CommandType: p.commandType,
				Name: p.Name + "/" + p.id, UnlistedName: p.Name + "/" + p.unlistedID,
				Configure: func(c *server.Settings) {
					c.Devices = []server.Listener{{Protocol: p.Name, Listen: "127.0.0.1:0", Allow: []string{p.id}}}
				},
			})
		})
	}
}

type trackerClient struct {
	d        *testbed.Deployment
	protocol trackerProtocol
	terminal terminal
	conn     net.Conn
}

func (p trackerProtocol) connect(d *testbed.Deployment, login conformance.Login) (conformance.Client, error) {
	c := &trackerClient{d: d, protocol: p, conn: d.DialAddress(login.Address)}
	c.terminal = rig.Must(p.newTerminal(strings.TrimPrefix(login.Name, p.Name+"/")))
	for next, online := c.terminal.Hello(), false; !online; {
		if err := c.write(next); err != nil {
			return nil, err
		}
		f, err := c.read()
		if err != nil {
			return nil, err
		}
		next, online, err = c.terminal.Take(f, device.Position{})
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *trackerClient) write(frame []byte) error {
	_, err := c.conn.Write(frame)
	return err
}

// read returns the gateway's next frame. It reads a byte at a time, so that nothing is left over.
func (c *trackerClient) read() (device.Frame, error) {
	for data := []byte{0}; ; data = append(data, 0) {
		if _, err := io.ReadFull(c.conn, data[len(data)-1:]); err != nil {
			return device.Frame{}, err
		}
		if f, n, err := c.protocol.Split(data); n > 0 || err != nil {
			return f, err
		}
	}
}

func (c *trackerClient) Close() { c.conn.Close() }

func (c *trackerClient) AwaitClose() error {
	if rest, err := io.ReadAll(c.conn); len(rest) > 0 || os.IsTimeout(err) {
		c.d.Fatalf("read %x, %v; want the connection closed", rest, err)
	}
	return nil
}

func (c *trackerClient) Report(p device.Position) error {
	err := c.write(c.terminal.Report(p))
	if err == nil && c.protocol.answersPositions {
		_, err = c.read()
	}
	return err
}

func (c *trackerClient) Inbox() (conformance.Source, error) {
	return func() (conformance.Delivery, error) {
		f, err := c.read()
		return trackerCommand{c, f}, err
	}, nil
}

// A trackerCommand is settled in one way only: the tracker answers it.
type trackerCommand struct {
	client *trackerClient
	frame  device.Frame
}

func (c trackerCommand) Message() *agent.Message {
	return &agent.Message{Body: c.frame.Body[c.client.protocol.textOffset:]}
}

func (c trackerCommand) Ack() error    { return c.Confirm() }
func (c trackerCommand) Reject() error { return errors.ErrUnsupported }

func (c trackerCommand) Confirm() error {
	answer, _, err := c.client.terminal.Take(c.frame, device.Position{})
	if err != nil {
		return err
	}
	return c.client.write(answer)
}
