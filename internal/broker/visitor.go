package broker

import (
	"math"
	"math/rand/v2"

	"github.com/mooring/mooring/pkg/wire"
)

// A visitor is a guest that shows a whole token, as a STOMP client does. It cannot
// resume, so it gets no grace. It takes live messages to its name only while it
// subscribes to that, and its Adapter alone decides when it has been silent too long.

// Admit registers the guest as a visitor, if its token is good. It returns the
// claims, and the instance name that owns the visitor's temporary destinations.
func (guest *Guest) Admit(text string) (_ *wire.Claims, instance string, _ *wire.Failure) {
	tok, err := guest.g.CheckToken(text)
	if err != nil {
		return nil, "", closeReason(err)
	}
	l := newLink(guest.g, guest.socket, tok, &wire.Hello{Instance: rand.Uint64()})
	l.visitor, l.inbox.routes, l.patience = true, nil, math.MaxInt64
	guest.become(l)
	return tok.Claims, l.client, nil
}

// takesLive reports whether a subscription to this mailbox also gets the live messages to its name.
// An Agent has its inbox for those, and whoever else reads its mailbox is not meant.
func (l *link) takesLive(mailbox string) bool {
	return l.visitor && (mailbox == l.name || mailbox == l.claims.Name)
}
