package console

import (
	"cmp"

	"github.com/mooring/mooring/internal/common/name"
)

// listRetained returns the retained values of the topics under a terminal's name. By convention, the
// one that ends in /desired holds its desired settings. A scope such as acme/* covers all of these.
func listRetained(r *apiRequest) (any, error) {
	a, err := r.agent()
	if err := cmp.Or(checkName("name", r.param("name")), err); err != nil {
		return nil, err
	}
	if name.IsTemporary(r.param("name")) {
		return nil, invalid("name: an instance has no retained values of its own; ask for those of %q", name.Base(r.param("name")))
	}
	prefix := name.TopicPrefix + r.param("name") + "/"
	desiredTopic := prefix + "desired"
	if err := checkName("the topic of its desired settings", desiredTopic); err != nil {
		return nil, err
	}
	// The desired settings are read by themselves, since they may lie beyond the page.
	desired, _, err := messagePage(a.Browse(r.Context(), desiredTopic, ""), 0, 1)
	if err != nil {
		return nil, err
	}
	messages, more, err := messagePage(a.Browse(r.Context(), prefix+"*", ""), 0, defaultPageSize)
	result := object{"messages": messages, "more": more, "desired_topic": desiredTopic}
	if len(desired) > 0 {
		result["desired"] = desired[0]
	}
	return result, err
}
