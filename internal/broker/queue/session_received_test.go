package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// publishOnce publishes a message with QoS 2, and returns its id.
func (d *device) publishOnce(packetID uint16, to string) string {
	d.fx.Helper()
	b := d.exactlyOnce(packetID, to)
	if failure := d.fx.tryBatch(b); failure != nil {
		d.fx.Fatal(failure)
	}
	return b.Messages[0].MessageId
}

func TestAPacketIDStandsForOneMessageUntilItIsReleased(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.connected("fleet/~d")
		// The id 256 has a zero byte, like the separator in its key.
		first := d.publishOnce(256, "queue:q")
		fx.restart()
		fx.sleep(briefWindow + 2*sweepInterval)
		if got := d.connect(true).Received; !slices.Equal(got, []uint32{256}) {
			t.Errorf("the received ids are %v", got)
		}
		d.publishOnce(256, "queue:q")
		fx.expectStored("queue:q", first)

		d.release(256)
		fx.restart()
		d.resume()
		fx.expectStored("queue:q", first, d.publishOnce(256, "queue:q"))
	})
}

func TestEachSessionHasItsOwnPacketIDs(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d, other := fx.connected("fleet/~d"), fx.connected("fleet/~other")
		ids := []string{d.publishOnce(1, "queue:q"), other.publishOnce(1, "queue:q")}
		d.disconnect()
		d.connect(false)
		fx.expectStored("queue:q", append(ids, d.publishOnce(1, "queue:q"))...)
	})
}

func TestARefusedMessageDoesNotTakeItsPacketID(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.connected("fleet/~d")
		if failure := fx.tryBatch(d.exactlyOnce(1, "stranger")); failure.GetCode() != wire.Code_CODE_NOBODY {
			t.Fatalf("a message to an unknown name gives %v", failure)
		}
		fx.expectStored("queue:q", d.publishOnce(1, "queue:q"))
	})
}

// A packet id without its session would make the store unreadable.
func TestAMessageThatEndsItsSendersSessionStoresNoPacketID(t *testing.T) {
	withSessions(t, func(s *Settings) { s.Sessions.MaxMessages = 1 }, func(fx *fixture) {
		d := fx.connected("fleet/~d", private("topic:t", 2))
		d.publishOnce(1, "topic:t")
		d.publishOnce(2, "topic:t")
		fx.expectSessions(false, "after its second message", d)
		fx.restart()
	})
}

func TestABriefRecordLastsOnlyForTheBriefWindow(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		brief := &Batch{Client: "fleet/~d", Chain: "queue:q", Series: 1, ID: 1, Brief: true, Messages: []*Message{fx.newMessage("queue:q", nil)}}
		repeat := func() {
			if failure := fx.tryBatch(brief); failure != nil {
				t.Fatal(failure)
			}
		}
		repeat()
		ordinary := fx.send("queue:q", nil)
		fx.restart()
		fx.sleep(briefWindow - time.Second)
		repeat()
		fx.expectStored("queue:q", brief.Messages[0].MessageId, ordinary)

		fx.sleep(2 * sweepInterval)
		if fx.store.count(dedupPrefix) != 1 || fx.store.count(dedupPrefix+self) != 1 {
			t.Errorf("%d records are left, want only the ordinary one", fx.store.count(dedupPrefix))
		}
	})
}

func TestUnreleasedPacketIDsCountAgainstTheNamesQuota(t *testing.T) {
	withSessions(t, func(s *Settings) { s.Quota.Unacknowledged = 1 }, func(fx *fixture) {
		first, second, other := fx.connected("fleet/~first"), fx.connected("fleet/~second"), fx.connected("other/~d")
		expect := func(d *device, want wire.Code) {
			t.Helper()
			if failure := fx.tryBatch(d.exactlyOnce(1, "topic:t")); failure.GetCode() != want {
				t.Errorf("the message of %s gives %v, want %v", d.name, failure, want)
			}
		}
		expect(first, wire.Code_CODE_UNSPECIFIED)
		expect(second, wire.Code_CODE_QUEUE_FULL)
		expect(other, wire.Code_CODE_UNSPECIFIED)
		first.release(1)
		expect(second, wire.Code_CODE_UNSPECIFIED)
	})
}
