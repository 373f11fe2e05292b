package openwire

import (
	"bytes"
	"slices"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
)

// connectMQTT logs in over TLS, with a shared token that has the name "mqtt", and subscribes with QoS 1.
func connectMQTT(d *testbed.Deployment, version byte, filters ...string) *mqttrig.Client {
	d.Helper()
	c := mqttrig.New(d, d.DialTLS(d.Addr["mqtt"]), version).Connect(mqttrig.Login("", d.Token(testbed.Shared("mqtt"))))
	for _, filter := range filters {
		c.Subscribe(filter, 1)
	}
	return c
}

// mqttText returns a message with QoS 1 whose payload is marked as text.
func mqttText(topic, text string) *packets.Publish {
	return &packets.Publish{Topic: topic, QoS: 1, Payload: []byte(text), Properties: &packets.Properties{PayloadFormat: new(byte(1))}}
}

// expectMQTTBody receives a message, and checks its payload and whether that is marked as text.
func expectMQTTBody(d *testbed.Deployment, c *mqttrig.Client, payload string, isText bool) *packets.Publish {
	d.Helper()
	m := c.Expect(payload)
	if format := m.Properties.PayloadFormat; isText != (format != nil && *format == 1) {
		d.Errorf("%q has the properties\n%vwant text to be %v", payload, m.Properties, isText)
	}
	return m
}

func expectUserProperties(d *testbed.Deployment, m *packets.Publish, want ...string) {
	d.Helper()
	var got []string
	for _, p := range m.Properties.User {
		got = append(got, p.Key+":"+p.Value)
	}
	if !slices.Equal(got, want) {
		d.Errorf("got the user properties %q, want %q", got, want)
	}
}

// expectSamplesInMQTT has send send samples to a topic, and checks them in both versions of MQTT.
func expectSamplesInMQTT(d *testbed.Deployment, topic string, send func(javaSample)) {
	v5, v311 := connectMQTT(d, mqttrig.V5, topic), connectMQTT(d, mqttrig.V311, topic)
	for _, sample := range []javaSample{textSample, bytesSample, propertiesSample, mapSample} {
		send(sample)
	}
	expectMQTTBody(d, v5, sampleText, true)
	expectMQTTBody(d, v5, string(sampleBytes), false)
	expectUserProperties(d, v5.Expect(""), "boolean:true", "byte:-1", "double:0.25", "float:0.5", "int:-3", "long:-4", "short:-2", "string:é速🚚")
	m := v5.Receive()
	expectMapAsJSON(d, m.Payload)
	if m.Properties.ContentType != "application/json" || m.QoS != 1 {
		d.Errorf("the map has the content type %q and QoS %d", m.Properties.ContentType, m.QoS)
	}

	v311.Expect(sampleText, string(sampleBytes), "")
	expectMapAsJSON(d, v311.Receive().Payload)
}

func javaSendsToMQTT(d *testbed.Deployment, java *javaProgram) {
	expectSamplesInMQTT(d, "java/to-mqtt", func(sample javaSample) { sendFromJava(java, "topic://java/to-mqtt", sample.name) })
}

func goSendsToMQTT(d *testbed.Deployment, _ *javaProgram) {
	expectSamplesInMQTT(d, "go/to-mqtt", func(sample javaSample) { d.Send(d.Admin, "topic:go/to-mqtt", sample.inGo) })
}

func stompSendsToMQTT(d *testbed.Deployment, _ *javaProgram) {
	c, sender := connectMQTT(d, mqttrig.V5, "stomp/+"), connectSTOMP(d)
	sender.send("/topic/stomp/to-mqtt", "é速🚚", "total:12", "content-type:text/plain")
	m := expectMQTTBody(d, c, "é速🚚", true)
	expectUserProperties(d, m, "total:12")
	if m.Topic != "stomp/to-mqtt" || m.Properties.ContentType != "text/plain" {
		d.Errorf("it has the topic %q and the content type %q", m.Topic, m.Properties.ContentType)
	}
	sender.send("/topic/stomp/to-mqtt", string(sampleBytes), "content-length:3")
	expectMQTTBody(d, c, string(sampleBytes), false)
}

// publishSamples publishes a text with properties, and then bytes from a client of 3.1.1.
func publishSamples(d *testbed.Deployment, topic string) {
	text := mqttText(topic, "é速🚚")
	text.Properties.User = []packets.User{{Key: "total", Value: "12"}, {Key: "total", Value: "13"}}
	connectMQTT(d, mqttrig.V5).Publish(text)
	connectMQTT(d, mqttrig.V311).PublishText(topic, 2, string(sampleBytes))
}

func mqttSendsToJava(d *testbed.Deployment, java *javaProgram) {
	publishSamples(d, "$mooring/to/queue:from-mqtt")
	expectDescription(d, java.do("receive from-mqtt"), "text String:é速🚚 with {total=String:12}")
	expectDescription(d, java.do("receive from-mqtt"), bytesSample.inJava)
}

