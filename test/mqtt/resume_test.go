package mqtt

import (
	"fmt"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

func TestASessionResumesEachExchangeWhereItStopped(t *testing.T) {
	t.Parallel()
	aloneAndClustered(t, func(t *testing.T, s site) {
		inBothVersions(t, func(t *testing.T, version byte) {
			topic := fmt.Sprint("resume/", version)
			token := s.a.Token(testbed.Shared(fmt.Sprint("fleet", version)))
			sender := connect(t, s.a, version, mqttrig.Resume("sender", token))
			first := connect(t, s.a, version, mqttrig.Resume("door", token))
			first.Subscribe(topic+"/#", 2)
			sender.PublishText(topic, 1, "unacknowledged")
			sender.PublishText(topic, 2, "confirmed", "unconfirmed")
			sent := []*packets.Publish{first.Receive(), first.Receive(), first.Receive()}
			first.Send(&packets.Pubrec{PacketID: sent[1].PacketID})
			mqttrig.Await[*packets.Pubrel](first)
			first.Conn.Close()

			unreleased := &packets.Publish{Topic: topic, QoS: 2, PacketID: 77, Payload: []byte("once")}
			sender.Send(unreleased)
			mqttrig.Await[*packets.Pubrec](sender)
			sender = connect(t, s.b, version, mqttrig.Resume("sender", token))
			unreleased.Duplicate = true
			sender.Publish(unreleased)
			sender.Publish(&packets.Publish{Topic: topic, QoS: 2, PacketID: 77, Payload: []byte("the same id again")})

			second := connect(t, s.b, version, mqttrig.Resume("door", token))
			if first.Connack.SessionPresent || !second.Connack.SessionPresent {
				t.Errorf("session present is %v, and then %v", first.Connack.SessionPresent, second.Connack.SessionPresent)
			}
			if release := mqttrig.Await[*packets.Pubrel](second); release.PacketID != sent[1].PacketID {
				t.Errorf("PUBREL has the id %d, want %d", release.PacketID, sent[1].PacketID)
			}
			second.Send(&packets.Pubcomp{PacketID: sent[1].PacketID})
			for _, before := range []*packets.Publish{sent[0], sent[2]} {
				again := second.Expect(string(before.Payload))
				if !again.Duplicate || again.PacketID != before.PacketID || again.QoS != before.QoS {
					t.Errorf("%v comes again as %v", before, again)
				}
			}
			second.Expect("once", "the same id again")
		})
	})
}
