package mqtt

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

// group returns the filter of a shared subscription to the case's topic.
func (f *specCase) group() string { return "$share/workers/" + f.topic }

// sharedQueue returns the name of the queue behind the subscription of group.
func (f *specCase) sharedQueue() string {
	return name.SharedSessionQueue(f.name, "workers", name.TopicPrefix+f.topic)
}

// collectShares has each member receive and acknowledge until it is cut, which happens once all have had count messages together.
func (f *specCase) collectShares(count int, members ...*mqttrig.Client) (shares [][]string) {
	f.Helper()
	type share struct {
		member  int
		payload string
	}
	received := make(chan share, 2*count)
	var readers sync.WaitGroup
	defer readers.Wait()
	for i, c := range members {
		defer c.Conn.Close()
		readers.Go(func() {
			for p, err := c.TryRead(); err == nil; p, err = c.TryRead() {
				switch p := p.(type) {
				case *packets.Publish:
					received <- share{i, string(p.Payload)}
					_ = c.TrySend([][]packets.Packet{nil, {&packets.Puback{PacketID: p.PacketID}}, {&packets.Pubrec{PacketID: p.PacketID}}}[p.QoS]...)
				case *packets.Pubrel:
					_ = c.TrySend(&packets.Pubcomp{PacketID: p.PacketID})
				}
			}
		})
	}
	shares = make([][]string, len(members))
	for range count {
		next := rig.Next(f, received)
		shares[next.member] = append(shares[next.member], next.payload)
	}
	return shares
}

