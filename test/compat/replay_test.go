package compat

import (
	"cmp"
	"fmt"
	"iter"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

var (
	// A side sends these frames when it sees fit, so a replay does not wait for them.
	optional = []string{"agent.credit", "agent.ping", "agent.blocked", "agent.relay", "gateway.credit"}
	// These fields are random, follow the clock, are words for people, or may be tuned.
	volatile = []protoreflect.Name{"nonce", "proof", "instance", "time", "timeout", "live", "max_body", "ping_every", "mooring.v1.Failure.text"}
)

// replay sends one side's frames of a capture, and expects the other's from the link.
// It changes only what answers a random choice of the other side.
func replay(link net.Conn, capture sheet, side string, tok *token.Token) error {
	if err := link.SetDeadline(time.Now().Add(rig.Timeout)); err != nil {
		return err
	}
	next, stop := iter.Pull(frames(link))
	defer stop()
	early := make(map[protoreflect.Name][]*wire.Frame) // only frames of one kind keep their order
	p := &patcher{token: tok, ids: make(map[uint64]uint64)}
	for i, l := range capture {
		recorded := parse(l.bytes())
		if strings.HasPrefix(l.label, side) {
			if _, err := link.Write(p.patch(recorded, l.bytes())); err != nil {
				return fmt.Errorf("line %d: %w", i+1, err)
			}
			continue
		} else if slices.Contains(optional, l.label) {
			continue
		}
		kind := kindOf(recorded)
		for len(early[kind]) == 0 {
			frame, ok := next()
			if !ok {
				return fmt.Errorf("line %d: the link ended before %v, with %v unmatched", i+1, recorded, early)
			}
			f := parse(frame)
			early[kindOf(f)] = append(early[kindOf(f)], f)
		}
		got := early[kind][0]
		early[kind] = early[kind][1:]
		p.learn(recorded, got, side)
		if !holds(got.ProtoReflect(), recorded.ProtoReflect()) {
			return fmt.Errorf("line %d: got %v, and the release had %v", i+1, got, recorded)
		}
	}
	return nil
}

// frames yields a link's, each with its header, until it ends.
func frames(link net.Conn) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		splitter, buf := wire.Splitter{Limit: wire.MaxBody}, make([]byte, 4096)
		for {
			n, err := link.Read(buf)
			if cmp.Or(splitter.Feed(buf[:n], func(kind wire.Kind, payload []byte) error {
				if !yield(append(wire.AppendHeader(nil, kind, len(payload)), payload...)) {
					return net.ErrClosed
				}
				return nil
			}), err) != nil {
				return
			}
		}
	}
}

// holds reports whether got has all that want has, and no failure beside. It may have newer fields.
func holds(got, want protoreflect.Message) bool {
	if failure := want.Descriptor().Fields().ByName("failure"); failure != nil && got.Has(failure) != want.Has(failure) {
		return false
	}
	for f, value := range want.Range {
		same := got.Has(f)
		switch {
		case slices.Contains(volatile, f.Name()), slices.Contains(volatile, protoreflect.Name(f.FullName())):
		case f.Message() != nil && f.Cardinality() != protoreflect.Repeated:
			same = same && holds(got.Get(f).Message(), value.Message())
		default:
			same = value.Equal(got.Get(f))
		}
		if !same {
			return false
		}
	}
	return true
}

// A patcher knows what the other side has chosen this time.
type patcher struct {
	token                    *token.Token
	agentNonce, gatewayNonce []byte
	ids                      map[uint64]uint64 // the gateway's, of requests and deliveries: from then to now
}

func (p *patcher) learn(recorded, got *wire.Frame, side string) {
	p.noteNonce(got)
	if then, now := cmp.Or(recorded.GetRequest(), recorded.GetKept()), cmp.Or(got.GetRequest(), got.GetKept()); then != nil && side == fromAgent {
		p.ids[then.Id], now.Id = now.Id, then.Id
	}
}

func (p *patcher) noteNonce(f *wire.Frame) {
	if hello := f.GetHello(); hello != nil {
		p.agentNonce = hello.Nonce
	} else if challenge := f.GetChallenge(); challenge != nil {
		p.gatewayNonce = challenge.Nonce
	}
}

// patch returns the very bytes of a frame, unless it has to answer one of those choices.
func (p *patcher) patch(f *wire.Frame, frame []byte) []byte {
	p.noteNonce(f)
	now := func(id *uint64) { *id = cmp.Or(p.ids[*id], *id) }
	settles := f.GetCommit().GetAcks()
	switch kind := f.Kind.(type) {
	case *wire.Frame_Challenge:
		_, kind.Challenge.Proof = p.token.Proofs(p.agentNonce, p.gatewayNonce)
	case *wire.Frame_Proof:
		kind.Proof.Proof, _ = p.token.Proofs(p.agentNonce, p.gatewayNonce)
	case *wire.Frame_Reply:
		now(&kind.Reply.Id)
	case *wire.Frame_Cancel:
		now(&kind.Cancel.After)
	case *wire.Frame_Settle:
		settles = append(settles, kind.Settle)
	}
	for _, settle := range settles {
		for i := range settle.Tags {
			now(&settle.Tags[i])
		}
	}
	if proto.Equal(f, parse(frame)) {
		return frame
	}
	return rig.Must(proto.Marshal(f))
}
