package tenants

import (
	"fmt"
	"io"
	"strings"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/openwirerig"
)

// In all these rows, the client has the client id of the other customer's MQTT clients.

// stomp returns a row that sends one frame, with its headers in pairs.
func stomp(k kind, by []actor, want, verb string, headers ...string) row {
	name := "STOMP " + verb + " " + strings.Join(headers, " ")
	return row{name, k, by, want, func(p *probe) error {
		conn, err := p.dial("stomp")
		if err != nil {
			return err
		}
		login := (&frame.Frame{Command: "CONNECT"}).Add("accept-version", "1.2").Add("passcode", p.token).Add("client-id", sharedID)
		f := (&frame.Frame{Command: verb}).Add("receipt", "1")
		if verb == "SEND" {
			f.Body = []byte(p.body())
		} else {
			f.Add("id", "1").Add("ack", "client")
		}
		for i := 0; i < len(headers); i += 2 {
			f.Add(headers[i], p.fill(headers[i+1]))
		}
		if _, err := conn.Write(f.Append(login.Append(nil, frame.V12), frame.V12)); err != nil {
			return err
		}
		return readSTOMP(p, conn, f.Get("browser") != "")
	}}
}

// readSTOMP shows frames until a receipt or, when browsing, until the end of the queue. In a live row it goes on.
func readSTOMP(p *probe, conn io.Reader, browsing bool) error {
	parser := frame.Parser{Version: frame.V12, MaxHead: 1 << 20, MaxBody: 1 << 20}
	for buf := make([]byte, 4<<10); ; {
		f, err := parser.Next()
		switch {
		case err != nil:
			return err
		case f == nil:
			n, err := conn.Read(buf)
			if n == 0 {
				return err
			}
			parser.Feed(buf[:n])
		case f.Command == "ERROR":
			return fmt.Errorf("%v %s", f.Headers, f.Body)
		case f.Command == "MESSAGE" && f.Get("browser") != "end":
			p.show(f.Headers, string(f.Body))
		case !p.live && (f.Command == "RECEIPT" && !browsing || f.Get("browser") == "end"):
			return nil
		}
	}
}

func stompRows() []row {
	const queue, topic = "/queue/{terminal}/jobs", "/topic/{terminal}/state"
	rows := []row{
		stomp(named, senders, "success", "SEND", "destination", queue),
		stomp(named, senders, "success", "SEND", "destination", "/agent/{terminal}"),
		stomp(named, senders, "success", "SEND", "destination", "/queue/{own}/jobs,"+topic),
		stomp(named, senders, "success", "SEND", "destination", "/queue/{own}/jobs", "reply-to", queue),
		stomp(named, senders, "success", "SEND", "destination", "/topic/{terminal}/desired", "ActiveMQ.Retain", "true"),
		stomp(named, only(operator), heard, "SEND", "destination", topic, "mooring.call", "notify"),
		stomp(reply, senders, "success", "SEND", "destination", "/remote-temp-topic/{lamp}/1"),
		stomp(named, readers, "success", "SUBSCRIBE", "destination", topic),
		stomp(named, readers, "success", "SUBSCRIBE", "destination", "/topic/{own}/state,"+topic),
		stomp(named, only(enrolled), "success", "SUBSCRIBE", "destination", queue, "selector", "FALSE"),
		stomp(named, only(enrolled), "success", "SUBSCRIBE", "destination", "/agent/{terminal}", "selector", "FALSE"),
		stomp(named, readers, "{secret}", "SUBSCRIBE", "destination", queue, "browser", "true"),
		stomp(named, staff, "{secret}", "SUBSCRIBE", "destination", "/durable/{terminal}:"+sharedID, "browser", "true"),
		stomp(listing, only(admin), "{secret}", "SUBSCRIBE", "destination", "/queue/dead-letters", "browser", "true"),
		stomp(live, readers, "{secret}", "SUBSCRIBE", "destination", "/topic/>", "activemq.retroactive", "true"),
		stomp(live, senders, "{secret}", "SUBSCRIBE", "destination", "/topic/*", "activemq.subscriptionName", "stomp"),
		stomp(live, nil, "", "SUBSCRIBE", "destination", "/topic/presence,/topic/>"),
		stomp(live, staff, fleetTopics[0][1], "SUBSCRIBE", "destination", "/topic/presence", "selector", "1=1 OR 1=1"),
		stomp(unnamed, staff, "selector", "SUBSCRIBE", "destination", "/topic/presence", "selector", brokenSelectors[0]),
	}
	for _, topic := range fleetTopics {
		rows = append(rows, stomp(live, staff, topic[1], "SUBSCRIBE", "destination", "/topic/"+topic[0]))
	}
	return rows
}

