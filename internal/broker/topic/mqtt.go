package topic

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/route"
)

// mqttPattern starts the text of each pattern of topics in MQTT's syntax.
var mqttPattern = strings.TrimSuffix(route.MQTT(name.TopicPrefix, "#"), "#")

// ParseMQTT returns the topic or the pattern for an MQTT topic filter.
func ParseMQTT(filter string) (string, error) {
	if name.IsPattern(filter) {
		return "", fmt.Errorf("%w: %.60q holds *, which no topic's name does; the wildcards are + and #", name.ErrInvalid, filter)
	}
	dest := route.MQTT(name.TopicPrefix, filter)
	_, err := route.Compile(dest)
	return dest, cmp.Or(name.CheckSource(dest), err)
}

// reachesInMQTT applies MQTT's own rules to a pattern in its syntax. A filter that starts with a wildcard
// leaves out the topics that start with $. No filter takes a topic with + or #, since no client could be sent that name.
func reachesInMQTT(p *route.Pattern, topic string) bool {
	first := p.String()[len(mqttPattern):]
	startsWithWildcard := strings.HasPrefix(first, "+") || strings.HasPrefix(first, "#")
	if startsWithWildcard && strings.HasPrefix(topic, name.TopicPrefix+"$") {
		return false
	}
	return !strings.ContainsAny(topic, "+#")
}
