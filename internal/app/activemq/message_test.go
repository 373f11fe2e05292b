package activemq

import (
	"math"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
)

func TestTimeToLiveCountsOnTheSourcesClock(t *testing.T) {
	arrived := time.UnixMilli(9_000_000) // This machine's clock is far ahead of the source's.
	for name, test := range map[string]struct {
		dispatched, expiration int64
		want                   time.Duration
	}{
		"never":                 {1000, 0, 0},
		"a minute":              {1000, 61_000, 59 * time.Second},
		"expired on the way":    {1000, 1500, time.Millisecond},
		"expired long ago":      {math.MaxInt64, 1, time.Millisecond},
		"beyond the limit":      {1000, math.MaxInt64, maxTTL - time.Second},
		"without a source time": {0, 9_060_000, 59 * time.Second},
	} {
		d := delivery{message: &command.Message{DispatchTime: test.dispatched, Expiration: test.expiration}, arrived: arrived}
		if got := timeToLive(d, arrived.Add(time.Second)); got != test.want {
			t.Errorf("%s: %v, want %v", name, got, test.want)
		}
	}
}

func TestTheSendersUserAndADelayStayPlainProperties(t *testing.T) {
	source := &command.Message{Kind: command.TypeMessage, ID: &command.MessageID{Text: "ID:a"}, UserID: "alice"}
	source.Properties = []byte("\x00\x00\x00\x01\x00\x13AMQ_SCHEDULED_DELAY\x05\x00\x00\x00\x09")
	m, err := translate(delivery{message: source}, 1024, time.Now())
	if err != nil || m.Delay != 0 || m.Properties["AMQ_SCHEDULED_DELAY"] != int32(9) || m.Properties[userProperty] != "alice" {
		t.Errorf("%+v, %v", m, err)
	}
}

func TestAFingerprintTellsCopiesApartButNotDeliveries(t *testing.T) {
	message := func(sequence int64, origin string, delivery int32) fingerprint {
		return fingerprintOf(&command.Message{
			ID:                  &command.MessageID{Producer: &command.ProducerID{Connection: "ID:a"}, Sequence: sequence, BrokerSequence: int64(delivery)},
			OriginalDestination: queueNamed(origin), Redeliveries: delivery, DispatchTime: int64(delivery),
		})
	}
	first := message(1, "a", 0)
	if first != message(1, "a", 1) {
		t.Error("a redelivery has another fingerprint")
	}
	if first == message(2, "a", 0) || first == message(1, "b", 0) {
		t.Error("another message has the same fingerprint")
	}
}
