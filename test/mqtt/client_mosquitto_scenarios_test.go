package mqtt

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// mosquittoScenarios cover what Debian's mosquitto programs can express. They have no WebSocket, no flag for
// "no local", and do not show "session present".
var mosquittoScenarios = []clientScenario{
	{"each QoS", mqttrig.V311, (*clientStage).mosquittoQoS},
	{"a wrong token is refused", mqttrig.V311, (*clientStage).mosquittoWrongToken},
	{"grants and names are checked", mqttrig.V311, (*clientStage).mosquittoRefusals},
	{"a session resumes on another gateway", mqttrig.V311, (*clientStage).mosquittoResuming},
	{"a full session is gone on return", mqttrig.V311, (*clientStage).mosquittoFullSession},
	{"retained messages by wildcard", mqttrig.V311, (*clientStage).mosquittoRetained},
	{"a will is sent only without a goodbye", mqttrig.V311, (*clientStage).mosquittoWill},
	{"a shared subscription gives each message to one member", mqttrig.V311, (*clientStage).mosquittoSharing},
	{"a message to its name waits for its inbox", mqttrig.V311, (*clientStage).mosquittoInbox},

	{"enhanced authentication is refused", mqttrig.V5, (*clientStage).mosquittoEnhancedAuthentication},
	{"a will waits for its delay", mqttrig.V5, (*clientStage).mosquittoWillDelay},
	{"options, identifiers and properties", mqttrig.V5, (*clientStage).mosquittoProperties},
	{"a message expires", mqttrig.V5, (*clientStage).mosquittoExpiry},
	{"topic aliases", mqttrig.V5, (*clientStage).mosquittoAliases},
	{"receive maximum and maximum packet size", mqttrig.V5, (*clientStage).mosquittoLimits},
	{"mosquitto_rr asks an Agent", mqttrig.V5, (*clientStage).mosquittoAsks},
	{"a request reaches its inbox", mqttrig.V5, (*clientStage).mosquittoIsAsked},
}

func (s *clientStage) mosquittoQoS() {
	sub := s.mosquittoSub(2, "-t @/+ %t,%q,%p")
	for qos := range 3 {
		s.mosquittoPub(fmt.Sprint("-t @/a -m é -q ", qos))
		sub.expectMessages(fmt.Sprintf("%s,%d,é", s.topic("a"), qos))
	}
}

func (s *clientStage) mosquittoWrongToken() {
	s.token = "guest"
	s.mosquitto(s.a, "mosquitto_pub", "-t @/a -n").expect("received CONNACK ", fmt.Sprintf("(%d)", s.code(4, 0x86)))
}

func (s *clientStage) mosquittoRefusals() {
	allowed := []string{"topic:" + s.topic("own/*")}
	s.token = s.a.Token(&wire.Claims{Name: s.name, Shared: true, Send: allowed, Receive: allowed})
	long := strings.Repeat("x", 129)
	forbidden, invalid := s.code(0x80, 0x87), s.code(0x80, 0x8f)
	sub := s.mosquitto(s.b, "mosquitto_sub", "-q 1 -t @/own/# -t @/other -t @/own/* -t "+long)
	sub.expectGranted(fmt.Sprintf("1, %d, %d, %[2]d", forbidden, invalid))
	for topic, cause := range map[string]string{"@/other": "Not authorized", "@/own/*": "Topic Name invalid", long: "Topic Name invalid"} {
		if !s.isV5() {
			cause = "Error: "
		}
		s.mosquitto(s.a, "mosquitto_pub", "-q 1 -m refused -t "+topic).await(cause)
	}
	s.mosquittoPub("-q 1 -m allowed -t @/own/a")
	sub.expectMessages("allowed")
}

func (s *clientStage) mosquittoResuming() {
	s.mosquittoLeave("-q 2 -t @/+")
	s.mosquittoPub("-t @/a -q 1 -m one")
	s.mosquittoPub("-t @/b -q 2 -m two")
	s.mosquittoReturn("%q,%p").expectMessages("1,one", "2,two")
}

func (s *clientStage) mosquittoFullSession() {
	s.mosquittoLeave("-q 1 -t @/a")
	s.b.SendText(s.admin, "topic:"+s.topic("a"), slices.Repeat([]string{"unread"}, clientSessionLimit+1)...)
	sub := s.mosquittoReturn("")
	sub.await("received SUBACK")
	s.mosquittoPub("-t @/a -q 1 -m unsubscribed")
	s.mosquittoPub("-t @/marker -q 1 -m marker")
	sub.expectMessages("marker")
	s.expectEqual("it has had an unread message", slices.Contains(sub.seen, mosquittoMark+"unread"), false)
}

func (s *clientStage) mosquittoRetained() {
	s.mosquittoPub("-r -q 1 -t @/a/state -m cleared")
	s.mosquittoPub("-r -q 1 -t @/a/state -n")
	s.mosquittoPub("-r -q 1 -t @/b/state -m kept")
	sub := s.mosquittoSub(1, "-t @/+/state %r,%p")
	sub.expectMessages("1,kept")
	s.mosquittoPub("-r -q 1 -t @/a/state -m live")
	sub.expectMessages("0,live")
}

