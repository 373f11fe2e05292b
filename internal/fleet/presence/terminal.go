package presence

import (
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A terminal holds the same facts as a wire.Terminal in less than half the memory.
// Its times are in Unix milliseconds.
type terminal struct {
	name         string
	connAddress  string // the remote address of its connection, or "" if it has none
	connSince    int64
	session      *wire.SessionState // its login session, or nil
	server       *loginServer       // the server of its login session, or nil
	public       string             // its public UDP address
	kind         string             // its kind of NAT
	sequence     uint64             // the number of its latest presence event
	lastSeen     int64              // while online, this covers only connections and sessions that ended since it came online
	left         string             // why it last went offline
	refusal      *refusal           // the latest refusal, or nil
	registration *registration      // nil unless it is registered
	tracker      *wire.Tracker      // what it has last reported, or nil; never changed, only replaced
	trackerTime  int64              // when it reported that
	key          uint32             // the id of the cluster key that issued its saved token

	online          bool
	announcedOnline bool // the state in its latest presence event, which may be from before a restart
	moved           bool // its address or kind of NAT has changed since that event
	flapping        bool // it is in Table.flapping
	unsaved         bool // history has the start or the end of a connection or a login session that its stored record lacks
}

// wasEverOnline is false for a name that is only registered. t may be nil.
func (t *terminal) wasEverOnline() bool { return t != nil && t.sequence > 0 }

func (t *terminal) isInstance() bool { return name.IsTemporary(t.name) }

// The reasons for leaving that are shown for a terminal that was online when its gateway stopped.
const (
	leftAwaited     = "the gateway has just restarted, and is waiting for it to return"
	leftNotReturned = "it did not come back after the gateway restarted"
	leftByRestart   = "the gateway restarted"
)

type refusal struct {
	reason     string
	at         int64
	recordedAt int64 // when history last got this reason
}

// restore converts a stored record into a terminal, which is offline until it returns.
func restore(stored *wire.Terminal) *terminal {
	t := &terminal{
		name: stored.Name, public: stored.Public, kind: stored.Kind, sequence: stored.Sequence,
		lastSeen: stored.LastSeen, left: stored.Left, key: stored.KeyId, announcedOnline: stored.Online,
	}
	if stored.Online {
		t.left = leftAwaited
	}
	if stored.Refusal != "" {
		t.refusal = &refusal{reason: stored.Refusal, at: stored.RefusedAt}
	}
	return t
}

// cameOnline resets the fields that described t's absence.
func (t *terminal) cameOnline() {
	t.lastSeen = 0
	switch t.left {
	case leftAwaited, leftNotReturned:
		t.left = leftByRestart
	case leftBridged:
		t.left = ""
	}
}

// disconnectedByRefusal reports whether, during t's present login session, its connection was closed because its token was refused.
func (t *terminal) disconnectedByRefusal() bool {
	return t.connAddress == "" && t.refusal != nil && t.refusal.at >= t.session.Since && strings.HasSuffix(t.left, t.refusal.reason)
}

// updateLastSeen is called when t's connection or login session ends, with the time for which that had been
// silent. The two can end in either order, so the later time wins, unless the clock has been set back since.
func (t *terminal) updateLastSeen(now time.Time, silence time.Duration) {
	heard := now.Add(-silence).UnixMilli()
	t.lastSeen = min(max(t.lastSeen, heard), now.UnixMilli())
}

// view is snapshot with what the registry says.
func (t *terminal) view(now time.Time) *wire.Terminal {
	v := t.snapshot(now)
	v.Registered = t.registration != nil
	v.Tracker = t.tracker
	v.Labels = t.registration.byKey()
	return v
}

// snapshot returns t's presence, which is also its stored record.
func (t *terminal) snapshot(now time.Time) *wire.Terminal {
	s := &wire.Terminal{
		Name: t.name, Online: t.online, Sequence: t.sequence, Link: t.connAddress, LinkSince: t.connSince,
		Public: t.public, Kind: t.kind, LastSeen: t.lastSeen, Left: t.left, KeyId: t.key,
	}
	if t.online {
		s.LastSeen = now.UnixMilli()
	}
	if t.session != nil {
		s.Session = proto.CloneOf(t.session)
		s.LoginServer = t.server.address
	}
	if t.refusal != nil {
		s.Refusal = t.refusal.reason
		s.RefusedAt = t.refusal.at
	}
	return s
}
