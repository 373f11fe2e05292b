package agent

import (
	"net"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

func TestAnAgentSpreadsItsReturnOnlyIfItKnowsNoOtherGateway(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	conn := &connection{socket: near, stream: stream.NewConn(near, nil), welcome: &wire.Welcome{PingEvery: 60_000}}
	conn.out = stream.NewWriter(conn.stream, time.Minute, conn)
	go func() {
		_, _ = far.Write(wire.AppendFrame(nil, wire.KindClose, &wire.Close{Failure: &wire.Failure{Code: wire.Code_CODE_SHUTDOWN, Spread: 4000}}))
	}()
	a := &Agent{gateways: []string{"only"}}
	_ = conn.receive(t.Context(), a.reactor(conn))

	bySecond := make(map[time.Duration]int)
	for range 1000 {
		bySecond[a.reconnectDelay(conn)/time.Second]++
	}
	if len(bySecond) != 4 || min(bySecond[0], bySecond[1], bySecond[2], bySecond[3]) < 100 { // eleven deviations below the mean
		t.Errorf("asked for 4 s, 1,000 Agents return in these seconds: %v", bySecond)
	}
	a.gateways = append(a.gateways, "other")
	if a.reconnectDelay(conn) != 0 {
		t.Error("it waits although it has another gateway")
	}
}
