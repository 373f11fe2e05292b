package compat

import (
	"bytes"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/edge/balancer"
	"github.com/mooring/mooring/internal/edge/login"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/simnet"
	"github.com/mooring/mooring/internal/testkit/udprig"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

// Datagrams are frozen and replayed on the clock of testing/synctest, which always
// starts at the same moment. So the time stamps of signed ones stay fresh.

var (
	balancerAddr = netip.MustParseAddrPort("192.0.2.1:7400")
	loginAddr    = netip.MustParseAddrPort("192.0.2.2:3478")
	terminalAddr = netip.MustParseAddrPort("203.0.113.7:40000")
	seen         = wire.AppendAddress(nil, terminalAddr)

	ephemeral = noise.Ephemeral{1, 2, 3}
	heartbeat = &wire.Pulse{Purpose: wire.Purpose_PURPOSE_HEARTBEAT, Try: 1, WithinMillis: 16_000, Kind: wire.NatKind_NAT_KIND_SYMMETRIC}
)

const (
	reportedGateway = "gw.example.com:7402"
	sessionID       = 7
)

// exchanges are the requests that need no session, in order, with what their answers hold.
var exchanges = []struct {
	name    string
	to      netip.AddrPort
	purpose string // of the key that signs it, if any
	answer  proto.Message
}{
	{"report", balancerAddr, "load reports", &serverpb.LoadReceipt{Gateways: []string{reportedGateway}, Logins: []string{loginAddr.String()}}},
	{"locate", balancerAddr, "", &wire.Located{Login: loginAddr.String(), Gateways: []string{reportedGateway}}},
	{"reflect", loginAddr, "", &wire.Reflection{Public: seen}},
	{"greeting", loginAddr, "partner relays", &serverpb.RelayReceipt{SecondPort: 3479}},
	{"foreign", loginAddr, "", &wire.Refusal{Reason: wire.RefusalReason_REFUSAL_REASON_FOREIGN}},
}

// startUDP runs a balancer and a login server, and returns a terminal's way to ask them.
func startUDP(t *testing.T, key *token.Key) (ask func(to netip.AddrPort, request []byte) []byte) {
	in := simnet.New(1)
	host := func(a netip.AddrPort) *simnet.Host { return in.Host(a.Addr().String()) }
	udprig.Start(t, rig.Must(balancer.New(balancer.Config{
		Settings: balancer.DefaultSettings(), Key: key, Host: balancerAddr.Addr(), Network: host(balancerAddr),
	})).Run)
	l := rig.Must(login.New(login.Config{
		Settings: login.DefaultSettings(), Key: key, Host: loginAddr.Addr(), Network: host(loginAddr), Balancers: []string{balancerAddr.String()},
	}))
	udprig.Start(t, l.Run)
	rig.Eventually(t, "the login server is ready", func() bool { return l.Ready() == nil })
	conn := rig.Must(host(terminalAddr).ListenUDP(terminalAddr))
	return func(to netip.AddrPort, request []byte) []byte {
		t.Helper()
		defer time.AfterFunc(time.Second, func() { conn.Close() }).Stop()
		rig.Check(t, conn.Write(request, socket.Path{Remote: to}))
		answer := make([]byte, socket.BufferSize)
		n, _, err := conn.Read(answer)
		if err != nil {
			t.Fatalf("%v does not answer %.32x", to, request)
		}
		return answer[:n]
	}
}

func initiate(tok *token.Token) *noise.Initiator {
	return rig.Must(noise.Initiate(sessionID, tok, ephemeral, wire.AppendPadded(nil, &wire.LoginIntent{Instance: 1}, 0)))
}

func loginOf(tok *token.Token) []byte {
	return wire.NewDatagram(wire.DatagramLogin, sessionID, &wire.Login{Try: 1, Claims: tok.Public, Handshake: initiate(tok).First}, wire.MinRequestSize)
}

func freezeDatagrams(t *testing.T, r release) {
	synctest.Test(t, func(t *testing.T) {
		ask, now := startUDP(t, r.key()), time.Now()
		report := &serverpb.LoadReport{Time: now.UnixNano(), Role: "gateway", Address: reportedGateway, Load: 5}
		requests := map[string][]byte{
			"report":   noise.NewSigner(r.key(), "load reports").Sign(wire.DatagramSigned, 1, report, wire.MaxDatagram),
			"locate":   wire.NewDatagram(wire.DatagramLocate, 2, &wire.Locate{Try: 1}, wire.MinRequestSize),
			"reflect":  wire.NewDatagram(wire.DatagramReflect, 3, nil, wire.EchoSize),
			"greeting": noise.NewSigner(r.key(), "partner relays").Sign(wire.DatagramSigned, 4, &serverpb.Relay{Time: now.UnixNano()}, 0),
			"foreign":  loginOf(rig.Must(token.NewKey().Issue(&wire.Claims{Name: "stranger"}, now))),
		}
		var capture sheet
		record := func(name string, to netip.AddrPort, request []byte) []byte {
			answer := ask(to, request)
			capture.add(name, request)
			capture.add(name+".answer", answer)
			return answer
		}
		for _, e := range exchanges {
			record(e.name, e.to, requests[e.name])
		}
		channel := finish(t, r, record("login", loginAddr, loginOf(r.token("cam"))))
		record("pulse", loginAddr, channel.Seal(nil, heartbeat, wire.EchoSize))
		r.save(t, "datagrams.txt", capture)
	})
}

// finish reads a login server's answer as the terminal that sent the frozen login.
func finish(t *testing.T, r release, answer []byte) *noise.Channel {
	t.Helper()
	payload, channel, err := initiate(r.token("cam")).Finish(rig.Must(wire.ParseDatagram(answer)).Body)
	rig.Check(t, err)
	expect(t, "the login", &wire.LoginResult{Public: seen, HeartbeatMillis: 16_000, SecondPort: 3479}, func(m proto.Message) error { return wire.UnmarshalPadded(payload, m) })
	return channel
}

func expect(t *testing.T, what string, want proto.Message, decode func(proto.Message) error) {
	t.Helper()
	got := want.ProtoReflect().New()
	if err := decode(got.Interface()); err != nil || !holds(got, want.ProtoReflect()) {
		t.Errorf("the answer to %s is %v, %v; want %v", what, got, err, want)
	}
}

// Today's servers answer the frozen requests, and today's code reads the frozen answers.
func TestEarlierDatagramsAreUnderstood(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		synctest.Test(t, func(t *testing.T) {
			ask, capture := startUDP(t, r.key()), r.sheet("datagrams.txt")
			for _, e := range exchanges {
				then, now := capture.get(e.name+".answer").bytes(), ask(e.to, capture.get(e.name).bytes())
				if !bytes.HasPrefix(now, then[:wire.DatagramHeaderSize]) {
					t.Errorf("the answer to %s was %x, and is %x", e.name, then, now)
				}
				for _, answer := range [][]byte{then, now} {
					expect(t, e.name, e.answer, func(m proto.Message) error {
						if e.purpose != "" {
							return noise.NewSigner(r.key(), e.purpose).Verify(answer, m)
						}
						return wire.UnmarshalPadded(rig.Must(wire.ParseDatagram(answer)).Body, m)
					})
				}
			}

			then, now := finish(t, r, capture.get("login.answer").bytes()), finish(t, r, ask(loginAddr, capture.get("login").bytes()))
			if pulse := then.Seal(nil, heartbeat, wire.EchoSize); !bytes.Equal(pulse, capture.get("pulse").bytes()) {
				t.Errorf("a heartbeat is now sealed as %x", pulse)
			}
			for channel, echo := range map[*noise.Channel][]byte{then: capture.get("pulse.answer").bytes(), now: ask(loginAddr, now.Seal(nil, heartbeat, wire.EchoSize))} {
				expect(t, "a heartbeat", &wire.Echo{Kind: wire.EchoKind_ECHO_KIND_CONTROL, Public: seen}, func(m proto.Message) error {
					_, err := channel.Open(echo, m)
					return err
				})
			}
		})
	})
}