func (s *clientStage) mosquittoWill() {
	watcher := s.mosquittoSub(1, "-t @/gone")
	s.mosquittoLeave("-t @/a --will-topic @/gone --will-qos 1 --will-payload polite")
	s.a.Check(s.mosquittoSub(0, "-t @/a --will-topic @/gone --will-qos 1 --will-payload killed").cmd.Process.Kill())
	watcher.expectMessages("killed")
}

func (s *clientStage) mosquittoSharing() {
	s.mosquittoLeave("-q 1 -t $share/workers/@/jobs")
	first := s.mosquittoSub(1, "-t $share/workers/@/jobs -C 1")
	s.mosquittoPub("-t @/jobs -q 1 -m first")
	first.expectMessages("first")
	first.finish()
	s.mosquittoPub("-t @/jobs -q 1 -m second")
	s.mosquittoReturn("").expectMessages("second")
}

func (s *clientStage) mosquittoInbox() {
	s.mosquittoLeave("-q 1 -t " + clientInbox)
	s.b.SendText(s.admin, s.instance("door"), "unlock")
	s.mosquittoReturn("%t,%q,%p").expectMessages(clientInbox + ",1,unlock")
}

func (s *clientStage) mosquittoEnhancedAuthentication() {
	s.mosquitto(s.a, "mosquitto_pub", "-t @/a -n -D connect authentication-method SCRAM-SHA-1").await("Bad authentication method")
}

func (s *clientStage) mosquittoWillDelay() {
	watcher := s.mosquittoSub(1, "-t @/gone")
	for _, delay := range []string{"3600", "1"} {
		flags := "-t @/a -x 3600 --will-topic @/gone --will-qos 1 -D will content-type text/plain -D will will-delay-interval %s --will-payload %[1]s"
		s.a.Check(s.mosquittoSub(0, fmt.Sprintf(flags, delay)).cmd.Process.Kill())
	}
	watcher.expectMessages("1")
}

func (s *clientStage) mosquittoProperties() {
	sub := s.mosquittoSub(1, "-t @/a --retain-as-published -D subscribe subscription-identifier 300 %r,%S,%F,%C,%R,%D,%P")
	s.mosquittoPub("-t @/a -q 1 -r -m 21 -D publish payload-format-indicator 1 -D publish content-type text/plain " +
		"-D publish response-topic answers -D publish correlation-data c7 -D publish user-property z 1 -D publish user-property z 2")
	sub.expectMessages("1,300,1,text/plain,answers,c7,z:1 z:2")
}

func (s *clientStage) mosquittoExpiry() {
	s.mosquittoLeave("-q 1 -t @/a")
	s.mosquittoPub("-t @/a -q 1 -m brief -D publish message-expiry-interval 1")
	s.mosquittoPub("-t @/a -q 1 -m lasting -D publish message-expiry-interval 3600")
	s.awaitQueued("door", "lasting")
	payload, expiry, _ := strings.Cut(s.mosquittoReturn("%p,%E").await(mosquittoMark), ",")
	if left, _ := strconv.Atoi(expiry); payload != "lasting" || left == 0 || left > 3600 {
		s.Errorf("got %q with the expiry %q, want the lasting message with what is left of its expiry", payload, expiry)
	}
}

// mosquitto_pub gives the topic only with its first message. mosquitto_sub cannot resolve an alias.
func (s *clientStage) mosquittoAliases() {
	sub := s.mosquittoSub(1, "-t @/a %t")
	s.mosquittoPub("-t @/a -q 1 -n --repeat 2 -D publish topic-alias 7")
	sub.expectMessages(s.topic("a"), s.topic("a"))
}

func (s *clientStage) mosquittoLimits() {
	s.mosquittoLeave("-q 2 -t @/a")
	for _, payload := range []string{"1", strings.Repeat("x", 100), "2", "3"} {
		s.mosquittoPub("-t @/a -q 2 -m " + payload)
	}
	sub := s.mosquittoReturn("-C 3 -D connect receive-maximum 1 -D connect maximum-packet-size 100")
	sub.expectMessages("1", "2", "3")
	sub.finish()
}

func (s *clientStage) mosquittoAsks() {
	responder := s.a.Connect(s.name+"-echo", func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		return agent.Text(strings.ToUpper(m.Text())), nil
	})
	flags := "-t $mooring/to/" + responder.Name() + " -e @/answers -q 1 -m ping -D publish correlation-data c7 %D,%p"
	s.mosquitto(s.b, "mosquitto_rr", flags).expectMessages("c7,PING")
}

// The reply must come from the client that was asked, which mosquitto_sub cannot send.
func (s *clientStage) mosquittoIsAsked() {
	sub := s.mosquittoSub(1, "-i door -C 1 -t "+clientInbox+" %p,%R")
	wait := s.b.StartRequest(s.admin, s.instance("door"), agent.Text("state?"))
	sub.await(mosquittoMark + "state?,$mooring/reply/")
	sub.finish()
	_, err := wait()
	s.expectEqual("the request fails once the client has left", err != nil, true)
}
