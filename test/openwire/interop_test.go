package openwire

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

// interopCases run one after another against one Peer.java, because a JVM is slow to start. Each has its own destinations.
var interopCases = []struct {
	name string
	run  func(*testbed.Deployment, *javaProgram)
}{
	{"Java sends to Go", javaSendsToGo},
	{"Go sends to Java", goSendsToJava},
	{"a Java object passes through Go", javaObjectPassesThroughGo},
	{"a Java object is never decoded", javaObjectIsNeverDecoded},
	{"Go asks Java", goAsksJava},
	{"Go asks Java with a persistent message", goAsksJavaPersistently},
	{"Java asks a Go handler", javaAsksGoHandler},
	{"Java asks a Go receiver", javaAsksGoReceiver},
	{"Java sends to STOMP", javaSendsToSTOMP},
	{"STOMP sends to Java", stompSendsToJava},
	{"Java asks STOMP", javaAsksSTOMP},
	{"STOMP asks Java", stompAsksJava},
	{"Java sends to MQTT", javaSendsToMQTT},
	{"Go sends to MQTT", goSendsToMQTT},
	{"STOMP sends to MQTT", stompSendsToMQTT},
	{"MQTT sends to Java", mqttSendsToJava},
	{"MQTT sends to Go and STOMP", mqttSendsToGoAndSTOMP},
	{"Java asks MQTT", javaAsksMQTT},
	{"Go asks MQTT", goAsksMQTT},
	{"STOMP asks MQTT", stompAsksMQTT},
	{"MQTT asks Java", mqttAsksJava},
	{"MQTT asks Go", mqttAsksGo},
	{"MQTT asks STOMP", mqttAsksSTOMP},
}

func withSTOMP(s *server.Settings) { s.STOMP.Listen = "0" }

func withMQTT(s *server.Settings) { s.MQTT.Listen = "0" }

// runInteropCases connects Java to one gateway, and the other clients to another, which may be the same.
func runInteropCases(t *testing.T, forJava, forOthers *testbed.Deployment) {
	// With failover: the client drops a message whose id it has seen, so this also tests the ids that the gateway makes up.
	peer := startProgram(forJava, "Peer", "failover:("+tcpURL(forJava)+")")
	for _, c := range interopCases {
		t.Run(c.name, func(t *testing.T) {
			d := *forOthers
			d.TB = t
			java := *peer
			java.d = &d
			c.run(&d, &java)
		})
	}
}

func TestInterop(t *testing.T) {
	t.Parallel()
	d := startForJava(t, withSTOMP, withMQTT)
	runInteropCases(t, d, d)
}

func TestInteropInACluster(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	first, second := startClusterForJava(t, withSTOMP, withMQTT)
	runInteropCases(t, first, second)
}

func expectContent(t testing.TB, got, want *agent.Message) {
	t.Helper()
	if got, want := exactContentOf(got), exactContentOf(want); !reflect.DeepEqual(got, want) {
		t.Errorf("Go got\n%#v, want\n%#v", got, want)
	}
}

func expectDescription(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("Java says\n%q, want\n%q", got, want)
	}
}

// sendFromJava sends a sample, and returns its JMSMessageID.
func sendFromJava(java *javaProgram, destination, sample string) (id string) {
	java.d.Helper()
	id = java.do("send " + destination + " " + sample)
	if !strings.HasPrefix(id, "ID:") {
		java.d.Fatalf("Java could not send %s: %s", sample, id)
	}
	return id
}

func javaSendsToGo(d *testbed.Deployment, java *javaProgram) {
	for inJava, inGo := range map[string]string{"to-go": "queue:to-go", "topic://to-go": "topic:to-go"} {
		sub := d.Subscribe(d.Admin, inGo, agent.SubscribeOptions{})
		for _, sample := range javaSamples {
			id := sendFromJava(java, inJava, sample.name)
			m := d.Receive(sub)
			expectContent(d, m, sample.inGo)
			if m.SenderID != id || m.To != inGo || !strings.HasPrefix(m.From, "java/") {
				d.Errorf("%s came from %q to %q as %q, want from an instance of java to %q as %q", sample.name, m.From, m.To, m.SenderID, inGo, id)
			}
		}
	}
}

func goSendsToJava(d *testbed.Deployment, java *javaProgram) {
	for _, sample := range javaSamples {
		d.Send(d.Admin, "queue:from-go", sample.inGo)
		expectDescription(d, java.do("receive from-go"), sample.inJava)
	}
	d.SendText(d.Admin, "queue:from-go", "signed")
	expectDescription(d, java.do("sender from-go"), "go")
}

func javaObjectPassesThroughGo(d *testbed.Deployment, java *javaProgram) {
	sendFromJava(java, "objects", "object")
	m := d.Receive(d.Subscribe(d.Admin, "queue:objects", agent.SubscribeOptions{}))
	serialisationHeader := []byte{0xac, 0xed, 0, 5}
	if m.Kind != agent.JavaObjectBody || !bytes.HasPrefix(m.Body, serialisationHeader) {
		d.Fatalf("got the kind %v and the body %x, want a serialised Java object", m.Kind, m.Body)
	}
	d.Send(d.Admin, "queue:returned-objects", &agent.Message{Kind: agent.JavaObjectBody, Body: m.Body})
	expectDescription(d, java.do("receive returned-objects"), "object [String:pear, Integer:2]")
}

// Bytes that no Java program could have serialised get all the way to the consumer, which is the first to look at them.
func javaObjectIsNeverDecoded(d *testbed.Deployment, java *javaProgram) {
	d.Send(d.Admin, "queue:bad-objects", &agent.Message{Kind: agent.JavaObjectBody, Body: []byte{1, 2, 3, 4}})
	if got, want := java.do("receive bad-objects"), "invalid stream header: 01020304"; !strings.Contains(got, want) {
		d.Errorf("Java says %q, want %q in it", got, want)
	}
}

