package broker_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// who returns what the gateway knows of a name once all is quiet, or nil.
func (b *harness) who(name string) *wire.Terminal {
	synctest.Wait()
	page, _ := b.gateway.Mesh().Who(&wire.WhoQuery{Name: name})
	if len(page.Terminals) == 0 {
		return nil
	}
	return page.Terminals[0]
}

// abandonRegistration hangs up on the gateway's challenge.
func (b *harness) abandonRegistration(name string) {
	tok, err := b.key.Issue(&wire.Claims{Name: name}, time.Now().Add(-time.Minute))
	b.check(err)
	conn := b.dial()
	hello := &wire.Hello{Version: wire.Version, Claims: tok.Public, Nonce: make([]byte, 16)}
	b.check(stream.Exchange(conn, wire.KindHello, hello, wire.KindChallenge, new(wire.Challenge)))
	conn.Close()
}

func TestLastSeenIsWhenAClientWasLastHeard(t *testing.T) {
	withGateway(t, func(b *harness) {
		cam := b.register(&wire.Claims{Name: "cam"})
		time.Sleep(10 * time.Second)
		b.expectAlive(cam)
		heard := time.Now()
		b.expectClose(cam, wire.Code_CODE_IDLE, "sent nothing")
		seen := time.UnixMilli(b.who("cam").LastSeen)
		if off := seen.Sub(heard); off < 0 || off > 2*time.Second {
			b.Errorf("last seen %v after its last ping", off)
		}
	})
}

func TestARevokedTerminalThatHangsUpShowsAsRevoked(t *testing.T) {
	withGateway(t, func(b *harness) {
		cam := b.register(&wire.Claims{Name: "cam"})
		b.gateway.Auth().Revoked.Merge(&wire.Revocation{Name: "cam", Time: time.Now().UnixMilli() + 1})
		cam.Close() // as an Agent does that its login server has told first
		if left := b.who("cam").Left; !strings.Contains(left, "revoked") {
			b.Errorf("it left because %q", left)
		}
		b.abandonRegistration("cam")
		if refusal := b.who("cam").Refusal; !strings.Contains(refusal, "revoked") {
			b.Errorf("it was refused because %q", refusal)
		}
	})
}

func TestAnAbandonedRegistrationIsNotRecordedAsEOF(t *testing.T) {
	withGateway(t, func(b *harness) {
		b.abandonRegistration("cam")
		if refusal := b.who("cam").GetRefusal(); !strings.Contains(refusal, "secret") {
			b.Errorf("without TLS, it was refused because %q", refusal)
		}
	})
}
