package simulator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/frontend/tracker/gt06"
	"github.com/mooring/mooring/internal/frontend/tracker/h02"
	"github.com/mooring/mooring/internal/frontend/tracker/jt808"
	"github.com/mooring/mooring/internal/frontend/tracker/queclink"
	"github.com/mooring/mooring/internal/frontend/tracker/teltonika"
	"github.com/mooring/mooring/pkg/device"
)

// A Terminal is the tracker's side of a protocol over TCP or UDP, for one connection.
type Terminal interface {
	conversation
	// Split finds the gateway's next frame, as device.Protocol.Split finds the tracker's.
	Split(data []byte) (device.Frame, int, error)
}

// A conversation is what a tracker says, and how it answers.
type conversation interface {
	// Hello returns the first frame of a connection.
	Hello() []byte
	// Report returns a frame that reports a position. Every protocol can send the alarm SOS.
	Report(device.Position) []byte
	// Take handles a frame from the gateway. It returns the answer, if there is one, and whether the frame completes the login.
	Take(f device.Frame, at device.Position) (answer []byte, online bool, err error)
}

// A symmetricTerminal is the Terminal of a protocol that frames both directions alike.
type symmetricTerminal struct {
	conversation
	protocol *device.Protocol
}

func (t symmetricTerminal) Split(data []byte) (device.Frame, int, error) {
	return t.protocol.Split(data)
}

// A model is one kind of simulated tracker.
type model struct {
	firstID string
	// terminal is nil for a tracker that uses HTTP.
	terminal func(id string, network device.Network) (Terminal, error)
}

var models = map[string]model{
	"jt808":     {"013900000001", symmetric(jt808.Protocol(), jt808.NewTerminal)},
	"gt06":      {"860000000000001", symmetric(gt06.Protocol(), gt06.NewTerminal)},
	"h02":       {"9100000001", symmetric(h02.Protocol(), h02.NewTerminal)},
	"queclink":  {"860000000000001", symmetric(queclink.Protocol(), queclink.NewTerminal)},
	"teltonika": {"350000000000001", newTeltonikaTerminal},
	"osmand":    {"1000001", nil},
}

func symmetric[T conversation](p *device.Protocol, start func(id string) (T, error)) func(string, device.Network) (Terminal, error) {
	return func(id string, _ device.Network) (Terminal, error) {
		c, err := start(id)
		return symmetricTerminal{conversation: c, protocol: p}, err
	}
}

func newTeltonikaTerminal(imei string, network device.Network) (Terminal, error) {
	if network == device.UDP {
		return teltonika.NewUDPTerminal(imei)
	}
	return teltonika.NewTerminal(imei)
}

// findModel returns a protocol's model, and the network that it is to use. It takes a network as a listener's settings give it.
func findModel(protocol string, network device.Network) (model, device.Network, error) {
	m, ok := models[protocol]
	if !ok {
		known := strings.Join(slices.Sorted(maps.Keys(models)), ", ")
		return m, "", fmt.Errorf("there are no simulated vehicles for %q; use one of %s", protocol, known)
	}
	switch network = cmp.Or(network, device.TCP); {
	case network != device.TCP && network != device.UDP:
		return m, "", fmt.Errorf("there is no network %q; use tcp or udp", network)
	case m.terminal != nil:
		return m, network, nil
	case network == device.UDP:
		return m, "", fmt.Errorf("%s does not work over udp; use tcp", protocol)
	}
	return m, device.HTTP, nil
}

// NewTerminal returns the Terminal with which a vehicle speaks a protocol, for a caller that has its own socket.
func NewTerminal(protocol string, network device.Network, id string) (Terminal, error) {
	m, network, err := findModel(protocol, network)
	if err != nil {
		return nil, err
	}
	if m.terminal == nil {
		return nil, fmt.Errorf("%s has no frames; send it HTTP requests", protocol)
	}
	return m.terminal(id, network)
}