func goAsksJava(d *testbed.Deployment, java *javaProgram) {
	for inJava, inGo := range map[string]string{"go-requests": "queue:go-requests", "mooring://java": "java"} {
		expectDescription(d, java.do("serve "+inJava), "serving")
		for _, sample := range javaSamples {
			reply, err := d.Admin.Request(d.Ctx, inGo, sample.inGo)
			d.Check(err)
			expectDescription(d, reply.Text(), sample.inJava)
		}
	}
}

func goAsksJavaPersistently(d *testbed.Deployment, java *javaProgram) {
	expectDescription(d, java.do("serve go-questions"), "serving")
	caller := d.Connect("caller", nil)
	for _, replyTo := range []string{"queue:go-answers", caller.TemporaryQueue(), "caller"} {
		replies := d.Subscribe(caller, replyTo, agent.SubscribeOptions{})
		d.Send(caller, "queue:go-questions", &agent.Message{Body: sampleBytes, ReplyTo: replyTo, CorrelationID: "question 1"})
		reply := d.Receive(replies)
		expectDescription(d, reply.Text(), bytesSample.inJava)
		if reply.CorrelationID != "question 1" {
			d.Errorf("the reply at %s has the correlation id %q", replyTo, reply.CorrelationID)
		}
	}
}

func javaAsksGoHandler(d *testbed.Deployment, java *javaProgram) {
	echo := func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		return &agent.Message{Kind: m.Kind, NoBody: m.NoBody, Body: m.Body, Properties: m.ExactProperties()}, nil
	}
	responder := d.Connect("responder", echo)
	d.Subscribe(responder, "queue:java-requests", agent.SubscribeOptions{Handler: echo})
	for _, destination := range []string{"java-requests", "mooring://responder"} {
		for _, sample := range javaSamples {
			expectDescription(d, java.do("ask "+destination+" "+sample.name), sample.inJava)
		}
	}
}

func javaAsksGoReceiver(d *testbed.Deployment, java *javaProgram) {
	requests := d.Subscribe(d.Admin, "queue:java-questions", agent.SubscribeOptions{})
	java.writeLine("ask java-questions text")
	request := d.Receive(requests)
	expectContent(d, request, textSample.inGo)
	d.Check(request.Reply(d.Ctx, mapSample.inGo))
	expectDescription(d, java.readLine(), mapSample.inJava)
}

func javaSendsToSTOMP(d *testbed.Deployment, java *javaProgram) {
	c := connectSTOMP(d)
	c.subscribe("/queue/to-stomp")
	for _, sample := range []javaSample{textSample, bytesSample} {
		id := sendFromJava(java, "to-stomp", sample.name)
		if f := c.expect("MESSAGE", "mooring.sender-id:"+id); !bytes.Equal(f.Body, sample.inGo.Body) {
			d.Errorf("%s arrived as %q, want %q", sample.name, f.Body, sample.inGo.Body)
		}
	}

	sendFromJava(java, "to-stomp", "properties")
	c.expect("MESSAGE", "boolean:true", "byte:-1", "short:-2", "int:-3", "long:-4", "float:0.5", "double:0.25", "string:é速🚚")

	sendFromJava(java, "to-stomp", "map")
	expectMapAsJSON(d, c.expect("MESSAGE", "content-type:application/json").Body)
}

// expectMapAsJSON checks the body that mapSample has for a protocol without maps.
func expectMapAsJSON(d *testbed.Deployment, body []byte) {
	d.Helper()
	var got map[string]any
	d.Check(json.Unmarshal(body, &got))
	want := map[string]any{
		"boolean": true, "byte": -1.0, "short": -2.0, "int": -3.0, "long": -4.0, "float": 0.5, "double": 0.25,
		"char": "速", "string": sampleText, "bytes": "AAH/", "null": nil, "nested": map[string]any{"list": []any{1.0, sampleText}},
	}
	if !reflect.DeepEqual(got, want) {
		d.Errorf("the map arrived as %#v, want %#v", got, want)
	}
}

func stompSendsToJava(d *testbed.Deployment, java *javaProgram) {
	c := connectSTOMP(d)
	c.send("/queue/from-stomp", "é速🚚", "total:12")
	expectDescription(d, java.do("receive from-stomp"), "text String:é速🚚 with {total=String:12}")
	c.send("/queue/from-stomp", string(sampleBytes), "content-length:3")
	expectDescription(d, java.do("receive from-stomp"), bytesSample.inJava)
}

func javaAsksSTOMP(d *testbed.Deployment, java *javaProgram) {
	c := connectSTOMP(d)
	c.subscribe("/queue/stomp-questions")
	java.writeLine("ask stomp-questions text")
	request := c.expect("MESSAGE")
	c.send(request.Get("reply-to"), "pong", "correlation-id:"+stompEscaped(request.Get("mooring.sender-id")))
	expectDescription(d, java.readLine(), "text String:pong")
}

func stompAsksJava(d *testbed.Deployment, java *javaProgram) {
	expectDescription(d, java.do("serve stomp-requests"), "serving")
	c := connectSTOMP(d)
	c.subscribe("/temp-queue/replies")
	for _, call := range []string{"send", "request"} {
		c.send("/queue/stomp-requests", "ping", "mooring.call:"+call, "reply-to:/temp-queue/replies", "correlation-id:"+call)
		reply := c.expect("MESSAGE", "correlation-id:"+call)
		expectDescription(d, string(reply.Body), "text String:ping")
	}
}
