package presence

import (
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

// A terminal is a wire.Terminal in under half the memory.
type terminal struct {
	name         string
	link         string // its address, or empty
	linkSince    int64
	session      *wire.SessionState // or nil
	server       *loginServer       // of its session
	public, kind string
	sequence     uint64
	lastSeen     int64 // while it is online, only of a link or session of this visit that has ended
	left         string
	refusal      *refusal // the last, or nil
	key          uint32   // of its saved token

	online     bool
	toldOnline bool // as last announced, perhaps before a restart
	moved      bool // its address or NAT has changed since
}

// What stands as the reason for leaving of a terminal that was online when its gateway stopped.
const (
	leftAwaited     = "the gateway has just restarted, and is waiting for it to return"
	leftNotReturned = "it did not come back after the gateway restarted"
	leftByRestart   = "the gateway restarted"
)

type refusal struct {
	why string
	at  int64
}

// restore returns a stored terminal, which is offline until it shows up again.
func restore(stored *wire.Terminal) *terminal {
	t := &terminal{
		name: stored.Name, public: stored.Public, kind: stored.Kind, sequence: stored.Sequence,
		lastSeen: stored.LastSeen, left: stored.Left, key: stored.KeyId, toldOnline: stored.Online,
	}
	if stored.Online {
		t.left = leftAwaited
	}
	if stored.Refusal != "" {
		t.refusal = &refusal{stored.Refusal, stored.RefusedAt}
	}
	return t
}

// cameOnline starts a visit.
func (t *terminal) cameOnline() {
	t.lastSeen = 0
	if t.left == leftAwaited || t.left == leftNotReturned {
		t.left = leftByRestart
	}
}

// wasExpelled reports whether t has lost its link to a refusal of its token during its present session.
func (t *terminal) wasExpelled() bool {
	return t.link == "" && t.refusal != nil && t.refusal.at >= t.session.Since && strings.HasSuffix(t.left, t.refusal.why)
}

// heardUntil notes the silence that preceded the end of t's link or session. The two end in
// any order, so the later time counts, unless the clock has been set back since.
func (t *terminal) heardUntil(now time.Time, silence time.Duration) {
	heard := now.Add(-silence).UnixMilli()
	t.lastSeen = min(max(t.lastSeen, heard), now.UnixMilli())
}

func (t *terminal) snapshot(now time.Time) *wire.Terminal {
	s := &wire.Terminal{
		Name: t.name, Online: t.online, Sequence: t.sequence, Link: t.link, LinkSince: t.linkSince,
		Public: t.public, Kind: t.kind, LastSeen: t.lastSeen, Left: t.left, KeyId: t.key,
	}
	if t.online {
		s.LastSeen = now.UnixMilli()
	}
	if t.session != nil {
		s.Session, s.LoginServer = proto.CloneOf(t.session), t.server.address
	}
	if t.refusal != nil {
		s.Refusal, s.RefusedAt = t.refusal.why, t.refusal.at
	}
	return s
}
