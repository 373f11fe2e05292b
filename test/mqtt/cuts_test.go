package mqtt

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

// A onceReceiver is the state that a client keeps across connections in order to receive exactly once.
type onceReceiver struct {
	unreleased map[uint16]bool
	payloads   []string
}

// step reads one packet and returns its answer.
func (r *onceReceiver) step(f *specCase, c *mqttrig.Client) packets.Packet {
	p, err := c.TryRead()
	switch p := p.(type) {
	case *packets.Publish:
		if !r.unreleased[p.PacketID] {
			r.payloads = append(r.payloads, string(p.Payload))
		}
		r.unreleased[p.PacketID] = true
		return &packets.Pubrec{PacketID: p.PacketID}
	case *packets.Pubrel:
		delete(r.unreleased, p.PacketID)
		return &packets.Pubcomp{PacketID: p.PacketID}
	}
	f.Fatalf("after the messages %q, it reads %v, %v", r.payloads, p, err)
	return nil
}

// reconnectAtRandom resumes a session on either gateway. The old connection is closed, or else is left to be taken over.
func (f *specCase) reconnectAtRandom(random *rand.Rand, old *mqttrig.Client, id string) *mqttrig.Client {
	if random.IntN(2) == 0 {
		old.Conn.Close()
	}
	d := []*testbed.Deployment{f.a, f.b}[random.IntN(2)]
	return f.connectTo(d, mqttrig.Resume(id, f.token), withReceiveMaximum(uint16(1+random.IntN(8))))
}

// publishAcrossCuts sends each payload with QoS 2, and reconnects at random points of the exchanges.
func (f *specCase) publishAcrossCuts(random *rand.Rand, payloads []string) {
	const window = 4
	c := f.persistent("sender")
	var pending []packets.Packet // the PUBLISH or the PUBREL of each unfinished exchange, in the order of their first sending
	free := []uint16{1, 2, 3, 4}
	for len(payloads) > 0 || len(pending) > 0 {
		for len(pending) < window && len(payloads) > 0 {
			m := &packets.Publish{Topic: f.topic, QoS: 2, PacketID: free[0], Payload: []byte(payloads[0])}
			free, payloads, pending = free[1:], payloads[1:], append(pending, m)
			c.Send(m)
			m.Duplicate = true
		}
		if random.IntN(8) == 0 {
			c = f.reconnectAtRandom(random, c, "sender")
			c.Send(pending...)
		}
		p, err := c.TryRead()
		switch p := p.(type) {
		case *packets.Pubrec:
			if p.ReasonCode != 0 {
				f.Fatalf("a message is refused: %v", p)
			}
			i := slices.IndexFunc(pending, func(sent packets.Packet) bool {
				m, isMessage := sent.(*packets.Publish)
				return isMessage && m.PacketID == p.PacketID
			})
			pending[i] = &packets.Pubrel{PacketID: p.PacketID}
			c.Send(pending[i])
		case *packets.Pubcomp:
			pending, free = pending[1:], append(free, p.PacketID)
		default:
			f.Fatalf("the publisher reads %v, %v", p, err)
		}
	}
}

func TestExactlyOnceHoldsAcrossRandomCuts(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		for kind, prefix := range map[string]string{"a plain subscription": "", "a shared subscription": "$share/workers/"} {
			s.both(kind, func(f *specCase) {
				random := rand.New(rand.NewPCG(1, uint64(f.version)))
				payloads := numberedPayloads(30)
				f.leaveSession("door", prefix+f.topic, 2)
				f.publishAcrossCuts(random, payloads)

				r := onceReceiver{unreleased: make(map[uint16]bool)}
				c := f.resumed("door")
				for len(r.payloads) < len(payloads) || len(r.unreleased) > 0 {
					answer := r.step(f, c)
					cut := random.IntN(16)
					if cut != 0 {
						c.Send(answer)
					}
					if cut <= 1 {
						c = f.reconnectAtRandom(random, c, "door")
					}
				}
				if !slices.Equal(r.payloads, payloads) {
					f.Errorf("the subscriber got %q", r.payloads)
				}
			})
		}
	})
}
