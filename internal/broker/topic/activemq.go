package topic

import (
	"cmp"
	"errors"
	"strings"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/route"
)

// ParseActiveMQ returns the destination or the pattern for a name that may have ActiveMQ's wildcards.
// The prefix is that of a queue or of a topic.
func ParseActiveMQ(prefix, given string) (string, error) {
	dest := route.ActiveMQ(prefix, given)
	switch {
	case !name.IsPattern(dest) && strings.HasSuffix(dest, ">"):
		return "", errors.New("the wildcard > must be a level by itself; put a dot before it")
	case !name.IsPattern(dest):
		return dest, name.CheckDestination(dest)
	case name.KindOf(dest) == name.Queue:
		return "", errors.New("wildcards are for topics; list the queues, with commas between them")
	}
	_, err := route.Compile(dest)
	return dest, cmp.Or(name.CheckSource(dest), err)
}