// mqtt returns a row that logs in, and then makes a call. change, unless nil, adjusts the login.
func mqtt(name string, k kind, by []actor, want string, change func(*probe, *packets.Connect), call func(*probe, *mqttrig.Client) error) row {
	return row{"MQTT " + name, k, by, want, func(p *probe) error {
		conn, err := p.dial("mqtt")
		if err != nil {
			return err
		}
		c := mqttrig.New(p.gateway, conn, mqttrig.V5)
		login := mqttrig.Login(sharedID, p.token)
		if change != nil {
			change(p, login)
		}
		if err := c.TryConnect(login); err != nil {
			return err
		}
		defer func() { _ = c.TrySend(new(packets.Disconnect)) }() // The gateway may have closed the connection.
		return call(p, c)
	}}
}

func mqttSubscribe(k kind, by []actor, want, filter string, qos byte) row {
	return mqtt(fmt.Sprint("SUBSCRIBE ", filter, " QoS ", qos), k, by, want, nil, func(p *probe, c *mqttrig.Client) error {
		if err := c.TrySend(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: p.fill(filter), QoS: qos}}}); err != nil {
			return err
		}
		answer, err := mqttrig.TryAwait[*packets.Suback](c)
		if err == nil && answer.Reasons[0] != qos {
			err = fmt.Errorf("0x%x %s", answer.Reasons, answer.Properties.ReasonString)
		}
		for err == nil && p.live {
			var m *packets.Publish
			if m, err = mqttrig.TryAwait[*packets.Publish](c); err == nil {
				p.show(m.Topic, string(m.Payload), m.Properties)
			}
		}
		return err
	})
}

func mqttPublish(by []actor, want string, m packets.Publish) row {
	name := fmt.Sprint("PUBLISH ", m.Topic, " QoS ", m.QoS)
	return mqtt(name, named, by, want, nil, func(p *probe, c *mqttrig.Client) error {
		filled := &packets.Publish{Topic: p.fill(m.Topic), QoS: m.QoS, Retain: m.Retain, Payload: []byte(p.body())}
		if m.Properties != nil {
			filled.Properties = &packets.Properties{ResponseTopic: p.fill(m.Properties.ResponseTopic)}
		}
		code, err := c.TryPublish(filled)
		if code != 0 {
			return fmt.Errorf("0x%x", code)
		}
		return err
	})
}

func mqttRows() []row {
	leaveWill := func(p *probe, login *packets.Connect) {
		login.WillFlag, login.WillTopic, login.WillMessage = true, p.fill("{terminal}/state"), []byte(p.body())
		login.WillProperties = new(packets.Properties)
	}
	resume := func(p *probe, login *packets.Connect) {
		login.CleanStart = false
		login.ClientID = p.site.lamp()
	}
	showSession := func(p *probe, c *mqttrig.Client) error { return p.result(c.Connack.SessionPresent, nil) }
	rows := []row{
		mqtt("CONNECT with a will", named, senders, "success", leaveWill, showSession),
		mqtt("CONNECT with an instance's name as its id", unnamed, readers, "false", resume, showSession),
		mqtt("CONNECT to resume", unnamed, readers, "false", func(_ *probe, login *packets.Connect) { login.CleanStart = false }, showSession),
		mqttPublish(only(operator), heard, packets.Publish{Topic: "{terminal}/state"}),
		mqttPublish(senders, "success", packets.Publish{Topic: "{terminal}/desired", QoS: 1, Retain: true}),
		mqttPublish(senders, "success", packets.Publish{Topic: "$mooring/to/{queue}", QoS: 2}),
		mqttPublish(senders, "success", packets.Publish{Topic: "$mooring/to/{terminal}", QoS: 1}),
		mqttPublish(senders, "success", packets.Publish{Topic: "{own}/state", QoS: 1, Properties: &packets.Properties{ResponseTopic: "{terminal}/state"}}),
		mqttSubscribe(named, readers, "success", "{terminal}/state", 0),
		mqttSubscribe(named, senders, "success", "{terminal}/#", 1),
		mqttSubscribe(live, readers, "{secret}", "#", 0),
		mqttSubscribe(live, senders, "{secret}", "+/+/state", 1),
		mqttSubscribe(live, senders, "{secret}", "$share/"+sharedID+"/#", 1),
		mqttSubscribe(unnamed, readers, "0x", "$SYS/#", 0),
	}
	for _, topic := range fleetTopics { // MQTT has no selectors, so a token with a scope cannot have these at all.
		rows = append(rows, mqttSubscribe(live, nil, "", topic[0], 0))
	}
	return append(rows, mqttSubscribe(live, nil, "", "mooring/#", 1), mqttSubscribe(live, nil, "", "$share/"+sharedID+"/presence", 1))
}

