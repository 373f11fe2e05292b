package queue

import (
	"encoding/binary"
	"strings"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A client sends a message exactly once by giving it a packet id. The session stores that id in the commit
// that stores the message, and keeps it until the client releases it. Until then, the client's
// gateway takes any message with that id for the same one.

func packetIDKey(client string, id uint16) []byte {
	return binary.BigEndian.AppendUint16([]byte(packetIDPrefix+client+"\x00"), id)
}

// parsePacketIDKey is the inverse of packetIDKey, for a key without its prefix.
func parsePacketIDKey(key string) (client string, id uint16, _ error) {
	client, number, _ := strings.Cut(key, "\x00")
	if len(number) != 2 {
		return "", 0, errDamaged
	}
	return client, binary.BigEndian.Uint16([]byte(number)), nil
}

// checkResend reports whether a batch has been stored before, by its chain's record or by its packet id.
// If not, it returns any reason not to store it now.
func (e *Engine) checkResend(record *dedupRecord, b *Batch) (duplicate bool, failure *wire.Failure) {
	duplicate, failure = record.check(b)
	if duplicate || failure != nil || b.PacketID == 0 {
		return duplicate, failure
	}
	c := e.clients[b.Client]
	if c == nil || c.session == nil {
		return false, ErrSessionEnded
	}
	_, duplicate = c.session.received[b.PacketID]
	if quota := e.settings.Quota.Unacknowledged; !duplicate && c.session.account.received >= quota {
		e.metrics.quotas.WithLabelValues("unacknowledged").Inc()
		return false, wire.Fail(wire.Code_CODE_QUEUE_FULL,
			"the sessions of %q have not released %d messages with QoS 2, which is its quota; complete those, or raise queues.quota.unacknowledged",
			name.Base(c.name), quota)
	}
	return duplicate, nil
}

// receivePacketID adds the packet id of a batch that is being stored, if it has one, to its client's session.
func (e *Engine) receivePacketID(b *Batch) {
	if b.PacketID == 0 {
		return
	}
	if c := e.clients[b.Client]; c != nil && c.session != nil { // The batch's own message may have filled the session.
		c.session.noteReceived(b.PacketID)
		e.turn.writes = append(e.turn.writes, Write{Key: packetIDKey(b.Client, b.PacketID)})
		e.turn.sync = true
	}
}

// noteReceived adds an id that the session does not have.
func (s *session) noteReceived(id uint16) {
	if s.received == nil {
		s.received = make(map[uint16]struct{})
	}
	s.received[id] = struct{}{}
	s.account.received++
}

func (e *Engine) releasePacketIDs(s *session, ids []uint32) {
	before := len(s.received)
	for _, id := range ids {
		delete(s.received, uint16(id))
		e.deleteRecord(packetIDKey(s.client.name, uint16(id)))
	}
	s.account.received -= int64(before - len(s.received))
	if len(s.received) == 0 {
		s.received = nil
	}
	e.turn.work += len(ids) / tagsPerUnit
	e.turn.sync = true
}

// loadPacketID is called after the sessions have been loaded.
func (e *Engine) loadPacketID(key, _ []byte) error {
	client, id, err := parsePacketIDKey(string(key))
	c := e.clients[client]
	if err != nil || c == nil || c.session == nil {
		return errDamaged
	}
	c.session.noteReceived(id)
	return nil
}
