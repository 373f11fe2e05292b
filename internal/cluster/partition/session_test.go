package partition

import (
	"testing"

	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestADeliveryThatCrossesAResumptionReachesTheConnectionOnce(t *testing.T) {
	t.Parallel()
	m := start(t, natsrig.New(t, 1).Settings(1))
	deliveries := m.consume("queue:q")
	m.stored(m.enqueue("queue:q", "first", nil))
	rig.Next(t, deliveries)
	m.do(func() { // The owner hears of a resumption from before that delivery arrived.
		s := m.clients["a/~1"]
		c := s.consumers[1]
		received := c.lastTag
		c.lastTag = 0
		s.resubscribe(c.route)
		c.lastTag = received
	})
	m.stored(m.enqueue("queue:q", "second", nil))
	if next := rig.Next(t, deliveries); next.MessageId != "second" {
		t.Errorf("the link got %q again", next.MessageId)
	}
}