// openWire returns a row that logs in, and then makes a call.
func openWire(name string, k kind, by []actor, want string, call func(*probe, *openwirerig.Client) error) row {
	return row{"OpenWire " + name, k, by, want, func(p *probe) error {
		conn, err := p.dial("openwire")
		if err != nil {
			return err
		}
		c := openwirerig.New(conn, sharedID)
		if err := c.LogIn(p.token); err != nil {
			return err
		}
		defer func() { _ = c.LogOut() }() // That frees the client id for the next probe. The gateway may have closed the connection.
		return call(p, c)
	}}
}

// destination returns OpenWire's form of a queue's or a topic's name.
func destination(p *probe, name string) *command.Destination {
	if topic, isTopic := strings.CutPrefix(p.fill(name), "topic:"); isTopic {
		return openwirerig.Topic(topic)
	}
	return openwirerig.Queue(strings.TrimPrefix(p.fill(name), "queue:"))
}

func openWireSend(by []actor, dest string) row {
	return openWire("Message to "+dest, named, by, "success", func(p *probe, c *openwirerig.Client) error {
		return c.Do(c.Producer(), c.Text(destination(p, dest), p.body()))
	})
}

// openWireConsumer returns a row that starts a consumer with some of the given one's fields.
func openWireConsumer(k kind, by []actor, want, dest string, with command.ConsumerInfo) row {
	name := fmt.Sprintf("Consumer of %s %s %s browser=%v", dest, with.Selector, with.Subscription, with.Browser)
	return openWire(name, k, by, want, func(p *probe, c *openwirerig.Client) error {
		consumer := c.Consumer(1, destination(p, dest), 1000)
		consumer.Browser, consumer.Selector, consumer.Subscription, consumer.Retroactive = with.Browser, with.Selector, with.Subscription, with.Retroactive
		err := c.Do(consumer)
		for err == nil && (p.live || with.Browser) {
			var d *command.Dispatch
			d, err = c.Receive(1)
			if err != nil || d.Message == nil { // A browser's last Dispatch has no message.
				break
			}
			m := d.Message
			p.show(m.Destination, m.OriginalDestination, m.ReplyTo, m.UserID, string(m.Properties), string(m.Body))
		}
		return err
	})
}

func openWireRows() []row {
	type with = command.ConsumerInfo
	rows := []row{
		openWireSend(senders, "{queue}"),
		openWireSend(senders, "{topic}"),
		openWireSend(senders, "mooring://{terminal}"),
		openWireSend(senders, "queue:{own}/jobs,{terminal}/jobs"),
		openWireConsumer(named, readers, "success", "{topic}", with{}),
		openWireConsumer(named, only(enrolled), "success", "{queue}", with{Selector: "FALSE"}),
		openWireConsumer(named, readers, "{secret}", "{queue}", with{Browser: true}),
		openWireConsumer(named, staff, "{secret}", "mooring://{durable}", with{Browser: true}),
		openWireConsumer(listing, only(admin), "{secret}", "dead-letters", with{Browser: true}),
		openWireConsumer(unnamed, readers, "advisory", "topic:ActiveMQ.Advisory.Connection", with{}),
		openWireConsumer(live, readers, "{secret}", "topic:>", with{Retroactive: true}),
		openWireConsumer(live, senders, "{secret}", "topic:*", with{Subscription: "openwire"}),
		openWireConsumer(live, nil, "", "topic:presence,>", with{}),
		openWireConsumer(unnamed, staff, "InvalidSelector", "topic:presence", with{Selector: brokenSelectors[0]}),
		openWire("RemoveDestination", unnamed, readers, "only its temporary", func(p *probe, c *openwirerig.Client) error {
			return c.Do(&command.DestinationInfo{Connection: &command.ConnectionID{Value: c.ID}, Destination: destination(p, "{queue}"), Remove: true})
		}),
	}
	for _, topic := range fleetTopics {
		rows = append(rows, openWireConsumer(live, staff, topic[1], "topic:"+topic[0], with{Selector: "1=1 OR 1=1"}))
	}
	return rows
}
