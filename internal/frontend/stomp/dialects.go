package stomp

import (
	"strings"

	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/pkg/wire"
)

// ActiveMQ, Artemis and RabbitMQ each have headers and names that ask for a guarantee about delivery.
// A client that relies on one must not run without it unawares. So each either works, where send.go
// and subscribe.go read it, or is refused here.

// A refusedHeader is one that asks for something that Mooring does not do.
type refusedHeader struct {
	harmless string // a value that asks for nothing, in any letter case; so does an empty one
	remedy   string
}

const (
	noRepeats   = "Mooring does not repeat messages; send each with its own " + delayHeader
	declareIt   = "a client cannot set that for a queue; put it in the gateway's queues.declare, and leave the header out"
	noLastValue = "Mooring has no last-value queues; send to a topic with " + retainHeader + ":true"
	noPriority  = "Mooring's consumers have no priorities; to have one consumer and standbys, use " + exclusiveHeader
	noStreams   = "Mooring has no streams to replay; use a durable subscription"
)

var refusedInSend = map[string]refusedHeader{
	"AMQ_SCHEDULED_REPEAT":   {harmless: "0", remedy: noRepeats},
	"AMQ_SCHEDULED_CRON":     {remedy: noRepeats},
	"AMQ_SCHEDULER_ACTION":   {remedy: "use `mooring browse --delayed` and `mooring queues remove` to manage delayed messages"},
	"x-expires":              {remedy: "only a durable subscription can expire; give the header in its SUBSCRIBE"},
	"_AMQ_LVQ_NAME":          {remedy: noLastValue},
	"_AMQ_DUPL_ID":           {remedy: noDeduplication},
	"x-deduplication-header": {remedy: noDeduplication},
}

const noDeduplication = "Mooring does not drop a STOMP client's duplicates; have the consumer recognise them by a header of your own"

var refusedInSubscribe = map[string]refusedHeader{
	"activemq.priority": {harmless: "0", remedy: noPriority},
	"x-priority":        {harmless: "0", remedy: noPriority},
	"exclusive":         {harmless: "false", remedy: "for a queue of your own, use /temp-queue/NAME; for one consumer at a time, use " + exclusiveHeader},
	"x-stream-offset":   {remedy: noStreams},
	"x-stream-filter":   {remedy: noStreams},
}

// refusedInBoth are RabbitMQ's arguments for the queue that a SEND or a SUBSCRIBE creates.
var refusedInBoth = map[string]refusedHeader{
	"x-message-ttl":             {remedy: "a queue has no time to live of its own; give each message the header expires"},
	"x-max-length":              {remedy: declareIt},
	"x-max-length-bytes":        {remedy: declareIt},
	"x-overflow":                {harmless: "reject-publish", remedy: declareIt},
	"x-delivery-limit":          {remedy: declareIt},
	"x-dead-letter-exchange":    {remedy: declareIt},
	"x-dead-letter-routing-key": {remedy: declareIt},
	"x-max-age":                 {remedy: noStreams},
}

// checkDialects refuses a frame with one of the given headers, or of those in refusedInBoth.
func checkDialects(f *frame.Frame, refused map[string]refusedHeader) *wire.Failure {
	for _, h := range f.Headers {
		rule, found := refused[h.Name]
		if !found {
			rule, found = refusedInBoth[h.Name]
		}
		value := strings.TrimSpace(h.Value)
		if h.Name == "x-queue-type" && strings.EqualFold(value, "stream") {
			rule, found = refusedHeader{remedy: noStreams}, true
		}
		if found && value != "" && !strings.EqualFold(value, rule.harmless) {
			return invalid("the header %s: %s", h.Name, rule.remedy)
		}
	}
	return nil
}

// checkName refuses the name of a queue or a topic that ActiveMQ gives a meaning which Mooring does not.
func checkName(header, given string) *wire.Failure {
	const literally = "; for the plain name, write /remote-temp-queue/ or /remote-temp-topic/ before it"
	switch {
	case hasOptions(given):
		return invalid("%s %.200q has ActiveMQ's options in it; give them as headers, such as %s"+literally, header, given, exclusiveHeader)
	case isAdvisory(given):
		return invalid("%s %.200q is one of ActiveMQ's advisory topics, which Mooring lacks; subscribe to /topic/presence"+literally, header, given)
	}
	return nil
}

func hasOptions(name string) bool { return strings.Contains(name, "?consumer.") }
func isAdvisory(name string) bool { return strings.Contains(name, "ActiveMQ.Advisory.") }