func mqttSendsToGoAndSTOMP(d *testbed.Deployment, _ *javaProgram) {
	sub, c := d.Subscribe(d.Admin, "topic:from/mqtt", agent.SubscribeOptions{}), connectSTOMP(d)
	c.subscribe("/topic/from/mqtt")
	publishSamples(d, "from/mqtt")

	text := agent.Text("é速🚚")
	text.Properties = map[string]any{"total": "12"}
	expectContent(d, d.Receive(sub), text)
	expectContent(d, d.Receive(sub), bytesSample.inGo)

	first, second := c.expect("MESSAGE", "total:12", "content-length:"), c.expect("MESSAGE", "content-length:3")
	if !bytes.Equal(first.Body, text.Body) || !bytes.Equal(second.Body, sampleBytes) {
		d.Errorf("STOMP got %q and %q", first.Body, second.Body)
	}
}

// answerInMQTT answers the next message with "pong", as MQTT 5 has a responder do it.
func answerInMQTT(c *mqttrig.Client, question string) {
	request := c.Expect(question)
	reply := mqttText(request.Properties.ResponseTopic, "pong")
	reply.Properties.CorrelationData = request.Properties.CorrelationData
	c.Publish(reply)
}

// Java's request has a temporary queue to reply to, and no correlation id. It expects its JMSMessageID as the reply's.
func javaAsksMQTT(d *testbed.Deployment, java *javaProgram) {
	c := connectMQTT(d, mqttrig.V5, "java/questions")
	java.writeLine("ask topic://java/questions text")
	answerInMQTT(c, sampleText)
	expectDescription(d, java.readLine(), "text String:pong")
}

func goAsksMQTT(d *testbed.Deployment, _ *javaProgram) {
	c := connectMQTT(d, mqttrig.V5, "go/questions", "$mooring/inbox")
	wait := d.StartRequest(d.Admin, "mqtt/~"+c.Connack.Properties.AssignedClientID, agent.Text("ping"))
	answerInMQTT(c, "ping")
	reply, err := wait()
	d.Check(err)
	expectContent(d, reply, agent.Text("pong"))

	caller := d.Connect("mqtt-caller", nil)
	for _, replyTo := range []string{"topic:go/answers", "queue:mqtt-answers", caller.TemporaryQueue(), caller.TemporaryTopic(), caller.Name()} {
		replies := d.Subscribe(caller, replyTo, agent.SubscribeOptions{})
		d.Send(caller, "topic:go/questions", &agent.Message{Body: []byte("ping"), ReplyTo: replyTo, CorrelationID: "question 1"})
		answerInMQTT(c, "ping")
		if reply := d.Expect(replies, "pong"); reply.CorrelationID != "question 1" {
			d.Errorf("the reply at %s has the correlation id %q", replyTo, reply.CorrelationID)
		}
	}
}

func stompAsksMQTT(d *testbed.Deployment, _ *javaProgram) {
	c, asker := connectMQTT(d, mqttrig.V5, "$mooring/inbox"), connectSTOMP(d)
	asker.subscribe("/temp-queue/replies")
	for _, call := range []string{"send", "request"} {
		asker.send("/agent/mqtt/~"+c.Connack.Properties.AssignedClientID, "ping", "mooring.call:"+call, "reply-to:/temp-queue/replies", "correlation-id:"+call)
		answerInMQTT(c, "ping")
		expectDescription(d, string(asker.expect("MESSAGE", "correlation-id:"+call).Body), "pong")
	}
}

// askInMQTT sends "ping" with each kind of correlation data, and expects that back with the answer. respond runs after each question.
func askInMQTT(d *testbed.Deployment, topic, answer string, respond func()) {
	c := connectMQTT(d, mqttrig.V5, "mqtt/answers")
	for kind, correlation := range map[string][]byte{"text": []byte("a:é速🚚"), "a counter": {0, 0, 0, 1}, "not UTF-8": {0xff, 0xfe}} {
		question := mqttText(topic, "ping")
		question.Properties.ResponseTopic = "mqtt/answers"
		question.Properties.CorrelationData = correlation
		c.Publish(question)
		respond()
		if got := c.Expect(answer).Properties.CorrelationData; !bytes.Equal(got, correlation) {
			d.Errorf("correlation data that is %s comes back as %x, want %x", kind, got, correlation)
		}
	}
}

func mqttAsksJava(d *testbed.Deployment, java *javaProgram) {
	for inJava, inMQTT := range map[string]string{"mqtt-requests": "$mooring/to/queue:mqtt-requests", "topic://mqtt/requests": "mqtt/requests"} {
		expectDescription(d, java.do("serve "+inJava), "serving")
		askInMQTT(d, inMQTT, "text String:ping", func() {})
	}
}

func mqttAsksGo(d *testbed.Deployment, _ *javaProgram) {
	responder := d.Connect("mqtt-responder", testbed.Echo)
	askInMQTT(d, "$mooring/to/"+responder.Name(), "ping", func() {})
}

func mqttAsksSTOMP(d *testbed.Deployment, _ *javaProgram) {
	c := connectSTOMP(d)
	c.subscribe("/topic/mqtt/questions")
	askInMQTT(d, "mqtt/questions", "pong", func() {
		request := c.expect("MESSAGE")
		c.send(request.Get("reply-to"), "pong", "correlation-id:"+stompEscaped(request.Get("correlation-id")))
	})
}
