package mqtt

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/mooring/mooring/internal/broker"
	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/mqtt/packet"
)

// MQTT has only topics, and each is Mooring's topic of the same name. These stand for Mooring's other destinations.
const (
	ownPrefix = "$mooring/"
	// inboxTopic has the messages to the client's name.
	inboxTopic = ownPrefix + "inbox"
	// toPrefix is followed by any destination, such as a name or a queue.
	toPrefix = ownPrefix + "to/"
	// replyPrefix is followed by the broker's id for a request.
	replyPrefix = ownPrefix + "reply/"
)

const sharePrefix = "$share/"

// parseTopic returns the destination that a message is published to.
func parseTopic(given []byte) (string, *packet.Error) {
	dest := name.TopicPrefix + string(given)
	switch {
	case bytes.HasPrefix(given, []byte(toPrefix)):
		dest = string(given[len(toPrefix):])
	case isOwn(dest):
		return "", packet.Errorf(packet.TopicNameInvalid, "%.60q is one of Mooring's own topics; to reach a name or a queue, publish to %sNAME", given, toPrefix)
	case name.IsTemporary(dest):
		return "", errTemporary(packet.TopicNameInvalid, dest)
	}
	if err := name.CheckDestination(dest); err != nil {
		return "", packet.Errorf(packet.TopicNameInvalid, "the topic has an %v", err)
	}
	return dest, nil
}

func isOwn(dest string) bool { return strings.HasPrefix(dest, name.TopicPrefix+ownPrefix) }

func errTemporary(reason packet.Reason, dest string) *packet.Error {
	return packet.Errorf(reason, "%.60q holds \"/~\", which marks Mooring's temporary topics; choose another name", dest)
}

// showDestination returns the topic that a client can publish to in order to reach a destination, or "" if there is none.
func showDestination(dest string) string {
	switch {
	case name.CheckDestination(dest) != nil || strings.ContainsAny(dest, "+#"):
		return ""
	case name.KindOf(dest) != name.Topic || isOwn(dest) || name.IsTemporary(dest):
		return toPrefix + dest
	}
	return dest[len(name.TopicPrefix):]
}

func replyTopic(requestID uint64) string { return replyPrefix + strconv.FormatUint(requestID, 10) }

// parseReplyTopic is the inverse of replyTopic.
func parseReplyTopic(topic []byte) (requestID uint64, isReply bool) {
	number, isReply := bytes.CutPrefix(topic, []byte(replyPrefix))
	if !isReply {
		return 0, false
	}
	requestID, err := strconv.ParseUint(string(number), 10, 64)
	return requestID, err == nil
}

// parseFilter returns a subscription with the topics and the group that a topic filter names.
func parseFilter(filter string) (sub broker.Subscription, _ *packet.Error) {
	if filter == inboxTopic {
		return sub, nil
	}
	if shared, isShared := strings.CutPrefix(filter, sharePrefix); isShared {
		sub.Group, filter, _ = strings.Cut(shared, "/")
		if sub.Group == "" || filter == "" || strings.ContainsAny(sub.Group, "+#") {
			return sub, packet.Errorf(packet.TopicFilterInvalid, "%.60q is no shared subscription; write %sGROUP/FILTER", sharePrefix+shared, sharePrefix)
		}
	}
	var err error
	sub.To, err = topic.ParseMQTT(filter)
	switch {
	case isOwn(name.TopicPrefix + filter):
		return sub, packet.Errorf(packet.TopicFilterInvalid, "%.60q is among Mooring's own topics; of those, subscribe to %s", filter, inboxTopic)
	case name.IsTemporary(filter):
		return sub, errTemporary(packet.TopicFilterInvalid, filter)
	case err != nil:
		return sub, packet.Errorf(packet.TopicFilterInvalid, "the filter has an %v", err)
	}
	return sub, nil
}
