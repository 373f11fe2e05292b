package mqtt

import (
	"math"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
	"github.com/mooring/mooring/pkg/route"
)

func TestATopicAndItsDestinationStandForEachOther(t *testing.T) {
	longest := strings.Repeat("é", 64)
	for topic, dest := range map[string]string{
		"home/door":                        "topic:home/door",
		"/":                                "topic:/",
		"a//b/":                            "topic:a//b/",
		"a b.c>":                           "topic:a b.c>",
		"~a":                               "topic:~a",
		"queue:jobs":                       "topic:queue:jobs",
		"$SYS/load":                        "topic:$SYS/load",
		"$mooring":                         "topic:$mooring",
		longest:                            "topic:" + longest,
		"$mooring/to/cam-7":                "cam-7",
		"$mooring/to/fleet/~cam-7":         "fleet/~cam-7",
		"$mooring/to/queue:jobs":           "queue:jobs",
		"$mooring/to/queue:app/~01/3":      "queue:app/~01/3",
		"$mooring/to/topic:app/~01/3":      "topic:app/~01/3",
		"$mooring/to/topic:$mooring/inbox": "topic:$mooring/inbox",
	} {
		if got, err := parseTopic([]byte(topic)); got != dest || err != nil {
			t.Errorf("parseTopic(%q) = %q, %v; want %q", topic, got, err, dest)
		}
		if got := showDestination(dest); got != topic {
			t.Errorf("showDestination(%q) = %q, want %q", dest, got, topic)
		}
	}
}

// refusedNames are allowed by MQTT, as topics and as filters. Each has a part of the text with which it is refused.
var refusedNames = map[string]string{
	strings.Repeat("x", 129): "limit 128",
	"a/*":                    "holds *",
	"a/~b":                   "temporary",
	"a\tb":                   "control or invisible",
	"a\u200bb":               "control or invisible",
	" a":                     "space",
	"a ":                     "space",
	"$mooring/other":         "own topics",
	"$mooring/reply/x":       "own topics",
}

func TestANameThatMooringLacksIsRefusedWithItsCause(t *testing.T) {
	for given, cause := range refusedNames {
		if _, err := parseTopic([]byte(given)); err == nil || err.Reason != packet.TopicNameInvalid || !strings.Contains(err.Text, cause) {
			t.Errorf("the topic %q gives %#v, want 0x90 and %q", given, err, cause)
		}
		if _, err := parseFilter(given); err == nil || err.Reason != packet.TopicFilterInvalid || !strings.Contains(err.Text, cause) {
			t.Errorf("the filter %q gives %#v, want 0x8f and %q", given, err, cause)
		}
	}
}

func TestATopicMustNameADestination(t *testing.T) {
	for _, topic := range []string{"", inboxTopic, "$mooring/to/", "$mooring/to/queue:", "$mooring/to/topic:a/*"} {
		if dest, err := parseTopic([]byte(topic)); err == nil || err.Reason != packet.TopicNameInvalid {
			t.Errorf("parseTopic(%q) = %q, %#v; want 0x90", topic, dest, err)
		}
	}
}

func TestADestinationThatMQTTCannotNameHasNoTopic(t *testing.T) {
	for _, dest := range []string{"", "topic:", "topic:c++", "queue:#1", "topic:a/*"} {
		if got := showDestination(dest); got != "" {
			t.Errorf("showDestination(%q) = %q, want none", dest, got)
		}
	}
}

func TestAReplyTopicCarriesItsRequestsID(t *testing.T) {
	for _, id := range []uint64{1, math.MaxUint64} {
		if got, isReply := parseReplyTopic([]byte(replyTopic(id))); got != id || !isReply {
			t.Errorf("the topic for request %d is read as %d, %v", id, got, isReply)
		}
	}
	for _, topic := range []string{"7", "reply/7", "$mooring/reply/", "$mooring/reply/-1", "$mooring/reply/7/", "$mooring/reply/18446744073709551616"} {
		if id, isReply := parseReplyTopic([]byte(topic)); isReply {
			t.Errorf("%q is read as the reply to %d", topic, id)
		}
	}
}

func TestAFilterGivesItsGroupAndTopics(t *testing.T) {
	for filter, want := range map[string]struct{ group, to string }{
		inboxTopic:              {},
		"home/door":             {to: "topic:home/door"},
		"$share":                {to: "topic:$share"},
		"home/+/#":              {to: route.MQTT("topic:", "home/+/#")},
		"$share/workers/jobs":   {group: "workers", to: "topic:jobs"},
		"$share/workers//":      {group: "workers", to: "topic:/"},
		"$share/workers/jobs/#": {group: "workers", to: route.MQTT("topic:", "jobs/#")},
	} {
		if sub, err := parseFilter(filter); err != nil || sub.Group != want.group || sub.To != want.to {
			t.Errorf("parseFilter(%q) = %v, %v; want %+v", filter, sub, err, want)
		}
	}
}

func TestAnInvalidFilterIsRefused(t *testing.T) {
	for _, filter := range []string{
		"", "a+", "+a/b", "a#", "#/a", "a/#/", "$mooring/#", "$mooring/to/queue:jobs",
		"$share/", "$share/g", "$share/g/", "$share//a", "$share/+/a", "$share/g#/a", "$share/g/a+", "$share/g/" + inboxTopic,
	} {
		if sub, err := parseFilter(filter); err == nil || err.Reason != packet.TopicFilterInvalid {
			t.Errorf("parseFilter(%q) = %v, %#v; want 0x8f", filter, sub, err)
		}
	}
}

// No name is rewritten: a topic that is accepted is shown as it was given, and is also a filter for itself.
func FuzzNames(f *testing.F) {
	for given := range refusedNames {
		f.Add(given)
	}
	f.Add("home/door")
	f.Add("$share/g/+/#")
	f.Add("$mooring/to/queue:app/~01/3")
	f.Fuzz(func(t *testing.T, given string) {
		sub, filterErr := parseFilter(given)
		dest, err := parseTopic([]byte(given))
		if err != nil || strings.ContainsAny(given, "+#") { // The codec refuses wildcards in a topic.
			return
		}
		if again, err := parseTopic([]byte(showDestination(dest))); again != dest {
			t.Errorf("%q is shown as %q, which is read as %q, %v", dest, showDestination(dest), again, err)
		}
		if strings.HasPrefix(given, toPrefix) || strings.HasPrefix(given, sharePrefix) {
			return
		}
		if showDestination(dest) != given || filterErr != nil || sub.To != dest {
			t.Errorf("%q is shown as %q, and as a filter gives %v, %v", given, showDestination(dest), sub, filterErr)
		}
	})
}
