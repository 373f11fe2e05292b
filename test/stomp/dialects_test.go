package stomp

import (
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

func TestRabbitMQsAndArtemissHeadersWork(t *testing.T) {
	d := start(t)
	c := connectToPool(d)
	c.do("SUBSCRIBE|id:rabbit|destination:/topic/t|durable:true|auto-delete:false|x-expires:3600000||")
	c.do("SUBSCRIBE|id:artemis|destination:t|subscription-type:MULTICAST|durable-subscription-name:named||")
	c.do("UNSUBSCRIBE|id:rabbit||")
	c.do("UNSUBSCRIBE|id:artemis||")
	c.do("SEND|destination:t|destination-type:MULTICAST|_AMQ_GROUP_ID:g|expiration:3600000||now")
	c.do("SEND|destination:/topic/t|x-delay:3600000||later")
	c.do("SEND|destination:/topic/t|_AMQ_SCHED_DELIVERY:4102444800000|expiration:next year||later")
	for _, queue := range []string{"durable:pool:rabbit", "durable:pool:named"} {
		stored := d.Browse(d.Admin, queue, "")
		if len(stored) != 1 || stored[0].Group != "g" || stored[0].Expires.IsZero() || d.Queue(d.Admin, queue).Delayed != 2 {
			t.Errorf("%s holds %+v", queue, stored)
		}
	}
	if q := d.Queue(d.Admin, "durable:pool:rabbit"); q.Expiry != 3_600_000 {
		t.Errorf("the subscription is %v", q)
	}
	c.do("UNSUBSCRIBE|id:rabbit|durable:true||")
	if q := d.Queue(d.Admin, "durable:pool:rabbit"); q != nil {
		t.Errorf("the subscription is still %v", q)
	}

	d.SendText(d.Admin, "queue:q", "poison", "next")
	c.do("SUBSCRIBE|id:1|destination:/queue/q|ack:client-individual|durable:true|prefetch-count:1||")
	poison := c.expect("MESSAGE")
	if q := d.Queue(d.Admin, "queue:q"); q.Unacknowledged != 1 {
		t.Errorf("with a prefetch of 1, the queue is %v", q)
	}
	c.write("NACK|id:%s|requeue:false||", poison.Get("ack"))
	c.expect("MESSAGE")
	admin := connect(d, &wire.Claims{Name: "operator", Admin: true})
	admin.do("SUBSCRIBE|id:1|destination:/queue/dead-letters||")
	admin.expect("MESSAGE", "original-destination:/queue/q", "mooring.dead-letter-cause:rejected", "mooring.dead-letter-deliveries:1")
}

func TestNamesWithOtherBrokersWildcardsStayPlain(t *testing.T) {
	d := start(t)
	c := connectToPool(d)
	c.do("SUBSCRIBE|id:1|destination:/topic/a/+/#||")
	c.do("SUBSCRIBE|id:2|destination:/topic/a.>.b||")
	c.do("SUBSCRIBE|id:3|destination:/remote-temp-topic/a.>||")
	for _, topic := range []string{"a/1/2", "a.1.b", "a.1", "a/+/#", "a.>.b", "a.>"} {
		d.Check(d.Admin.Notify(d.Ctx, "topic:"+topic, nil))
	}
	c.expect("MESSAGE", "destination:/topic/a/+/#")
	c.expect("MESSAGE", "destination:/topic/a.>.b")
	c.expect("MESSAGE", "destination:/remote-temp-topic/a.>")
}

func TestACumulativeAckCoversAllDestinationsOfAList(t *testing.T) {
	d := start(t)
	c := connectToPool(d)
	c.do("SUBSCRIBE|id:1|destination:/queue/a,b|ack:client||")
	d.SendText(d.Admin, "queue:a", "1")
	c.expect("MESSAGE", "destination:/queue/a")
	d.SendText(d.Admin, "queue:b", "2")
	c.do("ACK|id:%s||", c.expect("MESSAGE", "destination:/queue/b").Get("ack"))
	d.ExpectStored(d.Admin, "queue:a")
	d.ExpectStored(d.Admin, "queue:b")
}

func TestADurableListOfAQueueAndATopicGetsBoth(t *testing.T) {
	d := start(t)
	c := connectToPool(d)
	c.do("SUBSCRIBE|id:1|destination:/queue/a,/topic/b|activemq.subscriptionName:d|ack:client||")
	d.SendText(d.Admin, "queue:a", "1")
	c.expect("MESSAGE", "destination:/queue/a")
	d.SendText(d.Admin, "topic:b", "2")
	c.expect("MESSAGE", "destination:/topic/b")
	d.ExpectStored(d.Admin, "durable:pool:d", "2")
}

func TestAWillAndExactTypesCrossProtocols(t *testing.T) {
	d := start(t)
	state := d.Subscribe(d.Admin, "topic:state", agent.SubscribeOptions{})
	c := dial(d)
	c.write("CONNECT|passcode: %s|mooring.will-destination:/topic/state|mooring.will-body:gone|mooring.will-retain:true||", d.Token(&wire.Claims{Name: "page"}))
	c.expect("CONNECTED", "version:1.0")
	c.write("SUBSCRIBE|destination: /queue/q||")
	d.Send(d.Admin, "queue:q", &agent.Message{Group: "g", SenderID: "own", Properties: map[string]any{"f": float32(0.1), "c": agent.Char('x'), "ack:x": "y"}})
	c.expect("MESSAGE", "JMSXGroupID:g", "mooring.sender-id:own", "f:0.1", "c:x", "ack_x:y")
	d.Check(c.conn.Close())
	d.Expect(state, "gone")
	rig.Eventually(t, "the will is retained", func() bool { return len(d.Bodies(d.Admin, "topic:state", "")) == 1 })
}
