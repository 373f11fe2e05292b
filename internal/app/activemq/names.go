package activemq

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/frontend/openwire/jms"
)

// names translates the source's destinations. A temporary reply-to gets a name under
// the reserved prefix of the servers, so that it cannot be taken for any client's.
var names = jms.Names{Token: name.ServerPrefix + "import"}

func queueNamed(queue string) *command.Destination {
	return &command.Destination{Kind: command.TypeQueue, Name: queue}
}

// CheckQueue refuses a name that ActiveMQ would not take for that of exactly one queue.
func CheckQueue(queue string) error {
	if queue == "" || queue != strings.TrimSpace(queue) || strings.ContainsAny(queue, ",?") || isWildcard(queue) {
		return fmt.Errorf("%.200q is not the name of one queue; give each name by itself, without wildcards or options", queue)
	}
	return nil
}

// isWildcard reports whether a consumer of this name would get the messages of other queues.
// ActiveMQ lists such a name among its queues once a client has used it.
func isWildcard(queue string) bool {
	levels := strings.Split(queue, ".")
	return slices.Contains(levels, "*") || slices.Contains(levels, ">")
}

// destinationOf returns Mooring's name for a queue of the source.
//
// It refuses the forms by which a Java name stands for a topic, a mailbox or a temporary queue.
// Otherwise whoever can create a queue at the source could have its messages sent there with the importer's token.
func destinationOf(queue string) (string, error) {
	dest, failure := names.ParseOne(queueNamed(queue))
	switch {
	case failure != nil:
		return "", fmt.Errorf("no queue in Mooring can have this name (%s)", failure.Text)
	case dest != "queue:"+queue, name.IsTemporary(dest), dest == name.DeadLetters:
		return "", errors.New("this name has a special meaning in Mooring")
	}
	return dest, nil
}
