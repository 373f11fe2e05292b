package mqtt

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/testkit/mqttrig"
)

// filterMatches is the specifications' rule for a filter and a topic that does not start with $.
func filterMatches(filter, topic string) bool {
	wanted, levels := strings.Split(filter, "/"), strings.Split(topic, "/")
	for i, level := range wanted {
		if level == "#" {
			return true
		}
		if i == len(levels) || level != "+" && level != levels[i] {
			return false
		}
	}
	return len(wanted) == len(levels)
}

func TestFiltersMatchAsTheSpecificationsSay(t *testing.T) {
	topics := []string{
		"a", "A", "/", "//", "/a", "a/", "a/b", "a//b", "a/b/", "a/b/c", "ab", "a.b", "a b/c", "a/$b", "a/>", "a/{b}", `a\/b`, "ü/é",
		"queue:a", "topic:a", "~a", "a/b/c/d/e/f/g/h", strings.Repeat("x", 128), strings.Repeat("/", 128),
	}
	filters := append([]string{
		"#", "+", "+/+", "+/#", "/+", "+/", "/#", "a/#", "a/+", "a/+/#", "a/+/b", "+/b/#", "a//#", "+/+/+", "a.b/#", `a\/+`, "+/{b}", "+/>",
		"topic:a/#", strings.Repeat("x", 128) + "/#", strings.Repeat("+/", 31) + "#",
	}, topics...)
	runSpec(t, func(s *specSuite) {
		s.v5("live, stored and retained", func(f *specCase) {
			const marker = "$marker"
			var clients []*mqttrig.Client
			subscribeAll := func() {
				for _, filter := range filters {
					i := len(clients)
					clients = append(clients, f.subscriber(strconv.Itoa(i), filter, byte(i%2)))
				}
			}
			subscribeAll()
			var messages []*packets.Publish
			for _, topic := range topics {
				messages = append(messages, &packets.Publish{Topic: topic, QoS: 1, Retain: true, Payload: []byte(topic)})
			}
			f.publishAtOnce(f.publisher(), messages...)
			subscribeAll()
			for i, c := range clients {
				filter := filters[i%len(filters)]
				matched := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return !filterMatches(filter, topic) })
				for payload, m := range f.expectInAnyOrder(c, matched...) {
					if m.Topic != payload {
						f.Errorf("the topic %q arrives as %q", payload, m.Topic)
					}
				}
				c.Subscribe(marker, byte(i%2))
			}
			f.publisher().PublishText(marker, 1, "marker")
			for _, c := range clients {
				c.Expect("marker")
			}
		})
	})
}

func TestTopicNames(t *testing.T) {
	runSpec(t, func(s *specSuite) {
		refused := []string{strings.Repeat("x", 129), "a*", "a/~b", "a\tb", "a\u200bb", " a", "a ", "$mooring/other"}
		s.both("one that Mooring does not allow is refused in PUBLISH", func(f *specCase) {
			awaitRefused := f.watchMetric(`mooring_mqtt_refused_total{packet="publish"}`)
			topics := append([]string{"$mooring/inbox", "$mooring/to/", "$mooring/reply/x"}, refused...)
			for _, topic := range topics {
				for qos := range byte(3) {
					f.expectPublishRefused(f.clean("door"), packets.Publish{Topic: topic, QoS: qos}, 0x90, "")
				}
			}
			awaitRefused(float64(3 * len(topics)))
		})
		s.both("and in SUBSCRIBE, as is a malformed filter", func(f *specCase) {
			c := f.clean("door")
			malformed := []string{"", "a#", "a/#/b", "#/", "a+", "+a/b", "a/++", "$share/", "$share/g", "$share/g/", "$share//a", "$share/+/a", "$share/g/a#", "$share/a*/a"}
			for _, filter := range slices.Concat(refused, malformed, []string{"$mooring/#", "$share/g/$mooring/inbox", "+/a ", "+/~b", "a\tb/#"}) {
				f.expectSubscribeRefused(c, filter, 0x8f, "")
			}
		})
		s.both("a group may have any name that Mooring allows", func(f *specCase) {
			for _, group := range []string{"~", "a b", "a:b@c", strings.Repeat("ü", 64)} {
				f.expectNoMore(f.subscriber("door", "$share/"+group+"/"+f.topic, 1), f.topic)
			}
		})
		s.both("a leading wildcard leaves out $, the servers' topics, and names with wildcards", func(f *specCase) {
			named := f.subscriber("named", "$"+f.topic+"/#", 1)
			f.retain("$"+f.topic+"/retained", 1, "dollar")
			named.Expect("dollar")
			for _, prefix := range []string{"", "$share/group/"} {
				c := f.subscriber("door", prefix+"#", 1)
				c.Subscribe("+/live", 0)
				f.clean("causes presence").Disconnect()
				for qos := range byte(2) {
					f.publisher().PublishText("$"+f.topic+"/live", qos, "dollar")
					named.Expect("dollar")
				}
				f.a.SendText(f.admin(), "topic:a/+", "plus")
				f.a.SendText(f.admin(), "topic:a#", "hash")
				f.expectNoMore(c, f.topic)
			}
		})
		s.both("only the servers publish to presence and positions", func(f *specCase) {
			for _, topic := range []string{"presence", "positions", "$mooring/to/topic:presence"} {
				for qos := range byte(3) {
					f.expectPublishRefused(f.clean("door"), packets.Publish{Topic: topic, QoS: qos}, 0x87, "")
				}
			}
		})
	})
}
