package name

import (
	"fmt"
	"strings"
)

// ExplainUnknown explains to a user why the presence table has no record of a name. Only for an
// ordinary client's name does the absence mean that the client has never connected.
func ExplainUnknown(s string) string {
	switch {
	case KindOf(s) != Agent:
		return fmt.Sprintf("%q is a queue or a topic; give a terminal's name", s)
	case strings.HasPrefix(s, ServerPrefix):
		return fmt.Sprintf("%q belongs to Mooring's own servers and tools, whose presence is not recorded", s)
	case IsTemporary(s):
		return fmt.Sprintf("%q is not online, and presence forgets an instance when it leaves; ask about %q", s, Base(s))
	}
	return fmt.Sprintf("%q has never connected, or has been forgotten, and is not registered; names are case-sensitive", s)
}
