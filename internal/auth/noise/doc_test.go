package noise

import (
	"bytes"
	"encoding/hex"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// examples returns the bytes of the exchange that docs/protocol-udp.md shows, by name.
func examples() map[string][]byte {
	const locateID, sessionID = 0x1111111111111111, 0x2222222222222222
	key := rig.Must(token.ParseKey("mooring-key1." + strings.Repeat("A", 43)))
	tok := rig.Must(key.Issue(&wire.Claims{Name: "cam"}, time.UnixMilli(1_700_000_000_000)))
	ours, theirs := Ephemeral(bytes.Repeat([]byte{0x33}, 32)), Ephemeral(bytes.Repeat([]byte{0x44}, 32))
	public := netip.MustParseAddrPort("203.0.113.7:40000")
	seen := wire.AppendAddress(nil, public)

	initiator := rig.Must(Initiate(sessionID, tok, ours, wire.AppendPadded(nil, &wire.LoginIntent{Instance: 1}, 0)))
	result := wire.AppendPadded(nil, &wire.LoginResult{Public: seen, HeartbeatMillis: 16_000, MaxHeartbeatMillis: 600_000, SecondPort: 3479}, 0)
	answer, server, _ := rig.Must(Respond(sessionID, tok, theirs, initiator.First)).Finish(result)
	_, client, _ := initiator.Finish(answer[wire.DatagramHeaderSize:])
	pulse := &wire.Pulse{Purpose: wire.Purpose_PURPOSE_HEARTBEAT, Try: 1, WithinMillis: 16_000}
	echo := &wire.Echo{Kind: wire.EchoKind_ECHO_KIND_CONTROL, Public: seen}
	return map[string][]byte{
		"claims": tok.Public, "secret": tok.Secret, "terminal-key": ours[:], "server-key": theirs[:],
		"locate":       wire.NewDatagram(wire.DatagramLocate, locateID, &wire.Locate{Try: 1}, wire.MinRequestSize),
		"located":      wire.NewDatagram(wire.DatagramLocated, locateID, &wire.Located{Login: "192.0.2.1:3478", Gateways: []string{"192.0.2.1:7402"}}, 0),
		"login":        wire.NewDatagram(wire.DatagramLogin, sessionID, &wire.Login{Try: 1, Claims: tok.Public, Handshake: initiator.First}, wire.MinRequestSize),
		"login-answer": answer,
		"login-result": result,
		"refusal":      serverpb.NewRefusal(sessionID, wire.RefusalReason_REFUSAL_REASON_FOREIGN),
		"pulse":        wire.AppendPadded(nil, pulse, wire.EchoSize-clearSize-tagSize),
		"sealed-pulse": client.Seal(nil, pulse, wire.EchoSize),
		"echo":         wire.AppendPadded(nil, echo, 0),
		"sealed-echo":  server.Seal(nil, echo, 0),
		"reflect":      wire.NewDatagram(wire.DatagramReflect, locateID, nil, wire.EchoSize),
		"reflection":   serverpb.NewReflection(locateID, public),
	}
}

func TestDocumentedBytes(t *testing.T) {
	doc := string(rig.Must(os.ReadFile("../../../docs/protocol-udp.md")))
	shown := make(map[string][]byte)
	for _, block := range regexp.MustCompile("(?s)```hex\r?\n# ([a-z-]+)[^\n]*(.*?)```").FindAllStringSubmatch(doc, -1) {
		for word := range strings.FieldsSeq(regexp.MustCompile("#.*").ReplaceAllString(block[2], "")) {
			digits, times, repeated := strings.Cut(word, "*")
			b := rig.Must(hex.DecodeString(digits))
			if repeated {
				b = bytes.Repeat(b, rig.Must(strconv.Atoi(times)))
			}
			shown[block[1]] = append(shown[block[1]], b...)
		}
	}
	for name, want := range examples() {
		if !bytes.Equal(shown[name], want) {
			t.Errorf("%s should be %x", name, want)
		}
	}
}