func TestSharedSubscriptions(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.both("a member that unsubscribes completes its exchanges with QoS 2, also on a later connection", func(f *specCase) {
			c := f.persistent("door")
			c.Subscribe(f.group(), 2)
			f.publish(2, "completed", "unconfirmed", "confirmed")
			completed, unconfirmed, confirmed := c.Receive(), c.Receive(), c.Receive()
			c.Unsubscribe(f.group())
			c.Acknowledge(completed)
			c.Send(&packets.Pubrec{PacketID: confirmed.PacketID})
			mqttrig.Await[*packets.Pubrel](c)
			f.awaitHeld(f.sessionQueue("door"), 2)

			c = f.resumed("door")
			if release := mqttrig.Await[*packets.Pubrel](c); release.PacketID != confirmed.PacketID {
				f.Errorf("PUBREL has the id %d, want %d", release.PacketID, confirmed.PacketID)
			}
			c.Send(&packets.Pubcomp{PacketID: confirmed.PacketID})
			if again := c.Expect("unconfirmed"); again.PacketID != unconfirmed.PacketID || !again.Duplicate {
				f.Errorf("%v comes again as %v", unconfirmed, again)
			}
			f.awaitHeld(f.sessionQueue("door"), 0)
		})
		for _, qos := range [][2]byte{{0, 0}, {0, 2}, {1, 0}, {1, 1}, {2, 2}} {
			s.both(fmt.Sprintf("each message with QoS %d goes to one member with QoS %d", qos[0], qos[1]), func(f *specCase) {
				here := f.connectTo(f.a, mqttrig.Login("here", f.token))
				here.Subscribe(f.group(), qos[1])
				there := f.subscriber("there", f.group(), qos[1])
				payloads := numberedPayloads(80)
				f.publish(qos[0], payloads...)
				shares := f.collectShares(len(payloads), here, there)
				if all := slices.Concat(shares...); !slices.Equal(slices.Sorted(slices.Values(all)), slices.Sorted(slices.Values(payloads))) {
					f.Errorf("the members got %q", shares)
				}
				if qos[0] > 0 && (len(shares[0]) == 0 || len(shares[1]) == 0) {
					f.Errorf("one member got all: %q", shares)
				}
			})
		}
		s.both("another group, filter or token name has its own copy, and so has a plain subscription", func(f *specCase) {
			c := f.subscriber("door", f.group(), 1)
			for _, filter := range []string{f.group() + "/#", "$share/others/" + f.topic, f.topic} {
				c.Subscribe(filter, 1)
			}
			stranger := f.clean("door", withPassword(f.a.Token(testbed.Shared(f.name+"-other"))))
			stranger.Subscribe(f.group(), 1)
			for qos := range byte(3) {
				for _, retain := range []bool{false, true} {
					payload := fmt.Sprint(qos, retain)
					f.publisher().Publish(&packets.Publish{Topic: f.topic, QoS: qos, Retain: retain, Payload: []byte(payload)})
					if m := c.Expect(payload, payload, payload, payload); m.Topic != f.topic {
						f.Errorf("it was sent %v", m)
					}
					f.expectFlags(stranger.Expect(payload), min(qos, 1), false)
				}
			}
		})
		s.v5("each member has its own QoS and identifier", func(f *specCase) {
			f.leaveSession("away", f.group(), 2)
			c := f.clean("door")
			for subscribed := range byte(3) {
				f.subscribeWith(c, 10+int(subscribed), packets.SubOptions{Topic: f.group(), QoS: subscribed})
				for qos := range byte(3) {
					f.publish(qos, "job")
					m := c.Expect("job")
					f.expectFlags(m, min(qos, subscribed), false)
					f.expectIdentifier(m, 10+int(subscribed))
				}
			}
		})
		s.both("a new member gets no retained message", func(f *specCase) {
			f.retain(f.topic, 1, "value")
			f.expectNoMore(f.subscriber("door", f.group(), 1), f.topic)
		})
		s.both("messages wait while all members are away, for whichever comes", func(f *specCase) {
			f.leaveSession("away", f.group(), 2)
			f.publish(1, "first")
			c := f.subscriber("new", f.group(), 2)
			c.Expect("first")
			c.Disconnect()
			f.publish(2, "second")
			f.expectFlags(f.resumed("away").Expect("second"), 2, false)
		})
		s.both("the queue ends with the last subscription", func(f *specCase) {
			f.leaveSession("away", f.group(), 1)
			c := f.subscriber("door", f.group(), 1)
			c.Unsubscribe(f.group())
			f.publish(1, "discarded")
			f.awaitHeld(f.sharedQueue(), 1)
			f.clean("away")
			c.Subscribe(f.group(), 1)
			f.expectNoMore(c, f.topic)
		})
		s.both("a member takes 64 messages ahead", func(f *specCase) {
			f.subscriber("slow", f.group(), 1)
			payloads := numberedPayloads(70)
			f.publishAtOnce(f.publisher(), messagesLike(packets.Publish{Topic: f.topic, QoS: 1}, payloads...)...)
			f.subscriber("quick", f.group(), 1).Expect(payloads[64:]...)
		})
		s.both("when a member's session ends, QoS 1 goes to another and QoS 2 to the dead letters", func(f *specCase) {
			dead := f.a.Subscribe(f.admin(), "queue:dead-letters", agent.SubscribeOptions{})
			for _, leave := range []func(*mqttrig.Client){f.cut, (*mqttrig.Client).Disconnect} {
				leaving := f.subscriber("leaving", f.group(), 2)
				f.publish(2, "exactly once")
				f.publish(1, "at least once")
				leaving.Receive()
				leaving.Receive()
				staying := f.subscriber("staying", f.group(), 2)
				leave(leaving)
				staying.Expect("at least once")
				f.a.Expect(dead, "exactly once")
				staying.Disconnect()
			}
		})
		s.both("a message that a member has confirmed is no dead letter", func(f *specCase) {
			f.leaveSession("away", f.group(), 2)
			leaving := f.subscriber("leaving", f.group(), 2)
			f.publish(2, "confirmed")
			leaving.Send(&packets.Pubrec{PacketID: leaving.Receive().PacketID})
			mqttrig.Await[*packets.Pubrel](leaving)
			f.cut(leaving)
			f.awaitHeld(f.sharedQueue(), 0)
			f.a.ExpectStored(f.admin(), "queue:dead-letters")
		})
		s.both("a member that returns within the grace period gets its messages again", func(f *specCase) {
			c := f.persistent("door")
			c.Subscribe(f.group(), 2)
			f.publish(1, "one")
			f.publish(2, "two")
			sent := []*packets.Publish{c.Receive(), c.Receive()}
			other := f.subscriber("other", f.group(), 2)
			f.cut(c)
			f.expectNoMore(other, f.topic)
			c = f.resumed("door")
			for _, before := range sent {
				if m := c.Expect(string(before.Payload)); !m.Duplicate || m.PacketID != before.PacketID {
					f.Errorf("%v comes again as %v", before, m)
				}
			}
		})
		s.v5("a member that unsubscribes completes what it has, and leaves the rest to others", func(f *specCase) {
			f.leaveSession("other", f.group(), 2)
			c := f.clean("door", withReceiveMaximum(1))
			c.Subscribe(f.group(), 2)
			f.publish(2, "1", "2", "3")
			begun := c.Receive()
			c.Unsubscribe(f.group())
			c.Acknowledge(begun)
			other := f.resumed("other")
			other.Expect("2", "3")
			f.expectNoMore(other, f.topic)
		})
		s.v5("a message that a member declines goes to no other", func(f *specCase) {
			f.leaveSession("other", f.group(), 1)
			c := f.subscriber("door", f.group(), 1)
			f.publish(1, "declined")
			c.Send(&packets.Puback{PacketID: c.Receive().PacketID, ReasonCode: 0x80})
			c.Disconnect()
			f.expectNoMore(f.resumed("other"), f.topic)
		})
	}, func(s *server.Settings) { s.Queues.Grace = 2 * rig.Timeout })
}

func TestASessionAfterTheGracePeriod(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		s.both("a group's QoS 1 has gone to another member, and all else has waited", func(f *specCase) {
			f.Parallel()
			c := f.persistent("door")
			for _, filter := range []string{f.group(), f.topic + "/own", inboxFilter} {
				c.Subscribe(filter, 1)
			}
			c.Subscribe(f.group(), 2)
			f.publish(2, "exactly once")
			f.publish(1, "at least once")
			f.publisher().PublishText(f.topic+"/own", 1, "own")
			f.a.SendText(f.admin(), f.instance("door"), "mail")
			ids := make(map[string]uint16)
			for range 4 {
				m := c.Receive()
				ids[string(m.Payload)] = m.PacketID
			}
			other := f.subscriber("other", f.group(), 2)
			f.cut(c)
			other.Expect("at least once")
			f.expectNoMore(other, f.topic)
			f.a.SendText(f.admin(), f.instance("door"), "later mail")

			again := f.expectInAnyOrder(f.resumed("door"), "exactly once", "own", "mail", "later mail")
			for _, payload := range []string{"exactly once", "own"} {
				if m := again[payload]; !m.Duplicate || m.PacketID != ids[payload] {
					f.Errorf("the delivery %d comes again as %v", ids[payload], m)
				}
			}
		})
	}, func(s *server.Settings) { s.Queues.Grace = 50 * time.Millisecond })
}
