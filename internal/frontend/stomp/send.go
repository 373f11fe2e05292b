package stomp

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxAsking = 1024
	// forever is a life so long that the client must mean no end.
	forever = 100 * 365 * 24 * time.Hour
)

// sends is the session's side of the link's credit.
type sends struct {
	unanswered int               // the cost of kept messages in flight
	chains     map[string]uint64 // the last of those to each destination
	spent      map[string]int    // on notifications, for each destination
	spentOut   int               // how many destinations have no credit left
	asking     int
	committing bool     // no frame is read until a commit's sequel is known
	leaving    bool     // nor until all commits are answered
	deferred   []func() // a sequel, which goes before further frames
}

func (c *sends) full() bool {
	return c.unanswered >= wire.KeptWindow || c.spentOut > 0 || c.asking >= maxAsking || c.committing ||
		c.leaving && c.chains[commitChain] != 0
}

func (c *sends) runDeferred() bool {
	if len(c.deferred) == 0 {
		return false
	}
	next := c.deferred[0]
	c.deferred[0], c.deferred = nil, c.deferred[1:]
	next()
	return true
}

func (s *session) onSend(st *step, f *frame.Frame) *wire.Failure {
	d, failure := s.names.readDraft(f)
	if failure != nil {
		return failure
	}
	tx, failure := s.txs.of(f)
	if failure != nil {
		return failure
	}
	// The link checks this and the grant below too, but would drop a notification without a word.
	if failure := token.CheckReplyTo(s.claims, s.instance, d.content.ReplyTo); failure != nil {
		return failure
	}
	if request, isReply := strings.CutPrefix(f.Get("destination"), replyPrefix); isReply {
		return s.onReply(tx, request, d, f.Get(errorHeader) != "")
	}
	d.to, failure = s.names.parse("destination", f.Get("destination"))
	if failure != nil {
		return failure
	}
	if !token.MaySend(s.claims, d.to) {
		return token.NoSendGrant(s.claims, d.to)
	}
	switch call := cmp.Or(strings.ToLower(strings.TrimSpace(f.Get(callHeader))), "send"); {
	case call == "send" && tx != nil:
		return s.txs.stage(tx, d)
	case call == "send":
		s.keep(st, d)
	case tx != nil:
		return invalid("only kept messages can be part of a transaction; leave out %s or transaction", callHeader)
	case call == "notify":
		s.notify(d)
	case call == "request":
		return s.ask(d, f)
	default:
		return invalid("%s is %.40q; give send, notify or request", callHeader, call)
	}
	return nil
}

// seal returns a draft's content as of now, and whether that is still worth keeping.
func (s *session) seal(d *draft) (content []byte, alive bool) {
	if life := d.expires - s.now.UnixMilli(); d.expires != 0 && life < forever.Milliseconds() {
		if life <= int64(d.content.Delay) {
			s.door.expired.Inc()
			return nil, false
		}
		d.content.Ttl = uint64(life)
	}
	return encode(d.content), true
}

func (s *session) keep(st *step, d *draft) {
	content, alive := s.seal(d)
	if !alive {
		return
	}
	temporary := name.IsTemporary(d.to)
	id, previous := s.chain(st, d.to, wire.LiveCost(len(content)), func(failure *wire.Failure) *wire.Failure {
		// A worker is not to be closed because its caller gave up: the queue would have gone with
		// the caller anyway. A gap follows only from that, since any other refusal ends the session.
		if code := failure.GetCode(); temporary && (code == wire.Code_CODE_NOBODY || code == wire.Code_CODE_GAP) {
			delete(s.sends.chains, d.to) // The caller may come back, so later messages must not be refused with this one.
			return nil
		}
		return failure
	})
	s.send(wire.KindKept, &wire.Envelope{To: d.to, Id: id, Previous: previous, Content: content})
}

// chain numbers a kept message or a commit, and names the one in flight that it must not overtake.
func (s *session) chain(st *step, chain string, cost int, judge func(*wire.Failure) *wire.Failure) (id, previous uint64) {
	c := &s.sends
	if c.chains == nil {
		c.chains = make(map[string]uint64)
	}
	id = s.call(st, func(_ *wire.Envelope, failure *wire.Failure) *wire.Failure {
		c.unanswered -= cost
		if c.chains[chain] == id {
			delete(c.chains, chain)
		}
		return judge(failure)
	})
	previous, c.chains[chain] = c.chains[chain], id
	c.unanswered += cost
	return id, previous
}

func (s *session) notify(d *draft) {
	content := encode(d.content)
	s.spend(d.to, wire.LiveCost(len(content)))
	s.send(wire.KindNotify, &wire.Envelope{To: d.to, Content: content})
}

func (s *session) onCredit(credit *wire.Credit) { s.spend(credit.To, -int(credit.Live)) }

func (s *session) spend(to string, cost int) {
	c := &s.sends
	if c.spent == nil {
		c.spent = make(map[string]int)
	}
	before := c.spent[to]
	after := before + cost
	switch {
	case before < s.window && after >= s.window:
		c.spentOut++
	case before >= s.window && after < s.window:
		c.spentOut--
	}
	c.spent[to] = after
	if after == 0 {
		delete(c.spent, to)
	}
}

// ask makes a live request. Its reply or its failure is a MESSAGE on the subscription to reply-to.
func (s *session) ask(d *draft, f *frame.Frame) *wire.Failure {
	o := options{Frame: f}
	timeout, correlation, sub := o.number(timeoutHeader, 0), strings.Clone(d.content.CorrelationId), s.subs.to(d.content.ReplyTo)
	if o.failure != nil {
		return o.failure
	}
	if sub == nil {
		return invalid("a request needs a reply-to that this connection subscribes to, such as /temp-queue/replies")
	}
	d.content.ReplyTo = ""
	s.sends.asking++
	id := s.steps.expect(func(reply *wire.Envelope, failure *wire.Failure) {
		s.sends.asking--
		if sub.ended || s.ending {
			return
		}
		if failure != nil {
			reply.Content = encode(&wire.Content{Body: []byte(failure.Text), BodyKind: wire.BodyKind_BODY_KIND_TEXT})
		}
		m := s.message(sub, s.subs.issue(sub, 0), reply).Add("correlation-id", correlation)
		if failure != nil {
			m.Add(errorHeader, failure.Code.Label())
		}
		s.answer(s.names.fill(m, reply))
	})
	s.send(wire.KindRequest, &wire.Envelope{To: d.to, Id: id, Timeout: timeout, Content: encode(d.content)})
	return nil
}

// onReply answers a live request. The link knows which ones are open, and drops any other reply.
func (s *session) onReply(tx *transaction, request string, d *draft, failed bool) *wire.Failure {
	id, err := strconv.ParseUint(request, 10, 64)
	if err != nil {
		return invalid("%.40q answers no request; send to the reply-to of one, unchanged", replyPrefix+request)
	}
	reply := &wire.Envelope{Id: id, Content: encode(d.content)}
	if failed {
		reply = &wire.Envelope{Id: id, Failure: wire.Fail(wire.Code_CODE_HANDLER, "%s", d.content.Body)}
	}
	return s.txs.whenCommitted(tx, len(reply.Content), func(*step) { s.send(wire.KindReply, reply) })
}
