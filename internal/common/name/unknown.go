package name

import (
	"fmt"
	"strings"
)

// WhyUnknown explains why presence has no record of a name. Only for an ordinary
// Agent's name does that mean that it has never connected.
func WhyUnknown(who string) string {
	switch {
	case KindOf(who) != Agent:
		return fmt.Sprintf("%q is a queue or a topic; give a terminal's name", who)
	case strings.HasPrefix(who, ServerPrefix):
		return fmt.Sprintf("%q belongs to Mooring's own servers and tools, whose presence is not recorded", who)
	case IsTemporary(who):
		return fmt.Sprintf("%q is not online, and an instance is forgotten when it leaves; ask about %q", who, Base(who))
	}
	return fmt.Sprintf("%q has never connected; names are case-sensitive", who)
}
