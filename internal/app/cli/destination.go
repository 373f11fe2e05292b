package cli

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/common/name"
)

// checkDestinationArgs is checkArgs for a command whose first argument, if there is one, must be a valid destination.
func checkDestinationArgs(cmd *cobra.Command, args []string) error {
	if err := checkArgs(cmd, args); err != nil || len(args) == 0 {
		return err
	}
	warnOfForeignWildcard(cmd, args[0])
	warnOfUnescapedClientID(cmd, args[0])
	return name.CheckDestination(args[0])
}

// checkSourceArgs is checkArgs for a command that reads what its arguments name, which may be patterns of topics.
func checkSourceArgs(cmd *cobra.Command, args []string) error {
	err := checkArgs(cmd, args)
	for i := 0; i < len(args) && err == nil; i++ {
		warnOfForeignWildcard(cmd, args[i])
		warnOfUnescapedClientID(cmd, args[i])
		err = name.CheckSource(args[i])
	}
	return err
}

// foreignWildcard finds a level of a name that MQTT or ActiveMQ would take for a wildcard.
var foreignWildcard = regexp.MustCompile(`[:/.]([+#>])(?:[/.]|$)`)

// warnOfForeignWildcard tells a user who expects a wildcard that the name is taken as it is. They would otherwise wait for messages in vain.
func warnOfForeignWildcard(cmd *cobra.Command, dest string) {
	found := foreignWildcard.FindStringSubmatch(dest)
	if found != nil && name.KindOf(dest) == name.Topic {
		newOutput(cmd).notice("%s is a plain character in %s; the wildcard for reading topics is *, which stands for any text", found[1], dest)
	}
}

// warnOfUnescapedClientID gives the right spelling to a user who has written an MQTT client's id as the client does.
// It also covers the name of a session's queue.
func warnOfUnescapedClientID(cmd *cobra.Command, dest string) {
	base := name.Base(dest)
	given, isInstance := strings.CutPrefix(dest, name.InstancePrefix(base))
	kind := name.KindOf(dest)
	isSharedQueue := kind == name.Durable && strings.HasPrefix(given, "/")
	if !isInstance || kind == name.Queue || kind == name.Topic || isSharedQueue {
		return
	}
	instanceOf := name.ClientInstance
	if rest, marked := strings.CutPrefix(given, name.SoleMarker); marked && kind == name.Durable {
		given = rest
		instanceOf = name.SoleClientInstance
	}
	id, err := url.PathUnescape(given)
	if err != nil {
		id = given
	}
	if escaped := instanceOf(base, id); escaped != dest {
		newOutput(cmd).notice("in a name, a client id is escaped as in a URL's path; write %s", escaped)
	}
}
