package activemq

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/frontend/openwire/jms"
	"github.com/mooring/mooring/pkg/agent"
)

const (
	// markerPrefix starts the topic of each queue's marker. A pattern that starts with a wildcard does not match it.
	markerPrefix = name.TopicPrefix + name.ServerPrefix + "import/"
	// markerType names the format of a marker's body, which is fingerprints in a row.
	markerType = "import-marker-1"
	// maxMarked limits the messages in a marker. Each cut can leave a batch in it for good; see marker.
	maxMarked = 65_536

	fingerprintSize = 16
)

// A fingerprint stands for one message of the source. It is the same at each delivery.
type fingerprint [fingerprintSize]byte

// fingerprintOf also takes in the original destination, because ActiveMQ.DLQ can get copies of one message from several queues.
func fingerprintOf(m *command.Message) fingerprint {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %q", m.ID.String(), m.ID.Key(), m.Timestamp, jms.Qualified(m.OriginalDestination)))
	return fingerprint(sum[:fingerprintSize])
}

// A marker lists the messages of one queue that Mooring has stored, and that the source may still hold.
// It is the retained value of a topic, and is replaced in the transaction that stores a batch.
//
// A message leaves the marker only once the source has confirmed its acknowledgement. If a cut loses
// that confirmation, the entry stays. An empty queue is no proof that it can go: the marker is the
// same for every source, since no name or address of a broker is sure to stay the same between runs.
type marker struct {
	queue  string        // Mooring's name for it
	marked []fingerprint // the oldest first
}

func (m *marker) topic() string {
	sum := sha256.Sum256([]byte(m.queue)) // The queue's own name may be too long to be part of another.
	return fmt.Sprintf("%s%x", markerPrefix, sum[:fingerprintSize])
}

// readMarker returns what earlier runs have left for a queue.
func readMarker(ctx context.Context, a *agent.Agent, queue string) (*marker, error) {
	m := &marker{queue: queue}
	for value, err := range a.Browse(ctx, m.topic(), "") {
		if err != nil {
			return nil, err
		}
		if value.Type != markerType || len(value.Body)%fingerprintSize != 0 {
			return nil, stopQueue("%s holds something that this release did not write; "+
				"finish the import with the release that began it, or clear the value with `mooring queues purge`", m.topic())
		}
		for entry := range slices.Chunk(value.Body, fingerprintSize) {
			m.marked = append(m.marked, fingerprint(entry))
		}
	}
	return m, nil
}

func (m *marker) has(f fingerprint) bool { return slices.Contains(m.marked, f) }

// remove takes out the messages whose acknowledgement the source has confirmed.
func (m *marker) remove(acknowledged []fingerprint) {
	m.marked = slices.DeleteFunc(m.marked, func(f fingerprint) bool { return slices.Contains(acknowledged, f) })
}

// message returns the marker as it is to be stored, with some more entries. Without any entry, it clears the topic's value.
func (m *marker) message(more []fingerprint) *agent.Message {
	var body []byte
	for _, f := range slices.Concat(m.marked, more) {
		body = append(body, f[:]...)
	}
	return &agent.Message{Type: markerType, Body: body, Retain: true, Properties: map[string]any{"queue": m.queue}}
}
